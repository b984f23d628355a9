"""Flair's `WordEmbeddings` and `CharacterEmbeddings`, for taggers that were trained there."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.flair import CharacterIds
from ...predict.flair_words import FlairRows
from ...predict.packing import Packing, bounded_groups
from ..recurrent import RecurrentLayer
from .tables import embedding_table

_GROUP_CHARACTERS = 50_000


class FlairWordTable(nn.Module):
    """Flair's `WordEmbeddings`. norm: None, or a layer norm that is "plain" or "affine"."""

    def __init__(self, words: Sequence[str], width: int, norm: str | None) -> None:
        super().__init__()
        self.width, self._row = width, FlairRows(words)
        self.embedding = embedding_table(len(words) + 1, width)
        self.layer_norm = nn.LayerNorm(width, elementwise_affine=norm == "affine") if norm else None

    def forward(self, words: Sequence[str]) -> Tensor:
        """Returns (words, width)."""
        rows = torch.tensor(list(map(self._row, words)), device=self.embedding.weight.device)
        vectors: Tensor = self.embedding(rows)
        return vectors if self.layer_norm is None else self.layer_norm(vectors)


class FlairCharLSTM(nn.Module):
    """Flair's `CharacterEmbeddings`: a BiLSTM over the characters of a word.

    Flair takes both states at the last character, so the backward LSTM has seen only that one.
    """

    def __init__(self, characters: Sequence[str], char_width: int, hidden_size: int) -> None:
        super().__init__()
        self.width, self.encode = 2 * hidden_size, CharacterIds(characters)
        self.embedding = embedding_table(len(characters), char_width)
        self.forwards = RecurrentLayer(char_width, hidden_size)
        self.backwards = RecurrentLayer(char_width, hidden_size)

    def forward(self, words: Sequence[str]) -> Tensor:
        """Returns (words, 2 x hidden_size)."""
        groups = bounded_groups(list(map(len, words)), _GROUP_CHARACTERS)
        return torch.cat([self._read(words[group]) for group in groups])

    def _read(self, words: Sequence[str]) -> Tensor:
        table, lengths = self.embedding.weight, np.fromiter(map(len, words), np.int64)
        ids, packing, lasts = self.encode("".join(words)), Packing(lengths), np.cumsum(lengths) - 1
        packed, last_ids, ends = (
            torch.as_tensor(index, device=table.device).long()
            for index in (ids[packing.pack[0]], ids[lasts], packing.unpack[0, lasts])
        )
        start = table.new_zeros(2, len(words), self.width // 2)
        forward = self.forwards(table, packed, packing.sizes, start)[0].index_select(0, ends)
        return torch.cat([forward, self.backwards(table, last_ids, [len(words)], start)[0]], dim=1)
