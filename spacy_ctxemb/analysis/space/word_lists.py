"""Small files of words: similarity sets, analogies, labelled lists, pairs and feature tables."""

import json
import math
from collections import Counter
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ...corpora.rows import Row, plain_name, read_rows
from ...errors import CtxembError, warn
from ...io.files import open_text
from ...runtime.packing import Floats

_WORD_HEADINGS = ("word", "words", "term", "word1", "from", "source", "country")
_OTHER_HEADINGS = (
    "word2",
    "to",
    "target",
    "capital",
    "group",
    "label",
    "category",
    "class",
    "score",
)
_MOST_TITLE_ROWS = 10
Question = tuple[str, str, str, str]


def _rows(path: Path, encoding: str, *, single: bool = False) -> list[Row]:
    """Without comments, a header, what stands above it, and the index column that pandas adds.

    The columns that a header names come first, in the order of the headings above.
    """
    if path.suffix.lower() == ".json":
        rows = _json_rows(path, encoding)
    else:
        rows = [row for row in read_rows(path, encoding, single=single) if row.fields]
        rows = [row for row in rows if row.fields[0][:2] not in ("#", "# ")]
        if rows and not rows[0].fields[0] and all(row.fields[0].isdigit() for row in rows[1:]):
            rows = [Row(row.line, row.fields[1:]) for row in rows if row.fields[1:]]
    for index, header in enumerate(
        rows[:_MOST_TITLE_ROWS] if path.suffix.lower() != ".json" else ()
    ):
        names = list(map(plain_name, header.fields))
        named = [names.index(name) for name in (*_WORD_HEADINGS, *_OTHER_HEADINGS) if name in names]
        if len(named) > 1 and names[named[0]] in _WORD_HEADINGS:
            order = named + [
                i
                for i in range(len(names))
                if i not in named and len(named) < 3 and "word2" in names
            ]
            rows = [
                Row(r.line, [r.fields[i] for i in order if i < len(r.fields)])
                for r in rows[index + 1 :]
            ]
            break
    if not rows:
        raise CtxembError(f"{path} is empty: it holds no words.")
    return rows


def _json_rows(path: Path, encoding: str) -> list[Row]:
    try:
        with open_text(path, encoding) as stream:
            items = json.load(stream)
        if isinstance(items, dict):
            # Either {word: its partner or group} or {group: its words}.
            items = [
                row
                for key, value in items.items()
                for row in ([[key, value]] if isinstance(value, str) else [[w, key] for w in value])
            ]
        return [
            Row(1, [item] if isinstance(item, str) else list(map(str, item)))
            for item in items
            if item
        ]
    except (json.JSONDecodeError, TypeError) as error:
        raise CtxembError(f"{path} is not a JSON list of words or of rows ({error}).") from error


def _number(field: str) -> float | None:
    try:
        value = float(field.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def read_words(path: Path, encoding: str) -> list[str]:
    """The first column."""
    return [row.fields[0] for row in _rows(path, encoding, single=True)]


def read_pairs(path: Path, encoding: str) -> list[tuple[str, str]]:
    """Two words, or a word and its label."""
    rows = _rows(path, encoding)
    if odd := [row for row in rows if len(row.fields) != 2 or not all(row.fields)]:
        raise CtxembError.at(path, odd[0].line, f"two columns are needed, not {odd[0].fields}.")
    return [(row.fields[0], row.fields[1]) for row in rows]


def read_similarities(path: Path, encoding: str) -> list[tuple[str, str, float]]:
    """Two words, then the first column of numbers."""
    triples: list[tuple[str, str, float]] = []
    for row in (rows := _rows(path, encoding)):
        score = next((n for n in map(_number, row.fields[2:]) if n is not None), None)
        if score is not None and all(row.fields[:2]):
            triples.append((row.fields[0], row.fields[1], score))
        elif triples or row is rows[-1] or row.line > _MOST_TITLE_ROWS:
            raise CtxembError.at(path, row.line, "two words and a score are needed.")
        else:
            warn(f"{path}, line {row.line}: taken as a header, as it has no score.")
    return triples


def read_analogies(path: Path, encoding: str) -> dict[str, list[Question]]:
    """By section. A line `: name` starts one."""
    sections: dict[str, list[Question]] = {}
    name = path.stem
    for row in _rows(path, encoding):
        match row.fields:
            case [first, *rest] if first.startswith(":") and len(rest) != 3:
                name = " ".join(row.fields).lstrip(": ")
            case [a, b, c, d]:
                sections.setdefault(name, []).append((a, b, c, d))
            case _:
                raise CtxembError.at(path, row.line, "four words, or `: section`, are needed.")
    if not sections:
        raise CtxembError(f"{path} holds no analogies.")
    return sections


def read_features(path: Path, encoding: str, *, labelled: bool) -> tuple[Floats, list[str]]:
    """A table of numbers. Its one column of text, if any, holds the labels or names."""
    rows = list(
        dropwhile(lambda row: set(map(_number, row.fields)) == {None}, _rows(path, encoding))
    )
    if not rows:
        raise CtxembError(f"{path} has no rows of numbers.")
    numbers = [number for number in map(_number, rows[0].fields) if number is not None]
    if numbers == list(range(len(numbers))) and len(numbers) > 2:
        rows = rows[1:] or rows  # pandas numbers its columns.
    texts = Counter(i for row in rows for i, f in enumerate(row.fields) if _number(f) is None)
    column = next((i for i, count in texts.most_common(1) if 2 * count > len(rows)), None)
    if labelled and column is None:
        raise CtxembError.at(path, rows[0].line, "no column holds a word, which names the class.")
    table = [[_number(f) for i, f in enumerate(row.fields) if i != column] for row in rows]
    for row, values in zip(rows, table, strict=True):
        if len(row.fields) != len(rows[0].fields) or None in values:
            raise CtxembError.at(
                path, row.line, f"{len(table[0])} numbers and at most one word are needed."
            )
    names = [str(row.line) if column is None else row.fields[column] for row in rows]
    return np.array(table, dtype=np.float32), names
