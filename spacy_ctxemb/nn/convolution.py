"""Convolution over sequences that are laid end to end.

An index says which rows each window holds, so one layer serves every kind of window.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..predict.packing import Indices, positions_within, starts_of
from .matmul import linear

PADDING = -1
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "hardtanh": functional.hardtanh,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "identity": torch.positive,
}


@dataclass(frozen=True)
class Windows:
    """The windows of a batch.

    rows: (windows, width), the rows in each window, with `PADDING` outside the sequence.
    counts: (sequences,), the number of windows in each sequence.
    centres: (windows,), the row that stands for each window.
    """

    rows: Indices
    counts: Indices
    centres: Indices


def sliding_windows(lengths: Indices, width: int, padding: str, stride: int = 1) -> Windows:
    """Windows of neighbouring rows.

    padding: "wide" gives every window that holds a row, and "same" gives one around each row.
        "narrow" gives only full windows, but one padded window for a sequence that is too short.
    """
    margin = {"wide": width - 1, "same": (width - 1) // 2, "narrow": 0}[padding]
    places = lengths if padding == "same" else np.maximum(lengths + 2 * margin - width + 1, 1)
    counts = -(-places // stride) * (lengths > 0)
    within = (stride * positions_within(counts) - margin)[:, None] + np.arange(width)
    starts, sizes = np.repeat(starts_of(lengths), counts), np.repeat(lengths, counts)
    rows = np.where((within >= 0) & (within < sizes[:, None]), within + starts[:, None], PADDING)
    return Windows(rows, counts, starts + within[:, (width - 1) // 2].clip(0, sizes - 1))


def ancestor_windows(lengths: Indices, heads: Indices, width: int) -> Windows:
    """Windows that hold a row, its head, that one's head and so on (Ma et al. 2015).

    heads: (rows,), the head of each row in a dependency tree. A root has `PADDING`.
    """
    columns, heads = [np.arange(len(heads))], np.append(heads, PADDING)
    for _ in range(width - 1):
        columns.append(heads[columns[-1]])
    return Windows(np.stack(columns, axis=1), lengths, columns[0])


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
