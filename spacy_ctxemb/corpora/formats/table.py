"""CSV and TSV files whose rows are labelled texts."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import CtxembError, warn
from ..io.files import MAX_LINE
from .rows import Row, plain_name

_TEXT_NAMES = ["text", "texts", "sentence", "content", "review", "comment", "commenttext"]
_TEXT_NAMES += ["message", "body", "document", "question", "tweet", "utterance", "data"]
_LABEL_NAMES = ["label", "labels", "category", "categories", "class", "classes", "cats", "tag"]
_LABEL_NAMES += ["tags", "target", "intent", "topic", "topics", "sentiment", "y"]
_DELIMITERS = "\t,;|"
_MOST_TITLE_ROWS = 10
_FLAGS = {"1": True, "1.0": True, "1,0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "0,0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True)
class Cell:
    """A row's text, with its label cell, or else with a flag for each label's column."""

    line: int
    text: str
    label: str | dict[str, float]


def read_table(path: Path, lines: Sequence[str], column: int | None) -> list[Cell] | None:
    """None if the lines, which keep their ends, are no table."""
    for delimiter in _DELIMITERS:
        top = list(_first_rows(path, lines, delimiter))
        for index, row in enumerate(top):
            if _is_header(row, top[1:] if index == 0 and _has_table_suffix(path) else None):
                rows = list(_rows(path, lines, delimiter))[index + 1 :]
                return _cells(path, row, [r for r in rows if r.fields != row.fields], column)
    filled = [line for line in lines if line.strip()]
    counts = Counter(mark for line in filled for mark in _DELIMITERS if mark in line)
    if counts["\t"] * 2 > len(filled):
        return _without_header(path, list(_rows(path, lines, "\t")), column)
    if _has_table_suffix(path) and filled:
        delimiter = max(_DELIMITERS, key=lambda mark: _regularity(path, lines, mark))
        return _without_header(path, list(_rows(path, lines, delimiter)), column)
    return None


def _has_table_suffix(path: Path) -> bool:
    return bool({".csv", ".tsv"}.intersection(suffix.lower() for suffix in path.suffixes))


def _first_rows(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    try:
        yield from islice(_rows(path, lines[:1000], delimiter), _MOST_TITLE_ROWS)
    except CtxembError:
        return


def _regularity(path: Path, lines: Sequence[str], delimiter: str) -> int:
    widths = Counter(len(row.fields) for row in _first_rows(path, lines, delimiter))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _rows(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    """Those that are not empty. Many TSV writers do not quote, so there a quote can be text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    quoting: Any = (
        csv.QUOTE_NONE if delimiter == "\t" and _is_unquoted(lines) else csv.QUOTE_MINIMAL
    )
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    number = 1
    try:
        for fields in reader:
            while fields and not fields[-1].strip():
                fields.pop()
            if fields:
                yield Row(number, fields)
            number = reader.line_num + 1
    except csv.Error as error:
        cause = f"a quoted field is broken ({error}). Inside one, write a quote twice."
        raise CtxembError.at(path, number, cause) from error


def _is_unquoted(lines: Sequence[str]) -> bool:
    """Read as quoted, the file would break, or a field would swallow whole rows."""
    try:
        fields = [field for row in csv.reader(lines, delimiter="\t", strict=True) for field in row]
    except csv.Error:
        return True
    is_even = len({line.count("\t") for line in lines if line.strip()}) == 1
    return is_even and any("\t" in field for field in fields)


def _is_header(row: Row, below: Sequence[Row] | None) -> bool:
    """below: the next rows, if this one may be a header that names only one of the two."""
    names = set(map(plain_name, row.fields))
    has_text, has_label = bool(names & {*_TEXT_NAMES}), bool(names & {*_LABEL_NAMES})
    if len(row.fields) < 2 or has_text == has_label or below is None:
        return len(row.fields) > 1 and has_text and has_label
    recurs = any(set(enumerate(row.fields)) & set(enumerate(other.fields)) for other in below)
    return not recurs and not any(len(field.split()) > 3 or "?" in field for field in row.fields)


