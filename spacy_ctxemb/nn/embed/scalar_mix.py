"""A task's weighted sum of a language model's layers (Peters et al. 2018)."""

import torch
from torch import Tensor, nn


class ScalarMix(nn.Module):
    """A weighted mean of the layers, times a learned scale `gamma`. It starts as the plain mean."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.zeros(layers))
        self.gamma = nn.Parameter(torch.ones(1))

    def weights(self) -> Tensor:
        """(layers,): the share of each layer. The shares add up to one."""
        return self.scores.softmax(dim=0)

    def forward(self, layers: Tensor) -> Tensor:
        """(tokens, layers, width) to (tokens, width)."""
        return (layers * (self.gamma * self.weights())[:, None]).sum(dim=1)
