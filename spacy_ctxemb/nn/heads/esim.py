"""ESIM (Chen et al. 2017), which classifies a pair of texts by how their words align."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.packing import Indices
from ..attention import attend
from ..convolution import pool
from ..encode.bilstm import BiLSTM, Dropouts
from ..matmul import Linear


class ESIM(nn.Module):
    """Aligns the encoded words of two texts softly, composes their differences, and pools them.

    matches: the number of features that say whether a word also occurs in the other text.
    """

    def __init__(self, inputs: int, labels: int, width: int, matches: int) -> None:
        super().__init__()
        self.projection = Linear(inputs, width) if inputs != width else nn.Identity()
        self.comparison = Linear(4 * width + matches, width)
        self.composition = BiLSTM(width, width // 2, 1, None)
        self.hidden = nn.Linear(8 * (width // 2), width)
        self.output = nn.Linear(width, labels)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update."""
        return [self.comparison.weight, *self.composition.hidden_matrices()]

    def forward(self, words: Tensor, matches: Tensor, lengths: Indices, dropout: float) -> Tensor:
        """The logits, (pairs, labels).

        words: (words, inputs), each pair's first text and then its second.
        matches: (words, matches). lengths: (pairs, 2), none of them zero.
        """
        words, sizes = self.projection(words), lengths.ravel()
        texts = np.repeat(np.arange(len(sizes)), sizes)
        # With the texts of each pair swapped, one call aligns both ways.
        swapped = torch.as_tensor(np.argsort(texts ^ 1, kind="stable"), device=words.device)
        others = words.index_select(0, swapped)
        aligned, _ = attend(words, others, sizes, lengths[:, ::-1].ravel())
        compared = torch.cat([words, aligned, words - aligned, words * aligned, matches], dim=1)
        composed = self.composition(
            self.comparison(compared).relu(), sizes, Dropouts(locked=dropout / 2)
        )
        owners = torch.as_tensor(texts, device=words.device)
        pooled = torch.cat([pool(composed, owners, len(sizes), how) for how in ("mean", "amax")], 1)
        hidden = self.hidden(functional.dropout(pooled.view(len(lengths), -1), dropout)).tanh()
        logits: Tensor = self.output(functional.dropout(hidden, dropout))
        return logits
