"""Working out which columns of a file hold the tokens and the tags."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from ..errors import CtxembError
from ..text.tags import MISSING, OUTSIDE, brackets_as_tags, is_bracket, split_tag
from .rows import Row, plain_name

DOCUMENT_MARKER = "-DOCSTART-"
CONLLU_UPOS, CONLLU_XPOS, CONLLU_MISC = 3, 4, 9
TOKEN_NUMBER = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")

_TOKEN_NAMES = {"token", "tokens", "word", "words", "form", "text"}
_POS_NAMES = {"pos", "xpos", "upos", "postag", "postags"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "ne", "nertag", "nertags", "entity"}
_TAG_NAMES |= {"chunk", "chunktag", "chunktags", "bio", "iob", *_POS_NAMES}
_SENTENCE_ID = re.compile(r"sentence#?|sent(ence)?(id|idx|no|nr|num|number)")
_MOST_TITLE_LINES = 10
_CONLL2012_ENTITIES = 10


@dataclass(frozen=True)
class Layout:
    """Columns count from 0.

    first_row: where the data begins. header: its fields, if there is one.
    other_tag_columns: those that would fit as well as `tag`.
    """

    first_row: int
    header: list[str] | None
    width: int
    is_numbered: bool
    token: int
    tag: int
    other_tag_columns: list[int]

    @property
    def is_conllu(self) -> bool:
        return self.is_numbered and self.width > CONLLU_MISC


def is_conll2012(rows: Sequence[Sequence[str]]) -> bool:
    """OntoNotes: document, part, word number, word, tag, parse, four more, then the entities."""
    return bool(rows) and all(
        len(row) > _CONLL2012_ENTITIES
        and (row[1] + row[2]).isdigit()
        and is_bracket(row[_CONLL2012_ENTITIES])
        for row in rows[:100]
    )


def simplify_conll2012(rows: list[Row]) -> list[Row]:
    """OntoNotes' rows as word, part of speech and entity tag. Any others stay as they are."""
    if not is_conll2012([row.fields for row in rows if row.fields and not row.starts_with_hash]):
        return rows
    simple: list[Row] = []
    for is_word, group in groupby(rows, lambda row: len(row.fields) > _CONLL2012_ENTITIES):
        found = list(group)
        if is_word:
            tags = brackets_as_tags([row.fields[_CONLL2012_ENTITIES] for row in found])
            simple += [Row(r.line, [*r.fields[3:5], t]) for r, t in zip(found, tags, strict=True)]
        else:
            simple += [
                Row(r.line, [DOCUMENT_MARKER]) if r.fields[:1] == ["#begin"] else r for r in found
            ]
    return simple


def split_at_sentence_ids(rows: list[Row]) -> list[Row]:
    """Tables mark sentences by a column of ids. Put blank rows in that column's place."""
    first_row, header = _find_header(rows)
    body = [row for row in rows[first_row:] if row.fields and row.fields != header]
    if header:
        column = next(
            (i for i, f in enumerate(header) if _SENTENCE_ID.fullmatch(plain_name(f))), None
        )
    else:
        repeats = sum(a.fields[0] == b.fields[0] and len(a.fields) > 2 for a, b in pairwise(body))
        is_id = repeats > len(body) / 2 and not any(row.starts_with_hash for row in body)
        column = 0 if is_id and len({tuple(row.fields[1:2]) for row in body}) > 2 else None
    if column is None:
        return rows
    split, current = [], ""
    for row in rows[max(first_row - 1, 0) :]:
        own = "".join(row.fields[column : column + 1])
        if own not in ("", current):
            split.append(Row(row.line, []))
            current = own
        split.append(Row(row.line, row.fields[:column] + row.fields[column + 1 :]))
    return split


