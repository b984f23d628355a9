"""`spacy-ctxemb.TextMean.v1`: a linear classifier over the mean of a text's token vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...errors import check_choice
from ...text.sentences import word_texts
from ..bridge import Embedder
from ..shim import module_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .word_reader import WordReader

# The frequencies hold the number of texts under this key, which no word has.
_TEXTS = ""


class MeanVectors:
    """Averages the word vectors of each Doc. Each piece of the batch is passed to `add` in turn.

    weights: one for each word. By default all words count alike.
    """

    def __init__(self, words: WordReader, weights: NDArray[np.float64] | None = None) -> None:
        self._docs = len(words.docs)
        self._owners = np.repeat(np.arange(self._docs), words.lengths)
        weights = np.ones(len(self._owners)) if weights is None else weights
        self._shares = weights / np.bincount(self._owners, weights)[self._owners]
        self._parts: list[Tensor] = []

    def add(self, piece: range, vectors: Tensor) -> None:
        """Take the vectors of a piece, as (words, width)."""
        own = slice(piece.start, piece.stop)
        owners = torch.as_tensor(self._owners[own], device=vectors.device)
        terms = vectors * vectors.new_tensor(self._shares[own])[:, None]
        self._parts.append(
            vectors.new_zeros(self._docs, vectors.shape[1]).index_add(0, owners, terms)
        )

    def result(self) -> Tensor:
        """The means, as (Docs, width). A Doc without words has zeros."""
        return torch.stack(self._parts).sum(dim=0)


def mean_vectors(words: WordReader, weights: NDArray[np.float64] | None = None) -> Tensor:
    """The mean of each Doc's word vectors, as (Docs, width). weights: as `MeanVectors` has them."""
    means = MeanVectors(words, weights)
    for piece in words.pieces:
        means.add(piece, words.read(piece))
    return means.result()


class _Head(nn.Linear):
    """The output layer, with the number of training texts that hold each word.

    It counts in the very dict that it is given, which is part of the saved spec.
    """

    def __init__(self, inputs: int, labels: int, frequencies: dict[str, int]) -> None:
        super().__init__(inputs, labels)
        self._frequencies, self._counted = frequencies, set[int]()

    def count(self, words: list[str]) -> None:
        """Count a training text, unless an earlier epoch has done so."""
        if (key := hash(tuple(words))) not in self._counted:
            self._counted.add(key)
            for word in dict.fromkeys([_TEXTS, *words]):
                self._frequencies[word] = self._frequencies.get(word, 0) + 1

    def idf(self, words: list[str]) -> NDArray[np.float64]:
        """The smoothed inverse document frequency of each word."""
        counts = np.array([self._frequencies.get(word, 0) for word in [_TEXTS, *words]])
        weights: NDArray[np.float64] = np.log((1 + counts[0]) / (1 + counts[1:])) + 1
        return weights


@dataclass(kw_only=True)
class TextMeanOptions(ClassifierOptions):
    """The settings of `build_text_mean`."""

    weighting: str

    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (1, Docs, labels)."""
        head, weights = module_of(model, _Head), None
        if self.weighting == "tfidf":
            texts = [word_texts([doc], "LOWER") for doc in words.docs]
            for text in filter(None, texts if words.is_train else ()):
                head.count(text)
            weights = head.idf([word for text in texts for word in text])
        means, rate = mean_vectors(words, weights), model.attrs["dropout_rate"] or 0.0
        return head.forward(functional.dropout(means, rate, words.is_train))[None]

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module, besides `inputs` and `labels`."""
        return {"frequencies": {}}


def build_text_mean(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    weighting: str = "mean",
    nO: int | None = None,
) -> Classifier:
    """A linear layer reads the mean of the token vectors, so the order of words does not count.

    weighting: "mean", or "tfidf" to weigh each token by how rare its word was in training.
    """
    check_choice("weighting", weighting, ("mean", "tfidf"))
    options = TextMeanOptions(exclusive_classes=exclusive_classes, weighting=weighting)
    return make_classifier("ctxemb_text_mean", tok2vec, options, _Head, nO)
