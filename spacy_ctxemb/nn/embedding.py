"""Embedding tables that are cheap to build on the meta device, as loading does."""

import torch
from torch import nn


def embedding_table(rows: int, width: int) -> nn.Embedding:
    """Unit variance, like torch's default, whose `normal_` would import the compiler there."""
    weight = torch.empty(rows, width).uniform_(-(3**0.5), 3**0.5)
    return nn.Embedding.from_pretrained(weight, freeze=False)
