"""The text classifiers' networks on a CPU. `nn/heads/classifiers.py` describes each step."""

from typing import Any

import numpy as np

from .convolution import ACTIVATIONS, Convolution
from .packing import Floats, Indices
from .products import PackedLinear
from .weights import Weights

# A cosine times this is a logit. It is small, so the loss keeps drawing a class's texts together
# after they are classified rightly, and texts of no class are left far from all of them.
SCALE = 12.0
# A new label's prototype is zero, and this floor bounds its first gradient.
LEAST_PROTOTYPE_LENGTH = 0.1
# This scales the inputs of the n-grams' member, so that one learning rate suits all members.
NGRAM_GAIN = 15.0


def column_scales(variance: Any) -> Any:
    """What standardises each column. The added mean keeps one that hardly moves from blowing up."""
    return (variance + variance.mean() + 1e-6) ** -0.5


def unit_rows(vectors: Floats, least_length: float = 1e-12) -> Floats:
    """Each row divided by its length."""
    lengths: Floats = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: Floats = np.divide(vectors, np.maximum(lengths, least_length))
    return units


class TextCNN:
    """The convolutions of each width, and the output layer."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self.widths, self.depth = spec["widths"], spec["depth"]
        self.activation = ACTIVATIONS[spec["activation"]]
        numbers = range(len(self.widths) * self.depth)
        self.convolutions = [Convolution(weights.under(f"convolutions.{n}")) for n in numbers]
        self.output = PackedLinear.of(weights.under("output"))


class MeanMember:
    """Logistic regression on a text's mean vector."""

    def __init__(self, weights: Weights) -> None:
        self._centre, self._scales = weights["centre"], column_scales(weights["variance"])
        self.output = PackedLinear.of(weights.under("output"))

    def standardize(self, means: Floats) -> Any:
        """From (Docs, inputs) to what `output` takes."""
        return (means - self._centre) * self._scales


class NgramMember:
    """A linear model over hashed n-grams."""

    def __init__(self, weights: Weights) -> None:
        self.table, self._output = weights["table"], PackedLinear.of(weights.under("output"))

    def __call__(self, buckets: Indices, owners: Indices, docs: int) -> Floats:
        """The logits, (Docs, labels)."""
        sums = np.stack([np.bincount(owners, column, docs) for column in self.table[buckets].T], 1)
        sizes = np.bincount(owners, minlength=docs).clip(min=1)
        return self._output((sums * NGRAM_GAIN / np.sqrt(sizes)[:, None]).astype(np.float32))


class TextEnsemble:
    """The three members, and the projection before the filters."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        is_wide = "projection.weight" in weights
        self.projection = PackedLinear.of(weights.under("projection")) if is_wide else np.asarray
        self.cnn = TextCNN(weights.under("cnn"), spec)
        self.mean = MeanMember(weights.under("mean"))
        self.ngrams = NgramMember(weights.under("ngrams"))


class TextPrototypes:
    """The cosine to each class's prototype, and the n-grams' member."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        prototypes = unit_rows(weights["prototypes"], LEAST_PROTOTYPE_LENGTH)
        self.nearness = PackedLinear(SCALE * prototypes, weights["bias"])
        self.centre, self.ngrams = weights["centre"], NgramMember(weights.under("ngrams"))

    def directions(self, means: Floats) -> Any:
        """The centred means at unit length, (Docs, inputs). A text without words keeps zeros."""
        return unit_rows(means - self.centre) * means.any(axis=1, keepdims=True)
