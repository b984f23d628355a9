"""Convolution and pooling over sequences that are laid end to end.

`predict/convolution.py` has the indices of the windows. Pooling an empty segment gives zeros.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..predict.convolution import Windows
from .matmul import linear

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "hardtanh": functional.hardtanh,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "identity": torch.positive,
}


class Convolution(nn.Module):
    """A linear map of each window's rows. The weight is (width, filters, inputs).

    learns_padding: whether padding adds a learned term for its place in the window, or nothing.
    """

    def __init__(self, inputs: int, filters: int, width: int, learns_padding: bool = False) -> None:
        super().__init__()
        bound = (inputs * width) ** -0.5
        self.width = width
        self.weight = nn.Parameter(torch.empty(width, filters, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(filters))
        self.padding = nn.Parameter(torch.zeros(width, filters)) if learns_padding else None

    def forward(self, vectors: Tensor, windows: Windows) -> Tensor:
        """(rows, inputs) to (windows, filters).

        Each row is multiplied once by the weights of every place. A window then sums its terms.
        """
        terms = linear(vectors, self.weight.flatten(0, 1)).view(-1, len(self.bias))
        padding = (
            terms.new_zeros(self.width, len(self.bias)) if self.padding is None else self.padding
        )
        # The terms of the padding come first, as if it were row -1.
        index = (windows.rows + 1) * self.width + np.arange(self.width)
        terms = torch.cat([padding, terms]).index_select(
            0, torch.as_tensor(index.ravel(), device=terms.device)
        )
        return terms.view(len(index), self.width, len(self.bias)).sum(dim=1) + self.bias


def pool(features: Tensor, segments: Tensor, count: int, reduction: str, k: int = 1) -> Tensor:
    """(rows, filters) to (count, k x filters), by "amax", "amin", "mean", "sum" or "k_max".

    segments: (rows,), the segment that each row belongs to, from 0 to `count` - 1.
    """
    if reduction == "k_max":
        return _k_max_pool(features, segments, count, k)
    pooled = features.new_zeros(count, features.shape[1])
    if reduction == "sum":
        return pooled.index_add(0, segments, features)
    index = segments[:, None].expand_as(features)
    return pooled.scatter_reduce(0, index, features, reduction, include_self=False)


def _k_max_pool(features: Tensor, segments: Tensor, count: int, k: int) -> Tensor:
    """Each filter's k largest values, in text order. Zeros fill up a segment of fewer rows."""
    rows, filters = features.shape
    with torch.no_grad():
        left, chosen = features.clone(), []
        places = torch.arange(rows, device=features.device)[:, None]
        index = segments[:, None].expand_as(features)
        for _ in range(k):
            is_best = (left == pool(left, segments, count, "amax")[segments]) & (left > -math.inf)
            first = places.new_full((count, filters), rows)
            chosen.append(first.scatter_reduce_(0, index, places.where(is_best, rows), "amin"))
            left.masked_fill_(places == first[segments], -math.inf)
        order = torch.stack(chosen, dim=1).sort(dim=1).values.flatten(0, 1)
    padded = torch.cat([features, features.new_zeros(1, filters)])
    return padded.gather(0, order).view(count, k * filters)
