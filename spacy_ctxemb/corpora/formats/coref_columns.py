"""Coreference in CoNLL-2012's layout, whose last column marks mentions as `(3`, `3)` or `(3)`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile

from ...io.tables import MOST_TITLE_ROWS, Fields, Row, Table, blocks, cell_at, is_hashed, plain_name
from ..entries import Located, whole_number
from ..sources.field_names import TOKEN_NAMES
from ..sources.source import Source
from ..spans.mentions import Bracket, pair_brackets, with_clusters
from ..spans.tags import sentence_doc
from ..tables.token_columns import DOCUMENT_ID, TokenColumns, is_document_marker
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


def read(source: Source) -> Iterator[Located]:
    """A Doc for each document, or for each of its parts."""
    header, table = _below_header(source, source.token_table())
    # The layout is that of the whole file. A single row misleads if its word is a number, and a
    # single document if it has no mentions.
    filled = [fields for fields in table.rows if fields and not is_hashed(fields)]
    if not filled:
        return
    is_full = 2 * sum(map(_is_full, filled)) > len(filled)
    names = list(header or [""] * max(map(len, filled)))
    padded = [(*row, *[""] * len(names))[: len(names)] if row else row for row in table.rows]
    counts = Counter(row for row in padded if row and not is_hashed(row))
    columns = TokenColumns(source, Table(table.lines, padded), counts, header)
    ids = columns.find_ids()[0] if header or not columns.has_blank_rows else []
    if ids and not is_full:
        table = _with_breaks(table, ids, [i for i in ids if DOCUMENT_ID.match(names[i].lower())])
    documents = list(filter(None, map(_sentences, _documents(table, is_full))))
    every_row = [row for sentences in documents for own in sentences for row in own]
    marks = _mark_column(columns, is_even=bool(header) or len(set(map(len, filled))) == 1)
    word = _word_column(columns, every_row, is_full, ids)
    used = "the last column" if marks is None else columns.name(marks)
    source.reading = f"tokens from {columns.name(word)}, mentions from {used}"
    for sentences in documents:
        rows = [row for sentence in sentences for row in sentence]
        words = [row.fields[word] for row in rows]
        unescaped = [_ESCAPES.get(each, each) for each in words]
        doc = sentence_doc(source.nlp.vocab, unescaped, [True] * len(words), map(len, sentences))
        cells = [_marks_cell(fields, marks, word, len(names)) for _, fields in rows]
        clusters = pair_brackets(
            (source.origin(row.line), _brackets(source, row.line, cell))
            for row, cell in zip(rows, cells, strict=True)
        )
        yield with_clusters(doc, clusters.values(), source.options), source.origin(rows[0].line)


def _below_header(source: Source, table: Table) -> tuple[Fields | None, Table]:
    """The header, if there is one, and the rows that follow it or a title."""
    filled = [(i, row) for i, row in enumerate(table.rows) if row and not is_hashed(row)]
    top = list(takewhile(lambda each: not _has_marks(each[1]), filled[:MOST_TITLE_ROWS]))
    wanted = {*TOKEN_NAMES, *map(plain_name, source.options.column_names)}
    headers = [
        (index, row)
        for index, row in top
        if len(row) > 1 and not row[0].isdigit() and not wanted.isdisjoint(map(plain_name, row))
    ]
    start, header = headers[0] if headers else (-1, None)
    # A row without marks is a word only in a file that leaves their cells empty.
    below = [row for _, row in filled[len(top) :]]
    if top and not header:
        following = " ".join(chain(*table.rows[top[-1][0] + 1 :][:3]))
        if (below and all(map(_has_marks, below))) or following.startswith("#begin"):
            start = top[-1][0]
    above = sum(index <= start and row != header for index, row in top)
    source.options.left_out("rows above the data", above)
    return header, Table(table.lines[start + 1 :], table.rows[start + 1 :])


def _has_marks(row: Fields) -> bool:
    return is_document_marker(row) or any(c in _NO_MARKS or _marks_in(c) for c in row[1:])


def _with_breaks(table: Table, ids: Sequence[int], document_ids: Sequence[int]) -> Table:
    """The table with a blank row or a document's marker wherever an id changes."""
    rows: list[Row] = []
    last: dict[int, str] = {}
    for row in table:
        is_word = not is_hashed(row.fields)
        own = {i: cell for i, cell in enumerate(row.fields) if i in ids and cell and is_word}
        if changed := {index for index in own if own[index] != last.get(index)}:
            rows.append(Row(row.line, () if changed.isdisjoint(document_ids) else ("-DOCSTART-",)))
        rows.append(row)
        last |= own
    return Table.of(rows)


