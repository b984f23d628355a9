"""Convolution over sequences that are laid end to end. `predict/convolution.py` has the windows."""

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