def find_layout(path: Path, rows: list[Row], task: str, column: int | None) -> Layout:
    """column: the user's choice of tag column, counted from 1."""
    first_row, header = _find_header(rows)
    filled = [r for r in rows[first_row:] if r.fields and r.fields[0] != DOCUMENT_MARKER]
    sample = [row for row in filled if not row.starts_with_hash] or filled
    if not sample:
        raise CtxembError(f"{path} is empty: it holds no tokens.")
    widths = Counter(len(row.fields) for row in sample)
    width = max(widths, key=lambda size: (widths[size], size))
    first_line = sample[0].line
    if width == 1:
        raise CtxembError.at(path, first_line, "only one column. Each token needs a tag beside it.")
    columns = list(zip(*(row.fields for row in sample if len(row.fields) == width), strict=True))
    is_numbered = width > 2 and _share(columns[0], TOKEN_NUMBER.fullmatch) > 0.9
    span_columns = [i for i, values in enumerate(columns) if _holds_span_tags(values)]
    names = [plain_name(field) for field in header or ()][:width]
    named = [i for i, name in enumerate(names) if name in _TOKEN_NAMES]
    token = named[0] if named else int(is_numbered)
    if not named and span_columns == [token] and token + 1 < width and task != "pos":
        token += 1

    if column is not None:
        if not 1 <= column <= width or column - 1 == token:
            raise CtxembError(
                f"{path}: --column {column} cannot hold tags. The file has columns 1 to {width}, "
                f"with the tokens in {token + 1}."
            )
        fitting = [column - 1]
    elif task != "pos":
        fitting = [i for i in span_columns if i != token]
        # A column of nothing but O is padding, if there is a better one.
        fitting = [i for i in fitting if set(columns[i]) - {OUTSIDE, MISSING}] or fitting
    elif is_numbered and width > CONLLU_MISC:
        fitting = [CONLLU_UPOS if set(columns[CONLLU_XPOS]) == {"_"} else CONLLU_XPOS]
    else:
        fitting = [i for i, name in enumerate(names) if name in _POS_NAMES] or [
            i
            for i in range(token + 1, width)
            if i not in span_columns and _may_be_pos(columns[i], columns[token])
        ]
    if not fitting:
        wanted = "part-of-speech tags" if task == "pos" else "tags such as O, B-PER and I-PER"
        row = " ".join(sample[0].fields)[:80]
        cause = f"no column holds {wanted} (this line: {row!r}). Check --task, or pass --column."
        raise CtxembError.at(path, first_line, cause)
    return Layout(first_row, header, width, is_numbered, token, fitting[-1], fitting[:-1])


def _find_header(rows: list[Row]) -> tuple[int, list[str] | None]:
    """What stands above a header is a title, unless it is tagged data."""
    for index, row in enumerate(rows[:_MOST_TITLE_LINES]):
        if not row.fields or row.starts_with_hash:
            continue
        if any(map(_is_span_tag, row.fields[1:])):
            break
        names = {plain_name(field) for field in row.fields}
        # In "text POS", the second word is a tag if it stands beside other tokens too.
        if (
            names & _TOKEN_NAMES
            and names & _TAG_NAMES
            and not any(
                other.fields[1:] == row.fields[1:] and other.fields != row.fields for other in rows
            )
        ):
            return index + 1, row.fields
    return 0, None


def _share(values: tuple[str, ...], test: Callable[[str], object]) -> float:
    return sum(count for value, count in Counter(values).items() if test(value)) / len(values)


def _is_span_tag(value: str) -> bool:
    return value != MISSING and split_tag(value) is not None


def _holds_span_tags(values: tuple[str, ...]) -> bool:
    return _share(values, _is_span_tag) > 0 and _share(values, split_tag) >= 0.5


def _may_be_pos(values: tuple[str, ...], tokens: tuple[str, ...]) -> bool:
    """Not a column of numbers, placeholders or lemmas."""
    lemmas = sum(
        v.lower() == t.lower() and t.isalpha() for v, t in zip(values, tokens, strict=True)
    )
    is_filler = _share(values, lambda value: value in ("", "_", "-") or value.isdigit()) > 0.9
    return not is_filler and lemmas < 0.3 * len(values)
