"""Index arithmetic between sequences laid end to end and the same ones step by step."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Sentence = tuple[str, ...]


def starts_of(lengths: Indices) -> Indices:
    return np.cumsum(lengths) - lengths


def positions_within(lengths: Indices) -> Indices:
    """0, 1, ... for each sequence in turn."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def reversal(lengths: Indices) -> Indices:
    """The index that reverses each sequence in its place."""
    return np.repeat(np.cumsum(lengths) - 1, lengths) - positions_within(lengths)


def bounded_groups(sizes: Sequence[int], budget: int) -> Iterator[slice]:
    """Runs of items that add up to at most `budget`. A larger item stands alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size > budget:
            yield slice(start, index)
            start, total = index, 0
        total += size
    if start < len(sizes):
        yield slice(start, len(sizes))


def group_bytes(on_a_cpu: int, weight: Tensor) -> int:
    """A GPU needs wide steps, and has the memory for them."""
    return on_a_cpu * (32 if weight.is_cuda else 1)


def alike_groups(lengths: Indices, budget: int) -> Iterator[slice]:
    """Runs of falling lengths, padded to their first: `budget` in all, at most half padding."""
    done = 0
    while done < len(lengths):
        candidates = lengths[done : done + budget // int(lengths[done]) + 1]
        yield slice(done, done := done + int((candidates > candidates[0] // 2).sum()))


class Packing:
    """The layout of torch's `PackedSequence`, for sequences that are not empty.

    sizes: the rows in each step.
    pack[0], pack[1]: the flat position at each packed one, reading forward and backward.
    unpack: their inverses.
    """

    def __init__(self, lengths: Indices) -> None:
        steps = positions_within(lengths)
        sizes = np.bincount(steps)
        rows = np.argsort(np.argsort(-lengths, kind="stable"))
        forward = starts_of(sizes)[steps] + np.repeat(rows, lengths)
        self.sizes: list[int] = sizes.tolist()
        self.unpack = np.stack([forward, forward[reversal(lengths)]])
        self.pack = np.empty_like(self.unpack)
        np.put_along_axis(self.pack, self.unpack, np.arange(len(steps))[None], axis=1)
