"""Reading small files of words: lists, pairs, similarity sets, analogies and feature tables."""

import json
import math
import re
from collections import Counter
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ..errors import CtxembError, warn
from ..io.files import open_text, read_all_lines
from ..io.tables import Row, find_separator, has_suffix, plain_name, split_lines
from ..io.typed_tables import is_workbook, read_workbook
from ..predict.packing import Floats

_WORD_HEADINGS = ("word", "words", "term", "word1", "from", "source", "country")
_PARTNER_HEADINGS = ("word2", "to", "target", "capital")
_LABEL_HEADINGS = ("group", "label", "category", "class", "score")
_HEADINGS = (*_WORD_HEADINGS, *_PARTNER_HEADINGS, *_LABEL_HEADINGS)
# A list of words that begins with one of these most likely has a header.
_LIST_HEADINGS = {
    *("word", "words", "term", "terms", "token", "tokens", "name", "names", "text", "lemma"),
    *("profession", "professions", "occupation", "occupations", "candidate", "candidates"),
}
_MOST_TITLE_ROWS = 10
# `#tag` is a word. The backticks are the fence around a table that was copied from Markdown.
_COMMENT = re.compile(r"#( |$)|```")
# a, b, c and d, where a is to b as c is to d.
Question = tuple[str, str, str, str]


def _rows(path: Path, encoding: str, *, single: bool = False) -> list[Row]:
    """A file's rows, without comments, a known header, empty columns, or pandas' index.

    single: a line may be one field, so spaces alone do not split it.
    """
    if _is_json(path):
        rows = _json_rows(path, encoding)
    else:
        rows = [row for row in _table_rows(path, encoding, single=single) if row.fields]
        rows = [row for row in rows if not _COMMENT.match(row.fields[0])]
        used = sorted({i for row in rows for i, field in enumerate(row.fields) if field})
        rows = _with_columns(rows, used)
        if rows and not rows[0].fields[0] and all(row.fields[0].isdigit() for row in rows[1:]):
            rows = [Row(row.line, row.fields[1:]) for row in rows if row.fields[1:]]
        rows = _below_header(rows)
    if not rows:
        raise CtxembError(f"{path} is empty: it holds no words.")
    return rows


def _table_rows(path: Path, encoding: str, *, single: bool) -> list[Row]:
    """The rows of a workbook, or of a text file that has one row in each line."""
    if is_workbook(path):
        return list(read_workbook(path)[0])
    lines = read_all_lines(path, encoding)
    separator = find_separator(lines, is_table=has_suffix(path, ".csv"))
    return list(split_lines(path, lines, separator or ("\n" if single else None)))


def _below_header(rows: list[Row]) -> list[Row]:
    """If a header names two known columns, the rows below it, with those columns first."""
    for index, header in enumerate(rows[:_MOST_TITLE_ROWS]):
        names = list(map(plain_name, header.fields))
        order = [names.index(name) for name in _HEADINGS if name in names]
        if len(order) > 1 and names[order[0]] in _WORD_HEADINGS:
            if len(order) == 2 and "word2" in names:  # The score is in one of the other columns.
                order += [i for i in range(len(names)) if i not in order]
            return _with_columns(rows[index + 1 :], order)
    return rows


def _with_columns(rows: list[Row], columns: list[int]) -> list[Row]:
    return [Row(r.line, tuple(r.fields[i] for i in columns if i < len(r.fields))) for r in rows]


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _json_rows(path: Path, encoding: str) -> list[Row]:
    try:
        with open_text(path, encoding) as stream:
            items = json.load(stream)
        if isinstance(items, dict):
            items = [row for key, value in items.items() for row in _object_rows(key, value)]
        rows = [[item] if isinstance(item, str) else item for item in items if item]
        return [Row(1, tuple(map(str, row))) for row in rows]
    except (json.JSONDecodeError, TypeError) as error:
        raise CtxembError(f"{path} is not a JSON list of words or of rows ({error}).") from error


def _object_rows(key: str, value: str | list[str]) -> list[list[str]]:
    """A JSON object maps a word to its partner or group, or else a group to its words."""
    return [[key, value]] if isinstance(value, str) else [[word, key] for word in value]


