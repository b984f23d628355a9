"""What the models of text classifiers share: prediction, the loss, and growing a new label.

A model consists of one or more members. Each member gives logits and learns from its own loss,
and the model predicts from their mean. A new model only has to say how it computes the logits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d

from ...errors import CtxembError, check_sizes
from ...io.extras import Tensor, torch
from ...predict.convolution import ACTIVATIONS
from ...predict.gpu_memory import batch_scale
from ...predict.packing import Floats, bounded_groups
from ...text.pieces import PIECE_CHARACTERS
from ..bridge import Embedder, check_loss, concatenate, gradients, initialize_child, on_host
from ..options import LayerOptions, declare, options_of
from ..shim import TorchShim, device_name, network_of, require_weights, shim_of
from .word_reader import LongDocReader, WordReader

Classifier = Model[list[Doc], Floats2d]

_GROUP_TOKENS = 10_000
# A new label starts this far below the others, in logits, so that it changes few predictions.
_NEW_LABEL_HANDICAP = 2.0


@dataclass(kw_only=True)
class ClassifierOptions(LayerOptions, ABC):
    """The settings of a classifier's model, and how it computes its logits.

    exclusive_classes: whether a text has exactly one label.
    shape: the arguments that build its network, besides `inputs` and `labels`.
    usual_weights: the factor of each member's logits, until dev data has been seen.
    reads_in_pieces: whether it can take a long Doc one piece after another.
    """

    exclusive_classes: bool
    shape: dict[str, Any]
    usual_weights: ClassVar[tuple[float, ...]] = (1.0,)
    reads_in_pieces: ClassVar[bool] = True

    @abstractmethod
    def logits(self, network: Any, words: WordReader) -> list[Any]:
        """Each member's logits, (Docs, labels), from the network of torch or that of the CPU."""

    def familiarity(self, logits: Floats, chances: Floats) -> Any:
        """How much each Doc is like the texts of some class, as (Docs,). It is above -1.

        logits: (members, Docs, labels). chances: (Docs, labels), the calibrated probabilities.
        """
        return chances.max(axis=1)


def make_classifier(
    name: str, tok2vec: Embedder, options: ClassifierOptions, shim: TorchShim, nO: int | None
) -> Classifier:
    """A model for `ctxemb_textcat`, and for spaCy's `textcat` and `textcat_multilabel`."""
    return Model(
        name,
        forward,
        init=init,
        dims={"nO": nO},
        attrs=declare(
            options,
            multi_label=not options.exclusive_classes,
            dropout_rate=0.0,
            resize_output=resize_output,
        ),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[shim],
    )


def forward(
    model: Classifier, docs: list[Doc], is_train: bool
) -> tuple[Floats2d, Callable[[Floats2d], list[Doc]]]:
    """The probabilities, as (Docs, labels). This is how spaCy's own components call the model."""
    options = options_of(model, ClassifierOptions)
    is_exclusive, learns = options.exclusive_classes, is_train and len(docs) > 0
    if learns:
        logits, backward = begin_update(model, docs)
    members = on_host(logits) if learns else predict_logits(model, docs)
    scores = probabilities(mix(members, options.usual_weights), is_exclusive)

    def backprop(d_scores: Floats2d) -> list[Doc]:
        # spaCy sends the scores minus the truth, with zeros where a label is not annotated.
        gradient = on_host(d_scores)
        truths, is_known = scores - gradient, gradient != 0
        if is_exclusive and (((truths > 0.99) & is_known).sum(axis=1) > 1).any():
            raise several_labels_error()
        if learns:
            own = probabilities(members, is_exclusive)
            d_logits = gradient + (own - scores) * (1 if is_exclusive else is_known)
            backward((logits * logits.new_tensor(d_logits)).sum() / len(docs))
        return []

    return model.ops.asarray2f(scores), backprop


def several_labels_error() -> CtxembError:
    """The error for a text with several labels, in a model whose classes are exclusive."""
    return CtxembError(
        "A text has several labels. To allow that, set the model's exclusive_classes = false, as "
        "`ctxemb init-config --task textcat --multilabel` does."
    )


