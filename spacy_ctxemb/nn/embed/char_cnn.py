"""Word vectors from spelling: convolutions, max pooling and highway layers (Kim et al. 2016)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...predict.char_cnn import GATE_OFFSET, byte_windows
from ...predict.packing import Indices
from ..convolution import pool
from .tables import embedding_table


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
        groups = byte_windows(words, self.max_bytes, max(self.windows))
        vectors = torch.cat([self._pool(*group) for group in groups]).relu()
        for highway in self.highways:
            change, gate = highway(vectors).chunk(2, dim=1)
            vectors = torch.lerp(vectors, change.relu(), (gate - GATE_OFFSET).sigmoid())
        # Pooled features are all positive. Without the norm they would saturate an LSTM above.
        return self.projection.forward(functional.layer_norm(vectors, vectors.shape[1:]))

    def _pool(self, windows: NDArray[np.uint8], lengths: Indices) -> Tensor:
        """Returns (words, filters), the largest value of each filter."""
        device = self.embedding.weight.device
        embedded = self.embedding(torch.as_tensor(windows, device=device).long())
        features = torch.cat(
            [
                convolution(embedded[:, :window].flatten(1))
                for window, convolution in zip(self.windows, self.convolutions, strict=True)
            ],
            dim=1,
        )
        owners = torch.as_tensor(np.repeat(np.arange(len(lengths)), lengths), device=device)
        return pool(features, owners, len(lengths), "amax")
