"""Finding the words of a batch of Docs, and cutting them into the sequences that a model reads.

A "word" is a token that is not white space. Models read only words, laid end to end in one array
for the whole batch. A word's text is given with its accents composed, however the Doc has them.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IDS, IS_ASCII, IS_PUNCT, IS_SPACE, ORTH, SENT_START
from spacy.strings import get_string_id
from spacy.tokens import Doc, Token

from ..errors import CtxembError
from .accents import with_composed_words

CONTEXTS = ("sentences", "doc")
Splitter = Callable[[Doc], Sequence[int]]
Found = TypeVar("Found")

_UNAMBIGUOUS_ENDS = frozenset("。！？।؟")  # noqa: RUF001
_END_KEYS = np.array([get_string_id(mark) for mark in (*".!?", *_UNAMBIGUOUS_ENDS)], np.uint64)
_LONGEST_ABBREVIATION = 4
# The most quotes, brackets and spaces that may stand on either side of a boundary.
_MOST_MARKS = 4
_SPELLINGS = ("ORTH", "LOWER", "NORM", "PREFIX", "SUFFIX", "SHAPE")
_SPELLING_ATTRIBUTES = {*_SPELLINGS, *(IDS[name] for name in _SPELLINGS)}
# Nearly every batch needs these, and `Doc.to_array` takes hardly longer for all than for one.
_USUAL_ATTRIBUTES = [SENT_START, IS_SPACE, IS_PUNCT, ORTH, IS_ASCII]


class DocBatch(list[Doc]):
    """Docs on their way through a model, which remember where their words and sentences are.

    Every layer of a stack asks for those, and they are found once. So neither the list nor its
    Docs may change while it is in use.
    """

    def __init__(self, docs: Iterable[Doc]) -> None:
        super().__init__(docs)
        self._found: dict[Hashable, Any] = {}

    @classmethod
    def without_empty(cls, docs: Sequence[Doc]) -> "DocBatch":
        """The Docs that have tokens. No token changes its place, so what was found still holds."""
        batch = cls(filter(len, docs))
        if isinstance(docs, DocBatch):
            batch._found = docs._found
        return batch


def _once(docs: Sequence[Doc], key: Hashable, find: Callable[[], Found]) -> Found:
    if not isinstance(docs, DocBatch):
        return find()
    if key not in docs._found:
        docs._found[key] = find()
    found: Found = docs._found[key]
    return found


def _composed(docs: Sequence[Doc]) -> tuple[list[Doc], NDArray[np.uint64]]:
    """The Docs that have tokens, with composed words, and their (tokens, `_USUAL_ATTRIBUTES`)."""

    def find() -> tuple[list[Doc], NDArray[np.uint64]]:
        found = [doc for doc in docs if len(doc)]
        arrays = [doc.to_array(_USUAL_ATTRIBUTES) for doc in found]
        values = np.concatenate([np.empty((0, len(_USUAL_ATTRIBUTES)), np.uint64), *arrays])
        edges = token_edges(found)
        for owner in set(owners_of(np.flatnonzero(values[:, -1] == 0), edges).tolist()):
            found[owner] = with_composed_words(found[owner])
            values[edges[owner] : edges[owner + 1]] = found[owner].to_array(_USUAL_ATTRIBUTES)
        return found, values

    return _once(docs, "composed", find)


def split_sentences(doc: Doc) -> list[int]:
    """The tokens that start a sentence: as the Doc says, and by cautious rules where it does not.

    Saved models depend on these rules. To change them, register a new version.
    """
    return sorted(set(_sentence_starts([doc])))


def _sentence_starts(docs: Sequence[Doc]) -> list[int]:
    """The same for a batch, as places among all its tokens, in any order and perhaps repeated."""
    docs, values = _composed(docs)
    (marks, is_space, is_punct, keys, _), edges = values.T, token_edges(docs)
    starts: list[int] = np.flatnonzero(marks == 1).tolist()
    if marks.all():
        return starts
    # The rules are slow, so they see only the tokens that could end a sentence within a Doc.
    may_end = is_space | (is_punct & (keys[:, None] == _END_KEYS).any(axis=1))
    may_end[edges[1:] - 1] = False
    places = np.flatnonzero(may_end)
    owners = owners_of(places, edges)
    for place, owner, offset in np.stack([places, owners, edges[owners]], axis=1).tolist():
        start = _start_after(docs[owner][place - offset])
        if start is not None and start < len(docs[owner]) and marks[offset + start] == 0:
            starts.append(offset + start)
    return starts


def make_sentence_splitter() -> Splitter:
    """`spacy-ctxemb.sentence_splitter.v1`, the default of every layer."""
    return split_sentences


def _start_after(mark: Token) -> int | None:
    """Where the next sentence starts, if this white space or final mark ends one."""
    doc, text = mark.doc, mark.text
    if mark.is_space:
        return mark.i + 1 if text.count("\n") >= 2 or "\u2029" in text else None
    if mark.i == 0:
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
    """Whether a full stop, ! or ? surely ends a sentence. first: the word that would come next."""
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
    """How much text a model sees at once.

    extent: "sentences" or "doc". splitter: finds the sentences; by default `split_sentences`.
    """

    extent: str = "sentences"
    splitter: Splitter | None = None

    def __post_init__(self) -> None:
        if self.extent not in CONTEXTS:
            raise CtxembError(f"context is 'sentences' or 'doc', not {self.extent!r}.")

    def cut(self, docs: Sequence[Doc]) -> Sequences:
        """Find the words of a batch, and cut them into sentences or whole Docs."""
        return _once(docs, (self.extent, id(self.splitter)), lambda: self._cut(docs))

    def _cut(self, docs: Sequence[Doc]) -> Sequences:
        edges, rows = token_edges(docs).tolist(), word_rows(docs)
        starts: list[int] = []
        if self.extent == "sentences" and self.splitter in (None, split_sentences):
            starts = _sentence_starts(docs)
        elif self.extent == "sentences" and self.splitter is not None:
            for offset, doc in zip(edges, docs, strict=False):
                starts += [offset + start for start in self.splitter(doc)] if len(doc) else []
        return Sequences(rows, np.diff(np.unique(rows.searchsorted(edges + starts))))


def token_edges(docs: Sequence[Doc]) -> NDArray[np.int64]:
    """(Docs + 1,): the place of each Doc's first token in the batch, and then their total."""
    return np.cumsum([0, *map(len, docs)], dtype=np.int64)


