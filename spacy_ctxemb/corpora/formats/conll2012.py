"""OntoNotes in the layout of CoNLL-2012, whose entities are in brackets."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ...io.tables import Fields, Table
from ...text.tags import brackets_as_tags, is_bracket
from ..entries import Located
from ..sources.source import Source
from . import columns

WORD = 3
_ENTITIES = 10


def has_layout(rows: Sequence[Sequence[str]]) -> bool:
    """The columns are document, part, word number, word, tag, parse, four more, and entities."""
    return bool(rows) and all(
        len(row) > _ENTITIES and (row[1] + row[2]).isdigit() and is_bracket(row[_ENTITIES])
        for row in rows[:100]
    )


def recognises(source: Source) -> bool:
    """Whether the first rows have that layout."""
    return has_layout([line.split() for line in source.filled_head if line[0] != "#"])


def read(source: Source) -> Iterator[Located]:
    """Read the file as three columns: the word, its part of speech and its entity tag."""
    table, options = source.token_table(), source.options
    rows: list[Fields] = []
    for is_word, group in groupby(table.rows, lambda row: len(row) > _ENTITIES):
        found = list(group)
        if is_word:
            tags = brackets_as_tags([row[_ENTITIES] for row in found])
            rows += [(*row[WORD : WORD + 2], tag) for row, tag in zip(found, tags, strict=True)]
        else:
            rows += [("-DOCSTART-",) if row[:1] == ("#begin",) else row for row in found]
    is_pos = options.wanted.is_token_tags
    if options.column not in (None, 5 if is_pos else 11):
        raise source.error("in CoNLL-2012, tags are in column 5 and entities in 11.")
    source.options = options.but(column=2 if is_pos else 3, text_column=1)
    yield from columns.read_table(source, Table(table.lines, rows))
    source.reading = f"tokens from column 4, tags from column {5 if is_pos else 11}"
