"""`ctxemb errors` as a function."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import check_choice
from ...io.files import DEFAULT_ENCODING
from ...pipeline.switches import set_precision
from ...runtime.devices import select_device
from ...text.languages import load_pipeline
from .answers import Answer, Answers, Run, gold_answers, predict, read_gold, token_attribute_of

KINDS = ("missed", "spurious", "boundary", "label")
NOTHING = "(none)"
_CONFIDENT = 0.9
_RESAMPLES = 2000


@dataclass(frozen=True)
class Mistake:
    """doc: its number. A missed answer has nothing `found`, and a spurious one no `gold`."""

    kind: str
    doc: int
    gold: Answer | None
    found: Answer | None
    confidence: float | None = None


@dataclass(frozen=True)
class Comparison:
    """difference: the first pipeline's F1 less the other's. interval: 95%, by a paired bootstrap
    over the Docs. better, worse: the answers that only one of them has right or wrong.
    """

    other: Run
    other_f1: float
    difference: float
    interval: tuple[float, float]
    better: list[Mistake]
    worse: list[Mistake]


@dataclass(frozen=True)
class ErrorReport:
    """confusion: by gold and predicted label. recall: by "seen" and "unseen", found and all."""

    task: str
    texts: list[str]
    gold: list[Answers]
    run: Run
    scores: tuple[float, float, float]
    mistakes: list[Mistake]
    confusion: Counter[tuple[str, str]]
    recall: dict[str, tuple[int, int]]
    comparison: Comparison | None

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
    column: int | None = None,
    gpu_id: int = -1,
    encoding: str = DEFAULT_ENCODING,
) -> ErrorReport:
    """against_precision: without `against`, compare the pipeline with itself in that precision."""
    check_choice("--task", task or "ner", ("ner", "chunk", "pos", "textcat"))
    select_device(gpu_id)
    nlp = load_pipeline(pipeline)
    task, docs = read_gold(nlp, Path(data), task, column, encoding)
    attribute = token_attribute_of(nlp, docs)
    texts, gold = [doc.text for doc in docs], [gold_answers(d, task, attribute) for d in docs]
    seen: set[str] = set()
    for doc in read_gold(nlp, Path(train), task, column, encoding)[1] if train else ():
        text = doc.text
        seen.update(text[a.start : a.end].lower() for a in gold_answers(doc, task, attribute))

    def run(name: str | Path, chosen: str | None) -> Run:
        own = nlp if name == pipeline and not chosen else load_pipeline(name)
        if chosen:
            set_precision(own, chosen)
        return predict(own, f"{name} ({chosen})" if chosen else str(name), docs, task, attribute)

    first = run(pipeline, precision)
    mistakes = _mistakes(gold, first.answers)
    confusion = Counter(
        (a.label, a.label) for g, f in zip(gold, first.answers, strict=True) for a in g if a in f
    )
    confusion.update(
        (m.gold.label if m.gold else NOTHING, m.found.label if m.found else NOTHING)
        for m in mistakes
        if m.kind != "boundary"
    )
    outcomes = Counter(
        (text[a.start : a.end].lower() in seen, a in found)
        for text, own, found in zip(texts, gold, first.answers, strict=True)
        for a in own
    )
    recall = {
        name: (outcomes[is_seen, True], outcomes[is_seen, True] + outcomes[is_seen, False])
        for name, is_seen in (("seen", True), ("unseen", False))
        if train
    }
    right, predicted, total = _counts(gold, first).sum(axis=0)
    scores = right / max(predicted, 1), right / max(total, 1), 2 * right / max(predicted + total, 1)
    comparison = None
    if against or against_precision:
        comparison = _compare(gold, first, run(against or pipeline, against_precision), mistakes)
    return ErrorReport(task, texts, gold, first, scores, mistakes, confusion, recall, comparison)


def _mistakes(gold: Sequence[Answers], found: Sequence[Answers]) -> list[Mistake]:
    pairs = enumerate(zip(gold, found, strict=True))
    return [mistake for number, pair in pairs for mistake in _mistakes_in(number, *pair)]


def _mistakes_in(number: int, gold: Answers, found: Answers) -> Iterator[Mistake]:
    """Each wrong answer is paired with a lost one: of the same extent, or else overlapping it."""
    lost, wrong = [a for a in gold if a not in found], [a for a in found if a not in gold]
    for kind in ("label", "boundary"):
        for answer in list(wrong):
            matches = (g for g in lost if g.start < answer.end and answer.start < g.end)
            match = next((g for g in matches if kind == "boundary" or g[:2] == answer[:2]), None)
            if match:
                lost.remove(match)
                wrong.remove(answer)
                yield Mistake(kind, number, match, answer, found[answer])
    yield from (Mistake("spurious", number, None, answer, found[answer]) for answer in wrong)
    yield from (Mistake("missed", number, answer, None) for answer in lost)


def _counts(gold: Sequence[Answers], run: Run) -> np.ndarray:
    """(Docs, 3): the right, the predicted and the gold answers."""
    pairs = zip(gold, run.answers, strict=True)
    return np.array([(len(g.keys() & f.keys()), len(f), len(g)) for g, f in pairs])


def _compare(
    gold: Sequence[Answers], first: Run, other: Run, mistakes: list[Mistake]
) -> Comparison:
    counts = np.stack([_counts(gold, first), _counts(gold, other)])

    def f1(weights: np.ndarray) -> np.ndarray:
        right, predicted, total = (weights @ counts).T
        return 2 * right / np.maximum(predicted + total, 1)

    generator, size = np.random.default_rng(0), len(gold)
    draws = (
        np.bincount(generator.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES)
    )
    low, high = np.quantile([np.subtract(*f1(draw)) for draw in draws], [0.025, 0.975])
    ours, theirs = f1(np.ones(size))

    def only(own: list[Mistake], rival: Run) -> list[Mistake]:
        return [
            m
            for m in own
            if (m.gold in rival.answers[m.doc] if m.gold else m.found not in rival.answers[m.doc])
        ]

    better = only(_mistakes(gold, other.answers), first)
    return Comparison(other, theirs, ours - theirs, (low, high), better, only(mistakes, other))
