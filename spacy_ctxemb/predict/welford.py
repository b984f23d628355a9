"""A layer norm that rounds exactly as torch's does on an x86 processor.

Transformers that were saved before release 0.4 had their input normalised by torch. In int8, one
changed last bit can tip a rounding, and the layers above then spread that until a label changes.
So those transformers keep torch's order of sums: Welford's running mean in each of eight lanes,
over runs of sixteen values, which are then merged in pairs.
"""

from typing import NamedTuple

import numpy as np

from .packing import Floats

LANES = 8
_RUN = 16


class _Moments(NamedTuple):
    """Some values' number, their mean, and the sum of their squared distances from it."""

    size: int
    mean: Floats
    squares: Floats


def welford_norm(inputs: Floats, weight: Floats, bias: Floats, epsilon: float) -> Floats:
    """Normalise each row of (rows, width). The width is a multiple of eight."""
    columns = inputs.reshape(len(inputs), -1, LANES)
    whole = columns.shape[1] // _RUN * _RUN
    runs = _running_moments(columns[:, :whole], _RUN) if whole else []
    if rest := columns.shape[1] - whole:
        runs += _running_moments(columns[:, whole:], rest)
    # Runs merge in pairs as soon as they can, like the carries of a binary counter.
    waiting: list[_Moments] = []
    for number, lanes in enumerate(runs, start=1):
        while number % 2 == 0:
            lanes, number = _merge(waiting.pop(), lanes), number // 2
        waiting.append(lanes)
    lanes = waiting.pop()
    while waiting:
        lanes = _merge(lanes, waiting.pop())

    mean, squares = lanes.mean[:, :1], lanes.squares[:, :1]
    for lane in range(1, LANES):
        share, gap = np.float32(1 / (lane + 1)), lanes.mean[:, lane, None] - mean
        mean = _multiply_add(gap, share, mean)
        before, own = np.float32(lane * lanes.size), lanes.squares[:, lane, None]
        squares = squares + _multiply_add(gap * gap * share, before, own)
    scale = 1 / np.sqrt(squares / inputs.shape[1] + np.float32(epsilon))
    return _multiply_add((inputs - mean) * scale, weight, bias)


def _running_moments(columns: Floats, size: int) -> list[_Moments]:
    """From (rows, runs x size, lanes) to each run's moments, which are (rows, lanes)."""
    steps = columns.reshape(len(columns), -1, size, LANES).transpose(2, 1, 0, 3).copy()
    means = squares = np.zeros_like(steps[0])
    for count, values in enumerate(steps, start=1):
        gaps = values - means
        means = _multiply_add(gaps, np.float32(1 / count), means)
        squares = _multiply_add(gaps, values - means, squares)
    return [_Moments(size, *run) for run in zip(means, squares, strict=True)]


def _merge(first: _Moments, second: _Moments) -> _Moments:
    size, gap = first.size + second.size, second.mean - first.mean
    step = gap * np.float32(second.size / size)
    squares = _multiply_add(gap * first.size, step, first.squares + second.squares)
    return _Moments(size, first.mean + step, squares)


def _multiply_add(left: Floats, right: Floats | np.float32, term: Floats) -> Floats:
    """`left * right + term` with one rounding, as a processor's fused instruction gives it."""
    exact = left.astype(np.float64)
    exact *= right
    exact += term
    return exact.astype(np.float32)
