"""Converting between a Doc's tokens and places among the words of its batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc, Span

from ..predict.packing import Indices
from ..text.sentences import token_edges, word_rows


class WordPlaces:
    """A batch's words, end to end. In each method, `number` says which of its Docs is meant."""

    def __init__(self, docs: Sequence[Doc]) -> None:
        self._docs, self._edges = docs, token_edges(docs)
        self.rows: Indices = word_rows(docs)

    def of(self, number: int, span: Span) -> range:
        """The places of a span's words."""
        return range(*self.rows.searchsorted(self._edges[number] + [span.start, span.end]))

    def of_doc(self, number: int) -> slice:
        """The places of all of a Doc's words."""
        return slice(*self.rows.searchsorted(self._edges[number : number + 2]).tolist())

    def owner(self, place: int) -> int:
        """The number of the Doc that has a word."""
        return int(self._edges.searchsorted(self.rows[place], side="right")) - 1

    def tokens(self, number: int, chosen: NDArray[np.bool_]) -> list[int]:
        """The tokens of one Doc that `chosen`, a mask over the batch's words, picks."""
        own = self.of_doc(number)
        tokens: list[int] = (self.rows[own][chosen[own]] - self._edges[number]).tolist()
        return tokens

    def span(self, number: int, start: int, end: int, label: str = "") -> Span:
        """The span of one Doc that covers these places."""
        first, last = self.rows[[start, end - 1]] - self._edges[number]
        return Span(self._docs[number], first, last + 1, label)
