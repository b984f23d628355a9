"""What the models of text classifiers share: prediction, the loss, and growing a new label.

A model consists of one or more members. Each member gives logits and learns from its own loss,
and the model predicts from their mean. A new model only has to say how it computes the logits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import torch
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from ...errors import CtxembError, check_sizes
from ...predict.packing import bounded_groups
from ...text.pieces import PIECE_CHARACTERS
from ..bridge import Embedder, check_loss, initialize_child, split
from ..options import LayerOptions, declare, options_of
from ..shim import TorchShim, device_of, require_weights, shim_of
from .word_reader import LongDocReader, WordReader

Classifier = Model[list[Doc], Floats2d]

_GROUP_TOKENS = 10_000
# A new label starts this far below the others, in logits, so that it changes few predictions.
_NEW_LABEL_HANDICAP = 2.0


@dataclass(kw_only=True)
class ClassifierOptions(LayerOptions, ABC):
    """The settings of a classifier's model, and how it computes its logits.

    exclusive_classes: whether a text has exactly one label.
    members: the names of the model's members.
    reads_in_pieces: whether it can take a long Doc one piece after another.
    """

    exclusive_classes: bool
    members: ClassVar[tuple[str, ...]] = ("model",)
    reads_in_pieces: ClassVar[bool] = True

    @abstractmethod
    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (members, Docs, labels)."""

    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """The arguments of the model's torch module, besides `inputs` and `labels`."""

    def usual_weights(self) -> list[float]:
        """The factor of each member's logits, until dev data has been seen."""
        return [1 / len(self.members)] * len(self.members)

    def familiarity(self, logits: Tensor, chances: Tensor) -> Tensor:
        """How much each Doc is like the texts of some class, as (Docs,). It is above -1.

        logits: as `logits` gives them. chances: (Docs, labels), the calibrated probabilities.
        """
        return chances.amax(dim=1)


def make_classifier(
    name: str,
    tok2vec: Embedder,
    options: ClassifierOptions,
    module: Callable[..., nn.Module],
    nO: int | None,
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
        shims=[TorchShim(module)],
    )


def forward(
    model: Classifier, docs: list[Doc], is_train: bool
) -> tuple[Floats2d, Callable[[Floats2d], list[Doc]]]:
    """The probabilities, as (Docs, labels). This is how spaCy's own components call the model."""
    is_exclusive = options_of(model, ClassifierOptions).exclusive_classes
    logits, backward = (
        begin_update(model, docs) if is_train else (predict_logits(model, docs), None)
    )
    weights = logits.new_tensor(options_of(model, ClassifierOptions).usual_weights())
    scores = probabilities(torch.tensordot(weights, logits.detach(), dims=1), is_exclusive)

    def backprop(d_scores: Floats2d) -> list[Doc]:
        # spaCy sends the scores minus the truth, with zeros where a label is not annotated.
        gradient = from_dlpack(d_scores).float()
        check_loss(gradient.sum())
        truths, is_known = scores - gradient, gradient != 0
        if is_exclusive and (((truths > 0.99) & is_known).sum(dim=1) > 1).any():
            raise several_labels_error()
        if backward and docs:
            own = probabilities(logits.detach(), is_exclusive)
            d_logits = gradient + (own - scores) * (1 if is_exclusive else is_known)
            backward((logits * d_logits).sum() / len(docs))
        return []

    return split(model, scores, [len(docs)])[0], backprop


def several_labels_error() -> CtxembError:
    """The error for a text with several labels, in a model whose classes are exclusive."""
    return CtxembError(
        "A text has several labels. To allow that, set the model's exclusive_classes = false, as "
        "`ctxemb init-config --task textcat --multilabel` does."
    )


def probabilities(logits: Tensor, is_exclusive: bool) -> Tensor:
    """From logits, whose last axis is the labels, to probabilities of the same shape."""
    return logits.softmax(dim=-1) if is_exclusive else logits.sigmoid()


def cross_entropy(logits: Tensor, truths: Tensor, is_known: Tensor, is_exclusive: bool) -> Tensor:
    """The loss, summed over all Docs and over any axes before them.

    logits: (..., Docs, labels). truths: (Docs, labels), from 0 to 1.
    is_known: (Docs, labels), false where a label is not annotated.
    """
    if is_exclusive:
        return -(logits.log_softmax(dim=-1) * truths).sum()
    losses = functional.softplus(logits) - logits * truths
    return (losses * is_known).sum()


@torch.no_grad()
def predict_logits(model: Classifier, docs: Sequence[Doc]) -> Tensor:
    """Each member's logits, as (members, Docs, labels). Memory follows neither batch nor Doc."""
    options = options_of(model, ClassifierOptions)
    parts = [options.logits(model, reader) for reader in word_readers(model, docs)]
    return torch.cat(parts, dim=1) if parts else _no_logits(model)


def word_readers(model: Classifier, docs: Sequence[Doc]) -> Iterator[WordReader]:
    """Readers for prediction that cover the Docs in order, each with a bounded amount of text."""
    require_weights(model)
    can_cut = options_of(model, ClassifierOptions).reads_in_pieces
    for is_long, run in groupby(docs, lambda doc: len(doc) and doc[-1].idx > PIECE_CHARACTERS):
        alike = list(run)
        if is_long and can_cut:
            yield from (LongDocReader(model, doc) for doc in alike)
        else:
            groups = bounded_groups(list(map(len, alike)), _GROUP_TOKENS)
            yield from (WordReader(model, alike[group], False) for group in groups)


def _no_logits(model: Classifier) -> Tensor:
    members = len(options_of(model, ClassifierOptions).members)
    return torch.zeros(members, 0, model.get_dim("nO"), device=device_of(model))


def begin_update(model: Classifier, docs: Sequence[Doc]) -> tuple[Tensor, Callable[[Tensor], None]]:
    """The logits in training, as (members, Docs, labels), and a callback that takes their loss."""
    reader = WordReader(model, docs, True)
    with torch.enable_grad():
        options = options_of(model, ClassifierOptions)
        logits = options.logits(model, reader) if docs else _no_logits(model)

    def backward(loss: Tensor) -> None:
        check_loss(loss)
        torch.autograd.backward(loss)
        reader.backprop()

    return logits, backward


def init(model: Classifier, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the torch module. A module that exists is kept, and grows if `Y` has more labels."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    check_sizes(**{"The width of the classifier's `tok2vec`": width})
    labels = model.get_dim("nO") if Y is None else Y.shape[1]
    if shim.is_built and shim.spec["labels"] <= labels:
        resize_output(model, labels)
    else:
        model.set_dim("nO", labels, force=True)
        shim.create(inputs=width, labels=labels, **options_of(model, ClassifierOptions).spec())


@torch.no_grad()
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
