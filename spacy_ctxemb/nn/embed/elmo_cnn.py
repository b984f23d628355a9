"""ELMo's token layer: convolutions over a word's bytes, highway layers and a projection."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...runtime.matmul import Linear, linear
from ...runtime.packing import alike_groups
from ..embedding import embedding_table

# Ids 0 to 255 are bytes.
SENTENCE_START, SENTENCE_END, _WORD_START, _WORD_END, _PAD = range(256, 261)
CHARACTERS = 261
ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}
_SPECIAL_WORDS = {"<S>": SENTENCE_START, "</S>": SENTENCE_END}
_GROUP_POSITIONS = 2048


class ElmoCNN(nn.Module):
    """filters: (window, count) for each convolution. width: None leaves the projection out."""

    def __init__(
        self,
        char_width: int,
        filters: Sequence[Sequence[int]],
        activation: str,
        highway_layers: int,
        max_characters: int,
        width: int | None,
    ) -> None:
        super().__init__()
        self.windows = [window for window, _ in filters]
        self.max_characters, self._activation = max_characters, ACTIVATIONS[activation]
        self.embedding = embedding_table(CHARACTERS, char_width)
        self.convolutions = nn.ModuleList(
            nn.Linear(char_width * window, count) for window, count in filters
        )
        pooled = sum(count for _, count in filters)
        # Each gives the change, then the gate that lets it in.
        self.highways = nn.ModuleList(Linear(pooled, 2 * pooled) for _ in range(highway_layers))
        self.projection = Linear(pooled, width) if width else None

    def forward(
        self, words: Sequence[str], highways: Sequence[Callable[[Tensor], Tensor]] | None = None
    ) -> Tensor:
        """(words, width). highways: faster stand-ins for the module's own."""
        vectors = self._activation(self._pool(words))
        for highway in highways or self.highways:
            change, gate = highway(vectors).to(vectors.dtype).chunk(2, dim=1)
            vectors = torch.lerp(vectors, change.relu(), gate.sigmoid())
        return vectors if self.projection is None else self.projection(vectors)

    def _spell(self, word: str) -> Sequence[int]:
        if word in _SPECIAL_WORDS:
            return _WORD_START, _SPECIAL_WORDS[word], _WORD_END
        return _WORD_START, *word.encode(errors="ignore")[: self.max_characters - 2], _WORD_END

    def _pool(self, words: Sequence[str]) -> Tensor:
        """Words are padded to `max_characters`, and the padding is convolved too. But one window
        of nothing but padding stands for all, so words of like length share a short array."""
        spellings = [self._spell(word) for word in words]
        lengths = np.fromiter(map(len, spellings), np.int64)
        order, device = np.argsort(-lengths, kind="stable"), self.embedding.weight.device
        parts = []
        for run in alike_groups(lengths[order], _GROUP_POSITIONS):
            group, longest = order[run], int(lengths[order[run.start]])
            ids = np.full((len(group), min(longest + max(self.windows), self.max_characters)), _PAD)
            is_spelt = np.arange(ids.shape[1]) < lengths[group, None]
            ids[is_spelt] = [byte for index in group for byte in spellings[index]]
            parts.append(self._convolve(torch.as_tensor(ids, device=device), longest))
        return torch.cat(parts).index_select(0, torch.as_tensor(np.argsort(order), device=device))

    def _convolve(self, ids: Tensor, longest: int) -> Tensor:
        embedded, pooled = self.embedding(ids), []
        for window, convolution in zip(self.windows, self.convolutions, strict=True):
            assert isinstance(convolution, nn.Linear)
            windows = embedded[:, : longest + window].unfold(1, window, 1).flatten(2)
            features = linear(windows.flatten(0, 1), convolution.weight)
            pooled.append(features.unflatten(0, windows.shape[:2]).amax(1) + convolution.bias)
        return torch.cat(pooled, dim=1)
