"""`ctxemb errors` as a function: read the data, run one or two pipelines, and compare."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...corpora.options import Column, ReadOptions
from ...corpora.passages import learned_from_passages
from ...errors import check_choice
from ...io.files import DEFAULT_ENCODING
from ...nn.devices import select_device
from ...pipeline.switches import set_precision
from ...tasks import TASKS
from ...text.languages import load_pipeline
from ...text.pairs import texts_of
from .answers import (
    Answers,
    Record,
    Run,
    name_key,
    predict,
    seen_names,
    token_attribute_of,
)
from .gold import read_gold
from .intervals import central_interval, resamples
from .measures import MEASURES
from .mistakes import Mistake, find_mistakes, wrong_answers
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
    intents: for the task `intent`, the report on the classes. The rest is about the slots.
    """

    task: str
    texts: list[str]
    gold: list[Answers]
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


def analyse_errors(
    pipeline: str | Path,
    data: str | Path,
    *,
    train: str | Path | None = None,
    against: str | Path | None = None,
    task: str | None = None,
    precision: str | None = None,
    against_precision: str | None = None,
    column: Column = None,
    gpu_id: int = -1,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
    text_column: Column = None,
    sentence_column: Column = None,
) -> ErrorReport:
    """Run a saved pipeline on a labelled file, and report what it gets wrong.

    The arguments are the command's options. With `against_precision` and no `against`, the
    pipeline is compared with itself in that precision.
    """
    check_choice("--task", task or "ner", TASKS)
    options = ReadOptions(
        task or "ner",
        column,
        encoding,
        split_documents=True,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    select_device(gpu_id)
    nlp = load_pipeline(pipeline)
    if learned_from_passages(nlp):
        options = replace(options, split_documents=False)
    task, docs = read_gold(nlp, Path(data), task, options)
    attribute = token_attribute_of(nlp, docs, task)
    seen = seen_names(read_gold(nlp, Path(train), task, options)[1], task) if train else None

    def run(name: str | Path, chosen: str | None) -> Run:
        own = nlp if name == pipeline and not chosen else load_pipeline(name)
        if chosen:
            set_precision(own, chosen)
        return predict(own, f"{name} ({chosen})" if chosen else str(name), docs, task, attribute)

    first = run(pipeline, precision)
    other = run(against or pipeline, against_precision) if against or against_precision else None
    report = _report(task, first, other, seen)
    if TASKS[task].texts == 2:
        return replace(report, first_texts=[texts_of(doc)[0].text for doc in docs])
    if TASKS[task].annotation == "intents":
        other = _of_intents(other) if other else None
        return replace(report, intents=_report("textcat", _of_intents(first), other, None))
    return report


def _of_intents(run: Run) -> Run:
    return replace(run, records=[r.intent for r in run.records if r.intent is not None])


def _report(task: str, run: Run, other: Run | None, seen: set[str] | None) -> ErrorReport:
    records = run.records
    mistakes, details = _mistakes(records, task), score_records(records, task, seen)
    return ErrorReport(
        task,
        [record.text for record in records],
        [record.gold for record in records],
        run,
        (details.precision, details.recall, details.f1),
        mistakes,
        Counter() if details.measures else _confusion(records, mistakes),
        _recall_by_novelty(records, seen) if seen is not None else {},
        _compare(records, other, mistakes, task) if other else None,
        details,
    )


def _mistakes(records: Sequence[Record], task: str) -> list[Mistake]:
    if TASKS[task].annotation == "answers":
        return wrong_answers(records)
    return find_mistakes([record.gold for record in records], [record.found for record in records])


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
        (name_key(record.text[answer.start : answer.end]) in seen, answer in record.found)
        for record in records
        for answer in record.gold
    )
    return {
        name: (outcomes[is_seen, True], outcomes[is_seen, True] + outcomes[is_seen, False])
        for name, is_seen in (("seen", True), ("unseen", False))
    }


def _compare(
    records: Sequence[Record], other: Run, mistakes: list[Mistake], task: str
) -> Comparison:
    tally = MEASURES.get(TASKS[task].annotation) or Tally
    ours, theirs = tally(records), tally(other.records)
    differences = [ours.f1(draw) - theirs.f1(draw) for draw in resamples(len(records))]
    return Comparison(
        other,
        theirs.f1(),
        ours.f1() - theirs.f1(),
        central_interval(differences),
        _avoided(_mistakes(other.records, task), [record.found for record in records]),
        _avoided(mistakes, other.answers),
    )


def _avoided(mistakes: Sequence[Mistake], rival: Sequence[Answers]) -> list[Mistake]:
    """The mistakes that a rival pipeline does not make."""
    return [
        m for m in mistakes if (m.gold in rival[m.doc] if m.gold else m.found not in rival[m.doc])
    ]
