"""Raw text as a stream of passages of bounded length."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import CtxembError
from ..files import DEFAULT_ENCODING, list_files, open_text

MAX_PASSAGE = 2000
_JSONL_SUFFIXES = {".jsonl", ".ndjson"}


def read_passages(paths: Iterable[Path], encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Each line of text in the files and folders, with its white space made single spaces.

    A JSONL record's text is its "text" field. Lines are cut, at a space where there is one,
    into pieces of at most `MAX_PASSAGE` characters.
    """
    for file in [file for path in paths for file in list_files(path)]:
        is_jsonl = _JSONL_SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes)
        chunks = _jsonl_lines(file, encoding) if is_jsonl else _text_chunks(file, encoding)
        for piece in _bounded_pieces(chunks):
            if passage := " ".join(piece.split()):
                yield passage


def _text_chunks(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as stream:
        number = 1
        while chunk := stream.readline(MAX_PASSAGE):
            if "\0" in chunk:
                cause = "a NUL character: this is a binary file, or it needs --encoding utf-16."
                raise CtxembError.at(path, number, cause)
            number += chunk.endswith("\n")
            yield chunk


def _jsonl_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as stream:
        for number, line in enumerate(stream, start=1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise CtxembError.at(path, number, f"not valid JSON ({error.msg}).") from error
            fields = {k.lower(): v for k, v in record.items()} if isinstance(record, dict) else {}
            if not isinstance(text := fields.get("text"), str):
                raise CtxembError.at(path, number, 'the record has no string under "text".')
            yield from (f"{part}\n" for part in text.splitlines())


def _bounded_pieces(chunks: Iterable[str]) -> Iterator[str]:
    """A chunk that does not end in a newline goes on in the next."""
    rest = ""
    for chunk in chunks:
        text, start = rest + chunk, 0
        while len(text) - start > MAX_PASSAGE:
            space = text.rfind(" ", start + 1, start + MAX_PASSAGE)
            cut = space if space > 0 else start + MAX_PASSAGE
            yield text[start:cut]
            start = cut
        rest = text[start:]
        if rest.endswith("\n"):
            yield rest
            rest = ""
    yield rest
