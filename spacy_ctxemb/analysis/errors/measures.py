"""The scores of questions and of coreference, which are not counts of right and wrong answers.

Each text adds a row of numbers to a sum, and the scores follow from that sum. So a bootstrap only
has to weigh the rows.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...tasks import Annotation
from ...text.answers import judge_answer
from ...training import coref_scorer
from .answers import Answers, Record

Repeats = NDArray[np.int64] | None


class Measure(ABC):
    """The scores of some records. In each method, `repeats` says how often each text counts."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._rows = np.array([self._row(record) for record in records], np.float64)
        self.answers = sum(map(self._answers_in, records))

    @abstractmethod
    def _row(self, record: Record) -> ArrayLike: ...

    @abstractmethod
    def _answers_in(self, record: Record) -> int: ...

    @abstractmethod
    def precision_recall_f1(self, repeats: Repeats = None) -> tuple[float, float, float]:
        """The field's main score, with its precision and recall."""

    @abstractmethod
    def named_scores(self) -> dict[str, float]:
        """Its other scores."""

    def f1(self, repeats: Repeats = None) -> float:
        """The field's main score."""
        return self.precision_recall_f1(repeats)[2]

    def _sum(self, repeats: Repeats = None) -> NDArray[np.float64]:
        weights = np.ones(len(self._rows)) if repeats is None else repeats
        return np.tensordot(weights, self._rows, axes=1)


class _Squad(Measure):
    """The means, over the questions, of the overlap of words with the closest gold answer."""

    def _row(self, record: Record) -> ArrayLike:
        return judge_answer("".join(_texts(record, record.found)), _texts(record, record.gold))

    def _answers_in(self, record: Record) -> int:
        return 1

    def precision_recall_f1(self, repeats: Repeats = None) -> tuple[float, float, float]:
        _, precision, recall, f1 = (self._sum(repeats) / len(self._rows)).tolist()
        return precision, recall, f1

    def named_scores(self) -> dict[str, float]:
        return {"Exact match": float(self._rows[:, 0].mean())}


class _Conll(Measure):
    """The means of MUC, B-cubed and CEAF-e."""

    def _row(self, record: Record) -> ArrayLike:
        return coref_scorer.count_fractions(_clusters(record.found), _clusters(record.gold))

    def _answers_in(self, record: Record) -> int:
        return len(record.gold)

    def precision_recall_f1(self, repeats: Repeats = None) -> tuple[float, float, float]:
        means = coref_scorer.precision_recall_f1(self._sum(repeats)).mean(axis=0)
        precision, recall, f1 = means.tolist()
        return precision, recall, f1

    def named_scores(self) -> dict[str, float]:
        scores = coref_scorer.precision_recall_f1(self._sum())[:, 2].tolist()
        return dict(zip(coref_scorer.METRICS.values(), scores, strict=True))


MEASURES: dict[Annotation, Callable[[Sequence[Record]], Measure]] = {
    "answers": _Squad,
    "clusters": _Conll,
}


def _texts(record: Record, answers: Answers) -> list[str]:
    return [record.text[answer.start : answer.end] for answer in answers]


def _clusters(mentions: Answers) -> coref_scorer.Clusters:
    clusters = defaultdict(set)
    for mention in mentions:
        clusters[mention.label].add((mention.start, mention.end))
    return list(clusters.values())
