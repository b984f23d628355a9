"""Cutting a long Doc into small Docs of a few sentences each."""

from typing import Any

import numpy as np
from spacy.attrs import IDX, NORM, ORTH, SPACY
from spacy.tokens import Doc

from .accents import with_composed_words
from .sentences import split_sentences

PIECE_CHARACTERS = 15_000


class Pieces:
    """The pieces of a Doc that is not empty. Each has about `PIECE_CHARACTERS` characters at most.

    A piece ends where a sentence does. A sentence that is longer than a piece stays whole, unless
    `cut_sentences` is set.

    edges: the first token of each piece, and then the length of the Doc.
    """

    def __init__(self, doc: Doc, *, cut_sentences: bool = False) -> None:
        doc = with_composed_words(doc)  # So that the cuts do not depend on the form of accents.
        self._vocab, self._values = doc.vocab, doc.to_array([ORTH, SPACY, NORM, IDX])
        starts = np.array(sorted({0, *split_sentences(doc), len(doc)}))
        self._is_start = np.isin(np.arange(len(doc)), starts)
        offsets = np.append(self._values[:, 3].astype(np.int64), doc[-1].idx + len(doc[-1]))
        self.edges = [0]
        while (first := self.edges[-1]) < len(doc):
            reach = int(offsets.searchsorted(offsets[first] + PIECE_CHARACTERS, "right")) - 1
            beyond = int(starts.searchsorted(reach, "right"))
            if starts[beyond - 1] > first:
                self.edges.append(int(starts[beyond - 1]))
            else:
                self.edges.append(max(reach, first + 1) if cut_sentences else int(starts[beyond]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def doc(self, number: int) -> Doc:
        """One piece, with only the words, spaces, norms and sentence starts of the whole Doc."""
        tokens = slice(*self.edges[number : number + 2])
        keys, spaces, norms, _ = self._values[tokens].T
        words = [self._vocab.strings[key] for key in keys.tolist()]
        starts = [True, *self._is_start[tokens][1:].tolist()]
        piece = Doc(self._vocab, words, spaces.astype(bool).tolist(), sent_starts=starts)
        column: Any = np.ascontiguousarray(norms[:, None])
        return piece.from_array([NORM], column)
