"""Tables as rows of strings, and how delimited text is split into them."""

import csv
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CtxembError
from . import files

Fields = tuple[str, ...]
MOST_TITLE_ROWS = 10
# A line of XML in a column file, such as <s id="1">.
MARKUP = re.compile(r"</?([A-Za-z][\w.-]*)(\s[^<>]*)?/?>")
QUOTED = re.compile(r'"([^"]|"")*"')

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 1000
# This leaves a no-break space inside its token, which `str.split` would not.
_GAP = re.compile(r"[ \t]+")
_EXCEL_HINT = re.compile(r'"?sep=([\t,;|])"?')
_field_limit_lock = threading.RLock()


class Row(NamedTuple):
    """One row, with the number of the line on which it begins. A blank row has no fields."""

    line: int
    fields: Fields


@dataclass(frozen=True)
class Table:
    """Rows without their trailing empty cells, and the line on which each begins.

    Equal rows of a column file are one object, so a million tokens take a few megabytes.
    is_spaced: white space separates the cells, so no cell can hold a space.
    """

    lines: Sequence[int]
    rows: Sequence[Fields]
    is_spaced: bool = False

    def __iter__(self) -> Iterator[Row]:
        return map(Row, self.lines, self.rows)

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Table":
        """The table that has these rows."""
        return cls([row.line for row in rows], [row.fields for row in rows])


def blocks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """The runs of rows between blank ones."""
    return (list(run) for is_filled, run in groupby(rows, lambda r: bool(r.fields)) if is_filled)


def cell_at(row: Fields, index: int) -> str:
    """A row's cell, also one of the empty ones at its end."""
    return row[index] if index < len(row) else ""


def is_hashed(row: Fields) -> bool:
    """Whether a row begins with #, as a comment does."""
    return bool(row) and row[0].startswith("#")


def plain_name(field: str) -> str:
    """A column's name without the case, spaces and dashes that people vary in it."""
    return re.sub(r"[\s_-]", "", field.lower())


def has_suffix(path: Path, *suffixes: str) -> bool:
    """Whether a file's name has one of the suffixes, also before another as in `a.csv.gz`."""
    return any(suffix.lower() in suffixes for suffix in path.suffixes)


def find_separator(
    lines: Sequence[str],
    *,
    is_table: bool,
    is_header: Callable[[Sequence[str]], bool] | None = None,
) -> str | None:
    """The tab, comma, semicolon or bar between a file's cells, or None if it has none.

    is_table: the file's name says that it is a table, so prose in its cells is no doubt.
    is_header: a separator wins if it turns one of the first lines into such a row.
    """
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0].strip())):
        return hint[1]
    tops = {mark: first_rows(lines, mark) for mark in _SEPARATORS}
    for mark, top in tops.items():
        if is_header and any(len(row) > 1 and is_header(row) for row in top[:MOST_TITLE_ROWS]):
            return mark
    step = len(lines) // (10 * _SAMPLE_LINES) + 1
    tried = [*lines[:_SAMPLE_LINES], *lines[_SAMPLE_LINES::step]]
    filled = [line for line in tried if line.strip()]
    sample = [line.strip() for line in [x for x in filled if x[0] not in "#<"] or filled]

    def share(mark: str) -> float:
        in_lines = sum(mark in line for line in sample) / max(len(sample), 1)
        # A quoted text may run over many lines that have no separator.
        top = tops.get(mark, []) if is_table else []
        return max(in_lines, sum(len(row) > 1 for row in top) / max(len(top), 1))

    def regularity(mark: str) -> tuple[float, float]:
        widths = Counter(len(row) for row in tops[mark] if len(row) > 1)
        # In prose, a space follows a comma.
        in_prose = sum(f"{mark} " in line for line in sample) / max(len(sample), 1)
        return max(widths.values(), default=0) / max(len(tops[mark]), 1), -in_prose

    if share("\t") > 0.5:
        return "\t"
    least = 0.5 if is_table else max(0.5, share(" "))
    return max((mark for mark in ",;|" if share(mark) > least), key=regularity, default=None)


def first_rows(lines: Sequence[str], separator: str | None) -> list[Fields]:
    """The filled rows of a file's first lines, up to any that is broken."""
    rows: list[Row] = []
    with suppress(csv.Error), _long_fields():
        rows.extend(_quoted_rows(lines[:_SAMPLE_LINES], separator) if separator else ())
    return [row.fields for row in rows]


