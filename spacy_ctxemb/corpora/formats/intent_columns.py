"""A column file whose sentences each have an intent: in a comment, as in xSID, or in a column."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...io.tables import MOST_TITLE_ROWS, Fields, Table, cell_at, is_hashed, plain_name
from ...text.tags import OUTSIDE
from ..entries import Entry, Mark, parse_cats
from ..sources.field_names import TOKEN_NAMES, first_named
from ..sources.source import Source
from . import columns

_COMMENT = re.compile(r"#\s*intent\s*[=:](.*)", re.IGNORECASE)


def recognises(source: Source) -> bool:
    """Whether a comment gives an intent, or a header names intents beside tokens."""
    has_column = "intent" in source.names and source.named(TOKEN_NAMES)
    if has_column and source.wanted.has_classes:
        return source.named(("text", "sentence", "utterance")) is None
    return any(map(_COMMENT.match, source.head))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each sentence."""
    table, options = source.token_table(), source.options
    # The first release of xSID writes NoLabel for O.
    rows = {row: tuple(OUTSIDE if c == "NoLabel" else c for c in row) for row in set(table.rows)}
    table = replace(table, rows=[rows[row] for row in table.rows])
    intents = _intents_by_line(table)
    source.options = options.but(task="ner", split_documents=True)
    for doc, origin in columns.read_table(source, table):
        marks = [Mark(span.start_char, span.end_char, span.label_) for span in doc.ents]
        marks += [Mark(t.idx, t.idx + len(t), "") for t in doc if not t.ent_iob]
        entry = Entry(origin, doc.text, marks, parse_cats(intents.get(origin.line), origin))
        entry.words, entry.is_sentence, entry.counts_utf16 = [t.text for t in doc], True, False
        yield entry


def _intents_by_line(table: Table) -> dict[int, str]:
    """The intent of each row. A comment holds until the blank row that ends its sentence."""
    top = (list(map(plain_name, row)) for row in table.rows[:MOST_TITLE_ROWS])
    header = next((row for row in top if "intent" in row and first_named(row, TOKEN_NAMES)), None)
    found, intent = {}, ""
    above: Fields = ()
    for line, row in zip(table.lines, table.rows, strict=True):
        if header:
            intent = cell_at(row, header.index("intent"))
        elif comment := _COMMENT.match(" ".join(row)):
            intent = comment[1].strip()
        elif not row and above and not is_hashed(above):
            intent = ""
        found[line], above = intent, row
    return found