def _number(field: str) -> float | None:
    try:
        value = float(field.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def read_words(path: Path, encoding: str) -> list[str]:
    """A list of words or phrases. Of a table, it is the first column that is not numbers.

    A warning names any header or column that is left out.
    """
    rows = [row for row in _rows(path, encoding, single=True) if any(row.fields)]
    if _is_json(path):
        return [row.fields[0] for row in rows]
    rows, column = _split_off_numbers(rows), None
    if (index := _find_list_header(rows)) is not None:
        header, rows = rows[index], rows[index + 1 :]
        warn(f"{path}, line {header.line}: {' '.join(header.fields)!r} is taken as a header.")
        column = _headed_column(header)
    width = max((len(row.fields) for row in rows), default=1)
    if column is None:
        column = next((i for i in range(width) if not _is_numeric(rows, i)), 0)
    if not (words := [field for row in rows for field in row.fields[column : column + 1] if field]):
        raise CtxembError(f"{path} is empty: it holds no words.")
    if width > 1:
        warn(f"{path} has {width} columns. Only column {column + 1} is read, as in {words[0]!r}.")
    return words


def _find_list_header(rows: list[Row]) -> int | None:
    for index, row in enumerate(rows[:-1][:_MOST_TITLE_ROWS]):
        is_named, below = _headed_column(row) is not None, rows[index + 1 :]
        if index == 0 or len(row.fields) > len(rows[index - 1].fields):
            if is_named or _heads_numbers(row, below):
                return index
        elif is_named and _heads_numbers(row, below):  # Further down, one sign is too few.
            return index
    return None


def _headed_column(header: Row) -> int | None:
    names = map(plain_name, header.fields)
    return next((i for i, name in enumerate(names) if name in _LIST_HEADINGS), None)


def _split_off_numbers(rows: list[Row]) -> list[Row]:
    """Spaces may stand inside a phrase. They part columns only if every row has a number there."""
    split = [Row(row.line, tuple(row.fields[0].split())) for row in rows]
    if len(rows) > 2 and all(len(row.fields) == 1 for row in rows):
        if all(len(row.fields) > 1 and _number(row.fields[-1]) is not None for row in split[1:]):
            return [Row(row.line, tuple(row.fields[0].rsplit(maxsplit=1))) for row in rows]
        if all(len(row.fields) > 1 and _number(row.fields[0]) is not None for row in split[1:]):
            return [Row(row.line, tuple(row.fields[0].split(maxsplit=1))) for row in rows]
    return rows


def _heads_numbers(header: Row, rows: list[Row]) -> bool:
    """Whether a row has a word where all the rows below it have a number."""
    return len(header.fields) > 1 and any(
        _number(name) is None and _is_numeric(rows, i) for i, name in enumerate(header.fields)
    )


def _is_numeric(rows: list[Row], column: int) -> bool:
    return all(column < len(row.fields) and _number(row.fields[column]) is not None for row in rows)


def read_pairs(path: Path, encoding: str) -> list[tuple[str, str]]:
    """Rows of two words, or of a word and its label."""
    rows = _rows(path, encoding)
    if odd := [row for row in rows if len(row.fields) != 2 or not all(row.fields)]:
        cause = f"two columns are needed, not {list(odd[0].fields)}."
        raise CtxembError.at(path, odd[0].line, cause)
    return [(row.fields[0], row.fields[1]) for row in rows]


def read_similarities(path: Path, encoding: str) -> list[tuple[str, str, float]]:
    """Rows of two words and a score, which is the first number after them."""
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
    """Rows of four words, by section. A line `: name` starts a section."""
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
    """A table of numbers as (rows, features), and each row's label or name.

    Those are in the table's one column of text. Without it, a row is named by its line number.
    """
    rows = _rows(path, encoding)
    rows = list(dropwhile(lambda row: set(map(_number, row.fields)) == {None}, rows))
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
            cause = f"{len(table[0])} numbers and at most one word are needed."
            raise CtxembError.at(path, row.line, cause)
    names = [str(row.line) if column is None else row.fields[column] for row in rows]
    return np.array(table, dtype=np.float32), names
