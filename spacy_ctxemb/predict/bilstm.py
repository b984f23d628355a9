"""The BiLSTM encoders on a CPU. Their networks are described in `nn/encode/bilstm.py`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .cells import Cell, scan
from .onnx_graph import Graph, Session, Symbol
from .packing import Floats, Indices, alike_groups, gather_runs, positions_within, starts_of
from .products import PackedLinear, product
from .threads import side_by_side, thread_share
from .weights import Weights
from .word_cache import Keys, WordCache

# With more tokens than this, a group's input terms would leave the processor's cache.
_GROUP_TOKENS = 1536


class BiLSTM:
    """Reads each sentence in both directions. precision: "float32" or "int8".

    Its steps are so short that a call to ONNX Runtime costs as much as several. So sentences of
    like length are padded into a group, and one call reads that through all layers.
    """

    def __init__(self, weights: Weights, spec: dict[str, Any], precision: str = "float32") -> None:
        self._size, kind, graph = spec["hidden_size"], spec.get("cell", "lstm"), Graph()
        vectors, first_rows, zeros = graph.input(2), graph.input(1, np.int64), graph.input(2)
        # For each direction: the terms that each step reads, and where each token's state ends up.
        ids = [graph.input(2, np.int64), graph.input(2, np.int64)]
        places = [graph.input(1, np.int64), graph.input(1, np.int64)]
        for depth in range(spec["depth"]):
            cells = [
                Cell.of(weights.under(f"{d}.{depth}"), kind) for d in ("forwards", "backwards")
            ]
            weight = np.vstack([cell.input_weight for cell in cells])
            bias = np.hstack([cell.input_bias for cell in cells])
            if depth == 0 and spec["reproject"]:
                inner, inner_bias = weights["reprojection.weight"], weights["reprojection.bias"]
                # The two maps are multiplied into one if that is less arithmetic.
                if len(weight) * inner.shape[1] <= inner.size + weight.size:
                    bias += (weight * inner_bias).sum(axis=1)
                    weight = PackedLinear(inner.T)(weight)
                else:
                    vectors = product(vectors, inner, inner_bias, precision)
            # A token's forward terms are one row of this table, and its backward terms the next.
            terms = _as_rows(product(vectors, weight, bias, precision), len(weight) // 2)
            rows = ids if depth else [graph.apply("Gather", first_rows, each) for each in ids]
            hiddens = scan(cells, precision, terms, rows, [zeros] * 4)[4:]
            tables = [_as_rows(hidden, self._size) for hidden in hiddens]
            halves = map(partial(graph.apply, "Gather"), tables, places)
            vectors = graph.apply("Concat", *halves, axis=1)
        self._session = Session(graph, [vectors], thread_share(2))

    def __call__(self, vectors: Floats, lengths: Indices, which: Indices | None = None) -> Floats:
        """(tokens, input_size), sentences end to end, to (tokens, 2 x hidden_size).

        which: (tokens,), the row of `vectors` for each token, where tokens share theirs.
        """
        rows = np.arange(len(vectors)) if which is None else which
        outputs = np.empty((len(rows), 2 * self._size), np.float32)
        order = np.argsort(-lengths, kind="stable")
        starts, lengths = starts_of(lengths)[order], lengths[order]

        def fill(group: slice) -> None:
            tokens = gather_runs(starts[group], lengths[group])
            distinct, numbers = np.unique(rows[tokens], return_inverse=True)
            outputs[tokens] = self._read(vectors[distinct], lengths[group], numbers)

        side_by_side([partial(fill, group) for group in alike_groups(lengths, _GROUP_TOKENS)])
        return outputs

    def _read(self, vectors: Floats, lengths: Indices, which: Indices) -> Floats:
        # A sentence that has ended reads its last token again, and those states are not used.
        steps = np.minimum(np.arange(lengths[0])[:, None], lengths - 1)
        firsts, rows = starts_of(lengths), len(lengths)
        ids = 2 * (firsts + steps), 2 * (firsts + lengths - 1 - steps) + 1
        row, step = np.repeat(np.arange(rows), lengths), positions_within(lengths)
        places = step * rows + row, (lengths[row] - 1 - step) * rows + row
        first_rows = (2 * which[:, None] + (0, 1)).ravel()
        zeros = np.zeros((rows, self._size), np.float32)
        is_rare = len(which) > 2 * _GROUP_TOKENS  # This is one very long sentence.
        return self._session(vectors, first_rows, zeros, *ids, *places, is_rare=is_rare)[0]


def _as_rows(values: Symbol, width: int) -> Symbol:
    return values.graph.apply("Reshape", values, values.graph.constant([-1, width], np.int64))


class WordBiLSTM:
    """Keeps the LSTM's input for each word, in at most `cache_mb`."""

    def __init__(
        self, weights: Weights, spec: dict[str, Any], precision: str, cache_mb: int
    ) -> None:
        self._mlp, self._reprojection = (
            PackedLinear(weights[f"{part}.weight"], weights[f"{part}.bias"], precision)
            for part in ("mlp", "bilstm.reprojection")
        )
        self._bilstm = BiLSTM(weights.under("bilstm"), spec | {"reproject": None}, precision)
        self._cache = WordCache(spec["reproject"], cache_mb * 10**6)

    def __call__(self, keys: Keys, lengths: Indices, embed: Callable[[Keys], Floats]) -> Floats:
        """Encode sentences that lie end to end, as (tokens, 2 x hidden_size).

        keys: (tokens,), the hash of each word. embed: gives (words, input_size) for new words.
        """

        def compute(new: Keys) -> Floats:
            return self._reprojection(np.maximum(self._mlp(embed(new)), 0))

        distinct, which = np.unique(keys, return_inverse=True)
        return self._bilstm(self._cache.look_up(distinct, compute), lengths, which)
