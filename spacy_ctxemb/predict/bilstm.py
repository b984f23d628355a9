"""The BiLSTM encoders on a CPU. Their networks are described in `nn/encode/bilstm.py`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .cells import Cell
from .engine import RecurrentEngine
from .packing import Floats, Indices, bounded_groups, reversal
from .products import PackedLinear
from .threads import side_by_side, thread_share
from .weights import Weights
from .word_cache import Keys, WordCache

_SIDES = ("forwards", "backwards")
_GROUP_TOKENS = 4096


class BiLSTM:
    """Reads each sentence in both directions, through all layers.

    precision: "float32", or "int8", which is faster and rounds the weights and the states.
    """

    def __init__(self, weights: Weights, spec: dict[str, Any], precision: str = "float32") -> None:
        threads, kind = thread_share(2), spec.get("cell", "lstm")
        layers = [
            [Cell.of(weights.under(f"{side}.{depth}"), kind) for side in _SIDES]
            for depth in range(spec["depth"])
        ]
        self._width, self._reprojection = 2 * spec["hidden_size"], None
        if spec["reproject"]:
            weight, bias = weights["reprojection.weight"], weights["reprojection.bias"]
            if _folding_pays(*weight.shape, gates=4 * self._width):
                layers[0] = [_fold(cell, weight, bias) for cell in layers[0]]
            else:
                self._reprojection = PackedLinear(weight, bias, precision, threads)
        self._products = [[c.input_product(precision, threads) for c in pair] for pair in layers]
        self._engines = [[RecurrentEngine(c, precision, threads) for c in pair] for pair in layers]

    def __call__(self, vectors: Floats, lengths: Indices) -> Floats:
        """(tokens, input_size), sentences end to end, to (tokens, 2 x hidden_size)."""
        return self.read(lambda tokens: (self.input_terms(vectors[tokens]), None), lengths)

    def input_terms(self, vectors: Floats) -> list[Floats]:
        """(words, input_size) to what each direction's first layer adds, (words, gates).

        The terms of a word do not depend on its sentence, so a caller can keep them in a table.
        """
        if self._reprojection:
            halves = np.array_split(vectors, 2 if len(vectors) > 256 else 1)
            vectors = np.concatenate(side_by_side([partial(self._reprojection, h) for h in halves]))
        return side_by_side([partial(times, vectors) for times in self._products[0]])

    def read(self, look_up: Callable[[slice], tuple[Any, Any]], lengths: Indices) -> Floats:
        """Encode sentences, a group at a time, as (tokens, 2 x hidden_size).

        look_up: for a run of tokens, gives a table of `input_terms` and each token's row in it,
            or None where each has its own.
        """
        outputs, done = np.empty((lengths.sum(), self._width), np.float32), 0
        for group in bounded_groups(lengths.tolist(), _GROUP_TOKENS):
            tokens = slice(done, done := done + int(lengths[group].sum()))
            self._read_group(*look_up(tokens), lengths[group], outputs[tokens])
        return outputs

    def _read_group(self, terms: Any, ids: Indices | None, lengths: Indices, out: Floats) -> None:
        orders, halves = (np.arange(len(out)), reversal(lengths)), np.hsplit(out, 2)

        def read(side: int, engine: RecurrentEngine) -> None:
            order = orders[side]
            entries = order if ids is None else ids[order]
            engine.run(terms[side], entries, lengths, wanted=order, out=halves[side])

        for depth, pair in enumerate(self._engines):
            if depth:
                terms = side_by_side([partial(times, out) for times in self._products[depth]])
                ids = None
            side_by_side([partial(read, side, engine) for side, engine in enumerate(pair)])


def _folding_pays(outputs: int, inputs: int, gates: int) -> bool:
    """Whether one product with the folded matrix is less arithmetic than the two apart."""
    return inputs * gates <= outputs * (inputs + gates)


def _fold(cell: Cell, weight: Floats, bias: Floats) -> Cell:
    """The same cell with the linear map before it multiplied into its input matrix."""
    return replace(
        cell,
        input_weight=PackedLinear(weight.T)(cell.input_weight),
        input_bias=(cell.input_weight * bias).sum(axis=1) + cell.input_bias,
    )


class WordBiLSTM:
    """Keeps everything up to the LSTM's input terms for each word, in at most `cache_mb`.

    A word that was seen before then costs only the recurrent step.
    """

    def __init__(
        self, weights: Weights, spec: dict[str, Any], precision: str, cache_mb: int
    ) -> None:
        self._mlp = PackedLinear(weights["mlp.weight"], weights["mlp.bias"], precision)
        self._bilstm = BiLSTM(weights.under("bilstm"), spec, precision)
        # A word has an input term for each of the two directions, with four gates in each.
        self._cache = WordCache((2, 4 * spec["hidden_size"]), cache_mb * 10**6)

    def __call__(self, keys: Keys, lengths: Indices, embed: Callable[[Keys], Floats]) -> Floats:
        """Encode sentences that lie end to end, as (tokens, 2 x hidden_size).

        keys: (tokens,), the hash of each word. embed: gives (words, input_size) for new words.
        """

        def input_terms(new: Keys) -> Floats:
            hidden = self._mlp(embed(new))
            return np.stack(self._bilstm.input_terms(np.maximum(hidden, 0, out=hidden)))

        def look_up(tokens: slice) -> tuple[Floats, Indices]:
            distinct, which = np.unique(keys[tokens], return_inverse=True)
            return self._cache.look_up(distinct, input_terms), which

        return self._bilstm.read(look_up, lengths)
