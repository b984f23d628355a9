"""The scores of a pipeline on labelled data, for any task: overall, by label, and how sure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ...tasks import get_task
from ...training.calibration import expected_calibration_error
from .answers import Record, predict_records
from .measures import MEASURES, Measure

_RESAMPLES = 2000
Counts = NDArray[np.float64]


@dataclass(frozen=True)
class LabelScore:
    """The scores of one label, from 0 to 1, and its numbers of gold and predicted answers."""

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int


@dataclass(frozen=True)
class Baseline:
    """What a model would score if it gave the data's commonest label to every text or token."""

    label: str
    f1: float
    macro_f1: float


@dataclass(frozen=True)
class Scores:
    """The scores on `texts` texts, from 0 to 1. `render_scores` makes a table of them.

    precision, recall, f1: over all answers, that is, micro-averaged.
    is_accuracy: whether each text or token has one answer, so that those three are the accuracy.
    macro_f1: the mean F1 of the labels that are in the data or are predicted.
    labels: the scores of each of those labels, the commonest first.
    interval, macro_interval: the 95% intervals of `f1` and `macro_f1`, by a bootstrap over the
        texts. A single text has none.
    baseline: only for categories and tags.
    calibration_error: the expected calibration error of the answers, if they have confidences.
    answers: how many gold answers there are to find.
    measures: the field's own scores by name, for questions and coreference. Their precision,
        recall and F1 are also the field's, and they have no `labels` and no macro-F1 of their own.
    """

    task: str
    texts: int
    precision: float
    recall: float
    f1: float
    is_accuracy: bool
    macro_f1: float
    labels: dict[str, LabelScore]
    interval: tuple[float, float] | None
    macro_interval: tuple[float, float] | None
    baseline: Baseline | None
    calibration_error: float | None
    answers: int = 0
    measures: dict[str, float] = field(default_factory=dict)


def score_pipeline(nlp: Language, gold: Iterable[Doc | Example], task: str) -> Scores:
    """Run a pipeline on labelled Docs or Examples, and score it."""
    return score_records(predict_records(nlp, gold, task), task)


def score_records(records: Sequence[Record], task: str) -> Scores:
    """Score predictions that are made already, such as those of all folds together."""
    if (annotation := get_task(task).annotation) in MEASURES:
        return _score_by_measure(records, task, MEASURES[annotation](records))
    tally = Tally(records)
    counts = tally.counts()
    precision, recall, f1 = _precision_recall_f1(*counts.sum(axis=0))
    labels = {
        label: LabelScore(*_precision_recall_f1(right, predicted, gold), int(gold), int(predicted))
        for label, (right, predicted, gold) in zip(tally.labels, counts, strict=True)
    }
    labels = dict(sorted(labels.items(), key=lambda item: -item[1].gold))
    interval = macro_interval = baseline = None
    if len(records) > 1:
        drawn = map(tally.counts, resamples(len(records)))
        micro, macro = zip(*((micro_f1(each), _macro_f1(each)) for each in drawn), strict=True)
        interval, macro_interval = central_interval(micro), central_interval(macro)
    is_accuracy = False
    if annotation in ("categories", "tags") and (answers := int(counts[:, 2].sum())):
        is_accuracy = all(_has_one_answer_each(record) for record in records)
        baseline = _baseline(labels, len(records) if annotation == "categories" else answers)
    return Scores(
        task,
        len(records),
        precision,
        recall,
        f1,
        is_accuracy,
        _macro_f1(counts),
        labels,
        interval,
        macro_interval,
        baseline,
        _calibration_error(records),
        int(counts[:, 2].sum()),
    )


def _score_by_measure(records: Sequence[Record], task: str, measure: Measure) -> Scores:
    precision, recall, f1 = measure.precision_recall_f1()
    interval = None
    if len(records) > 1:
        interval = central_interval(list(map(measure.f1, resamples(len(records)))))
    return Scores(
        task,
        len(records),
        precision,
        recall,
        f1,
        is_accuracy=False,
        macro_f1=f1,
        labels={},
        interval=interval,
        macro_interval=interval,
        baseline=None,
        calibration_error=_calibration_error(records),
        answers=measure.answers,
        measures=measure.named_scores(),
    )


class Tally:
    """The right, predicted and gold answers of each text and label. Zeros are not stored."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.labels = sorted({a.label for record in records for a in (*record.gold, *record.found)})
        numbers = {label: number for number, label in enumerate(self.labels)}
        cells = Counter(
            (text, 3 * numbers[answer.label] + column)
            for text, r in enumerate(records)
            for column, answers in enumerate((r.gold.keys() & r.found.keys(), r.found, r.gold))
            for answer in answers
        )
        self._texts, self._cells = np.array(list(cells), dtype=np.int64).reshape(-1, 2).T
        self._values = np.array(list(cells.values()), dtype=np.float64)

    def counts(self, repeats: NDArray[np.int64] | None = None) -> Counts:
        """(labels, 3): right, predicted and gold. `repeats` says how often each text counts."""
        values = self._values if repeats is None else self._values * repeats[self._texts]
        sums = np.bincount(self._cells, values, 3 * len(self.labels))
        return sums.astype(np.float64).reshape(-1, 3)

    def f1(self, repeats: NDArray[np.int64] | None = None) -> float:
        """The F1 over all answers."""
        return micro_f1(self.counts(repeats))


def resamples(texts: int) -> Iterator[NDArray[np.int64]]:
    """The draws of a bootstrap, each as the number of times that it holds each text."""
    generator = np.random.default_rng(0)
    for _ in range(_RESAMPLES):
        yield np.bincount(generator.integers(texts, size=texts), minlength=texts)


def central_interval(values: Sequence[float]) -> tuple[float, float]:
    """The range that holds the middle 95% of the values."""
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def micro_f1(counts: Counts) -> float:
    """The F1 over all answers, from the (labels, 3) counts of a `Tally`."""
    return _precision_recall_f1(*counts.sum(axis=0))[2]


def _macro_f1(counts: Counts) -> float:
    right, predicted, gold = counts[counts.any(axis=1)].T
    return float(np.sum(2 * right / (predicted + gold)) / max(len(right), 1))


def _precision_recall_f1(right: float, predicted: float, gold: float) -> tuple[float, float, float]:
    return (
        float(right / max(predicted, 1)),
        float(right / max(gold, 1)),
        float(2 * right / max(predicted + gold, 1)),
    )


def _has_one_answer_each(record: Record) -> bool:
    """Whether gold and prediction answer the same places, each with one label."""
    gold, found = (sorted(a[:2] for a in answers) for answers in (record.gold, record.found))
    return gold == found and len(set(gold)) == len(gold)


def _baseline(labels: dict[str, LabelScore], places: int) -> Baseline:
    sizes = [score.gold for score in labels.values() if score.gold]
    own_f1 = 2 * sizes[0] / (places + sizes[0])
    return Baseline(next(iter(labels)), 2 * sizes[0] / (places + sum(sizes)), own_f1 / len(sizes))


def _calibration_error(records: Sequence[Record]) -> float | None:
    judged = [
        (confidence, answer in record.gold)
        for record in records
        for answer, confidence in record.found.items()
        if confidence is not None
    ]
    return expected_calibration_error(*zip(*judged, strict=True)) if judged else None
