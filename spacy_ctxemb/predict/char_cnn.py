"""Word vectors from spelling, on a CPU. The network is described in `nn/embed/char_cnn.py`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .onnx_graph import Graph, Session
from .packing import Floats, Indices, bounded_groups, gather_runs, starts_of
from .products import PackedLinear, product
from .weights import Weights

# This makes a fresh highway layer mostly carry its input.
GATE_OFFSET = 2
# The markers are bytes that UTF-8 never uses.
_BEGIN, _END, _PAD = b"\xfd", b"\xfe", b"\xff"
_GROUP_BYTES = 32_768


def byte_windows(
    words: Sequence[str], max_bytes: int, width: int
) -> Iterator[tuple[NDArray[np.uint8], Indices]]:
    """For some words at a time: their windows, (windows, width), and how many each word has.

    One window starts at each byte of a word, so the lengths of other words play no part.
    """
    spellings = [_spell(word, max_bytes) for word in words]
    sizes = list(map(len, spellings))
    for group in bounded_groups(sizes, _GROUP_BYTES):
        lengths = np.array(sizes[group])
        stream = np.frombuffer((_PAD * width).join([*spellings[group], b""]), np.uint8)
        starts = gather_runs(starts_of(lengths + width), lengths)
        yield stream[starts[:, None] + np.arange(width)], lengths


def _spell(word: str, max_bytes: int) -> bytes:
    spelling = word.encode(errors="replace")
    if (excess := len(spelling) - max_bytes) > 0:
        head = (max_bytes + 1) // 2
        spelling = spelling[:head] + spelling[head + excess :]
    return _BEGIN + spelling + _END


class CharCNN:
    """From words to (words, width)."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self._max_bytes, self._widest = spec["max_bytes"], max(spec["windows"])
        self._table = weights["embedding.weight"]
        # With zeros for the bytes beyond a narrow window, all convolutions are one product.
        parts = [weights.under(f"convolutions.{n}") for n in range(len(spec["windows"]))]
        inputs = self._widest * spec["char_width"]
        filters = [np.pad(p["weight"], [(0, 0), (0, inputs - p["weight"].shape[1])]) for p in parts]
        self._convolve = PackedLinear(np.concatenate(filters))

        graph = Graph()
        bias = graph.constant(np.concatenate([part["bias"] for part in parts]))
        vectors = graph.apply("Relu", graph.input(2) + bias)
        for number in range(spec["highway_layers"]):
            highway = weights.under(f"highways.{number}")
            change, gate = product(vectors, highway["weight"], highway["bias"]).chunk(2, 1)
            gate = (gate - graph.constant(GATE_OFFSET)).sigmoid()
            vectors = vectors + gate * (graph.apply("Relu", change) - vectors)
        ones = graph.constant(np.ones(sum(spec["filters"])))
        vectors = graph.apply("LayerNormalization", vectors, ones)
        vectors = product(vectors, weights["projection.weight"], weights["projection.bias"])
        self._project = Session(graph, [vectors], threads=1)

    def __call__(self, words: Sequence[str]) -> Floats:
        """Each word's vector."""
        vectors = []
        for windows, lengths in byte_windows(words, self._max_bytes, self._widest):
            features = self._convolve(self._table.take(windows, axis=0).reshape(len(windows), -1))
            vectors += self._project(np.maximum.reduceat(features, starts_of(lengths)))
        return np.concatenate(vectors)
