"""The `ctxemb_textcat` component: spaCy's text classifier, made for classes of unequal size.

Classes are balanced by logit adjustment (Menon et al. 2021). Training adds each label's log
frequency to the logits, so the model itself learns only what the text says. Prediction then adds
back as much of that frequency as gives the best macro-F1.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, warn
from ..io.extras import Tensor, torch
from ..layers.bridge import check_listeners
from ..layers.heads.classifier import (
    Classifier,
    ClassifierOptions,
    begin_update,
    cross_entropy,
    predict_logits,
    probabilities,
    resize_output,
    several_labels_error,
)
from ..layers.heads.text_classifiers import PrototypesOptions
from ..layers.options import find_options, options_of
from ..layers.shim import shim_of
from ..predict.packing import Floats
from ..training.calibration import Calibration, familiarity_percentiles, fit_calibration
from ..training.cats_scorer import cats_matrix, lists_every_label, score_cats
from .batching import sample_docs
from .class_evidence import (
    ClassEvidence,
    Extras,
    Labelled,
    Reading,
    is_clearly_better,
    move_classes,
    place_classes,
)
from .trainable import LabellingPipe

# Without dev data, half of the log frequencies is added back. With none the rare classes get the
# best recall, and with all the accuracy is best; the best macro-F1 lies between.
_UNFITTED_PRIOR = 0.5
_SAMPLE_DOCS = 256
# Fine-tuning lowers the cosines of doubtful texts by up to a quarter. Until dev data shows by how
# much, the threshold for declining falls that far.
_FAMILIARITY_KEPT = 0.75
_LABEL = "ctxemb_label"


class Scores(np.ndarray[Any, np.dtype[np.float32]]):
    """Probabilities, as (Docs, labels), that also tell which Docs belong to none of the classes."""

    is_declined: Sequence[bool] = ()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # What is computed from the probabilities is a plain array or number.
        return np.asarray(array)[()]


# spaCy declares its labels as a tuple of exactly one string, which mypy holds against ours.
class TextClassifier(LabellingPipe, TextCategorizer):  # type: ignore[misc]
    """Sets `doc.cats` and `doc._.ctxemb_label`. The model says whether a text has one label.

    alternative: a second model. `initialize` keeps only the one that suits the data.
    coverage: with exclusive classes, the share of the texts that have a class which is to be
        answered. Less familiar texts get None as their `ctxemb_label`.
    balance: whether every class counts alike in the decisions, however rare it is.
    threshold: the score from which the scorer counts a label, if the classes are not exclusive.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Classifier,
        name: str = "ctxemb_textcat",
        *,
        alternative: Classifier | None = None,
        balance: bool = True,
        coverage: float = 0.95,
        threshold: float = 0.5,
        scorer: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        _check_models(name, [model] if alternative is None else [model, alternative])
        if not 0 < coverage <= 1:
            raise CtxembError(f"coverage is a share above 0 and at most 1, not {coverage}.")
        if not Doc.has_extension(_LABEL):
            Doc.set_extension(_LABEL, default=None)
        TextCategorizer.__init__(
            self, vocab, model, name, threshold=threshold, scorer=scorer or score_cats
        )
        self.alternative, self.balance, self.coverage = alternative, balance, coverage
        # It may be set before `initialize`, which uses it up.
        self.evidence = ClassEvidence()
        self._extras: list[Extras] = []
        # The percentiles of the familiarity, as far as the training texts can show them.
        self.cfg["familiarity"] = []
        # For each label: how often it applied in training, and how often it was annotated.
        self.cfg["counts"] = None
        self.calibration = Calibration(list(self._options.usual_weights), {})

    @property
    def _options(self) -> ClassifierOptions:
        return options_of(self.model, ClassifierOptions)

    @property
    def has_prototypes(self) -> bool:
        """Whether its model can learn from the classes' names and from raw text."""
        return isinstance(self._options, PrototypesOptions)

    @property
    def is_exclusive(self) -> bool:
        """Whether a text has exactly one label."""
        return self._options.exclusive_classes

    @property
    def support_missing_values(self) -> bool:
        """Whether a label that a gold Doc leaves out is unknown, and not simply false."""
        return not self.is_exclusive

    @property
    def calibration(self) -> Calibration:
        """What `calibrate` has fitted. It can be set, and the next update resets it."""
        return Calibration(**self.cfg["calibration"])

    @calibration.setter
    def calibration(self, calibration: Calibration) -> None:
        self.cfg["calibration"] = asdict(calibration)

    def add_label(self, label: str) -> int:
        """Add a label, and return 1 if it is new. A trained model grows, and keeps what it knew."""
        if label in self.labels:
            return 0
        self._add_label(label)
        resize_output(self.model, len(self.cfg["labels"]))
        if offsets := self.calibration.offsets:
            grown = offsets | {label: min(offsets.values())}
            self.calibration = replace(self.calibration, offsets=grown, is_fitted=False)
        self.cfg["counts"] = None  # Data with a new label has other frequencies.
        self._extras = []
        return 1

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Iterable[str] | None = None,
        positive_label: str | None = None,
        descriptions: Mapping[str, str] | None = None,
        texts: Callable[[Language], Iterable[Example]] | None = None,
    ) -> None:
        """Add the labels and build the model. A trained model keeps its weights.

        labels: as `spacy init labels` writes them. By default they are those of the examples.
        positive_label: the label whose F1 is reported as `cats_score`.
        descriptions: of classes, by name. A class that is listed here needs no examples.
        texts: a corpus of raw text to learn from as well.
        """
        evidence, self.evidence = self.evidence, ClassEvidence()
        if descriptions is not None:
            evidence = replace(evidence, descriptions=descriptions)
        if texts is not None and nlp is not None:
            evidence = replace(evidence, raw_docs=[example.predicted for example in texts(nlp)])
        if labels is None:
            labels = sorted({label for eg in get_examples() for label in eg.reference.cats})
        for label in (*labels, *evidence.descriptions):
            self.add_label(label)
        if len(self.labels) < 1 + self.is_exclusive:
            raise CtxembError(
                f"{self.name} needs {'two labels' if self.is_exclusive else 'a label'}, and the "
                f"training data's doc.cats have {list(self.labels) or 'none'}. Check the reader's "
                "`task` and `column`."
            )
        if positive_label is not None and positive_label not in self.labels:
            raise CtxembError(f"positive_label is one of {self.labels}, not {positive_label!r}.")
        examples = [example for example in get_examples() if example.reference.cats]
        values = {value for example in examples for value in example.reference.cats.values()}
        if not self.is_exclusive and values == {1}:
            warn(f"{self.name}: no label is 0 in any doc.cats, so it can only learn to say yes.")
        self.cfg["positive_label"] = positive_label
        is_new = not shim_of(self.model).is_built
        sample = sample_docs(get_examples()) or list(evidence.raw_docs[:_SAMPLE_DOCS])
        sample = sample or [Doc(self.vocab, words=list(self.labels))]
        self.model.initialize(X=sample, Y=self.model.ops.alloc2f(1, len(self.labels)))
        if is_new:
            self._start(examples, evidence, nlp)

    def _start(
        self, examples: list[Example], evidence: ClassEvidence, nlp: Language | None
    ) -> None:
        """Choose between the model and its alternative, and place the classes' prototypes."""
        data = Labelled([example.predicted for example in examples], self._targets(examples)[0])
        how = Reading(self.vocab, nlp, self.name, evidence.progress)
        if self.alternative is not None:
            # The config changes too, so the pipeline is saved as if it had had only one model.
            has_config = nlp is not None and self.name in nlp.component_names
            config = nlp.get_pipe_config(self.name) if nlp and has_config else {}
            if is_clearly_better(self.alternative, self.model, data, how):
                self.model, config["model"] = self.alternative, config.get("alternative")
            self.alternative = config["alternative"] = None
        if self.has_prototypes:
            placed = place_classes(self.model, self.labels, data, evidence, how)
            self._extras, self.cfg["familiarity"] = placed
        else:
            evidence.check_needs_no_prototypes(self.labels, data)
        self._forget_calibration(is_trained=False)

    def move_classes(
        self, examples: Sequence[Example], labels: Collection[str], nlp: Language | None = None
    ) -> None:
        """In a model with prototypes, add or move these classes by the examples, with no update."""
        calibration = self.calibration
        new = [label for label in sorted(labels) if self.add_label(label)]
        truths = self._targets(examples)[0] * torch.tensor([x in labels for x in self.labels])
        data = Labelled([example.predicted for example in examples], truths)
        is_new = torch.tensor([label in new for label in self.labels])
        # The old guess was made before fine-tuning, and only dev data gives the real median.
        typical = calibration.least_familiarity(0.5) if calibration.is_fitted else None
        move_classes(self.model, data, is_new, typical, Reading(self.vocab, nlp, self.name))
        self.calibration = calibration

    def draw_extras(self, batch_size: int) -> list[Labelled]:
        """The class names and raw texts that are to join the next batch of that many examples."""
        return [extras.draw(batch_size) for extras in self._extras]

    def _backpropagate(
        self, examples: list[Example], docs: list[Doc], extras: list[Labelled] | None = None
    ) -> float:
        """A gold value may be any probability, such as a teacher's."""
        truths, is_known = self._targets(examples)
        self._check_labels_are_known(examples, truths)
        self._count(truths, is_known)
        if extras is None:
            extras = self.draw_extras(int(is_known.any(dim=1).sum()))
        for extra in extras:
            docs, truths = docs + extra.docs, torch.cat([truths, extra.truths])
            is_known = torch.cat([is_known, torch.ones_like(extra.truths, dtype=torch.bool)])
        logits, backward = begin_update(self.model, docs)
        prior, truths, is_known = (
            t.to(logits.device) for t in (self._log_prior(), truths, is_known)
        )
        loss = cross_entropy(logits + prior, truths, is_known, self.is_exclusive)
        loss = loss / is_known.any(dim=1).sum().clamp(min=1)
        backward(loss)
        self._forget_calibration()
        return loss.item() / len(logits)

    def _targets(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """The gold values, as (Docs, labels), and which of them are annotated."""
        truths, is_known = cats_matrix([example.reference for example in examples], self.labels)
        if (is_outside := (truths < 0) | (truths > 1)).any():
            raise CtxembError(f"A gold value in doc.cats is {truths[is_outside][0]}, not 0 to 1.")
        if self.is_exclusive:
            totals = truths.sum(axis=1, keepdims=True)
            if (totals > 1.5).any():
                raise several_labels_error()
            truths /= totals.clip(1e-12)
            is_known = np.repeat(totals > 0, len(self.labels), axis=1)
        return torch.from_numpy(truths), torch.from_numpy(is_known)

    def _check_labels_are_known(self, examples: Sequence[Example], truths: Tensor) -> None:
        """An exclusive classifier would silently learn nothing from a text of another class."""
        for example, has_class in zip(examples, truths.any(dim=1).tolist(), strict=True):
            cats = example.reference.cats
            if self.is_exclusive and not has_class and any(cats.values()):
                raise CtxembError(
                    f"{self.name} does not have the label {max(cats, key=cats.__getitem__)!r}. "
                    "Call its add_label first, or use `ctxemb train --from`."
                )

    def _count(self, truths: Tensor, is_known: Tensor) -> None:
        counts = np.stack([truths.sum(dim=0).numpy(), is_known.sum(dim=0).numpy()])
        self.cfg["counts"] = (counts + (self.cfg["counts"] or 0)).tolist()

    def _log_prior(self) -> Tensor:
        """The logits that the frequencies in training give by themselves, as (labels,)."""
        if self.cfg["counts"] is None:
            return torch.zeros(len(self.labels))
        applied, annotated = torch.tensor(self.cfg["counts"]).unbind()
        if self.is_exclusive and self.has_prototypes and applied.any():
            # A class that is known by its name alone is not rare for that.
            applied = applied.where(applied > 0, applied[applied > 0].mean())
        if self.is_exclusive:
            return (applied + 1).log() - (applied + 1).log().mean()
        return (applied + 1).log() - (annotated - applied + 1).log()

    def _forget_calibration(self, *, is_trained: bool = True) -> None:
        offsets = self._log_prior() * (_UNFITTED_PRIOR if self.balance else 1.0)
        self.cfg["calibration"] = {
            "weights": list(self._options.usual_weights),
            "offsets": dict(zip(self.labels, offsets.tolist(), strict=True)),
            "is_fitted": False,
            "familiarity": self._guessed_familiarity(is_trained),
        }

    def _guessed_familiarity(self, is_trained: bool) -> list[float]:
        kept = _FAMILIARITY_KEPT if is_trained else 1.0
        return [min(value, kept * value) for value in self.cfg["familiarity"]]

    def calibrate(self, examples: Iterable[Example], nlp: Language | None = None) -> None:
        """Fit the confidences and the thresholds to labelled examples that were not trained on.

        nlp: the pipeline, if the model reads what the components before it set.
        """
        examples = [example for example in examples if example.reference.cats]
        truths, is_known = self._targets(examples)
        if not is_known.any():
            warn(f"{self.name} is not calibrated, as no dev text has any of its labels.")
            return
        if not self.is_exclusive and lists_every_label([eg.reference for eg in examples]):
            is_known[:] = True
        batches = Reading(self.vocab, nlp, self.name).batches([eg.predicted for eg in examples])
        is_used = is_known.any(dim=1)
        logits = np.concatenate(list(map(self._logits, batches)), axis=1)[:, is_used.numpy()]
        fitted = fit_calibration(
            torch.tensor(logits).contiguous(),
            truths[is_used],
            is_known[is_used],
            self._log_prior(),
            self.labels,
            is_exclusive=self.is_exclusive,
            balance=self.balance,
            usual_weights=self._options.usual_weights,
        )
        chances = probabilities(fitted.apply(logits, self.labels), self.is_exclusive)
        guess = self._guessed_familiarity(is_trained=self.cfg["counts"] is not None)
        percentiles = familiarity_percentiles(self._options.familiarity(logits, chances), guess)
        self.calibration = replace(fitted, familiarity=percentiles)

    def _logits(self, docs: Sequence[Doc]) -> Floats:
        check_listeners(self.model, docs)
        return predict_logits(self.model, docs)

    def predict(self, docs: Iterable[Doc]) -> Floats2d:
        """The calibrated probabilities, as (Docs, labels)."""
        logits, calibration = self._logits(list(docs)), self.calibration
        chances = probabilities(calibration.apply(logits, self.labels), self.is_exclusive)
        scores = chances.view(Scores)
        least = calibration.least_familiarity(self.coverage)
        scores.is_declined = (self._options.familiarity(logits, chances) < least).tolist()
        return cast(Floats2d, scores)

    def set_annotations(self, docs: Iterable[Doc], scores: Floats2d) -> None:
        """Write the probabilities to `doc.cats`, and the answer to `doc._.ctxemb_label`."""
        labels = self.labels
        declined = getattr(scores, "is_declined", ()) or [False] * len(scores)
        for doc, row, is_declined in zip(docs, scores.tolist(), declined, strict=True):
            doc.cats.update(zip(labels, row, strict=True))
            best = max(row)
            is_answered = not is_declined if self.is_exclusive else best >= self.cfg["threshold"]
            doc._.set(_LABEL, labels[row.index(best)] if is_answered else None)

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """The scores that spaCy's classifiers have, and the calibration error as `cats_ece`."""
        return dict(super().score(examples, **{"multilabel": not self.is_exclusive, **kwargs}))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the labels and weights. The `threshold` is that of the config, not the saved one."""
        threshold = self.cfg["threshold"]
        super().from_disk(path, exclude=exclude)
        self.cfg["threshold"] = threshold
        return self


def _check_models(name: str, models: Sequence[Classifier]) -> None:
    for model in models:
        if find_options(model, ClassifierOptions) is None:
            raise CtxembError(
                f"The model of {name} must be spacy-ctxemb's TextPrototypes, TextEnsemble, "
                f"TextCNN, TextMean or TextPair. For {model.name}, use spaCy's factory `textcat` "
                "or `textcat_multilabel`."
            )
    if len({options_of(model, ClassifierOptions).exclusive_classes for model in models}) > 1:
        raise CtxembError(f"The model of {name} and its alternative differ in exclusive_classes.")
