"""A table whose rows are labelled texts: CSV, TSV, a workbook, Parquet or a frame."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from spacy.language import Language

from ...errors import CtxembError, warn
from ...io.tables import MOST_TITLE_ROWS, Row, find_separator, first_rows, plain_name
from ..categories import cats_of_cells
from ..entries import Entry
from ..records import LABEL_NAMES, TEXT_NAMES, find_column, listing, name_column
from ..source import Source

_FLAGS = {"1": True, "1.0": True, "1,0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "0,0": False, "false": False, "no": False, "": False}
_SURE_LABEL_NAMES = ("label", "labels")
_ROW_NUMBERS = ("", "id", "idx", "index", "unnamed:0")


def recognises(source: Source) -> bool:
    """Whether its name or container says so, or it has a header, tabs, or three even columns."""
    if source.is_named_table or has_header(source):
        return source.container != "folder"
    if find_separator(source.head, is_table=False):
        return True
    separator = find_separator(source.head, is_table=True)
    widths = {len(row) for row in first_rows(source.head, separator)} if separator else set()
    is_prose = any(f"{separator} " in line for line in source.head[:3])
    return len(widths) == 1 and min(widths) > 2 and not is_prose


def has_header(source: Source) -> bool:
    """Whether one of the first lines of a text file names the columns."""
    is_header = _header_test(source)
    separator = find_separator(source.head, is_table=False, is_header=is_header)
    rows = first_rows(source.head, separator) if separator else []
    return any(map(is_header, rows[:MOST_TITLE_ROWS]))


def read(source: Source, nlp: Language) -> Iterator[Entry]:
    """An entry for each row."""
    header, rows = _split_header(source, list(source.text_table(_header_test(source))))
    if not rows:
        return
    table = _Columns(source, header, rows)
    label = table.find_label()
    text = table.find_text(label)
    flags = [] if label is not None else table.find_flags(text)
    if label is None and not flags:
        label = table.only_other(text)
    origins = [source.origin(row.line) for row in rows]
    texts, skipped = table.columns[text], 0
    if label is None:
        cats = table.flagged(flags)
    else:
        skipped = table.has_unknown_header(text, label)
        cells = list(zip(origins, table.columns[label], strict=True))[skipped:]
        cats = cats_of_cells(cells, source.options.multilabel)
        table.warn_of_swallowed_rows(text, label)
    table.describe(text, flags if label is None else [label])
    for origin, cell, found in zip(origins[skipped:], texts[skipped:], cats, strict=True):
        yield Entry(origin, cell, cats=found, may_be_unlabelled=source.container == "frame")


def _header_test(source: Source) -> Callable[[Sequence[str]], bool]:
    """A header has the names that the user gave, or else names for both text and label."""
    given = set(map(plain_name, source.options.column_names))

    def is_header(fields: Sequence[str]) -> bool:
        names = set(map(plain_name, fields))
        has_both = not names.isdisjoint(TEXT_NAMES) and not names.isdisjoint(LABEL_NAMES)
        return len(fields) > 1 and (has_both or (bool(given) and given <= names))

    return is_header


def _split_header(source: Source, rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of data. What stands above it is a title."""
    is_header = _header_test(source)
    found = (i for i, row in enumerate(rows[:MOST_TITLE_ROWS]) if is_header(row.fields))
    index = 0 if source.has_header and rows else next(found, None)
    if index is None and source.is_named_table:
        # A title has one cell, and may also stand above a header of less usual names.
        first = next((i for i, row in enumerate(rows[:MOST_TITLE_ROWS]) if len(row.fields) > 1), 0)
        index = first if rows and _is_half_header(rows[first], rows[first + 1 :]) else None
    if index is None:
        return None, rows
    source.options.count("rows above the header, which were left out", index)
    return rows[index], [row for row in rows[index + 1 :] if row.fields != rows[index].fields]


