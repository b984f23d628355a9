"""Index arithmetic for batches of sequences without padding.

A batch is one array with its sequences laid end to end, and `lengths`, (sequences,). A recurrent
layer needs the same rows step by step: every sequence's first row, then every second row, and so
on. That order is called packed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Item = TypeVar("Item")
Sentence = tuple[str, ...]  # The words of a sentence.


def starts_of(lengths: Indices) -> Indices:
    """(sequences,): the position at which each sequence starts."""
    starts: Indices = lengths.cumsum() - lengths
    return starts


def slices_of(lengths: Iterable[int]) -> Iterator[slice]:
    """The positions of each sequence."""
    return (slice(start, end) for start, end in pairwise(accumulate(lengths, initial=0)))


def positions_within(lengths: Indices) -> Indices:
    """(positions,): each position's place in its own sequence, counted from 0."""
    starts = starts_of(lengths).repeat(lengths)
    return np.arange(len(starts)) - starts


def gather_runs(starts: Indices, lengths: Indices) -> Indices:
    """The positions of the runs that begin at `starts`, end to end."""
    shifts = (starts - starts_of(lengths)).repeat(lengths)
    return np.arange(len(shifts)) + shifts


def add_rows(sums: Floats, owners: Indices, values: Floats) -> None:
    """Add each row of `values` to the row of `sums` that owns it. `np.add.at` is far slower.

    A row whose owner is -1 is left out.
    """
    counts = np.bincount(owners + 1, minlength=1)
    order, ranks = owners.argsort(kind="stable")[counts[0] :], positions_within(counts[1:])
    for rank in range(ranks.max(initial=-1) + 1):
        rows = order[ranks == rank]
        sums[owners[rows]] += values[rows]


def overlapping_windows(lengths: Indices, size: int | Indices) -> tuple[Indices, Indices, Indices]:
    """Cover each sequence with windows of at most `size`, which may differ between sequences.

    Neighbours overlap by an eighth, so that no position lacks context on one side. The windows of
    one sequence are equally long, so that its last one is not a stub.
    Returns, for each window, the number of its sequence, its start within that, and its length.
    """
    overlap = size // 8
    counts = np.ceil((lengths - overlap) / (size - overlap)).astype(np.int64).clip(min=1)
    owners = np.repeat(np.arange(len(lengths)), counts)
    sizes = (-(-(lengths + (counts - 1) * overlap) // counts))[owners]
    gaps = (counts[owners] - 1).clip(min=1)
    return owners, (lengths[owners] - sizes) * positions_within(counts) // gaps, sizes


def reversal(lengths: Indices) -> Indices:
    """(positions,): the index that reverses each sequence in its place."""
    lasts: Indices = lengths.cumsum() - 1
    return lasts.repeat(lengths) - positions_within(lengths)


def up_to(items: Iterable[Item], budget: float, size: Callable[[Any], int] = len) -> Iterator[Item]:
    """The first items, with the one whose size uses up the budget. No further one is read."""
    if budget <= 0:
        return
    for item in items:
        yield item
        budget -= size(item)
        if budget <= 0:
            return


def bounded_groups(sizes: Sequence[int], budget: int) -> Iterator[slice]:
    """Cut items into runs whose sizes add up to at most `budget`. A larger item stands alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size > budget:
            yield slice(start, index)
            start, total = index, 0
        total += size
    if start < len(sizes):
        yield slice(start, len(sizes))


def alike_groups(lengths: Indices, budget: int) -> Iterator[slice]:
    """Cut sequences that are sorted longest first into runs that can be padded cheaply.

    Padded to its first length, a run has about `budget` positions at most, and no sequence in it
    is more than half padding.
    """
    done = 0
    while done < len(lengths):
        candidates = lengths[done : done + budget // int(lengths[done]) + 1]
        count = int((candidates > candidates[0] // 2).sum())
        yield slice(done, done + count)
        done += count


class Packing:
    """The order of torch's `PackedSequence`, for sequences that are not empty.

    sizes: the number of rows in each step.
    pack: (2, positions). `x[pack[0]]` is x in packed order. `x[pack[1]]` is the same with each
        sequence reversed.
    unpack: (2, positions), the indices that undo those two.
    """

    def __init__(self, lengths: Indices) -> None:
        steps = positions_within(lengths)
        sizes = np.bincount(steps)
        rows = (-lengths).argsort(kind="stable").argsort()
        forward = starts_of(sizes)[steps] + rows.repeat(lengths)
        self.sizes: list[int] = sizes.tolist()
        self.unpack = np.array([forward, forward[reversal(lengths)]])
        self.pack = np.empty_like(self.unpack)
        self.pack[0, forward] = self.pack[1, self.unpack[1]] = np.arange(len(steps))
