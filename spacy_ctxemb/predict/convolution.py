"""Convolution and pooling over sequences that are laid end to end, on a CPU.

An index says which rows each window holds, so one layer serves every kind of window.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .onnx_graph import MICROSOFT, Graph, Session
from .packing import Floats, Indices, positions_within, starts_of
from .products import PackedLinear
from .weights import Weights

PADDING = -1


@cache
def _gelu() -> Session:
    """NumPy lacks the error function."""
    graph = Graph()
    return Session(graph, [graph.apply("Gelu", graph.input(2), domain=MICROSOFT)], threads=1)


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "hardtanh": lambda values: values.clip(-1, 1),
    "sigmoid": lambda values: np.exp(-np.logaddexp(0, -values)),
    "softplus": lambda values: np.logaddexp(0, values),
    "gelu": lambda values: _gelu()(values)[0],
    "identity": np.positive,
}


@dataclass(frozen=True)
class Windows:
    """The windows of a batch.

    rows: (windows, width), the rows in each window, with `PADDING` outside the sequence.
    counts: (sequences,), the number of windows in each sequence.
    centres: (windows,), the row that stands for each window.
    """

    rows: Indices
    counts: Indices
    centres: Indices


def sliding_windows(lengths: Indices, width: int, padding: str, stride: int = 1) -> Windows:
    """Windows of neighbouring rows.

    padding: "wide" gives every window that holds a row, and "same" gives one around each row.
        "narrow" gives only full windows, but one padded window for a sequence that is too short.
    """
    margin = {"wide": width - 1, "same": (width - 1) // 2, "narrow": 0}[padding]
    places = lengths if padding == "same" else np.maximum(lengths + 2 * margin - width + 1, 1)
    counts = -(-places // stride) * (lengths > 0)
    within = (stride * positions_within(counts) - margin)[:, None] + np.arange(width)
    starts, sizes = np.repeat(starts_of(lengths), counts), np.repeat(lengths, counts)
    rows = np.where((within >= 0) & (within < sizes[:, None]), within + starts[:, None], PADDING)
    return Windows(rows, counts, starts + within[:, (width - 1) // 2].clip(0, sizes - 1))


def ancestor_windows(lengths: Indices, heads: Indices, width: int) -> Windows:
    """Windows that hold a row, its head, that one's head and so on (Ma et al. 2015).

    heads: (rows,), the head of each row in a dependency tree. A root has `PADDING`.
    """
    columns, heads = [np.arange(len(heads))], np.append(heads, PADDING)
    for _ in range(width - 1):
        columns.append(heads[columns[-1]])
    return Windows(np.stack(columns, axis=1), lengths, columns[0])


class Convolution:
    """From (rows, inputs) to (windows, filters), as in `nn/convolution.py`."""

    def __init__(self, weights: Weights) -> None:
        width, filters, inputs = weights["weight"].shape
        self._linear = PackedLinear(weights["weight"].reshape(-1, inputs))
        self._bias, self._spare_row = weights["bias"], np.zeros((1, inputs), np.float32)
        self._padding = weights["padding"] if "padding" in weights else np.zeros((width, filters))

    def __call__(self, vectors: Floats, windows: Windows) -> Floats:
        """Each window's values."""
        terms = self._linear(np.concatenate([vectors, self._spare_row]))
        terms = terms.reshape(-1, *self._padding.shape)
        terms[PADDING] = self._padding
        sums: Floats = terms[windows.rows[:, 0], 0] + self._bias
        for place in range(1, len(self._padding)):
            sums += terms[windows.rows[:, place], place]
        return sums


class WindowEncoder:
    """From (words, input_size) to (words, width), as in `nn/encode/window.py`."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self._window, self._activation = spec["window"], ACTIVATIONS[spec["activation"]]
        self._reprojection = spec["reproject"] and PackedLinear.of(weights.under("reprojection"))
        self._layers = [Convolution(weights.under(f"layers.{n}")) for n in range(spec["depth"])]

    def __call__(self, vectors: Floats, lengths: Indices, dropout: float = 0.0) -> Floats:
        """Encode sentences of these lengths. Only training has dropout."""
        windows = sliding_windows(lengths, self._window, "same")
        if self._reprojection:
            vectors = self._reprojection(vectors)
        for depth, layer in enumerate(self._layers):
            change = self._activation(layer(vectors, windows))
            vectors = vectors + change if depth else change
        return vectors


def pool(values: Floats, segments: Indices, count: int, reduction: str, k: int = 1) -> Floats:
    """(rows, filters) to (count, k x filters), by "amax", "sum" or "k_max", as in `nn/`."""
    if (segments[1:] < segments[:-1]).any():
        values = values[segments.argsort(kind="stable")]
    pooled, start = np.zeros((count, k, values.shape[1]), np.float32), 0
    # For rows this wide, NumPy's `reduceat` takes up to ten times as long as the loop.
    for segment, size in enumerate(np.bincount(segments).tolist()):
        own, start = values[start : start + size], start + size
        if reduction == "k_max":
            largest = np.argsort(-own, axis=0, kind="stable")[:k]
            pooled[segment, :size] = np.take_along_axis(own, np.sort(largest, axis=0), axis=0)
        elif size:
            (np.add if reduction == "sum" else np.maximum).reduce(own, out=pooled[segment, 0])
    return pooled.reshape(count, -1)
