"""ELMo's token layer: convolutions over a word's bytes, highway layers and a projection."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import alike_groups
from ..matmul import Linear, linear
from .tables import embedding_table

# Ids 0 to 255 are bytes.
SENTENCE_START, SENTENCE_END, _WORD_START, _WORD_END, _PAD = range(256, 261)
CHARACTERS = 261
ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}
_SPECIAL_WORDS = {"<S>": SENTENCE_START, "</S>": SENTENCE_END}
_GROUP_POSITIONS = 2048


class ElmoCNN(nn.Module):
    """Turns each word into a vector, as the published ELMo models do.

    filters: the window and the number of filters of each convolution.
    width: the size of the projection, or None for no projection.
    """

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
        # The output of a highway layer is a change to its input, then the gate that lets it in.
        self.highways = nn.ModuleList(Linear(pooled, 2 * pooled) for _ in range(highway_layers))
        self.projection = Linear(pooled, width) if width else None

    def forward(
        self, words: Sequence[str], highways: Sequence[Callable[[Tensor], Tensor]] | None = None
    ) -> Tensor:
        """Returns (words, width). `highways` are faster stand-ins for the module's own layers."""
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
        """Returns (words, filters), the largest value of each filter.

        ELMo pads every word to `max_characters`, and convolves the padding too. But all windows of
        nothing but padding give the same value, so one is enough, and the arrays can be short.
        """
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
            pooled.append(features.view(*windows.shape[:2], -1).amax(1) + convolution.bias)
        return torch.cat(pooled, dim=1)
