"""The networks of a classifier with three members: convolutions, mean vectors and n-grams."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..matmul import Linear
from .text_cnn import TextCNN

# The statistics of the mean vectors follow about this many of the latest training texts.
_REMEMBERED_TEXTS = 2000
# With more labels than this, an n-gram has a short vector, so the table does not grow with them.
_MOST_NGRAM_COLUMNS = 16
# These scale the inputs of the linear members, so that one learning rate suits all three.
_MEAN_GAIN, _NGRAM_GAIN = 1.0, 15.0


class MeanMember(nn.Module):
    """Logistic regression on a text's mean vector, whose columns are standardised first.

    Means of long texts differ far less than those of short ones. Standardising lets one learning
    rate and one rate of dropout serve both.
    """

    centre: Tensor
    variance: Tensor
    texts: Tensor

    def __init__(self, inputs: int, labels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("variance", torch.ones(inputs))
        self.register_buffer("texts", torch.zeros(1))
        self.output = nn.Linear(inputs, labels)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    @torch.no_grad()
    def observe(self, means: Tensor) -> None:
        """Update the statistics with the means of some training texts, as (Docs, inputs)."""
        if len(means):
            self.texts.add_(len(means)).clamp_(max=_REMEMBERED_TEXTS)
            share = min(len(means) / float(self.texts), 1.0)
            # Welford's update, which measures from the centre before and after it moves.
            before = means - self.centre
            self.centre.lerp_(means.mean(dim=0), share)
            self.variance.lerp_((before * (means - self.centre)).mean(dim=0).clamp(min=0), share)

    def forward(self, means: Tensor, dropout: float = 0.0) -> Tensor:
        """From (Docs, inputs) to the logits, (Docs, labels)."""
        # Adding the mean variance keeps a column that hardly moves from being blown up.
        scale = _MEAN_GAIN * (self.variance + self.variance.mean() + 1e-6).rsqrt()
        return self.output.forward(functional.dropout((means - self.centre) * scale, dropout))


class NgramMember(nn.Module):
    """A linear model over the words and pairs of words in a text, which are hashed to `buckets`."""

    def __init__(self, buckets: int, labels: int) -> None:
        super().__init__()
        columns = min(labels, _MOST_NGRAM_COLUMNS)
        # The table starts at zero, so an n-gram that training never met has no effect.
        self.table = nn.Parameter(torch.zeros(buckets, columns))
        self.output = nn.Linear(columns, labels)
        directions = functional.normalize(torch.randn(labels, columns))
        directions[:columns] = torch.eye(columns)
        self.output.weight = nn.Parameter(directions)
        nn.init.zeros_(self.output.bias)

    def forward(self, rows: Tensor, owners: Tensor, docs: int) -> Tensor:
        """The logits, (Docs, labels), from the distinct buckets of each Doc, with its number."""
        sums = self.table.new_zeros(docs, self.table.shape[1])
        sums = sums.index_add(0, owners, self.table.index_select(0, rows))
        sizes = torch.bincount(owners, minlength=docs).clamp(min=1)
        return self.output.forward(sums * (_NGRAM_GAIN * sizes.rsqrt())[:, None])


class TextEnsemble(nn.Module):
    """The three members. Vectors that are wider than `reproject` are narrowed for the filters."""

    def __init__(self, inputs: int, labels: int, reproject: int, buckets: int, **cnn: Any) -> None:
        super().__init__()
        self.projection = Linear(inputs, reproject) if inputs > reproject else nn.Identity()
        self.cnn = TextCNN(min(inputs, reproject), labels=labels, **cnn)
        self.mean = MeanMember(inputs, labels)
        self.ngrams = NgramMember(buckets, labels)
