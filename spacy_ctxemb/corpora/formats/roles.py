"""Semantic roles, from files that have a column for each predicate of a sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from ..errors import CtxembError
from ..text.frames import PREDICATE, SRL_KEY
from ..text.tags import LabelledSpan, brackets_as_tags, is_bracket, spans_from_tags, split_tag
from .conllu import annotate_syntax, conllu_words
from .layout import CONLLU_MISC, TOKEN_NUMBER, is_conll2012
from .options import ReadOptions
from .origin import Origin
from .rows import Row, read_rows

_ROLE = re.compile(r"A(RG)?[\dM]")
_FILLERS = ("", "_", "-", "O", "*")


def read_roles(path: Path, vocab: Vocab, options: ReadOptions) -> Iterator[tuple[Doc, Origin]]:
    """A Doc for each sentence. Roles are head words, brackets or IOB tags."""
    rows = read_rows(path, options.encoding)
    sentences = [list(g) for filled, g in groupby(rows, lambda row: bool(row.fields)) if filled]
    sentences = [[row for row in s if not _is_comment(row, s[-1])] for s in sentences]
    has_frames = False
    for sentence in filter(None, sentences):
        doc, sentence, first_column = _make_doc(path, vocab, sentence)
        frames = _frames(path, sentence, first_column)
        doc.spans[SRL_KEY] = [Span(doc, *span) for frame in frames for span in frame]
        has_frames |= bool(frames)
        yield doc, Origin(str(path), sentence[0].line if sentence else 1)
    if not has_frames:
        raise CtxembError(
            f"{path} holds no predicates. Each needs a column of its own, in which it is V, "
            "B-V or (V*), or a Y beside its sense."
        )


def _is_comment(row: Row, last: Row) -> bool:
    """The word # has the columns of its sentence's last row, some of them empty or tags."""
    has_tags = any(f in _FILLERS or split_tag(f) or is_bracket(f) for f in row.fields[1:])
    is_numbered = len(last.fields) > CONLLU_MISC or TOKEN_NUMBER.fullmatch(last.fields[0])
    is_word = has_tags and len(row.fields) == len(last.fields) and not is_numbered
    return row.starts_with_hash and not is_word


def _make_doc(path: Path, vocab: Vocab, rows: list[Row]) -> tuple[Doc, list[Row], int]:
    """Also returns the rows that are words, and the first column that may hold roles."""
    if narrow := [row for row in rows if len(row.fields) < 2]:
        raise CtxembError.at(path, narrow[0].line, "only one column.")
    is_numbered = all(TOKEN_NUMBER.fullmatch(row.fields[0]) for row in rows)
    is_numbered = is_numbered and rows[0].fields[0].split("-")[0] in ("0", "1")
    token = 3 if is_conll2012([row.fields for row in rows]) else int(is_numbered)
    is_conllu = is_numbered and all(len(row.fields) > CONLLU_MISC for row in rows)
    pairs = conllu_words(rows) if is_conllu else [(row, True) for row in rows]
    rows, spaces = [row for row, _ in pairs], [space for _, space in pairs]
    if empty := [row for row in rows if not row.fields[token]]:
        raise CtxembError.at(path, empty[0].line, "the token is empty.")
    doc = Doc(
        vocab,
        words=[row.fields[token] for row in rows],
        spaces=[*spaces[:-1], False][: len(rows)],
        sent_starts=[index == 0 for index in range(len(rows))],
    )
    if is_conllu:
        annotate_syntax(doc, [rows])
    return doc, rows, CONLLU_MISC - 1 if is_conllu else token + 1


def _frames(path: Path, rows: list[Row], first_column: int) -> list[list[LabelledSpan]]:
    """Each is its predicate, then its arguments."""
    width = max((len(row.fields) for row in rows), default=0)
    if short := [row for row in rows if len(row.fields) < width]:
        cause = f"{len(short[0].fields)} columns, where its sentence has {width}."
        raise CtxembError.at(path, short[0].line, cause)
    columns = list(zip(*(row.fields for row in rows), strict=True))[first_column:]
    for index, column in enumerate(columns):
        # CoNLL-2009's layout: Y marks the predicates, and their senses come before their columns.
        marked = [i for i, value in enumerate(column) if value == "Y"]
        if marked and set(column) <= {"Y", "_"} and len(marked) == len(columns) - index - 2:
            pairs = zip(marked, columns[index + 2 :], strict=True)
            return [[(i, i + 1, PREDICATE), *_arguments(_spans(roles))] for i, roles in pairs]
    frames = []
    for spans in map(_spans, columns):
        predicates = [span for span in spans if span[2] == PREDICATE]
        # A column of parts of speech can hold V too, but leaves no word out.
        is_pos = len(spans) == len(rows) > 1 and not any(_ROLE.match(s[2]) for s in spans)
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
    return [(i, i + 1, role) for i, role in enumerate(column) if role not in _FILLERS]
