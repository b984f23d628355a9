"""What the models for spaCy's `textcat` and `textcat_multilabel` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d
from torch import Tensor

from ...errors import CtxembError, check_sizes
from ...runtime.packing import bounded_groups
from ..bridge import ChildVectors, initialize_child, split
from ..checks import check_loss
from ..options import (
    LayerOptions,
    options_of,
)
from ..shim import device_of, shim_of

Classifier = Model[list[Doc], Floats2d]
# (model, Docs, their tokens' vectors, whether training) -> (Docs, labels), before the softmax.
Logits = Callable[[Classifier, list[Doc], Tensor, bool], Tensor]

_GROUP_TOKENS = 10_000


@dataclass(kw_only=True)
class ClassifierOptions(LayerOptions):
    """exclusive_classes: whether a text has exactly one label."""

    exclusive_classes: bool


def classify(
    model: Classifier, docs: list[Doc], is_train: bool, logits_of: Logits
) -> tuple[Floats2d, Callable[[Floats2d], list[Doc]]]:
    """spaCy's gradient, the scores less the truth, is that of the cross-entropy for the logits."""
    is_exclusive = options_of(model, ClassifierOptions).exclusive_classes
    groups = (
        [docs]
        if is_train
        else [docs[g] for g in bounded_groups([len(d) for d in docs], _GROUP_TOKENS)]
    )
    parts = [torch.zeros(0, model.get_dim("nO"), device=device_of(model))]
    with torch.set_grad_enabled(is_train):
        for group in filter(None, groups):
            vectors, embedded = embed_tokens(model, group, is_train)
            parts.append(logits_of(model, group, vectors, is_train))
        logits = torch.cat(parts)
    scores = logits.detach().softmax(dim=1) if is_exclusive else logits.detach().sigmoid()

    def backprop(d_scores: Floats2d) -> list[Doc]:
        gradient = torch.from_dlpack(d_scores).float()
        check_loss(gradient.sum())
        if is_exclusive:
            _check_exclusive(((scores - gradient) > 0.99) & (gradient != 0))
        if docs:
            logits.backward(gradient / len(docs))
            for child in embedded:
                child.backprop()
        return []

    return split(model, scores, [len(docs)])[0], backprop


def embed_tokens(
    model: Classifier, docs: list[Doc], is_train: bool
) -> tuple[Tensor, Sequence[ChildVectors]]:
    if not any(map(len, docs)):
        return torch.zeros(0, shim_of(model).spec["inputs"], device=device_of(model)), []
    embedded = ChildVectors(model, model.layers[0], docs, is_train)
    return embedded.tensor, [embedded]


def _check_exclusive(truths: Tensor) -> None:
    if (truths.sum(dim=1) > 1).any():
        raise CtxembError(
            "A text has several labels. For textcat_multilabel, set the model's "
            "exclusive_classes = false, as `ctxemb init-config --task textcat --multilabel` does."
        )


def initialize_classifier(model: Classifier, X: list[Doc] | None, Y: Any, **spec: Any) -> None:
    """The module is built as `build(inputs=..., labels=..., **spec)`."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    check_sizes(**{"The width of the classifier's `tok2vec`": width})
    if Y is not None:
        model.set_dim("nO", Y.shape[1], force=True)
    if not shim.is_built or shim.spec["labels"] != model.get_dim("nO"):
        shim.create(inputs=width, labels=model.get_dim("nO"), **spec)
