"""Column files: a token in each row, with its tags beside it. CoNLL files are the best known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, groupby, islice
from typing import NamedTuple

from spacy.tokens import Doc

from ...errors import CtxembError
from ...io.tables import Fields, Table, cell_at, is_hashed
from ...text.tags import OUTSIDE, split_tag
from ..classes import check_first_row
from ..entries import Located
from ..sources.source import Source
from ..spans.tags import UNKNOWN_TAG, count_broken_tags, tagged_doc
from ..tables.conllu_columns import MISC, TOKEN_NUMBER, annotate_syntax, conllu_words
from ..tables.token_columns import Layout, find_layout, is_document_marker, markup_name

# If the mean sentence has this many tokens, the file does not mark its sentences.
_ENDLESS = 500
_SENTENCE_ENDS = (".", "!", "?", "\u3002", "\uff01", "\uff1f", "\u0964")
_BREAKING_MARKUP, _DOCUMENT_MARKUP = ("s", "sent", "sentence", "p"), ("doc", "text", "document")


class _Kind(Enum):
    TOKEN, BLANK, BREAK, DOCUMENT, COMMENT = auto(), auto(), auto(), auto(), auto()


class _Sentence(NamedTuple):
    """document: how many document markers precede it. lines: the line of each row."""

    document: int
    lines: Sequence[int]
    rows: list[Fields]


def recognises(source: Source) -> bool:
    """Any table may be one, so this format is tried last, and its errors explain the most."""
    return True


def read(source: Source) -> Iterator[Located]:
    """A Doc for each of several marked documents, or else for each sentence."""
    return read_table(source, source.token_table())


def read_table(source: Source, table: Table) -> Iterator[Located]:
    """Read rows that another format has brought into the shape of a column file."""
    options = source.options
    if table.is_spaced and not options.wanted.is_token_tags:
        table = _join_spaced_labels(source, table)
    layout = find_layout(source, table)
    sentences = _cut_endless(source, list(_Rows(source, table, layout).sentences()), layout)
    if not sentences:
        raise CtxembError(f"{source.name} is empty: it holds no tokens.")
    if options.wanted.is_token_tags:
        if not layout.header and not layout.is_conllu:
            tags = [tag for each in sentences for tag in _tags(each.rows, layout, layout.tag)]
            check_first_row(tags, source.origin(sentences[0].lines[0]), options)
    else:
        words = [s.rows for s in sentences]
        if layout.is_conllu:
            words = [[row for row in rows if row[0].isdigit()] for rows in words]
        count_broken_tags([_tags(rows, layout, layout.tag) for rows in words], options)
    is_marked = sentences[0].document != sentences[-1].document
    first_lines: dict[object, int] = {}
    for number, group in groupby(sentences, lambda sentence: sentence.document):
        is_whole = is_marked and not options.split_documents
        for part in [list(group)] if is_whole else ([sentence] for sentence in group):
            origin = source.origin(line := part[0].lines[0])
            name = "" if layout.document is None else part[0].rows[0][layout.document]
            if is_marked or name:
                origin = origin._replace(first_line=first_lines.setdefault((number, name), line))
            yield _make_doc(source, [sentence.rows for sentence in part], layout), origin


class _Rows:
    """Sorts the rows into tokens, comments and breaks, and refuses a row that is none of them."""

    def __init__(self, source: Source, table: Table, layout: Layout) -> None:
        self.source, self.table, self.layout = source, table, layout
        self.is_pos = source.wanted.is_token_tags
        rows = (row for row in set(table.rows) if len(row) == layout.width)
        self._plain_tags = {row[layout.tag] for row in rows if not is_hashed(row)}

    def sentences(self) -> Iterator[_Sentence]:
        layout, kinds = self.layout, dict[Fields, _Kind]()
        table, first = self.table, layout.first_row
        numbered = islice(zip(table.lines, table.rows, strict=True), first, None)
        # Token numbers that start again mark the sentences, if nothing else does.
        has_blanks = () in table.rows[first + 1 : -1]
        number = None if has_blanks or layout.ids or layout.is_conllu else layout.number
        token, is_plain = _Kind.TOKEN, number is None and not layout.ids
        document, ids = 0, [""] * len(layout.ids)
        lines: list[int] = []
        rows: list[Fields] = []
        for line, row in chain(numbered, [(0, ("</s>",))]):
            if (kind := kinds.get(row)) is None:
                kind = kinds[row] = self._kind(line, row)
            if kind is token and is_plain:  # Nearly every row comes this way, so it is kept short.
                lines.append(line)
                rows.append(row)
                continue
            if kind is _Kind.COMMENT or (kind is _Kind.BLANK and layout.has_sentence_ids):
                continue
            is_break = kind is not _Kind.TOKEN
            if layout.ids and not is_break:
                own = [cell_at(row, i) or last for i, last in zip(layout.ids, ids, strict=True)]
                is_break, ids = own != ids, own
            elif number is not None and rows and not is_break:
                is_break = row[number] in ("0", "1") and rows[-1][number] != "0"
            if is_break and rows:
                is_run = lines[-1] - lines[0] == len(lines) - 1
                yield _Sentence(document, range(lines[0], lines[-1] + 1) if is_run else lines, rows)
                lines, rows = [], []
            if kind is _Kind.TOKEN:
                lines.append(line)
                rows.append(row)
            elif kind is _Kind.DOCUMENT:
                document += 1
        if wide := {row for row in kinds if kinds[row] is token and len(row) > layout.width}:
            count = sum(row in wide for row in self.table.rows)
            self.source.options.count("rows whose extra columns were left out", count)

    def _kind(self, line: int, row: Fields) -> _Kind:
        if not row:
            return _Kind.BLANK
        if row == self.layout.header:
            return _Kind.BREAK
        if element := markup_name(row):
            if element in _DOCUMENT_MARKUP and not row[0].startswith("</"):
                return _Kind.DOCUMENT
            return _Kind.BREAK if element in _BREAKING_MARKUP else _Kind.COMMENT
        if is_document_marker(row) or is_document_marker(row[self.layout.token :]):
            return _Kind.DOCUMENT
        if is_hashed(row):
            if " ".join(row).lower().split()[:2] == ["#", "newdoc"]:
                return _Kind.DOCUMENT
            if self._is_comment(row):
                return _Kind.COMMENT
        if cause := self._fault(row):
            raise self.source.origin(line).error(cause)
        return _Kind.TOKEN

    def _is_comment(self, row: Fields) -> bool:
        """A line that starts with # is data if it has the shape of the other rows."""
        if self.layout.number == 0 or len(row) != self.layout.width:
            return True
        token, tag = row[0], row[self.layout.tag]
        if not self.is_pos:
            # "#tag Q-LOC" is data with a broken tag, which must not vanish as a comment.
            return not self._is_tag(tag) and (token == "#" or tag[1:2] != "-")
        return tag not in self._plain_tags and token == "#" and tag != "#" and not tag.isupper()

    def _is_tag(self, value: str) -> bool:
        return self.is_pos or value in self.layout.tags[self.layout.tag] or bool(split_tag(value))

    def _fault(self, row: Fields) -> str | None:
        layout = self.layout
        tag = cell_at(row, layout.tag) if len(row) > layout.token else ""
        number = None if layout.number is None else cell_at(row, layout.number)
        if number is not None and not TOKEN_NUMBER.fullmatch(number):
            return f"{number!r:.80} is not a token number, which the other lines begin with."
        if layout.is_conllu and len(row) <= MISC:
            return f"{len(row)} columns, where CoNLL-U has 10."
        if layout.is_conllu and not row[0].isdigit():
            return None
        if not tag:
            return f"the tag is missing: column {layout.tag + 1} of {' '.join(row)!r:.80} is empty."
        has_later_tag = any(map(split_tag, row[layout.width :]))
        if len(row) != layout.width and (self.is_pos or has_later_tag or not self._is_tag(tag)):
            return (
                f"{len(row)} columns, where the other lines have {layout.width}. If a token "
                "holds a space, separate the columns with tabs."
            )
        if not self._is_tag(tag):
            return f"unknown tag {tag!r:.80}. {UNKNOWN_TAG}"
        return None if row[layout.token] else "the token is empty."