def _documents(table: Table, is_full: bool) -> Iterator[list[Row]]:
    """The rows of each document. One ends at a marker, or where full rows name another."""
    rows: list[Row] = []
    name = None
    for row in table:
        is_marker = is_document_marker(row.fields) or _BOUNDARY.match(" ".join(row.fields[:3]))
        former = name
        if is_full and _is_full(row.fields):
            name = row.fields[:2]
        if is_marker or former not in (name, None):
            yield rows
            rows = []
        if not is_marker:
            rows.append(row)
    yield rows


def _sentences(rows: Sequence[Row]) -> list[list[Row]]:
    return list(filter(None, map(_without_comments, blocks(rows))))


def _is_full(fields: Fields) -> bool:
    """Whether a row begins with its document, its part and the number of its word."""
    return len(fields) > WORD and _are_numbers(fields[1:3]) and not is_hashed(fields)


def _are_numbers(cells: Iterable[str]) -> bool:
    return None not in map(whole_number, cells)


def _without_comments(block: list[Row]) -> list[Row]:
    """Comments stand above a sentence. The word # is told from one by its marks."""
    while block and is_hashed(block[0].fields):
        last = block[0].fields[-1]
        if len(block[0].fields) > 1 and (last in _NO_MARKS or _marks_in(last)):
            break
        block = block[1:]
    return block


def _marks_in(cell: str) -> list[Bracket]:
    """Each mark's opening bracket, name and closing bracket. Empty if the cell has other text."""
    marks = _MARK.findall(cell)
    is_whole = "".join(map("".join, marks)) == cell.replace("|", "")
    return marks if is_whole and all(opens or closes for opens, _, closes in marks) else []


def _mark_column(columns: TokenColumns, is_even: bool) -> int | None:
    """None stands for each row's last column, since CoNLL-2012's rows differ in width."""
    if columns.given_tag is not None or not is_even:
        return columns.given_tag
    fitting = [
        index
        for index, values in enumerate(columns.values)
        if any(map(_marks_in, values)) and all(v in _NO_MARKS or _marks_in(v) for v in values)
    ]
    fitting = [index for index in fitting if "pred" not in columns.plain_names[index]] or fitting
    return columns.only(fitting, "mentions", "--column") if fitting else None


def _word_column(
    columns: TokenColumns, rows: Sequence[Row], is_full: bool, ids: Sequence[int]
) -> int:
    """The word follows the document, part and word number, if the file has those."""
    source = columns.source
    if columns.given_token is not None or any(columns.names):
        column = columns.find_token([index for index in range(columns.width) if index not in ids])
    else:
        # Without those, the word follows the last column that counts words, if there is one.
        leading = range(min(columns.width - 2, 2))
        numbers = [i for i in leading if _are_numbers(cell_at(row.fields, i) for row in rows)]
        counters = [index for index in leading if index in ids or index in numbers]
        column = WORD if is_full else max(counters, default=-1) + 1
    for line, fields in rows:
        if not cell_at(fields, column):
            raise source.origin(line).error(f"the token, in column {column + 1}, is missing.")
    if len(rows) > 3 and len({fields[column] for _, fields in rows}) == 1:
        raise source.origin(rows[0].line).error(
            f"every token in column {column + 1} is {rows[0].fields[column]!r:.40}. Choose the "
            "column of the tokens with --text-column."
        )
    return column


def _marks_cell(fields: Fields, column: int | None, word: int, width: int) -> str:
    if column is not None:
        return cell_at(fields, column)
    # A row's empty cells at its end are gone, so its last one may be the word itself.
    return "" if fields[-1] == fields[word] and len(fields) < width else fields[-1]


def _brackets(source: Source, line: int, cell: str) -> list[Bracket]:
    if not (marks := _marks_in(cell)) and cell not in _NO_MARKS:
        raise source.origin(line).error(
            f"{cell!r:.40} is not like (3, 3) or (3). If another column marks the mentions, "
            "choose it with --column."
        )
    return marks
