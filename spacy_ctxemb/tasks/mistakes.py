"""Sorting the differences between gold and predicted answers into kinds of mistake."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .answers import Answers, AnyAnswer, Argument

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


def pair_mistakes(number: int, gold: Answers, found: Answers) -> Iterator[Mistake]:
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
