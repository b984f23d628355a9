"""JSON files as records: one in each line, or all in one document."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import CtxembError
from ...io.files import invalid_json, parse_json, read_lines, read_text
from ...io.tables import has_suffix
from ..origin import Origin
from .records import Record, is_list_of, parse_literal, unwrap

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_OTHER_SUFFIXES = (".conll", ".conllu", ".iob", ".bio", ".csv", ".tsv")
_JSON_OPENING = re.compile(r'(\[\s*)*(\{\s*"[^"\n]*"\s*:|\[\s*"(\\.|[^"\\\n])*"\s*,\s*[\[{"])')
# spaCy 2's examples kept their data in a script, as `TRAIN_DATA = [("text", {...}), ...]`.
_PYTHON_OPENING = re.compile(r"""(\w+\s*=\s*)?(?=\[\s*[(\[{]\s*u?['"])""")
_PARTS = re.compile(r'"(?:[^"\\]++|\\.)*+"|([{}\n])')
_FILLED = re.compile(r"\S")


def has_jsonl_suffix(path: Path) -> bool:
    """Whether a file's name says that it is JSON, which `train.json.conll` does not."""
    suffixes = [s.lower() for s in path.suffixes if s.lower() in (*_SUFFIXES, *_OTHER_SUFFIXES)]
    return bool(suffixes) and suffixes[-1] in _SUFFIXES


def is_json(path: Path, head: Sequence[str]) -> bool:
    """Whether a file holds JSON or a Python list, by its name or else by its first lines."""
    opening = "\n".join(line[:100_000] for line in head[:20]).strip()
    if has_jsonl_suffix(path) and (opening[:1] in "[{" or not has_suffix(path, ".txt")):
        return True
    return bool(_JSON_OPENING.match(opening) or _PYTHON_OPENING.match(opening))


def parse_record(path: Path, number: int, line: str) -> Record:
    """The record in one line of a JSONL file."""
    if not isinstance(value := _parse_line(path, number, line), dict):
        raise CtxembError.at(path, number, 'each line must be one record, like {"text": "..."}.')
    return Record(Origin(str(path), number), value)


def read_records(path: Path, encoding: str) -> Iterator[Record]:
    """The records of a JSONL file, as a stream."""
    for number, line in read_lines(path, encoding):
        if line.strip():
            yield parse_record(path, number, line)


def read_items(path: Path, encoding: str, head: Sequence[str]) -> Iterator[tuple[Origin, Any]]:
    """The items of a JSONL file as a stream, or else those of a whole document."""
    filled = [line for line in head if line.strip()]
    if len(filled) > 1 and _is_one_value(filled[0]):
        for number, line in read_lines(path, encoding):
            if not line.strip():
                continue
            value = _parse_line(path, number, line)
            # Exports that were joined have a whole list of records in each line.
            for item in value if is_list_of(value, dict) else [value]:
                yield Origin(str(path), number), item
        return
    values = _parse_document(path, read_text(path, encoding))
    items = [item for value in values for item in unwrap(value)]
    if len(filled) == 1 == len(items):
        yield Origin(str(path), head.index(filled[0]) + 1), items[0]
        return
    for number, item in enumerate(items, start=1):
        yield Origin(str(path), number, "record"), item


def read_objects(path: Path, encoding: str) -> tuple[Any, Callable[[Any], Origin]]:
    """A JSON document, and a function that gives the line on which one of its objects begins."""
    text, objects = read_text(path, encoding), []

    def keep(found: dict[str, Any]) -> dict[str, Any]:
        objects.append(found)
        return found

    document = parse_json(path, text, object_hook=keep)
    # The parser finishes the objects in the order of their closing braces.
    line, opened, finished = 1, [], []
    for part in _PARTS.findall(text):
        if part == "\n":
            line += 1
        elif part == "{":
            opened.append(line)
        elif part == "}":
            finished.append(opened.pop())
    lines = dict(zip(map(id, objects), finished, strict=True))
    return document, lambda value: Origin(str(path), lines.get(id(value), 1))


def _is_one_value(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_line(path: Path, number: int, line: str) -> Any:
    try:
        return parse_json(path, line.rstrip("\n"), number)
    except CtxembError as error:
        raise CtxembError(f"{error} Each line must be one record.") from error


def _parse_document(path: Path, text: str) -> list[Any]:
    """The values that follow one another in a text. Usually there is one."""
    values, place, decoder = [], 0, json.JSONDecoder()
    try:
        while start := _FILLED.search(text, place):
            value, place = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        opening = _PYTHON_OPENING.match(text := text.lstrip())
        if opening and (value := parse_literal(text[opening.end() :])) is not None:
            return [value]
        raise invalid_json(path, error) from error
    return values
