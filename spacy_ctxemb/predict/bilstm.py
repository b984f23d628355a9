"""The BiLSTM encoders on a CPU. Their networks are described in `nn/encode/bilstm.py`.

Their steps are so short that a call to ONNX Runtime costs as much as several. So sentences of like
length are padded into a group, and one call reads that through all layers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .cells import Cell, scan
from .onnx_graph import Graph, Session, Symbol
from .packing import (
    Floats,
    Indices,
    alike_groups,
    gather_runs,
    positions_within,
    reversal,
    starts_of,
)
from .products import PackedLinear, product
from .threads import side_by_side, thread_share
from .weights import Weights
from .word_cache import Keys, WordCache

# With more tokens than this, a group's input terms would leave the processor's cache.
_GROUP_TOKENS = 1536
_DIRECTIONS = "forwards", "backwards"
# For each of ONNX's gates, its place among torch's.
_GATE_ORDER = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}


class BiLSTM:
    """Reads each sentence in both directions, with ONNX Runtime's own LSTM or GRU."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self._width, kind, graph = 2 * spec["hidden_size"], spec.get("cell", "lstm"), Graph()
        vectors, lengths = graph.input(2), graph.input(1, np.int32)
        # The token that each step of each row reads, and where each token's state ends up.
        tokens, places = graph.input(2, np.int64), graph.input(1, np.int64)
        settings = {"hidden_size": spec["hidden_size"], "direction": "bidirectional"}
        if kind == "gru":
            settings["linear_before_reset"] = 1
        for depth in range(spec["depth"]):
            weight, recurrent_weight, bias, recurrent_bias = (
                np.stack([_reorder(weights[f"{way}.{depth}.{name}"], kind) for way in _DIRECTIONS])
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            if depth == 0 and spec["reproject"]:
                inner, inner_bias = weights["reprojection.weight"], weights["reprojection.bias"]
                # The two maps are multiplied into one if that is less arithmetic.
                if bias.size * inner.shape[1] <= inner.size + weight.size:
                    bias += (weight * inner_bias).sum(axis=2)
                    weight = np.stack(list(map(PackedLinear(inner.T), weight)))
                else:
                    vectors = product(vectors, inner, inner_bias)
            own = map(graph.constant, (weight, recurrent_weight, np.hstack([bias, recurrent_bias])))
            padded = graph.apply("Gather", vectors, tokens)
            states = graph.apply(kind.upper(), padded, *own, lengths, **settings)
            states = graph.apply("Transpose", states, perm=[0, 2, 1, 3])
            vectors = graph.apply("Gather", _as_rows(states, self._width), places)
        self._session = Session(graph, [vectors], thread_share(2))

    def __call__(self, vectors: Floats, lengths: Indices) -> Floats:
        """(tokens, input_size), sentences end to end, to (tokens, 2 x hidden_size)."""

        def read(tokens: Indices, lengths: Indices) -> Floats:
            inputs = vectors[tokens], lengths.astype(np.int32), *_padded(lengths)
            return self._session(*inputs, is_rare=_is_rare(tokens))[0]

        return _in_groups(read, lengths, self._width)


def _reorder(gates: Floats, kind: str) -> Floats:
    order = _GATE_ORDER[kind]
    return gates.reshape(len(order), -1)[order].reshape(gates.shape)


class WordBiLSTM:
    """Keeps the LSTM's input for each word, in at most `cache_mb`. precision: "float32" or "int8".

    It has a loop of its own, in which the first layer looks its terms up by word. ONNX Runtime's
    LSTM cannot do that, and in int8 it would round by the whole batch.
    """

    def __init__(
        self, weights: Weights, spec: dict[str, Any], precision: str, cache_mb: int
    ) -> None:
        self._mlp, self._reprojection = (
            PackedLinear(weights[f"{part}.weight"], weights[f"{part}.bias"], precision)
            for part in ("mlp", "bilstm.reprojection")
        )
        self._cache = WordCache(spec["reproject"], cache_mb * 10**6)
        self._size, graph = spec["hidden_size"], Graph()
        vectors, first_rows, zeros = graph.input(2), graph.input(1, np.int64), graph.input(2)
        # For each direction: the terms that each step reads, and where each token's state ends up.
        ids = [graph.input(2, np.int64), graph.input(2, np.int64)]
        places = [graph.input(1, np.int64), graph.input(1, np.int64)]
        for depth in range(spec["depth"]):
            cells = [Cell.of(weights.under(f"bilstm.{way}.{depth}")) for way in _DIRECTIONS]
            weight = np.vstack([cell.input_weight for cell in cells])
            bias = np.hstack([cell.input_bias for cell in cells])
            # A token's forward terms are one row of this table, and its backward terms the next.
            terms = _as_rows(product(vectors, weight, bias, precision), len(weight) // 2)
            rows = ids if depth else [graph.apply("Gather", first_rows, each) for each in ids]
            hiddens = scan(cells, precision, terms, rows, [zeros] * 4)[4:]
            tables = [_as_rows(hidden, self._size) for hidden in hiddens]
            halves = map(partial(graph.apply, "Gather"), tables, places)
            vectors = graph.apply("Concat", *halves, axis=1)
        self._session = Session(graph, [vectors], thread_share(2))

    def __call__(self, keys: Keys, lengths: Indices, embed: Callable[[Keys], Floats]) -> Floats:
        """Encode sentences that lie end to end, as (tokens, 2 x hidden_size).

        keys: (tokens,), the hash of each word. embed: gives (words, input_size) for new words.
        """

        def compute(new: Keys) -> Floats:
            return self._reprojection(np.maximum(self._mlp(embed(new)), 0))

        distinct, which = np.unique(keys, return_inverse=True)
        vectors = self._cache.look_up(distinct, compute)

        def read(tokens: Indices, lengths: Indices) -> Floats:
            words, numbers = np.unique(which[tokens], return_inverse=True)
            first_rows = (2 * numbers[:, None] + (0, 1)).ravel()
            zeros = np.zeros((len(lengths), self._size), np.float32)
            (steps, places), mirror = _padded(lengths), reversal(lengths)
            layout = 2 * steps, 2 * mirror[steps] + 1, places, places[mirror]
            inputs = vectors[words], first_rows, zeros, *layout
            return self._session(*inputs, is_rare=_is_rare(tokens))[0]

        return _in_groups(read, lengths, 2 * self._size)


def _in_groups(read: Callable[[Indices, Indices], Floats], lengths: Indices, width: int) -> Floats:
    """(tokens, width). read: takes a group's tokens, and its sentences' lengths, longest first."""
    outputs = np.empty((lengths.sum(), width), np.float32)
    order = np.argsort(-lengths, kind="stable")
    starts, lengths = starts_of(lengths)[order], lengths[order]

    def fill(group: slice) -> None:
        tokens = gather_runs(starts[group], lengths[group])
        outputs[tokens] = read(tokens, lengths[group])

    side_by_side([partial(fill, group) for group in alike_groups(lengths, _GROUP_TOKENS)])
    return outputs


def _padded(lengths: Indices) -> tuple[Indices, Indices]:
    """The token at each of (steps, rows), and each token's place in that table once it is flat.

    A sentence that has ended reads its last token again, and those states are not used.
    """
    tokens = starts_of(lengths) + np.minimum(np.arange(lengths[0])[:, None], lengths - 1)
    rows = np.arange(len(lengths)).repeat(lengths)
    return tokens, positions_within(lengths) * len(lengths) + rows


def _is_rare(tokens: Indices) -> bool:
    """Whether a group is one very long sentence."""
    return len(tokens) > 2 * _GROUP_TOKENS


def _as_rows(values: Symbol, width: int) -> Symbol:
    return values.graph.apply("Reshape", values, values.graph.constant([-1, width], np.int64))
