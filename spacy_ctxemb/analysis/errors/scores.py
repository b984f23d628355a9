"""The scores of a pipeline on labelled data, for any task: overall, by label, and how sure."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ...tasks import get_task
from ...tasks.answers import Answers, Measure, Record, text_key
from ...tasks.task import Task
from ...training.calibration import expected_calibration_error
from .intervals import Interval, exact_interval, resamples, score_interval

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
class UnseenScore(LabelScore):
    """The scores over the answers whose text was never a name in training, or for tags a word.

    interval: the 95% interval of `f1`.
    """

    interval: Interval


@dataclass(frozen=True)
class Share:
    """How many of some texts are right, with the 95% interval of that share."""

    right: int
    texts: int
    interval: Interval

    @property
    def value(self) -> float:
        """The share, from 0 to 1."""
        return self.right / max(self.texts, 1)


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
    interval, macro_interval: the 95% intervals of `f1` and `macro_f1`. A single text has none.
    baseline: only for categories and tags.
    calibration_error: the expected calibration error of the answers, if they have confidences.
    answers: how many gold answers there are to find.
    measures: the field's own scores by name, for questions and coreference. Their precision,
        recall and F1 are also the field's, and they have no `labels` and no macro-F1 of their own.
    unseen: only for spans and tags, and if the names of the training data are known.
    answered: for a classifier that can decline, the accuracy on the texts that it answers.
        `answered_share` says how many of the texts those are.
    intents, wholly_right: for a class and spans at once, the scores of the classes, and the share
        of the texts with the right class and all spans right. The other scores are the spans'.
        A text counts only for what the data says about it.

    They hold numbers and labels, and no word of the data.
    """

    task: str
    texts: int
    precision: float
    recall: float
    f1: float
    is_accuracy: bool = False
    macro_f1: float = 0.0
    labels: dict[str, LabelScore] = field(default_factory=dict)
    interval: Interval | None = None
    macro_interval: Interval | None = None
    baseline: Baseline | None = None
    calibration_error: float | None = None
    answers: int = 0
    measures: dict[str, float] = field(default_factory=dict)
    unseen: UnseenScore | None = None
    answered: Share | None = None
    answered_share: float | None = None
    intents: "Scores | None" = None
    wholly_right: Share | None = None


def score_records(
    records: Sequence[Record], task: str, seen: Container[str] | None = None
) -> Scores:
    """Score predictions that are made already, such as those of all folds together.

    seen: the names of the training data, from `seen_names`. Where the records come from several
        models, give each record its own `seen` instead.
    """
    if seen is not None:
        records = [replace(record, seen=seen) for record in records]
    row = get_task(task)
    if row.class_task is None:
        return _score(records, row)
    with_spans = [record for record in records if record.is_annotated]
    classes = [r.intent for r in records if r.intent and r.intent.is_annotated]
    return replace(
        _score(with_spans, row),
        intents=_score(classes, row.class_task),
        wholly_right=_share_right([r for r in with_spans if r.intent and r.intent.is_annotated]),
    )


def _score(records: Sequence[Record], task: Task) -> Scores:
    measure = task.measure(records) if records else None
    scores = _measured(records, task, measure) if measure else _counted(records, task)
    scores = replace(scores, calibration_error=_calibration_error(records))
    if asked := [record for record in records if record.is_answered is not None]:
        answered = _share_right([record for record in asked if record.is_answered])
        return replace(scores, answered=answered, answered_share=answered.texts / len(asked))
    return scores


def _counted(records: Sequence[Record], task: Task) -> Scores:
    tally = Tally(records)
    counts = tally.counts()
    labels = {
        label: LabelScore(*_precision_recall_f1(right, predicted, gold), int(gold), int(predicted))
        for label, (right, predicted, gold) in zip(tally.labels, counts, strict=True)
    }
    labels = dict(sorted(labels.items(), key=lambda item: -item[1].gold))
    interval, macro_interval = _intervals(records) if len(records) > 1 else (None, None)
    answers = int(counts[:, 2].sum())
    is_accuracy, baseline = False, None
    # Only where the places of the answers are given can one label be put on all of them.
    if answers and (task.has_tags or not task.has_spans):
        is_accuracy = all(map(_has_one_answer_each, records))
        baseline = _baseline(labels, answers if task.has_spans else len(records))
    return Scores(
        task.name,
        len(records),
        *_precision_recall_f1(*counts.sum(axis=0)),
        is_accuracy=is_accuracy,
        macro_f1=_macro_f1(counts),
        labels=labels,
        interval=interval,
        macro_interval=macro_interval,
        baseline=baseline,
        answers=answers,
        unseen=_score_unseen(records) if task.memorable else None,
    )


def _measured(records: Sequence[Record], task: Task, measure: Measure) -> Scores:
    precision, recall, f1, *others = measure.scores()
    scores = Scores(task.name, len(records), precision, recall, f1, answers=measure.answers)
    if len(records) > 1:
        drawn = list(map(measure.f1, resamples(len(records))))
        interval = score_interval(f1, drawn, measure.answers, len(records))
        scores = replace(scores, interval=interval, macro_interval=interval)
    return replace(scores, macro_f1=f1, measures=dict(zip(measure.names, others, strict=True)))


def _share_right(records: Sequence[Record]) -> Share:
    right, texts = sum(record.is_right for record in records), len(records)
    return Share(right, texts, exact_interval(right / max(texts, 1), texts))


def _intervals(records: Sequence[Record]) -> tuple[Interval, Interval]:
    """The intervals of the F1 and of the macro-F1. A text with no answers tells nothing of them."""
    telling = [record for record in records if record.gold or record.found]
    if not telling:
        return (0.0, 1.0), (0.0, 1.0)
    tally, texts = Tally(telling), len(telling)
    counts, drawn = tally.counts(), map(tally.counts, resamples(texts))
    micro, macro = zip(*((micro_f1(each), _macro_f1(each)) for each in drawn), strict=True)
    right, predicted, gold = counts.T
    # A wrong label in the place of the right one is a single trial.
    answers = predicted + gold - right
    total = gold.sum() if all(map(_has_one_answer_each, telling)) else answers.sum()
    # A mean over the labels is only as sure as its rarest labels allow.
    macro_answers = len(answers) ** 2 / np.sum(1 / answers)
    return (
        score_interval(micro_f1(counts), micro, total, texts),
        score_interval(_macro_f1(counts), macro, macro_answers, texts),
    )


def _score_unseen(records: Sequence[Record]) -> UnseenScore | None:
    if all(record.seen is None for record in records):
        return None
    new = [Record(r.text, _unseen(r, r.gold), _unseen(r, r.found)) for r in records]
    right, predicted, gold = Tally(new).counts().sum(axis=0)
    scores = _precision_recall_f1(right, predicted, gold)
    return UnseenScore(*scores, int(gold), int(predicted), _intervals(new)[0])


def _unseen(record: Record, answers: Answers) -> Answers:
    seen = record.seen or ()
    return {a: None for a in answers if text_key(record.text_of(a)) not in seen}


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
