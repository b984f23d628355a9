"""The mistakes of a pipeline on labelled data, and how they differ from another's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...tasks.answers import Record, text_key
from ...tasks.mistakes import Mistake
from ...tasks.task import Task
from .intervals import central_interval, resamples
from .predicting import Run
from .scores import Scores, Tally, score_records

NOTHING = "(none)"
_CONFIDENT = 0.9


@dataclass(frozen=True)
class Comparison:
    """How a second pipeline differs from the first on the same data.

    difference: the first pipeline's F1 minus the other's.
    interval: the 95% interval of that difference, by a paired bootstrap over the Docs.
    better, worse: the mistakes that only the other makes, and those that only the first makes.
    """

    other: Run
    other_f1: float
    difference: float
    interval: tuple[float, float]
    better: list[Mistake]
    worse: list[Mistake]


@dataclass(frozen=True)
class ErrorReport:
    """All that `ctxemb errors` shows.

    scores: the precision, recall and F1 over all answers. `details` has the other scores.
    confusion: the number of answers for each pair of a gold and a predicted label.
    recall: for the answers "seen" and "unseen" in training, how many were found, of how many.
    first_texts: where the Docs are pairs, the first text of each, such as its question.
    intents: for a class and spans at once, the report on the classes. The rest is about the spans.
    """

    task: str
    texts: list[str]
    run: Run
    scores: tuple[float, float, float]
    mistakes: list[Mistake]
    confusion: Counter[tuple[str, str]]
    recall: dict[str, tuple[int, int]]
    comparison: Comparison | None
    details: Scores
    first_texts: Sequence[str] = ()
    intents: "ErrorReport | None" = None

    @property
    def halves(self) -> list["ErrorReport"]:
        """The report on the intents and that on the slots, or for any other task only this one."""
        return [self.intents, self] if self.intents else [self]

    @property
    def suspects(self) -> list[Mistake]:
        """Confident disagreements, the surest first. Often the gold label is the wrong one."""
        sure = [mistake for mistake in self.mistakes if (mistake.confidence or 0) >= _CONFIDENT]
        return sorted(sure, key=lambda mistake: -(mistake.confidence or 0))


def make_report(task: Task, run: Run, other: Run | None, seen: set[str] | None) -> ErrorReport:
    """The report on a run, and on a rival's. `seen` has the names of the training data."""
    records, classes = run.records, None
    mistakes, details = _mistakes(records, task), score_records(records, task.name, seen)
    if task.class_task:
        classes = make_report(task.class_task, _of_classes(run), other and _of_classes(other), None)
    return ErrorReport(
        task.name,
        [record.text for record in records],
        run,
        (details.precision, details.recall, details.f1),
        mistakes,
        Counter() if details.measures else _confusion(records, mistakes),
        _recall_by_novelty(records, seen) if seen is not None else {},
        _compare(records, other, mistakes, task) if other else None,
        details,
        intents=classes,
    )


def _of_classes(run: Run) -> Run:
    return replace(run, records=[r.intent for r in run.records if r.intent is not None])


def _mistakes(records: Sequence[Record], task: Task) -> list[Mistake]:
    return [m for number, record in enumerate(records) for m in task.mistakes(number, record)]


def _confusion(records: Sequence[Record], mistakes: Sequence[Mistake]) -> Counter[tuple[str, str]]:
    confusion = Counter((a.label, a.label) for r in records for a in r.gold if a in r.found)
    confusion.update(
        (m.gold.label if m.gold else NOTHING, m.found.label if m.found else NOTHING)
        for m in mistakes
        if m.kind != "boundary"
    )
    return confusion


def _recall_by_novelty(records: Sequence[Record], seen: set[str]) -> dict[str, tuple[int, int]]:
    outcomes = Counter(
        (text_key(record.text_of(answer)) in seen, answer in record.found)
        for record in records
        for answer in record.gold
    )
    return {
        name: (outcomes[is_seen, True], outcomes[is_seen, True] + outcomes[is_seen, False])
        for name, is_seen in (("seen", True), ("unseen", False))
    }


def _compare(
    records: Sequence[Record], other: Run, mistakes: list[Mistake], task: Task
) -> Comparison:
    ours, theirs = (task.measure(own) or Tally(own) for own in (records, other.records))
    differences = [ours.f1(draw) - theirs.f1(draw) for draw in resamples(len(records))]
    return Comparison(
        other,
        theirs.f1(),
        ours.f1() - theirs.f1(),
        central_interval(differences),
        _avoided(_mistakes(other.records, task), records),
        _avoided(mistakes, other.records),
    )


def _avoided(mistakes: Sequence[Mistake], rival: Sequence[Record]) -> list[Mistake]:
    """The mistakes that a rival pipeline does not make."""
    found = [record.found for record in rival]
    return [
        m for m in mistakes if (m.gold in found[m.doc] if m.gold else m.found not in found[m.doc])
    ]