def mix(logits: Floats, weights: Sequence[float]) -> Floats:
    """The weighted sum of the members' logits, from (members, Docs, labels) to (Docs, labels)."""
    mixed: Floats = np.einsum("m,mdl->dl", np.array(weights, np.float32), logits)
    return mixed


def probabilities(logits: Floats, is_exclusive: bool) -> Any:
    """From logits, whose last axis is the labels, to probabilities of the same shape."""
    if not is_exclusive:
        return ACTIVATIONS["sigmoid"](logits)
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def cross_entropy(logits: Tensor, truths: Tensor, is_known: Tensor, is_exclusive: bool) -> Tensor:
    """The loss, summed over all Docs and over any axes before them.

    logits: (..., Docs, labels). truths: (Docs, labels), from 0 to 1.
    is_known: (Docs, labels), false where a label is not annotated.
    """
    if is_exclusive:
        return -(logits.log_softmax(dim=-1) * truths).sum()
    losses = torch.nn.functional.softplus(logits) - logits * truths
    return (losses * is_known).sum()


def predict_logits(model: Classifier, docs: Sequence[Doc]) -> Floats:
    """Each member's logits, as (members, Docs, labels). Memory follows neither batch nor Doc."""
    if parts := [_logits(reader) for reader in word_readers(model, docs)]:
        return on_host(concatenate(parts, axis=1))
    members = len(options_of(model, ClassifierOptions).usual_weights)
    return np.zeros((members, 0, model.get_dim("nO")), np.float32)


def word_readers(model: Classifier, docs: Sequence[Doc]) -> Iterator[WordReader]:
    """Readers for prediction that cover the Docs in order, each with a bounded amount of text."""
    require_weights(model)
    can_cut = options_of(model, ClassifierOptions).reads_in_pieces
    for is_long, run in groupby(docs, lambda doc: len(doc) and doc[-1].idx > PIECE_CHARACTERS):
        alike = list(run)
        if is_long and can_cut:
            yield from (LongDocReader(model, doc) for doc in alike)
        else:
            budget = _GROUP_TOKENS * batch_scale(device_name(model))
            groups = bounded_groups(list(map(len, alike)), budget)
            yield from (WordReader(model, alike[group], False) for group in groups)


def _logits(words: WordReader) -> Any:
    network = network_of(words.model, words.is_train)
    with gradients(words.is_train):
        members = options_of(words.model, ClassifierOptions).logits(network, words)
        return concatenate([logits[None] for logits in members], axis=0)


def begin_update(model: Classifier, docs: Sequence[Doc]) -> tuple[Tensor, Callable[[Tensor], None]]:
    """The logits in training, as (members, Docs, labels), and a callback that takes their loss."""
    reader = WordReader(model, docs, True)

    def backward(loss: Tensor) -> None:
        check_loss(loss)
        torch.autograd.backward(loss)
        reader.backprop()

    return _logits(reader), backward


def init(model: Classifier, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the torch module. A module that exists is kept, and grows if `Y` has more labels."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    check_sizes(**{"The width of the classifier's `tok2vec`": width})
    labels = model.get_dim("nO") if Y is None else Y.shape[1]
    if shim.is_built and shim.spec["labels"] <= labels:
        resize_output(model, labels)
    else:
        model.set_dim("nO", labels, force=True)
        shape = deepcopy(options_of(model, ClassifierOptions).shape)
        shim.create(inputs=width, labels=labels, **shape)


def resize_output(model: Classifier, labels: int) -> Classifier:
    """Grow a trained model to that many labels. The logits of its old labels stay as they are."""
    shim = shim_of(model)
    if not shim.is_built or labels <= shim.spec["labels"]:
        return model
    spec = shim.spec | {"labels": labels}
    trained, grown = shim.module_for(model).state_dict(), shim.build(**spec)
    for name, new in grown.state_dict().items():
        old = trained[name]
        # Whatever has gained rows holds the labels' biases or weights.
        if len(new) > len(old) and new.ndim == 1:
            new[len(old) :] = float(old.min()) - _NEW_LABEL_HANDICAP
        elif len(new) > len(old):
            new[len(old) :, : old.shape[1]] = 0.0
        new[tuple(map(slice, old.shape))] = old.to(new.device)
    shim.replace(grown, spec)
    model.set_dim("nO", labels, force=True)
    return model
