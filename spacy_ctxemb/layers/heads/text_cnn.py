"""`spacy-ctxemb.TextCNN.v1`: a convolutional model for spaCy's text classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from spacy.attrs import DEP, HEAD
from spacy.tokens import Doc
from thinc.api import Model
from torch import Tensor
from torch.nn import functional

from ...errors import CtxembError, check_choice, check_rates, check_sizes
from ...nn.convolution import ACTIVATIONS, PADDING, Windows, ancestor_windows, sliding_windows
from ...nn.heads.text_cnn import TextCNN
from ...runtime.packing import Indices
from ...text.sentences import token_attribute, word_rows
from ..bridge import Embedder, select_rows
from ..options import (
    declare,
    options_of,
)
from ..shim import TorchShim, module_of
from .classifier import Classifier, ClassifierOptions, classify, initialize_classifier
from .pooling import Pooling, max_pooling


@dataclass(kw_only=True)
class TextCNNOptions(ClassifierOptions):
    shape: dict[str, Any]
    padding: str
    stride: int
    tree: bool
    pooling: Pooling
    dropout: float


@dataclass(frozen=True)
class FeatureMap:
    """The values of one width's filters, (windows, filters). layers: the windows, bottom up."""

    values: Tensor
    layers: list[Windows]


def build_text_cnn(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    widths: list[int] = [3, 4, 5],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: int | list[int] = 100,
    activation: str = "relu",
    stride: int = 1,
    depth: int = 1,
    padding: str = "wide",
    tree: bool = False,
    pooling: Pooling | None = None,
    dropout: float = 0.5,
    nO: int | None = None,
) -> Classifier:
    """tree: a window is a word with its ancestors. dropout: on the pooled features.

    `[training] dropout` applies to the token vectors.
    """
    counts = [filters] * len(widths) if isinstance(filters, int) else list(filters)
    if not widths or len(widths) != len(counts):
        raise CtxembError(f"TextCNN needs a number of filters for each width: {widths}, {filters}.")
    check_sizes(widths=min(widths), filters=min(counts), stride=stride, depth=depth)
    check_choice("activation", activation, ACTIVATIONS)
    check_choice("padding", padding, ("wide", "narrow"))
    check_rates(dropout=dropout)
    if tree and stride > 1:
        raise CtxembError("Convolution over the tree has a window for each word, so no stride.")
    pooling = pooling or max_pooling()
    shape = {"widths": list(widths), "filters": counts, "depth": depth, "activation": activation}
    options = TextCNNOptions(
        exclusive_classes=exclusive_classes,
        shape=shape,
        padding=padding,
        stride=stride,
        tree=tree,
        pooling=pooling,
        dropout=dropout,
    )
    return Model(
        "ctxemb_text_cnn",
        partial(classify, logits_of=_logits),
        init=init,
        dims={"nO": nO},
        attrs=declare(options, multi_label=not exclusive_classes, dropout_rate=0.0),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[TorchShim(TextCNN)],
    )


def _logits(model: Classifier, docs: list[Doc], vectors: Tensor, is_train: bool) -> Tensor:
    vectors = functional.dropout(vectors, model.attrs["dropout_rate"] or 0.0, is_train)
    pooled = pool_maps(model, docs, feature_maps(model, docs, vectors))
    return module_of(model, TextCNN).output(
        functional.dropout(pooled, options_of(model, TextCNNOptions).dropout, is_train)
    )


def feature_maps(model: Classifier, docs: Sequence[Doc], vectors: Tensor) -> list[FeatureMap]:
    """vectors: of all tokens. The windows' rows count only the words."""
    module, options, rows = (
        module_of(model, TextCNN),
        options_of(model, TextCNNOptions),
        word_rows(docs),
    )
    lengths = np.diff(rows.searchsorted(np.cumsum([0, *map(len, docs)])))
    heads, vectors = _heads(docs, rows) if options.tree else None, select_rows(vectors, rows)
    maps = []
    for stack, width in enumerate(module.widths):
        layers: list[Windows] = []
        for _ in range(module.depth):
            below = layers[-1].counts if layers else lengths
            layers.append(
                sliding_windows(below, width, options.padding, options.stride)
                if heads is None
                else ancestor_windows(lengths, heads, width)
            )
        maps.append(FeatureMap(module(vectors, stack, layers), layers))
    return maps


def pool_maps(model: Classifier, docs: Sequence[Doc], maps: Sequence[FeatureMap]) -> Tensor:
    parts, rows = [], word_rows(docs)
    for each in maps:
        tokens = rows
        for windows in each.layers:
            tokens = tokens[windows.centres]
        parts.append(
            options_of(model, TextCNNOptions).pooling(
                each.values, docs, each.layers[-1].counts, tokens
            )
        )
    return torch.cat(parts, dim=1)


def _heads(docs: Sequence[Doc], rows: Indices) -> Indices:
    """Each word's head among the words."""
    if not token_attribute(docs, DEP)[rows].all():
        raise CtxembError(
            "Convolution over the tree needs a parse, and a Doc has none. Put a parser before the "
            "classifier and, for training, in [training] annotating_components; or give the "
            "reader parsed .spacy files and gold_parse = true."
        )
    offsets = token_attribute(docs, HEAD).astype(np.int64)
    numbers = np.full(len(offsets), PADDING)
    numbers[rows] = np.arange(len(rows))
    return np.where(offsets[rows] == 0, PADDING, numbers[rows + offsets[rows]])


def init(model: Classifier, X: list[Doc] | None = None, Y: Any = None) -> None:
    options = options_of(model, TextCNNOptions)
    initialize_classifier(model, X, Y, slots=options.pooling.slots, **options.shape)
