"""A table whose rows are labelled texts: CSV, TSV, a workbook, Parquet or a frame."""

from collections.abc import Iterator

from ...io.tables import MOST_TITLE_ROWS, find_separator, first_rows
from ..entries import Entry
from ..sources.field_names import LABEL_NAMES
from ..sources.source import Source
from ..tables.text_columns import TextColumns, header_test

# The first of these groups that a header has a name of gives the labels.
_LABEL_NAMES = (("goldlabel",), ("label", "labels"), LABEL_NAMES)


def recognises(source: Source) -> bool:
    """Whether its name or container says so, or it has a header, tabs, or three even columns."""
    if source.is_named_table or has_header(source) or find_separator(source.head, is_table=False):
        return True
    separator = find_separator(source.head, is_table=True)
    widths = {len(row) for row in first_rows(source.head, separator)}
    is_prose = any(f"{separator} " in line for line in source.head[:3])
    return len(widths) == 1 and min(widths) > 2 and not is_prose


def has_header(source: Source) -> bool:
    """Whether one of the first lines of a text file names the columns."""
    is_header = header_test(source)
    return any(map(is_header, source.top_rows(is_header)[:MOST_TITLE_ROWS]))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each row."""
    table = TextColumns(source, header_test(source))
    labels = table.named_labels(_LABEL_NAMES)
    text = table.find_text(labels)
    labels = labels or table.other_labels([text])
    table.describe([text], labels)
    for row, cats in table.classes(labels, range(len(table.rows))):
        entry = Entry(table.origins[row], table.columns[text][row], cats=cats)
        entry.may_be_unlabelled = source.container == "frame"
        yield entry
