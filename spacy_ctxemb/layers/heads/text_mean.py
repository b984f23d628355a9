"""`spacy-ctxemb.TextMean.v1`: a classifier over the mean of a text's token vectors."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from spacy.tokens import Doc
from thinc.api import Model
from torch import Tensor, nn
from torch.nn import functional

from ...errors import check_choice
from ...text.sentences import word_rows, word_texts
from ..bridge import Embedder, select_rows
from ..options import (
    declare,
    options_of,
)
from ..shim import TorchShim, module_of
from .classifier import Classifier, ClassifierOptions, classify, initialize_classifier

_TEXTS = ""  # The key, which no word has, for the number of texts.


@dataclass(kw_only=True)
class TextMeanOptions(ClassifierOptions):
    weighting: str


class _Head(nn.Linear):
    """frequencies: the training texts that hold each word. It counts in this very dict."""

    def __init__(self, inputs: int, labels: int, frequencies: dict[str, int]) -> None:
        super().__init__(inputs, labels)
        self._frequencies, self._counted = frequencies, set[int]()

    def count(self, words: list[str]) -> None:
        """spaCy shows a model its data only in training, and each text once in every epoch."""
        if (key := hash(tuple(words))) not in self._counted:
            self._counted.add(key)
            for word in Counter([_TEXTS, *words]):
                self._frequencies[word] = self._frequencies.get(word, 0) + 1

    def idf(self, words: list[str]) -> np.ndarray:
        counts = np.array([self._frequencies.get(word, 0) for word in [_TEXTS, *words]])
        return np.log((1 + counts[0]) / (1 + counts[1:])) + 1


def build_text_mean(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    weighting: str = "mean",
    nO: int | None = None,
) -> Classifier:
    """weighting: "mean", or "tfidf" to weigh each token by its word's rarity in training."""
    check_choice("weighting", weighting, ("mean", "tfidf"))
    options = TextMeanOptions(exclusive_classes=exclusive_classes, weighting=weighting)
    return Model(
        "ctxemb_text_mean",
        partial(classify, logits_of=_logits),
        init=init,
        dims={"nO": nO},
        attrs=declare(options, multi_label=not exclusive_classes, dropout_rate=0.0),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[TorchShim(_Head)],
    )


def _logits(model: Classifier, docs: list[Doc], vectors: Tensor, is_train: bool) -> Tensor:
    head, texts = module_of(model, _Head), [word_texts([doc], "LOWER") for doc in docs]
    owners = np.repeat(np.arange(len(docs)), list(map(len, texts)))
    weights = np.ones(len(owners))
    if options_of(model, TextMeanOptions).weighting == "tfidf":
        for words in filter(None, texts if is_train else ()):
            head.count(words)
        weights = head.idf([word for words in texts for word in words])
    weights /= np.bincount(owners, weights)[owners]
    terms = select_rows(vectors, word_rows(docs)) * vectors.new_tensor(weights)[:, None]
    means = vectors.new_zeros(len(docs), vectors.shape[1])
    means = means.index_add(0, torch.as_tensor(owners, device=means.device), terms)
    return head(functional.dropout(means, model.attrs["dropout_rate"] or 0.0, is_train))


def init(model: Classifier, X: list[Doc] | None = None, Y: Any = None) -> None:
    initialize_classifier(model, X, Y, frequencies={})