def _join_spaced_labels(source: Source, table: Table) -> Table:
    """Mend `B-Product Name`, which Label Studio writes into a file that spaces separate."""
    distinct = [row for row in dict.fromkeys(table.rows) if row and not is_hashed(row)]
    widths = {len(row) for row in distinct if OUTSIDE in row[1:] and not is_document_marker(row)}
    if len(widths) != 1:
        return table
    tag = widths.pop() - 1
    joined = {}
    for row in [row for row in distinct if len(row) > tag + 1]:
        parts, rest = split_tag(row[tag]), row[tag + 1 :]
        if parts and parts[1] and rest[0][0] != "#" and not any(map(split_tag, rest)):
            joined[row] = (*row[:tag], " ".join(row[tag:]))
    if first := next((row for row in joined if "-X-" not in row), None):
        if source.options.column is not None:
            return table
        source.options.doubt(
            source.origin(table.lines[table.rows.index(first)]),
            f"the tag could be {joined[first][-1]!r:.60}, or {first[tag]} with a remark. To leave "
            f"out remarks, pass --column {tag + 1}.",
        )
    return replace(table, rows=[joined.get(row, row) for row in table.rows])


def _cut_endless(source: Source, sentences: list[_Sentence], layout: Layout) -> list[_Sentence]:
    """If a file does not mark its sentences, end one at each full stop outside a span."""
    is_marked = layout.is_conllu or layout.has_sentence_ids
    if is_marked or sum(len(s.rows) for s in sentences) < _ENDLESS * len(sentences):
        return sentences
    cut = []
    for document, lines, rows in sentences:
        start = 0
        for end, row in enumerate(rows, start=1):
            is_free = not layout.tags[layout.tag] or row[layout.tag] == OUTSIDE
            is_stop = row[layout.token] in _SENTENCE_ENDS and is_free
            if end == len(rows) or (is_stop and rows[end][layout.token] not in _SENTENCE_ENDS):
                cut.append(_Sentence(document, lines[start:end], rows[start:end]))
                start = end
    if len(cut) > len(sentences):
        source.reading += ", sentences by their last punctuation"
    return cut


def _tags(rows: Sequence[Fields], layout: Layout, column: int) -> list[str]:
    scheme = layout.tags[column]
    values = [row[column] if column < len(row) else OUTSIDE for row in rows]
    return list(map(scheme.get, values, values))


def _make_doc(source: Source, sentences: list[list[Fields]], layout: Layout) -> Doc:
    options = source.options
    if layout.is_conllu:
        found = [conllu_words(rows, options) for rows in sentences]
        sentences = [rows for rows, _ in found if rows]
        spaces = [space for _, spaces in found for space in spaces]
    else:
        spaces = [True] * sum(map(len, sentences))
    words = [row[layout.token] for rows in sentences for row in rows]
    columns = [[_tags(rows, layout, column) for rows in sentences] for column in layout.tags]
    doc = tagged_doc(source, words, spaces, columns)
    if layout.is_conllu and options.wanted.is_token_tags:
        annotate_syntax(doc, sentences)
    return doc