def owners_of(places: Any, edges: NDArray[np.int64]) -> Any:
    """The number of the Doc that has each of these places. edges: as from `token_edges`."""
    return edges.searchsorted(places, side="right") - 1


def token_attribute(docs: Sequence[Doc], attribute: int | str) -> NDArray[np.uint64]:
    """(tokens,): an attribute of each token of the batch."""
    if isinstance(docs, DocBatch) and attribute in (IS_SPACE, ORTH):
        return _composed(docs)[1][:, _USUAL_ATTRIBUTES.index(attribute)].copy()
    if attribute in _SPELLING_ATTRIBUTES:
        docs = _composed(docs)[0]
    return np.concatenate([np.empty(0, np.uint64), *(doc.to_array(attribute) for doc in docs)])


def word_rows(docs: Sequence[Doc]) -> NDArray[np.int64]:
    """(words,): the places of the tokens that are not white space, among all of the batch's."""
    return _once(docs, "rows", lambda: np.flatnonzero(token_attribute(docs, IS_SPACE) == 0))


def word_texts(docs: Sequence[Doc], attribute: int | str = ORTH) -> list[str]:
    """A string attribute of each token that is not white space."""
    texts, which = distinct_words(docs, attribute)
    return [texts[number] for number in which.tolist()]


def distinct_words(
    docs: Sequence[Doc], attribute: int | str = ORTH
) -> tuple[list[str], NDArray[np.int64]]:
    """The different `word_texts` in the order of their first use, and which one each word has."""
    texts, which = _once(docs, ("words", attribute), lambda: _distinct_words(docs, attribute))
    return texts.copy(), which.copy()


def _distinct_words(
    docs: Sequence[Doc], attribute: int | str
) -> tuple[list[str], NDArray[np.int64]]:
    rows = word_rows(docs)
    keys = token_attribute(docs, attribute)[rows]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()
    # Each Doc may have a vocabulary of its own.
    stores = [doc.vocab.strings for doc in docs]
    owners = owners_of(rows[firsts[order]], token_edges(docs))
    pairs = zip(owners.tolist(), keys[firsts[order]].tolist(), strict=True)
    return [stores[owner][key] for owner, key in pairs], order.argsort()[which]
