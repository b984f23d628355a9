"""Trainable tables of vectors: one of a fixed size, and one that gains a row for each new word."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import Indices
from ...predict.word_table import BLOCK_ROWS, WordRows, word_key


def embedding_table(rows: int, width: int) -> nn.Embedding:
    """A trainable table, (rows, width), of random values with variance 1.

    torch's default has that variance too, but on the meta device it imports the whole compiler.
    """
    weight = torch.empty(rows, width).uniform_(-(3**0.5), 3**0.5)
    return nn.Embedding(rows, width, _weight=weight)


class WordTable(nn.Module, WordRows):
    """A table that grows, because spaCy shows a layer only a few Docs before training.

    The rows are kept in blocks, as an optimiser's state cannot follow a parameter that grows.

    words: the keys of rows 1 and up. The table appends to this very list, which is saved.
    spread: the bound on a new row's random values.
    """

    def __init__(self, words: list[int | str], width: int, max_words: int, spread: float) -> None:
        super().__init__()
        WordRows.__init__(self, words)
        self.words, self.width, self.max_words, self.spread = words, width, max_words, spread
        self.blocks = nn.ParameterList()
        self._allocate(None)

    def learn(self, words: Iterable[str]) -> None:
        """Give each new word a row, until the table has `max_words`."""
        for key in map(word_key, words):
            if key not in self._rows and len(self.words) < self.max_words:
                self.words.append(key)
                self._rows[key] = len(self.words)
        self._allocate(self.blocks[0].device)

    def forward(self, rows: Indices) -> Tensor:
        """Row numbers, (rows,), to their vectors, (rows, width)."""
        device, order = self.blocks[0].device, np.argsort(rows, kind="stable")
        blocks, counts = np.unique(rows // BLOCK_ROWS, return_counts=True)
        within = torch.split(
            torch.as_tensor(rows[order] % BLOCK_ROWS, device=device), counts.tolist()
        )
        found = [
            self.blocks[block].index_select(0, index)
            for block, index in zip(blocks.tolist(), within, strict=True)
        ]
        return torch.cat(found).index_select(0, torch.as_tensor(np.argsort(order), device=device))

    def _allocate(self, device: torch.device | None) -> None:
        while len(self.blocks) * BLOCK_ROWS <= len(self.words):
            block = torch.empty(BLOCK_ROWS, self.width, device=device)
            self.blocks.append(nn.Parameter(block.uniform_(-self.spread, self.spread)))