def _cells(path: Path, header: Row, rows: list[Row], column: int | None) -> list[Cell]:
    names, width = list(map(plain_name, header.fields)), len(header.fields)
    columns = _columns(path, rows, width)
    label = _chosen(path, column, width)
    if label is None:
        label = next((names.index(name) for name in _LABEL_NAMES if name in names), None)
    others = [i for i in range(width) if i != label]
    sizes = {i: sum(map(len, columns[i])) for i in others}
    longest = max(others, key=sizes.__getitem__)
    text = next((i for name in _TEXT_NAMES for i in others if names[i] == name), longest)
    if names[text] != "text" and sizes[longest] > 2 * sizes[text] and "id" not in names[longest]:
        warn(f"{path}: texts come from {header.fields[longest]!r}. If not, call theirs text.")
        text = longest
    if label is None:
        others = [i for i in others if i != text and names[i] not in ("", "id", "index")]
        flags = [i for i in others if 2 * sum(map(_is_flag, columns[i])) > len(rows)]
        if len(flags) > 1:
            if flags != others:
                used = ", ".join(header.fields[i] for i in flags)
                warn(f"{path}: the labels are the columns {used}. For another, pass --column N.")
            by_label = {header.fields[i].strip(): columns[i] for i in flags}
            return [
                Cell(
                    row.line,
                    columns[text][n],
                    _flags(path, row.line, {k: v[n] for k, v in by_label.items()}),
                )
                for n, row in enumerate(rows)
            ]
        if len(others) != 1:
            cause = "no column is called label. Name the labels' column with --column N."
            raise CtxembError.at(path, header.line, cause)
        label = others[0]
    return [Cell(row.line, columns[text][n], columns[label][n]) for n, row in enumerate(rows)]


def _is_flag(value: str) -> bool:
    return value.strip().lower() in _FLAGS


def _flags(path: Path, line: int, values: dict[str, str]) -> dict[str, float]:
    for label, value in values.items():
        if not _is_flag(value):
            raise CtxembError.at(path, line, f"{value!r} under {label}, where 0 or 1 is needed.")
    return {label: float(_FLAGS[value.strip().lower()]) for label, value in values.items()}


def _without_header(path: Path, rows: list[Row], column: int | None) -> list[Cell]:
    """The text is the longest column."""
    if not rows:
        return []
    widths = Counter(len(row.fields) for row in rows)
    width = max(widths, key=lambda size: (widths[size], size))
    if width == 1:
        raise CtxembError.at(path, rows[0].line, "only one column. Each text needs a label.")
    columns, label = _columns(path, rows, width), _chosen(path, column, width)
    others = [i for i in range(width) if i != label]
    text = max(others, key=lambda i: sum(map(len, set(columns[i]))))
    if label is None and width > 2:
        cause = "no header names the text and the label. Add one, or pass --column N."
        raise CtxembError.at(path, rows[0].line, cause)
    label = 1 - text if label is None else label
    cells = [Cell(row.line, columns[text][n], columns[label][n]) for n, row in enumerate(rows)]
    counts = Counter(columns[label])
    is_rare = counts[columns[label][0]] == 1 and len(rows) > 3 * len(counts)
    if is_rare and re.fullmatch(r"\w+( \w+)?", cells[0].text):
        warn(f"{path}, line {rows[0].line}: taken as a header, as no other row has its label.")
        return cells[1:]
    return cells


def _columns(path: Path, rows: list[Row], width: int) -> list[list[str]]:
    for row in rows:
        if len(row.fields) > width:
            cause = f"{len(row.fields)} columns, where the table has {width}."
            raise CtxembError.at(path, row.line, f"{cause} Quote a text that holds the separator.")
    return [[row.fields[i] if i < len(row.fields) else "" for row in rows] for i in range(width)]


def _chosen(path: Path, column: int | None, width: int) -> int | None:
    if column is not None and not 1 <= column <= width:
        raise CtxembError(f"{path}: --column {column} is not one of its columns, 1 to {width}.")
    return None if column is None else column - 1
