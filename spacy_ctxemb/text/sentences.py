"""Cutting Docs into the sequences that a model reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IS_PUNCT, IS_SPACE, ORTH, SENT_START
from spacy.tokens import Doc, Token

from ..errors import CtxembError

CONTEXTS = ("sentences", "doc")
Splitter = Callable[[Doc], Sequence[int]]

_ASCII_ENDS = frozenset(".!?")
_UNAMBIGUOUS_ENDS = frozenset("。！？।؟")  # noqa: RUF001
_LONGEST_ABBREVIATION = 4
_MOST_MARKS = 4


def split_sentences(doc: Doc) -> list[int]:
    """The tokens that start a sentence: as the Doc says, and by cautious rules where it does not.

    Saved models depend on these rules. To change them, register a new version.
    """
    marks, is_space, is_punct = doc.to_array([SENT_START, IS_SPACE, IS_PUNCT]).astype(np.int64).T
    starts = set(np.flatnonzero(marks == 1).tolist())
    if not marks.all():
        for index in np.flatnonzero(is_space | is_punct).tolist():
            start = _start_after(doc[index])
            if start is not None and start < len(doc) and marks[start] == 0:
                starts.add(start)
    return sorted(starts)


def make_sentence_splitter() -> Splitter:
    """`spacy-ctxemb.sentence_splitter.v1`, the default of every layer."""
    return split_sentences


def _start_after(mark: Token) -> int | None:
    doc, text = mark.doc, mark.text
    if mark.is_space:
        return mark.i + 1 if text.count("\n") >= 2 or "\u2029" in text else None
    if mark.i == 0 or text not in _ASCII_ENDS | _UNAMBIGUOUS_ENDS:
        return None
    start = mark.i + 1
    for token in doc[start : start + _MOST_MARKS]:
        is_attached = not token.nbor(-1).whitespace_ and (token.is_quote or token.is_right_punct)
        if not (token.is_space or (is_attached and not token.nbor(-1).is_space)):
            break
        start += 1
    if text in _UNAMBIGUOUS_ENDS:
        return start
    if start == len(doc) or not (doc[start - 1].whitespace_ or doc[start - 1].is_space):
        return None
    words = (t for t in doc[start : start + _MOST_MARKS] if not (t.is_quote or t.is_left_punct))
    first = next(words, None)
    return start if first is not None and _is_sure_end(mark, first) else None


def _is_sure_end(mark: Token, first: Token) -> bool:
    """mark: . ! or ?   first: the word that would open the next sentence."""
    last = mark.nbor(-1)
    if not first.text[0].isupper() or (len(last) == 1 and last.is_alpha and mark.text == "."):
        return False
    if mark.text != "." and not last.text[0].isupper():
        return True
    is_whole_word = len(last) > _LONGEST_ABBREVIATION or (last.is_stop and last.is_lower)
    follows_stop = last.i > 0 and last.nbor(-1).text == "."
    if mark.text == "." and last.is_alpha and is_whole_word and not follows_stop:
        return last.is_lower or not first.like_num
    # After "Yahoo!", "Dept." or "3." a name may go on, so it takes words like "The cat" to cut.
    second = first.doc[first.i + 1 : first.i + 2].text
    is_opener = first.is_stop and (len(first) > 1 or first.text == "I" or last.is_lower)
    return is_opener and second != "." and (last.is_lower or not second[:1].isupper())


@dataclass(frozen=True)
class Sequences:
    """The tokens of a batch that are not white space, cut into sequences.

    rows: their positions among all of the batch's tokens. lengths: of the sequences; never 0.
    """

    rows: NDArray[np.int64]
    lengths: NDArray[np.int64]


@dataclass(frozen=True)
class Context:
    """How much text a model sees at once."""

    extent: str = "sentences"
    splitter: Splitter | None = None

    def __post_init__(self) -> None:
        if self.extent not in CONTEXTS:
            raise CtxembError(f"context is 'sentences' or 'doc', not {self.extent!r}.")

    def cut(self, docs: Sequence[Doc]) -> Sequences:
        starts, total = [], 0
        for doc in docs:
            starts.append(total)
            if self.extent == "sentences" and len(doc):
                starts.extend(total + start for start in (self.splitter or split_sentences)(doc))
            total += len(doc)
        rows = word_rows(docs)
        edges = np.unique(np.searchsorted(rows, [*starts, total]))
        return Sequences(rows, np.diff(edges))


def token_attribute(docs: Sequence[Doc], attribute: int | str) -> NDArray[np.uint64]:
    """One value for each token of the batch."""
    return np.concatenate([np.empty(0, np.uint64), *(doc.to_array(attribute) for doc in docs)])


def word_rows(docs: Sequence[Doc]) -> NDArray[np.int64]:
    return np.flatnonzero(token_attribute(docs, IS_SPACE) == 0)


def word_texts(docs: Sequence[Doc], attribute: int | str = ORTH) -> list[str]:
    """A string attribute of each token that is not white space."""
    texts: list[str] = []
    for doc in docs:
        keys, is_space = doc.to_array([attribute, IS_SPACE]).T
        texts.extend(map(doc.vocab.strings.__getitem__, keys[is_space == 0].tolist()))
    return texts


def distinct_words(
    docs: Sequence[Doc], attribute: int | str = ORTH
) -> tuple[list[str], NDArray[np.int64]]:
    """The different values of `word_texts`, and which of them each word has."""
    numbers: dict[str, int] = {}
    which = [numbers.setdefault(text, len(numbers)) for text in word_texts(docs, attribute)]
    return list(numbers), np.array(which, dtype=np.int64)
