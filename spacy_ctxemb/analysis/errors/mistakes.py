"""Sorting the differences between gold and predicted answers into kinds of mistake."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...text.answers import compare_answers
from .answers import Answers, AnyAnswer, Argument, Record

KINDS = ("missed", "spurious", "boundary", "label")


@dataclass(frozen=True)
class Mistake:
    """One difference in the Doc with the number `doc`. Its `kind` is one of `KINDS`.

    A missed answer has nothing `found`, and a spurious one has no `gold`.
    """

    kind: str
    doc: int
    gold: AnyAnswer | None
    found: AnyAnswer | None
    confidence: float | None = None


def find_mistakes(gold: Sequence[Answers], found: Sequence[Answers]) -> list[Mistake]:
    """The mistakes in all Docs, Doc by Doc."""
    pairs = enumerate(zip(gold, found, strict=True))
    return [mistake for number, pair in pairs for mistake in _mistakes_in(number, *pair)]


def wrong_answers(records: Sequence[Record]) -> list[Mistake]:
    """The mistakes on questions, each of which needs only one of its gold answers.

    A wrong answer that shares words with a gold one is a boundary error, and else a label error.
    """
    mistakes = []
    for number, record in enumerate(records):
        found, confidence = next(iter(record.found.items()), (None, None))
        if found in record.gold or not (found or record.gold):
            continue
        said = record.text[found.start : found.end] if found else ""
        overlaps = {g: compare_answers(said, record.text[g.start : g.end])[-1] for g in record.gold}
        if (gold := max(overlaps, key=overlaps.__getitem__, default=None)) is None:
            kind = "spurious"
        else:
            kind = "missed" if found is None else "boundary" if overlaps[gold] else "label"
        mistakes.append(Mistake(kind, number, gold, found, confidence))
    return mistakes


def _mistakes_in(number: int, gold: Answers, found: Answers) -> Iterator[Mistake]:
    """A wrong answer is paired with a lost one of the same extent, or else with one it overlaps."""
    lost, wrong = sorted(gold.keys() - found.keys()), sorted(found.keys() - gold.keys())
    for kind in ("label", "boundary"):
        pairs = dict(_overlapping_pairs(lost, wrong, same_extent=kind == "label"))
        yield from (Mistake(kind, number, g, f, found[f]) for f, g in pairs.items())
        paired = set(pairs.values())
        lost, wrong = [a for a in lost if a not in paired], [a for a in wrong if a not in pairs]
    yield from (Mistake("spurious", number, None, answer, found[answer]) for answer in wrong)
    yield from (Mistake("missed", number, answer, None) for answer in lost)


def _overlapping_pairs(
    lost: Sequence[AnyAnswer], wrong: Sequence[AnyAnswer], *, same_extent: bool
) -> Iterator[tuple[AnyAnswer, AnyAnswer]]:
    """Each wrong answer with the first free lost one that overlaps it. Both lists are sorted."""

    def group(answer: AnyAnswer) -> tuple[object, ...]:
        predicate = answer.predicate if isinstance(answer, Argument) else None
        return (predicate, answer.start, answer.end) if same_extent else (predicate,)

    waiting = defaultdict[tuple[object, ...], deque[AnyAnswer]](deque)
    for answer in lost:
        waiting[group(answer)].append(answer)
    for answer in wrong:
        queue = waiting[group(answer)]
        # What ends before this answer cannot overlap a later one either, so one pass is enough.
        while queue and not same_extent and queue[0].end <= answer.start:
            queue.popleft()
        if queue and (same_extent or queue[0].start < answer.end):
            yield answer, queue.popleft()