def _is_half_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row that names only the text or only the label is a header, and not data."""
    names = list(map(plain_name, row.fields))
    cells = {(index, cell) for index, cell in enumerate(row.fields) if cell}
    below = [other for other in below[:100] if other.fields != row.fields]
    if len(names) < 2 or any(not cells.isdisjoint(enumerate(other.fields)) for other in below):
        return False
    is_prose = any(len(field.split()) > 3 or "?" in field for field in row.fields)
    for index, name in enumerate(names):
        column = [other.fields[index] for other in below if index < len(other.fields)]
        if name in LABEL_NAMES:
            return not is_prose or name in _SURE_LABEL_NAMES or 2 * len(set(column)) <= len(column)
        # In "Nice work,comment", the name of a text stands over single words, so it is a label.
        is_label = all(len(cell.split()) < 2 for cell in column) and " " in "".join(row.fields)
        if name in TEXT_NAMES and not is_prose and not is_label:
            return True
    return False


class _Columns:
    """The cells of a table by column, and the choice of what each column is for."""

    def __init__(self, source: Source, header: Row | None, rows: Sequence[Row]) -> None:
        self.source, self.header, self.rows = source, header, rows
        self.origin = source.origin((header or rows[0]).line)
        widths = Counter(len(row.fields) for row in rows)
        width = len(header.fields) if header else max(widths, key=lambda n: (widths[n], n))
        if width == 1:
            raise self.origin.error("only one column. Each text needs a label.")
        for line, fields in rows:
            if len(fields) > width:
                cause = f"{len(fields)} columns, where the table has {width}."
                raise source.origin(line).error(f"{cause} Quote a text that holds the separator.")
        self.names = [name.strip() for name in header.fields] if header else [""] * width
        self.plain = list(map(plain_name, self.names))
        self.columns = [[f[i] if i < len(f) else "" for _, f in rows] for i in range(width)]
        self.given_text = find_column(
            source.name, "--text-column", source.options.text_column, self.names
        )

    def _shown(self, index: int) -> str:
        values = [value for value, _ in Counter(self.columns[index]).most_common(3)]
        return f"{name_column(index, self.names)}, with {listing(values)}"

    def find_label(self) -> int | None:
        """The column that the user or the header names."""
        source = self.source
        if (
            given := find_column(source.name, "--column", source.options.column, self.names)
        ) is not None:
            if given == self.given_text:
                raise CtxembError(f"{source.name}: --column and --text-column name one column.")
            return given
        named = [
            i for i, name in enumerate(self.plain) if name in LABEL_NAMES and i != self.given_text
        ]
        named = [i for i in named if self.plain[i] in _SURE_LABEL_NAMES] or named
        if len(named := [i for i in named if any(self.columns[i])] or named[:1]) > 1:
            raise self.origin.error(
                f"the labels could be {self._shown(named[0])}, or {self._shown(named[1])}. Choose "
                f"one, as with --column {self.names[named[1]]}."
            )
        return next(iter(named), None)

    def find_text(self, label: int | None) -> int:
        """The column with a text's name, unless another is far longer. Otherwise the longest."""
        if self.given_text is not None:
            return self.given_text
        others = [index for index in range(len(self.columns)) if index != label]
        cells = {i: self.columns[i] if self.header else set(self.columns[i]) for i in others}
        sizes = {index: sum(map(len, cells[index])) for index in others}
        named = next((i for name in TEXT_NAMES for i in others if self.plain[i] == name), None)
        # An address or an id can be longer than the texts.
        prose = [i for i in others if any(" " in c.strip() or not c.isascii() for c in cells[i])]
        longest = max(prose or others, key=sizes.__getitem__)
        advice = "To choose another, pass --text-column."
        if named is None:
            if any(
                i != longest and 3 * sizes[i] > sizes[longest] for i in prose if label is not None
            ):
                warn(
                    f"{self.source.name}: several columns hold prose. The texts come from "
                    f"{name_column(longest, self.names)} alone. {advice}"
                )
            return longest
        is_dwarfed = sizes[longest] > 2 * sizes[named] and "id" not in self.plain[longest]
        if self.plain[named] != "text" and is_dwarfed:
            warn(f"{self.source.name}: texts come from {self.names[longest]!r}. {advice}")
            return longest
        return named

    def _others(self, text: int) -> list[int]:
        others = [index for index in range(len(self.columns)) if index != text]
        if not self.header:
            return [index for index in others if any(self.columns[index])] or others
        return [index for index in others if self.plain[index] not in _ROW_NUMBERS]

    def find_flags(self, text: int) -> list[int]:
        """The columns of 0 and 1, if there are several: one for each label."""
        others = self._others(text) if self.header else []
        flags = [i for i in others if 2 * sum(map(_is_flag, self.columns[i])) > len(self.rows)]
        flags = [index for index in flags if any(self.columns[index])]
        if len(flags) > 1 and flags != others:
            used = listing(self.names[index] for index in flags)
            warn(
                f"{self.source.name}: the labels are the columns {used}. For another, "
                "pass --column."
            )
        return flags if len(flags) > 1 else []

    def only_other(self, text: int) -> int:
        """The column beside the text, if there is just one."""
        if len(others := self._others(text)) == 1:
            return others[0]
        found = "no column is called label" if self.header else "no header names text and label"
        choices = "; ".join(map(self._shown, others[:4])) or "no other column"
        raise self.origin.error(f"{found}. There is {choices}. Name the labels' with --column.")

    def flagged(self, flags: Sequence[int]) -> list[dict[str, float]]:
        """The classes of each row, from a column of 0 and 1 for each."""
        found = []
        for place, row in enumerate(self.rows):
            cells = {self.names[index]: self.columns[index][place] for index in flags}
            for label, cell in cells.items():
                if not _is_flag(cell):
                    cause = f"{cell!r:.40} under {label}, where 0 or 1 is needed."
                    raise self.source.origin(row.line).error(cause)
            found.append({k: float(_FLAGS[cell.strip().lower()]) for k, cell in cells.items()})
        return found

    def has_unknown_header(self, text: int, label: int) -> bool:
        """Whether the first row is a header of unknown names, since no other row has its label."""
        labels, origin = self.columns[label], self.source.origin(self.rows[0].line)
        counts = Counter(labels)
        if counts[labels[0]] > 1 or not labels[0].strip():
            return False
        is_rare = len(labels) > 3 * len(counts)
        is_short = re.fullmatch(r"\w+( \w+)?", self.columns[text][0]) is not None
        over_numbers = len(labels) > 2 and [_is_number(v) for v in counts].count(False) == 1
        if not self.header and (
            (is_rare and is_short) or (over_numbers and not _is_number(labels[0]))
        ):
            warn(f"{origin}: taken as a header, as no other row has its label.")
            return True
        if is_rare and sorted(counts.values())[1] > 1:
            warn(
                f"{origin}: no other row has the label {labels[0]!r:.40}. If this is a header, "
                "remove it, or name its columns with --column and --text-column."
            )
        return False

    def warn_of_swallowed_rows(self, text: int, label: int) -> None:
        """Two stray quotes make one cell of the rows between them, and the file stays valid."""
        labels = set(self.columns[label]) - {""}
        for row, cell in zip(self.rows, self.columns[text], strict=True):
            for line in cell.split("\n")[:-1] if label > text else cell.split("\n")[1:]:
                parts = re.split(r"[\t,;|]", line)
                if len(parts) > 1 and not labels.isdisjoint((parts[0], parts[-1])):
                    warn(
                        f"{self.source.origin(row.line)}: this text holds what looks like another "
                        f"row, {line!r:.60}. Does a quote open it by mistake?"
                    )
                    return

    def describe(self, text: int, labels: Sequence[int]) -> None:
        """Tell the summary which column served as what."""
        used = ", ".join(name_column(index, self.names) for index in labels[:6])
        self.source.reading = f"texts from {name_column(text, self.names)}, labels from {used}"
        self.source.reading += f" and {len(labels) - 6} more" * (len(labels) > 6)
        unused = [i for i in range(len(self.columns)) if i != text and i not in labels]
        if unused := [index for index in unused if any(self.columns[index])]:
            self.source.reading += (
                f", and not {listing(name_column(i, self.names) for i in unused)}"
            )


def _is_flag(value: str) -> bool:
    return value.strip().lower() in _FLAGS


def _is_number(value: str) -> bool:
    return re.fullmatch(r"-?\d+([.,]\d+)?", value.strip()) is not None