def split_lines(path: str | Path, lines: Sequence[str], separator: str | None) -> Table:
    """A row for each line, blank ones too. Without a separator, white space splits the line."""
    is_quoted = separator in (",", ";", "|") or (separator == "\t" and _has_quoted_cells(lines))

    @cache
    def split(line: str) -> Fields:
        if not line.strip() or _EXCEL_HINT.fullmatch(line):
            return ()
        if is_quoted:
            cells = next(csv.reader([line], delimiter=separator or ""))
        elif separator is None or (separator == "\t" and "\t" not in line.strip(" ")):
            cells = _GAP.split(line.strip(" \t"))
        else:
            cells = line.split(separator)
        return trimmed(sys.intern(cell.strip(" \t")) for cell in cells)

    rows: list[Fields] = []
    try:
        with _long_fields():
            rows.extend(map(split, lines))
    except csv.Error as error:
        raise CtxembError.at(path, len(rows) + 1, f"cannot be split ({error}).") from error
    return Table(range(1, len(rows) + 1), rows, is_spaced=separator is None)


def split_quoted(path: str | Path, lines: Sequence[str], separator: str) -> Table:
    """The filled rows of a CSV or TSV file, in which a quoted cell may run over several lines."""
    try:
        with _long_fields():
            return Table.of(list(_quoted_rows(lines, separator)))
    except csv.Error as error:
        fault, line = error.args
        cause = f"a quoted field is broken ({fault}). Inside one, write a quote twice."
        raise CtxembError.at(path, line, cause) from error


def find_swallowed_rows(table: Table, separator: str) -> range | None:
    """The lines of the first quoted cell that could as well be a row in each of them.

    Two stray quotes make one cell of all that lies between them, and the file stays valid.
    """
    width = max(map(len, table.rows), default=0)
    known = {(index, cell) for row in table.rows for index, cell in enumerate(row) if cell}

    def is_row(line: str, before: int, after: int) -> bool:
        """Whether a line has so many more cells on each side, and they are like the table's."""
        parts = line.split(separator)
        cells = [
            *enumerate(parts[:before]),
            *((width - n, parts[-n]) for n in range(1, after + 1) if n < len(parts)),
        ]
        # In prose, a space follows a comma.
        is_tight = width > 2 and all(part[:1].strip() for part in parts[1:])
        is_like = is_tight or any((index, cell.strip()) in known for index, cell in cells)
        return len(parts) > before + after and (is_like or not cells)

    for number, row in table:
        for index, cell in enumerate(row):
            if "\n" in cell and separator in cell:
                first, *inner, last = cell.split("\n")
                after = width - index - 1
                found = [is_row(line, index, after) for line in inner if line.strip()]
                found += [is_row(first, 0, after), is_row(last, index, 0)]
                if 3 * sum(found) > 2 * len(found):
                    return range(number, number + len(inner) + 2)
    return None


def _quoted_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """A `csv.Error` from here has the line as its second argument."""
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _is_bare(lines) else csv.QUOTE_MINIMAL
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(
        ended, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )
    number = 1
    try:
        for cells in reader:
            if (fields := trimmed(cells)) and not (number == 1 and _EXCEL_HINT.match(lines[0])):
                yield Row(number, fields)
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(str(error), number) from error


def _is_bare(lines: Sequence[str]) -> bool:
    """Whether the quotes of a TSV file are part of its text, as many writers leave them.

    They are if the file would otherwise break, or a cell would swallow whole rows.
    """
    try:
        rows = csv.reader((f"{line}\n" for line in lines), delimiter="\t", strict=True)
        swallowing = [cell for row in rows for cell in row if "\t" in cell]
    except csv.Error as error:
        # A sample may end inside a quoted cell.
        return len(lines) != _SAMPLE_LINES or "end of data" not in str(error)
    tabs = {line.count("\t") for line in lines if line.strip()}
    return any(len(tabs) == 1 or (0 not in tabs and "\n" in cell) for cell in swallowing)


def _has_quoted_cells(lines: Sequence[str]) -> bool:
    """In a column file a quote is a token, but a spreadsheet quotes its cells.

    It quotes either all of them, or those that hold a quote or a comma.
    """
    opened = [cell for line in lines if '"' in line for cell in line.split("\t") if cell[:1] == '"']
    is_wanted = len(opened) > sum(map(bool, lines)) or any(
        '"' in cell[1:-1] or "," in cell for cell in opened
    )
    return is_wanted and all(map(QUOTED.fullmatch, opened))


def trimmed(cells: Iterable[str]) -> Fields:
    """A row without the empty cells at its end."""
    fields = list(cells)
    while fields and not fields[-1].strip():
        fields.pop()
    return tuple(fields)


@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which the whole process shares, for one block."""
    with _field_limit_lock:
        former = csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE))
        try:
            yield
        finally:
            csv.field_size_limit(former)


def without_fences(lines: list[str]) -> list[str]:
    """Blank the Markdown fences around a file that was pasted from a chat. Any within it stay."""
    numbers = range(len(lines))
    edges = [next((n for n in way if lines[n].strip()), None) for way in (numbers, numbers[::-1])]
    if all(n is not None and re.fullmatch(r"```\w*\s*", lines[n]) for n in edges):
        return ["" if number in edges else line for number, line in enumerate(lines)]
    return lines
