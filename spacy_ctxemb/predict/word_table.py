"""A table of words' vectors, on a CPU. `nn/embed/tables.py` trains it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .packing import Floats, Indices
from .weights import Weights

UNKNOWN_ROW = 0
BLOCK_ROWS = 1024


def word_key(word: int | str) -> int:
    """The hash that stands for a word in a saved model, so that the word cannot be read there.

    A number is such a hash already. Files from before release 0.3 hold the words themselves.
    """
    if isinstance(word, int):
        return word
    digest = hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "big")


class WordRows:
    """Finds the rows of words. words: the keys of rows 1 and up. Plain words in it become keys."""

    def __init__(self, words: list[int | str]) -> None:
        words[:] = map(word_key, words)
        self._rows = {word: row for row, word in enumerate(words, start=1)}

    def find(self, words: Sequence[str]) -> Indices:
        """(words,): the row of each word, or `UNKNOWN_ROW`."""
        rows = [self._rows.get(key, UNKNOWN_ROW) for key in map(word_key, words)]
        return np.array(rows, dtype=np.int64)


class WordTable(WordRows):
    """The trained rows."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        super().__init__(spec["words"])
        blocks = range(len(spec["words"]) // BLOCK_ROWS + 1)
        self._table: Floats = np.concatenate([weights[f"blocks.{number}"] for number in blocks])

    def __call__(self, rows: Indices) -> Floats:
        """Row numbers, (rows,), to their vectors, (rows, width)."""
        return self._table.take(rows, axis=0)
