"""Coreference in CoNLL-2012's layout, whose last column marks mentions as `(3`, `3)` or `(3)`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from spacy.language import Language

from ...io.tables import Row, Table
from ..entries import Located, whole_number
from ..layout import is_document_marker
from ..mentions import Tokens, with_clusters
from ..records import find_column
from ..source import Source
from ..tagged import sentence_doc
from .conll2012 import WORD

_BOUNDARY = re.compile(r"#\s*(begin document|end document|newdoc)", re.IGNORECASE)
# GUM puts the kind of thing before the number, as in `(person-3`.
_MARK = re.compile(r"(\(?)((?:[a-z]+-)?\d+)(\)?)")
# OntoNotes escapes these tokens, which no raw text would.
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPES |= {"/.": ".", "/?": "?", "/-": "-"}
_NO_MARKS = ("", "-", "_", "*")


def recognises(source: Source) -> bool:
    """Whether it is a text file or a workbook. JSON holds the other format for clusters."""
    return source.container in ("text", "workbook")


def read(source: Source, nlp: Language) -> Iterator[Located]:
    """A Doc for each document, or for each of its parts."""
    table = source.token_table()
    # The layout is that of the whole file. A single row misleads if its word is a number, and a
    # single document if it has no mentions.
    filled = [fields for fields in table.rows if fields and not fields[0].startswith("#")]
    is_full = 2 * sum(map(_is_full, filled)) > len(filled)
    documents = list(filter(None, map(_sentences, _documents(table, is_full))))
    if not (every_row := [row for sentences in documents for own in sentences for row in own]):
        return
    width = max(len(row.fields) for row in every_row)
    column = _word_column(source, every_row, width, is_full)
    for sentences in documents:
        rows = [row for sentence in sentences for row in sentence]
        words = [row.fields[column] for row in rows]
        unescaped = [_ESCAPES.get(word, word) for word in words]
        doc = sentence_doc(nlp.vocab, unescaped, [True] * len(words), map(len, sentences))
        clusters = _clusters(source, rows, words, width)
        yield with_clusters(doc, clusters, source.options), source.origin(rows[0].line)


def _documents(table: Table, is_full: bool) -> Iterator[list[Row]]:
    """The rows of each document. One ends at a marker, or where full rows name another."""
    rows: list[Row] = []
    name = None
    for row in table:
        fields = tuple(row.fields)
        is_marker = is_document_marker(fields) or _BOUNDARY.match(" ".join(fields[:3]))
        former, name = name, fields[:2] if is_full and _is_full(fields) else name
        if is_marker or former not in (name, None):
            yield rows
            rows = []
        if not is_marker:
            rows.append(row)
    yield rows


def _sentences(rows: Sequence[Row]) -> list[list[Row]]:
    blocks = groupby(rows, lambda row: bool(row.fields))
    found = (_without_comments(list(block)) for is_filled, block in blocks if is_filled)
    return list(filter(None, found))


def _is_full(fields: Sequence[str]) -> bool:
    """Whether a row begins with its document, its part and the number of its word."""
    return len(fields) > WORD and _are_numbers(fields[1:3]) and fields[0][:1] != "#"


def _are_numbers(cells: Iterable[str]) -> bool:
    return None not in map(whole_number, cells)


def _without_comments(block: list[Row]) -> list[Row]:
    """Comments stand above a sentence. The word # is told from one by its marks."""
    while block and block[0].fields[0].startswith("#"):
        last = block[0].fields[-1]
        if len(block[0].fields) > 1 and (last in _NO_MARKS or _marks_in(last)):
            break
        block = block[1:]
    return block


def _marks_in(cell: str) -> list[tuple[str, str, str]]:
    """Each mark's opening bracket, name and closing bracket. Empty if the cell has other text."""
    marks = _MARK.findall(cell)
    is_whole = "".join(map("".join, marks)) == cell.replace("|", "")
    return marks if is_whole and all(opens or closes for opens, _, closes in marks) else []


def _word_column(source: Source, rows: Sequence[Row], width: int, is_full: bool) -> int:
    """The word follows the document, part and word number, if the file has those."""
    column = find_column(source.name, "--text-column", source.options.text_column, [""] * width)
    if column is None:
        # Without those, the word follows the last column that counts words, if there is one.
        counters = [i for i in range(min(width - 2, 2)) if _counts_words(rows, i)]
        column = WORD if is_full else max(counters, default=-1) + 1
    for line, fields in rows:
        if len(fields) <= column or not fields[column]:
            raise source.origin(line).error(f"the token, in column {column + 1}, is missing.")
    if len(rows) > 3 and len({fields[column] for _, fields in rows}) == 1:
        raise source.origin(rows[0].line).error(
            f"every token in column {column + 1} is {rows[0].fields[column]!r:.40}. Choose the "
            "column of the tokens with --text-column."
        )
    marks = f"column {source.options.column}" if source.options.column else "the last column"
    source.reading = f"tokens from column {column + 1}, mentions from {marks}"
    return column


def _counts_words(rows: Sequence[Row], column: int) -> bool:
    return _are_numbers("".join(row.fields[column : column + 1]) for row in rows)


def _clusters(
    source: Source, rows: Sequence[Row], words: Sequence[str], width: int
) -> list[list[Tokens]]:
    column = find_column(source.name, "--column", source.options.column, [""] * width)
    clusters, opened = defaultdict[str, list[Tokens]](list), defaultdict[str, list[int]](list)
    for place, (line, fields) in enumerate(rows):
        # A row's empty cells at its end are gone, so its last one may be the word itself.
        cell = fields[-1] if column is None else "".join(fields[column : column + 1])
        if cell in _NO_MARKS or (cell == words[place] and len(fields) < width):
            continue
        if not (marks := _marks_in(cell)):
            raise source.origin(line).error(
                f"{cell!r:.40} is not like (3, 3) or (3). If another column marks the mentions, "
                "choose it with --column."
            )
        for opens, name, closes in marks:
            if opens:
                opened[name].append(place)
            if closes and not opened[name]:
                raise source.origin(line).error(
                    f"the bracket {name}) closes, but was never opened."
                )
            if closes:
                clusters[name].append((opened[name].pop(), place + 1))
    if unclosed := [(starts[0], name) for name, starts in opened.items() if starts]:
        place, name = min(unclosed)
        raise source.origin(rows[place].line).error(f"the bracket ({name} is never closed.")
    return list(clusters.values())
