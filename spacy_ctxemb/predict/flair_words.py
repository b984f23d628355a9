"""Flair's `WordEmbeddings` and `CharacterEmbeddings` on a CPU, for taggers trained in Flair."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .cells import Cell
from .engine import RecurrentEngine
from .flair import CharacterIds
from .packing import Floats, Indices, starts_of
from .weights import Weights

_DIGIT = re.compile(r"\d")
_NORM_EPSILON = 1e-5


class FlairRows:
    """Finds words in Flair's table, which has a row for each, and a last row for all others."""

    def __init__(self, words: Sequence[str]) -> None:
        self._rows, self._unknown = {word: row for row, word in enumerate(words)}, len(words)

    def __call__(self, word: str) -> int:
        """A word's row. An unknown word is tried in lower case and with masked digits."""
        if word in self._rows:
            return self._rows[word]
        lower = word.lower()
        forms = lower, _DIGIT.sub("#", lower), _DIGIT.sub("0", lower)
        return next((self._rows[form] for form in forms if form in self._rows), self._unknown)


class FlairWordTable:
    """From words to (words, width)."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self.width, self._norm = spec["width"], spec["norm"]
        self._weights, self._row = weights, FlairRows(spec["words"])

    def __call__(self, words: Sequence[str]) -> Floats:
        """Each word's vector."""
        vectors: Floats = self._weights["embedding.weight"][list(map(self._row, words))]
        if self._norm:
            vectors -= vectors.mean(axis=1, keepdims=True)
            vectors /= np.sqrt(vectors.var(axis=1, keepdims=True) + _NORM_EPSILON)
        if self._norm == "affine":
            vectors *= self._weights["layer_norm.weight"]
            vectors += self._weights["layer_norm.bias"]
        return vectors


class FlairCharLSTM:
    """From words to (words, 2 x hidden_size)."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self.width, self.encode = 2 * spec["hidden_size"], CharacterIds(spec["characters"])
        cells = Cell.of(weights.under("forwards")), Cell.of(weights.under("backwards"))
        self._engines = [RecurrentEngine(cell, "float32", threads=1) for cell in cells]
        self._tables = [engine.input_terms(weights["embedding.weight"]) for engine in self._engines]

    def __call__(self, words: Sequence[str]) -> Floats:
        """Each word's vector. The backward LSTM reads only its last character."""
        ids, lengths = self.encode("".join(words)).astype(np.int64), np.array([*map(len, words)])
        lasts = np.cumsum(lengths) - 1
        forward = self._engines[0].run(self._tables[0], ids, lengths, wanted=lasts)
        backward = self._engines[1].run(self._tables[1], ids[lasts], np.ones_like(lengths))
        return np.hstack([forward, backward])


def misplace_repeats(
    encode: CharacterIds, words: Sequence[str], which: Indices, lengths: Indices
) -> Indices:
    """(tokens,): the word whose vector Flair's `CharacterEmbeddings` give to each token.

    Flair sorts a sentence's words by length. It fails to undo that for a word that comes again
    later in the sentence, so such a token in place n gets the vector of the n-th longest word.

    words: the distinct words.
    which: (tokens,), the word of each token.
    lengths: (sentences,), in tokens.
    """
    spellings: dict[bytes, int] = {}
    kinds = [spellings.setdefault(encode(word).tobytes(), len(spellings)) for word in words]
    sentence = np.repeat(starts_of(lengths), lengths)
    sizes = np.fromiter(map(len, words), np.int64)[which]
    chosen = which[np.lexsort((-sizes, sentence))]
    keys = sentence * len(spellings) + np.array(kinds)[which]
    lasts = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
    chosen[lasts] = which[lasts]
    return chosen
