"""The networks of the text classifiers. Their layers pool the words between these steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.classifiers import LEAST_PROTOTYPE_LENGTH, NGRAM_GAIN, SCALE, column_scales
from ...predict.packing import Indices
from ..convolution import ACTIVATIONS, Convolution, pool
from ..matmul import Linear

# The statistics of the mean vectors follow about this many of the latest training texts.
_REMEMBERED_TEXTS = 2000
# With more labels than this, an n-gram has a short vector, so the table does not grow with them.
_MOST_NGRAM_COLUMNS = 16


class TextCNN(nn.Module):
    """A stack of `depth` convolutions for each width, and an output layer for the pooled values.

    filters: the number for each width. slots: the values that pooling keeps of each filter.
    """

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        filters: Sequence[int],
        depth: int,
        activation: str,
        slots: int,
        labels: int,
    ) -> None:
        super().__init__()
        self.widths, self.depth, self.activation = list(widths), depth, ACTIVATIONS[activation]
        self.convolutions = nn.ModuleList(
            Convolution(count if layer else inputs, count, width)
            for width, count in zip(widths, filters, strict=True)
            for layer in range(depth)
        )
        self.output = nn.Linear(slots * sum(filters), labels)


class TextMean(nn.Linear):
    """A linear layer. frequencies: the saved spec's dict of how many texts hold each word."""

    def __init__(self, inputs: int, labels: int, frequencies: dict[str, int]) -> None:
        super().__init__(inputs, labels)
        self._frequencies, self._counted = frequencies, set[int]()

    def count(self, words: list[str]) -> None:
        """Count a training text, unless an earlier epoch has done so."""
        if (key := hash(tuple(words))) not in self._counted:
            self._counted.add(key)
            for word in dict.fromkeys(words):
                self._frequencies[word] = self._frequencies.get(word, 0) + 1


class MeanMember(nn.Module):
    """Logistic regression on a text's mean vector, whose columns are standardised first.

    Means of long texts differ far less than those of short ones. Standardising lets one learning
    rate and one rate of dropout serve both.
    """

    def __init__(self, inputs: int, labels: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(inputs))
        self.variance = nn.Buffer(torch.ones(inputs))
        self.texts = nn.Buffer(torch.zeros(1))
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

    def standardize(self, means: Tensor) -> Any:
        """From (Docs, inputs) to what `output` takes."""
        return (means - self.centre) * column_scales(self.variance)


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

    def forward(self, buckets: Indices, owners: Indices, docs: int) -> Tensor:
        """The logits, (Docs, labels), from the distinct buckets of each Doc, with its number."""
        indices = buckets, owners, np.bincount(owners, minlength=docs).clip(min=1)
        rows, segments, sizes = (torch.as_tensor(a, device=self.table.device) for a in indices)
        sums = pool(self.table.index_select(0, rows), segments, docs, "sum")
        return self.output.forward(sums * (NGRAM_GAIN * sizes.rsqrt())[:, None])


class TextEnsemble(nn.Module):
    """The three members. Vectors that are wider than `reproject` are narrowed for the filters."""

    def __init__(self, inputs: int, labels: int, reproject: int, buckets: int, **cnn: Any) -> None:
        super().__init__()
        self.projection = Linear(inputs, reproject) if inputs > reproject else nn.Identity()
        self.cnn = TextCNN(min(inputs, reproject), labels=labels, **cnn)
        self.mean = MeanMember(inputs, labels)
        self.ngrams = NgramMember(buckets, labels)


class TextPrototypes(nn.Module):
    """Two members: the cosine to each class's prototype, and a linear model on n-grams.

    centre: what is taken off a text's mean vector first.
    """

    def __init__(self, inputs: int, labels: int, buckets: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(inputs))
        self.prototypes = nn.Parameter(functional.normalize(torch.randn(labels, inputs)))
        self.bias = nn.Parameter(torch.zeros(labels))
        self.ngrams = NgramMember(buckets, labels)

    def directions(self, means: Tensor) -> Tensor:
        """The centred means at unit length, (Docs, inputs). A text without words keeps zeros."""
        return functional.normalize(means - self.centre) * means.any(dim=1, keepdim=True)

    def nearness(self, directions: Tensor) -> Tensor:
        """From (Docs, inputs) to the prototypes' logits, (Docs, labels)."""
        prototypes = functional.normalize(self.prototypes, eps=LEAST_PROTOTYPE_LENGTH)
        return SCALE * directions @ prototypes.T + self.bias
