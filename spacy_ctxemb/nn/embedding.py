"""Embedding tables that are cheap to build on the meta device, where a saved model is rebuilt."""

import torch
from torch import nn


def embedding_table(rows: int, width: int) -> nn.Embedding:
    """A trainable table, (rows, width), of random values with variance 1.

    torch's default has that variance too, but on the meta device it imports the whole compiler.
    """
    weight = torch.empty(rows, width).uniform_(-(3**0.5), 3**0.5)
    return nn.Embedding(rows, width, _weight=weight)
