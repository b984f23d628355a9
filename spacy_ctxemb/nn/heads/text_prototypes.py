"""The network of a classifier that compares a text's mean vector with a vector for each class."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .text_ensemble import NgramMember

# A cosine times this is a logit. It is small, so the loss keeps drawing a class's texts together
# after they are classified rightly, and texts of no class are left far from all of them.
SCALE = 12.0


class TextPrototypes(nn.Module):
    """Two members: the cosine to each class's prototype, and a linear model on n-grams.

    centre: what is taken off a text's mean vector first.
    """

    centre: Tensor

    def __init__(self, inputs: int, labels: int, buckets: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.prototypes = nn.Parameter(functional.normalize(torch.randn(labels, inputs)))
        self.bias = nn.Parameter(torch.zeros(labels))
        self.ngrams = NgramMember(buckets, labels)

    def directions(self, means: Tensor) -> Tensor:
        """The centred means at unit length, (Docs, inputs). A text without words keeps zeros."""
        return functional.normalize(means - self.centre) * means.any(dim=1, keepdim=True)

    def forward(self, directions: Tensor) -> Tensor:
        """From (Docs, inputs) to the prototypes' logits, (Docs, labels)."""
        # A new label's prototype is zero, and the floor bounds its first gradient.
        return SCALE * directions @ functional.normalize(self.prototypes, eps=0.1).T + self.bias
