"""How a text classifier gets the vectors of its words: all at once, or a long Doc in pieces.

A classifier goes through `pieces` in order, and asks `read` for the words that it needs of each.
It keeps only what it has pooled, so its memory does not grow with the length of a Doc.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model

from ...io.extras import torch
from ...text.pieces import Pieces
from ...text.sentences import DocBatch, token_edges, word_rows
from ..bridge import ChildVectors, concatenate, select_rows
from ..options import reach_of
from ..shim import device_of, shim_of, uses_torch
from .pooling import Pool, average_pooling

# A filter's window reaches from one piece into the pieces before and after it.
_PIECES_KEPT = 3


class WordReader:
    """The vectors of a batch's words, which are its tokens without white space, end to end.

    They are a tensor if the model `uses_torch` now, and else a NumPy array.
    rows: each word's position among the batch's tokens.
    lengths: the number of words in each Doc.
    pieces: ranges of words that together cover the batch. There is at least one.
    """

    def __init__(self, model: Model[Any, Any], docs: Sequence[Doc], is_train: bool) -> None:
        self.model, self.docs, self.is_train = model, DocBatch(docs), is_train
        self.rows = word_rows(self.docs)
        self.lengths = np.diff(self.rows.searchsorted(token_edges(docs)))
        self.pieces = [range(len(self.rows))]
        self._embedded: ChildVectors | None = None

    def read(self, words: range) -> Any:
        """The vectors of a range of words, as (words, width)."""
        if not any(map(len, self.docs)):
            shape = 0, shim_of(self.model).spec["inputs"]
            if uses_torch(self.model, self.is_train):
                return torch.zeros(shape, device=device_of(self.model))
            return np.zeros(shape, np.float32)
        if self._embedded is None:
            child = self.model.layers[0]
            self._embedded = ChildVectors(self.model, child, self.docs, self.is_train)
        return select_rows(self._embedded.vectors, self.rows[words.start : words.stop])

    def means(self, weights: NDArray[np.float64] | None = None) -> Any:
        """Each Doc's mean vector, or zeros if it has no words. weights: one for each word."""
        means = Pool(average_pooling(), self.docs, self.lengths, self.rows, weights)
        for piece in self.pieces:
            means.add(self.read(piece), piece.start)
        return means.result()

    def dropout(self, vectors: Any, rate: float | None = None) -> Any:
        """Apply dropout, if this is training. The default rate is `[training] dropout`."""
        if rate is None:
            rate = self.model.attrs["dropout_rate"] or 0.0
        return torch.nn.functional.dropout(vectors, rate) if self.is_train else vectors

    def backprop(self) -> None:
        """Pass the gradient of the vectors on to the embedder."""
        if self._embedded is not None:
            self._embedded.backprop()


class LongDocReader(WordReader):
    """Reads one long Doc for prediction. An embedder that needs whole Docs still gets it whole."""

    def __init__(self, model: Model[Any, Any], doc: Doc) -> None:
        super().__init__(model, [doc], False)
        self._cut = Pieces(doc, cut_sentences=True)
        edges = self.rows.searchsorted(self._cut.edges).tolist()
        self.pieces = [range(*pair) for pair in pairwise(edges)]
        self._recent: dict[int, Any] = {}

    def read(self, words: range) -> Any:
        """The vectors of a range of words, as (words, width)."""
        if reach_of(self.model.layers[0]) == "doc":
            return super().read(words)
        parts = [
            self._embed(number)[max(words.start - piece.start, 0) : words.stop - piece.start]
            for number, piece in enumerate(self.pieces)
            if piece and piece.start < words.stop and words.start < piece.stop
        ]
        return concatenate(parts or [self._embed(0)[:0]], axis=0)

    def _embed(self, number: int) -> Any:
        if number not in self._recent:
            if len(self._recent) == _PIECES_KEPT:
                del self._recent[min(self._recent)]
            reader = WordReader(self.model, [self._cut.doc(number)], False)
            self._recent[number] = reader.read(reader.pieces[0])
        return self._recent[number]
