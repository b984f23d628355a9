"""A lookup table that gains a row for each new word in training."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import Indices

UNKNOWN_ROW = 0
_BLOCK_ROWS = 1024


def word_key(word: int | str) -> int:
    """The hash that stands for a word in a saved model, so that the word cannot be read there.

    A number is such a hash already. Files from before release 0.3 hold the words themselves.
    """
    if isinstance(word, int):
        return word
    digest = hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "big")


class WordTable(nn.Module):
    """A table that grows, because spaCy shows a layer only a few Docs before training.

    The rows are kept in blocks, as an optimiser's state cannot follow a parameter that grows.

    words: the keys of rows 1 and up. The table appends to this very list, which is saved.
    spread: the bound on a new row's random values.
    """

    def __init__(self, words: list[int | str], width: int, max_words: int, spread: float) -> None:
        super().__init__()
        words[:] = map(word_key, words)
        self.words, self.width, self.max_words, self.spread = words, width, max_words, spread
        self._rows = {word: row for row, word in enumerate(words, start=1)}
        self.blocks = nn.ParameterList()
        self._allocate(None)

    def learn(self, words: Iterable[str]) -> None:
        """Give each new word a row, until the table has `max_words`."""
        for key in map(word_key, words):
            if key not in self._rows and len(self.words) < self.max_words:
                self.words.append(key)
                self._rows[key] = len(self.words)
        self._allocate(self.blocks[0].device)

    def find(self, words: Sequence[str]) -> Indices:
        """(words,): the row of each word, or `UNKNOWN_ROW`."""
        rows = [self._rows.get(key, UNKNOWN_ROW) for key in map(word_key, words)]
        return np.array(rows, dtype=np.int64)

    def forward(self, rows: Indices) -> Tensor:
        """Row numbers, (rows,), to their vectors, (rows, width)."""
        device, order = self.blocks[0].device, np.argsort(rows, kind="stable")
        blocks, counts = np.unique(rows // _BLOCK_ROWS, return_counts=True)
        within = torch.split(
            torch.as_tensor(rows[order] % _BLOCK_ROWS, device=device), counts.tolist()
        )
        found = [
            self.blocks[block].index_select(0, index)
            for block, index in zip(blocks.tolist(), within, strict=True)
        ]
        return torch.cat(found).index_select(0, torch.as_tensor(np.argsort(order), device=device))

    def _allocate(self, device: torch.device | None) -> None:
        while len(self.blocks) * _BLOCK_ROWS <= len(self.words):
            block = torch.empty(_BLOCK_ROWS, self.width, device=device)
            self.blocks.append(nn.Parameter(block.uniform_(-self.spread, self.spread)))
