"""`spacy-ctxemb.TextPrototypes.v1`: a classifier for few examples, over a sentence encoder.

A class is a point among the texts' vectors, so it can start from a few examples or from its name,
and a text that is far from every class can be declined. `pipeline/class_evidence.py` places them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...errors import check_sizes
from ...nn.heads.text_prototypes import SCALE, TextPrototypes
from ..bridge import Embedder
from ..shim import module_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .text_ensemble import ngram_logits
from .text_mean import mean_vectors
from .word_reader import WordReader


@dataclass(kw_only=True)
class TextPrototypesOptions(ClassifierOptions):
    """The settings of `build_text_prototypes`."""

    buckets: int
    members: ClassVar[tuple[str, ...]] = ("prototypes", "ngrams")

    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (2, Docs, labels)."""
        module = module_of(model, TextPrototypes)
        nearness = module.forward(module.directions(mean_vectors(words)))
        return torch.stack([nearness, ngram_logits(module.ngrams, words)])

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module, besides `inputs` and `labels`."""
        return {"buckets": self.buckets}

    def usual_weights(self) -> list[float]:
        """N-grams need many examples, so they have little say until dev data shows their worth."""
        return [1.4, 0.1]

    def familiarity(self, logits: Tensor, chances: Tensor) -> Tensor:
        """The cosine to the nearest class, with that class's bias."""
        return logits[0].amax(dim=1) / SCALE


def build_text_prototypes(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    buckets: int = 65_536,
    nO: int | None = None,
) -> Classifier:
    """The cosine of a text's mean vector to each class's prototype, beside a model on n-grams.

    buckets: the rows of the table that the words and pairs of words are hashed to.
    """
    check_sizes(buckets=buckets)
    options = TextPrototypesOptions(exclusive_classes=exclusive_classes, buckets=buckets)
    return make_classifier("ctxemb_text_prototypes", tok2vec, options, TextPrototypes, nO)
