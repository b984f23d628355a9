"""Word vectors from spelling: convolutions, max pooling and highway layers (Kim et al. 2016)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.packing import bounded_groups, positions_within, starts_of
from ..embedding import embedding_table
from ..pooling import pool

# The markers are bytes that UTF-8 never uses.
_BEGIN, _END, _PAD = b"\xfd", b"\xfe", b"\xff"
_GROUP_BYTES = 32_768


class CharCNN(nn.Module):
    """Reads a word's UTF-8 bytes, between a begin and an end marker.

    windows, filters: the width and the number of filters of each convolution.
    max_bytes: of a longer word, only the first and the last bytes are read.
    """

    def __init__(
        self,
        width: int,
        char_width: int,
        windows: Sequence[int],
        filters: Sequence[int],
        highway_layers: int,
        max_bytes: int,
    ) -> None:
        super().__init__()
        self.windows, self.max_bytes = list(windows), max_bytes
        self.embedding = embedding_table(256, char_width)
        self.convolutions = nn.ModuleList(
            nn.Linear(window * char_width, count)
            for window, count in zip(windows, filters, strict=True)
        )
        pooled = sum(filters)
        self.highways = nn.ModuleList(nn.Linear(pooled, 2 * pooled) for _ in range(highway_layers))
        self.projection = nn.Linear(pooled, width)

    def forward(self, words: Sequence[str]) -> Tensor:
        """Returns (words, width)."""
        spellings = [self._spell(word) for word in words]
        groups = bounded_groups([len(spelling) for spelling in spellings], _GROUP_BYTES)
        vectors = torch.cat([self._pool(spellings[group]) for group in groups]).relu()
        for highway in self.highways:
            change, gate = highway(vectors).chunk(2, dim=1)
            # The offset makes a fresh layer mostly carry its input.
            vectors = torch.lerp(vectors, change.relu(), (gate - 2).sigmoid())
        # Pooled features are all positive. Without the norm they would saturate an LSTM above.
        return self.projection.forward(functional.layer_norm(vectors, vectors.shape[1:]))

    def _spell(self, word: str) -> bytes:
        spelling = word.encode(errors="replace")
        if (excess := len(spelling) - self.max_bytes) > 0:
            head = (self.max_bytes + 1) // 2
            spelling = spelling[:head] + spelling[head + excess :]
        return _BEGIN + spelling + _END

    def _pool(self, spellings: Sequence[bytes]) -> Tensor:
        """Returns (words, filters), the largest value of each filter.

        One window starts at each byte of a word, so the lengths of other words play no part.
        """
        device, widest = self.embedding.weight.device, max(self.windows)
        lengths = np.fromiter(map(len, spellings), np.int64)
        stream = np.frombuffer(b"".join(s + _PAD * widest for s in spellings), np.uint8)
        starts = np.repeat(starts_of(lengths + widest), lengths)
        positions = (starts + positions_within(lengths))[:, None] + np.arange(widest)
        embedded = self.embedding(torch.as_tensor(stream[positions], device=device).long())
        features = torch.cat(
            [
                convolution(embedded[:, :window].flatten(1))
                for window, convolution in zip(self.windows, self.convolutions, strict=True)
            ],
            dim=1,
        )
        owners = torch.as_tensor(np.repeat(np.arange(len(lengths)), lengths), device=device)
        return pool(features, owners, len(lengths), "amax")
