"""Semantic roles, from files that have a column for each predicate of a sentence."""

import re
from collections.abc import Iterator, Sequence

from spacy.tokens import Doc, Span

from ...errors import CtxembError
from ...io.tables import Fields, Row, blocks, is_hashed
from ...text.span_groups import PREDICATE, SRL_KEY
from ...text.tags import LabelledSpan, brackets_as_tags, is_bracket, spans_from_tags, split_tag
from ..entries import Located
from ..sources.field_names import find_column
from ..sources.source import Source
from ..spans.tags import sentence_doc
from ..tables.conllu_columns import FILLERS, MISC, TOKEN_NUMBER, annotate_syntax, conllu_words
from . import conll2012

_ROLE = re.compile(r"A(RG)?[\dM]")


def recognises(source: Source) -> bool:
    """Whether it is a text file or a workbook, since roles come in no other form."""
    return source.container in ("text", "workbook")


def read(source: Source) -> Iterator[Located]:
    """A Doc for each sentence. Roles are head words, brackets or IOB tags."""
    has_frames = False
    for block in blocks(source.token_table()):
        if rows := [row for row in block if not _is_comment(row, block[-1])]:
            doc = _make_doc(source, rows)
            has_frames |= bool(doc.spans[SRL_KEY])
            yield doc, source.origin(rows[0].line)
    if not has_frames:
        raise CtxembError(
            f"{source.name} holds no predicates. Each needs a column of its own, in which it is V, "
            "B-V or (V*), or a Y beside its sense."
        )


def _is_comment(row: Row, last: Row) -> bool:
    """The word # has the columns of its sentence's last row, some of them empty or tags."""
    if not is_hashed(row.fields):
        return False
    has_tags = any(f in FILLERS or split_tag(f) or is_bracket(f) for f in row.fields[1:])
    is_numbered = len(last.fields) > MISC or TOKEN_NUMBER.fullmatch(last.fields[0])
    return not (has_tags and len(row.fields) == len(last.fields) and not is_numbered)


def _make_doc(source: Source, sentence: Sequence[Row]) -> Doc:
    rows: list[Fields] = [row.fields for row in sentence]
    is_numbered = all(TOKEN_NUMBER.fullmatch(row[0]) for row in rows)
    is_numbered = is_numbered and rows[0][0].split("-")[0] in ("0", "1")
    is_conllu = is_numbered and all(len(row) > MISC for row in rows)
    filled = [row for row in sentence if not is_conllu or row.fields[0].isdigit()]
    width = max((len(row.fields) for row in filled), default=0)
    token = find_column(source.name, "--text-column", source.options.text_column, [""] * width)
    if token is None:
        token = conll2012.WORD if conll2012.has_layout(rows) else int(is_numbered)
    for line, fields in filled:
        origin = source.origin(line)
        if len(fields) < 2:
            raise origin.error("only one column.")
        if len(fields) < width:
            raise origin.error(f"{len(fields)} columns, where its sentence has {width}.")
        if not fields[token]:
            raise origin.error("the token is empty.")
    source.reading = f"tokens from column {token + 1}"
    rows, spaces = conllu_words(rows, source.options) if is_conllu else (rows, [True] * len(rows))
    doc = sentence_doc(source.nlp.vocab, [row[token] for row in rows], spaces, [len(rows)])
    if is_conllu:
        annotate_syntax(doc, [rows])
    columns = list(zip(*rows, strict=True))[MISC - 1 if is_conllu else token + 1 :]
    doc.spans[SRL_KEY] = [Span(doc, *span) for frame in _frames(columns) for span in frame]
    return doc


def _frames(columns: Sequence[Sequence[str]]) -> list[list[LabelledSpan]]:
    """Each frame is its predicate, followed by its arguments."""
    for index, column in enumerate(columns):
        # In CoNLL-2009, Y marks the predicates, and their senses come before their columns.
        marked = [i for i, value in enumerate(column) if value == "Y"]
        if marked and set(column) <= {"Y", "_"} and len(marked) == len(columns) - index - 2:
            pairs = zip(marked, columns[index + 2 :], strict=True)
            return [[(i, i + 1, PREDICATE), *_arguments(_spans(roles))] for i, roles in pairs]
    frames = []
    for spans in map(_spans, columns):
        predicates = [span for span in spans if span[2] == PREDICATE]
        # A column of parts of speech can hold V too, but leaves no word out.
        is_pos = len(spans) == len(columns[0]) > 1 and not any(_ROLE.match(s[2]) for s in spans)
        if predicates and not is_pos:
            continued = [(start, end, f"C-{PREDICATE}") for start, end, _ in predicates[1:]]
            frames.append([predicates[0], *sorted(_arguments(spans) + continued)])
    return frames


def _arguments(spans: list[LabelledSpan]) -> list[LabelledSpan]:
    return [span for span in spans if span[2] != PREDICATE]


def _spans(column: Sequence[str]) -> list[LabelledSpan]:
    if all(map(is_bracket, column)):
        return spans_from_tags(brackets_as_tags(column))
    if all(map(split_tag, column)):
        return spans_from_tags(column)
    return [(i, i + 1, role) for i, role in enumerate(column) if role not in FILLERS]
