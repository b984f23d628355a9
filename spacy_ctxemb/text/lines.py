"""Telling the line breaks that separate items from those that only wrap running text.

The lines of a list, an address or a signature are separate items, and a name ends with its line.
A paragraph that was wrapped at a fixed width has line breaks anywhere, even within a name.
Saved models depend on these rules.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from spacy.attrs import IS_SPACE
from spacy.tokens import Doc, Span

from .accents import with_composed_words

_NEWLINE = re.compile(r"\r\n|[\n\r\v\f\x85\u2028\u2029]")
_BULLET = re.compile(r"[-*+•·▪◦‣●■]\s|[•·▪◦‣●■]|\(?(\d{1,2}|[a-z])[.)]\s")
_FIELD = re.compile(r"[^\s:]+( [^\s:]+){0,2} ?:(\s|$)")
_FINAL_MARKS = frozenset(".!?…。！？।؟")  # noqa: RUF001
# The tokenizer leaves these their full stop only when they are capitalised.
_ABBREVIATIONS = frozenset(["inc", "ltd", "co", "corp", "st", "jr", "dr", "mr", "mrs", "ms"])
# With the next word, a wrapped line would have had this share of its neighbour's length. It is
# below 1 because the letters of most fonts differ in width.
_FULL_SHARE = 0.75
# In characters. Text is seldom wrapped below the first, and an item seldom exceeds the second.
_NARROWEST_COLUMN, _LONGEST_ITEM = 20, 65
# A line with this many words, two of them stop words, is a clause and not a name or a title.
_CLAUSE_WORDS = 5


@dataclass(frozen=True)
class _Line:
    """span: its tokens. ends_block: whether an empty line or the end of the Doc follows it."""

    span: Span
    ends_block: bool

    @property
    def width(self) -> int:
        return self.span.end_char - self.span.start_char

    @property
    def words(self) -> int:
        return sum(not (token.is_punct or token.is_space) for token in self.span)

    @property
    def stop_words(self) -> int:
        return sum(token.is_stop for token in self.span)

    @property
    def has_common_word(self) -> bool:
        return any(token.is_stop or (token.is_alpha and token.is_lower) for token in self.span)

    @property
    def has_final_mark(self) -> bool:
        return any(
            token.text in _FINAL_MARKS and before.lower_ not in _ABBREVIATIONS
            for before, token in pairwise(self.span)
        )


def item_starts(doc: Doc) -> list[int]:
    """The first word of each line that does not continue the line before it, in order."""
    starts, is_wrapped = [], False
    # A line is judged by how the text goes on, so the last one comes first.
    for line, following in reversed(list(pairwise(_lines(doc)))):
        is_wrapped = not line.ends_block and _is_wrapped(line, following, is_wrapped)
        if not is_wrapped:
            starts.append(following.span.start)
    return starts[::-1]


def _lines(doc: Doc) -> list[_Line]:
    """The lines that have words, without the white space around them."""
    is_space = doc.to_array(IS_SPACE)
    if not is_space.any():
        return []
    doc = with_composed_words(doc)
    words, lines, first = np.flatnonzero(is_space == 0), [], 0
    for number in np.flatnonzero(np.diff(words) > 1).tolist():
        end, start = int(words[number]) + 1, int(words[number + 1])
        if breaks := len(_NEWLINE.findall(doc[end:start].text)):
            lines.append(_Line(doc[int(words[first]) : end], ends_block=breaks > 1))
            first = number + 1
    if lines:
        lines.append(_Line(doc[int(words[first]) : int(words[-1]) + 1], ends_block=True))
    return lines


def _is_wrapped(line: _Line, following: _Line, following_is_wrapped: bool) -> bool:
    """Whether the text of a line runs on into the following one."""
    last, first, text = line.span[-1], following.span[0], following.span.text
    if _BULLET.match(text):
        return False
    if last.text.endswith(("-", "&")) or (last.is_stop and last.is_lower):
        return True
    is_full = line.width + 1 + len(first) >= _FULL_SHARE * following.width
    if is_full and line.width >= _LONGEST_ITEM and not _FIELD.match(line.span.text):
        return True
    if _FIELD.match(text):
        return False
    if first.is_stop and first.is_lower and not last.is_lower:
        return True
    if following.has_final_mark or (following_is_wrapped and following.has_common_word):
        is_prose = line.words > 2 and line.has_common_word
        return is_prose or (is_full and line.width + len(first) >= _NARROWEST_COLUMN)
    is_clause = line.words >= _CLAUSE_WORDS and line.stop_words > 1
    goes_on = following.stop_words > 0 or following.words >= _CLAUSE_WORDS
    return is_full and is_clause and (goes_on or following.ends_block)
