"""Sharing the output of frozen layers between training runs, such as the folds of one corpus."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..layers.shim import TorchShim


class FrozenVectors:
    """The caches of a pipeline's frozen layers, kept beyond the life of that pipeline.

    A cache is found by its layer's place in the pipeline, so all runs must have the same layers.
    """

    def __init__(self) -> None:
        self._caches: dict[tuple[str, int], Any] = {}

    def collect_from(self, nlp: Language) -> None:
        """Take the caches away from a pipeline, which then embeds each text anew."""
        for place, shim in _frozen_shims(nlp):
            if shim.has_derived("cache"):
                self._caches[place] = shim._derived.pop("cache")

    def lend_to(self, nlp: Language) -> None:
        """Let a pipeline read the caches and add to them, in training and in prediction."""
        for place, shim in _frozen_shims(nlp):
            if place in self._caches:
                shim._derived["cache"] = self._caches[place]


def _frozen_shims(nlp: Language) -> Iterator[tuple[tuple[str, int], TorchShim]]:
    for name, pipe in nlp.pipeline:
        if isinstance(model := getattr(pipe, "model", None), Model):
            for number, shim in enumerate(shim for layer in model.walk() for shim in layer.shims):
                if isinstance(shim, TorchShim) and not shim.trainable:
                    yield (name, number), shim
