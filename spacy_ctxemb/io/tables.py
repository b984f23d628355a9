"""Splitting a column file into rows of fields."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import CtxembError
from ..io.files import read_all_lines

# Not `str.split`, which would also cut a token at a no-break space.
_GAP = re.compile(r"[ \t]+")
_QUOTED = re.compile(r'"([^"]|"")*"')


@dataclass(frozen=True)
class Row:
    """fields: none for a blank line."""

    line: int
    fields: list[str]

    @property
    def starts_with_hash(self) -> bool:
        return self.fields[0].startswith("#")


def read_rows(path: Path, encoding: str, *, single: bool = False) -> list[Row]:
    """single: a line may be one field, so spaces alone do not split it."""
    lines = read_all_lines(path, encoding)
    is_csv = ".csv" in [suffix.lower() for suffix in path.suffixes]
    split = _choose_splitter(
        [line for line in lines if line.strip() and line[0] != "#"] or lines, is_csv, single
    )
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            fields = [field.strip(" \t") for field in split(line)] if line.strip() else []
        except csv.Error as error:
            raise CtxembError.at(path, number, f"cannot be split ({error}).") from error
        while fields and not fields[-1].strip():
            fields.pop()
        rows.append(Row(number, fields))
    return rows


def plain_name(field: str) -> str:
    """A column's name, without what people vary in it."""
    return re.sub(r"[\s_-]", "", field.lower())


def _choose_splitter(lines: list[str], is_csv: bool, single: bool) -> Callable[[str], list[str]]:
    """The separator that most lines have. With tabs, a token may hold spaces."""
    counts = Counter(mark for line in lines for mark in "\t,; " if mark in line.strip())
    if counts["\t"] * 2 > len(lines) and _has_quoted_fields(lines):
        return lambda line: next(csv.reader([line], delimiter="\t"))
    if counts["\t"] * 2 > len(lines):
        return lambda line: line.split("\t") if "\t" in line.strip(" ") else _split_at_gaps(line)
    mark = max(",;", key=counts.__getitem__)
    if counts[mark] * 2 > len(lines) and (is_csv or counts[mark] > counts[" "]):
        return lambda line: next(csv.reader([line], delimiter=mark))
    return (lambda line: [line]) if single else _split_at_gaps


def _has_quoted_fields(lines: list[str]) -> bool:
    """In a column file a quote is a token. A spreadsheet quotes every field, or those that hold
    a quote or a comma."""
    opened = [
        field for line in lines if '"' in line for field in line.split("\t") if field[:1] == '"'
    ]
    is_wanted = len(opened) > len(lines) or any('"' in f[1:-1] or "," in f for f in opened)
    return is_wanted and all(map(_QUOTED.fullmatch, opened))


def _split_at_gaps(line: str) -> list[str]:
    return _GAP.split(line.strip(" \t"))
