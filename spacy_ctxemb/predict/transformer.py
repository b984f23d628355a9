"""A transformer on a CPU, with its blocks as an ONNX graph. `nn/embed/transformer.py` trains it.

In int8, each row of a product has its own scale. Attention runs on one window at a time. A window's
result therefore does not depend on what else is in the batch, and nothing is padded.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .onnx_graph import MICROSOFT, Graph, Session, Symbol
from .packing import Floats, Indices, positions_within, starts_of
from .products import int8_product, product, quantize
from .threads import thread_count
from .weights import Weights
from .welford import LANES, welford_norm

# The bias of a piece that another is not to see. It is finite, also in float16, so that a row of
# padding that sees nothing stays finite too.
UNSEEN = -30_000.0
_LINEAR_LAYERS = ("query_key_value", "attention_output", "expansion", "contraction")


def in_second_text(ids: Indices, lengths: Indices, closing: int) -> NDArray[np.bool_]:
    """(pieces, 1): whether a piece follows a `closing` marker within its window."""
    closed = np.cumsum(ids == closing) - (ids == closing)
    is_second: NDArray[np.bool_] = closed > np.repeat(closed[starts_of(lengths)], lengths)
    return is_second[:, None]


def rotary_angles(base: float, head_width: int, length: int) -> Floats:
    """(length, head_width / 2): how far each pair of a head's columns turns at each place."""
    speeds = (1 / base ** (np.arange(0, head_width, 2) / head_width)).astype(np.float32)
    return np.arange(length, dtype=np.float32)[:, None] * speeds


def pack_blocks(weights: Weights, spec: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """The int8 form of each linear layer. It is saved, since deriving it would slow each start."""
    names = [
        f"blocks.{number}.{part}" for number in range(spec["depth"]) for part in _LINEAR_LAYERS
    ]
    forms = {name: _int8_form(weights.under(name)) for name in names}
    return {f"{name}.{key}": array for name, form in forms.items() for key, array in form.items()}


def _int8_form(layer: Weights) -> dict[str, NDArray[Any]]:
    """The levels, scales and bias. They make up for the smoothing of a `SmoothedLinear`."""
    keys = "weight.int8", "scales.int8", "shift.int8"
    if keys[0] in layer:
        return {key: layer[key] for key in keys}
    weight, bias = layer["weight"], layer["bias"]
    if "centre" in layer:
        # In float64, so that the bias does not depend on the order of the sum.
        bias = (bias + np.einsum("oi,i->o", weight, layer["centre"], dtype=float)).astype("f")
        weight = weight * layer["spread"]
    return dict(zip(keys, (*quantize(weight), bias), strict=True))


class Transformer:
    """The table of pieces and the blocks, without gradients. precision: "float32" or "int8"."""

    def __init__(self, weights: Weights, spec: dict[str, Any], precision: str) -> None:
        self._weights, self._spec, self._precision = weights, spec, precision
        self._sessions: dict[tuple[range, range], Session] = {}
        self._lock = threading.Lock()
        self._table, self._scales = weights["table"], weights.get("table_scales")
        self._positions, self._segment = weights["positions"], weights.get("second_segment")
        self._input_norm = self._make_input_norm(weights.under("input_norm"))

    def look_up(self, ids: Indices) -> Floats:
        """The table's rows for these pieces, as (pieces, width)."""
        vectors = self._table.take(ids, 0)
        return vectors if self._scales is None else vectors * self._scales.take(ids, 0)

    def embed(self, ids: Indices, lengths: Indices) -> Floats:
        """The input of the first block, as (pieces, width). lengths: (windows,)."""
        inputs = self.look_up(ids)
        if len(self._positions):
            inputs += self._positions.take(positions_within(lengths), 0)
        if self._segment is not None:
            inputs[in_second_text(ids, lengths, self._spec["markers"][1])[:, 0]] += self._segment
        return self._input_norm(inputs)

    def run(
        self, states: Floats, lengths: Indices, blocks: range, summed: range
    ) -> Sequence[Floats]:
        """Pass (pieces, width) through some blocks.

        Returns the last states, and the sum of the outputs of the blocks that are in `summed`.
        """
        if not blocks:
            return states, np.zeros_like(states)
        with self._lock:
            if (blocks, summed) not in self._sessions:
                self._sessions[blocks, summed] = self._make_session(blocks, summed)
        return self._sessions[blocks, summed](states, lengths)

    def _make_input_norm(self, layer: Weights) -> Callable[[Floats], Floats]:
        spec, weight = self._spec, layer["weight"]
        if self._precision == "int8" and not spec.get("onnx_norm") and len(weight) % LANES == 0:
            # An older pipeline keeps torch's rounding.
            return partial(welford_norm, weight=weight, bias=layer["bias"], epsilon=spec["epsilon"])
        graph = Graph()
        session = Session(graph, [self._norm(layer, graph.input(2))], threads=1)
        return lambda inputs: session(inputs)[0]

    def _make_session(self, blocks: range, summed: range) -> Session:
        graph = Graph()
        states, lengths = graph.input(2), graph.input(1, np.int64)
        outputs = []
        for number in blocks:
            block = self._weights.under(f"blocks.{number}")
            if self._spec.get("rotary_bases"):
                states = self._modern_block(number, block, states, lengths)
                if number in summed:
                    outputs.append(self._norm(block.under("output_norm"), states))
            else:
                states = self._bert_block(number, block, states, lengths)
                if number in summed:
                    outputs.append(states)
        total = graph.apply("Sum", *outputs) if outputs else states * graph.constant(0)
        return Session(graph, [states, total], thread_count())

    def _bert_block(self, number: int, block: Weights, states: Symbol, lengths: Symbol) -> Symbol:
        states = states + self._attention(number, block, states, lengths)
        states = self._norm(block.under("attention_norm"), states)
        expanded = _gelu(self._linear(block.under("expansion"), states))
        states = states + self._linear(block.under("contraction"), expanded)
        return self._norm(block.under("output_norm"), states)

    def _modern_block(self, number: int, block: Weights, states: Symbol, lengths: Symbol) -> Symbol:
        inputs = self._norm(block.under("attention_norm"), states) if number else states
        states = states + self._attention(number, block, inputs, lengths)
        inputs = self._norm(block.under("expansion_norm"), states)
        values, gates = self._linear(block.under("expansion"), inputs).chunk(2, 1)
        return states + self._linear(block.under("contraction"), _gelu(values) * gates)

    def _linear(self, layer: Weights, inputs: Symbol) -> Symbol:
        if self._precision != "int8":
            return product(inputs, layer["weight"], layer["bias"])
        graph, (levels, scales, bias) = inputs.graph, _int8_form(layer).values()
        if "centre" in layer:
            centre, scale = graph.constant(layer["centre"]), graph.constant(1 / layer["spread"])
            inputs = (inputs - centre) * scale
        return int8_product(inputs, levels, scales) + graph.constant(bias)

    def _norm(self, layer: Weights, inputs: Symbol) -> Symbol:
        graph = inputs.graph
        scale, shift = graph.constant(layer["weight"]), graph.constant(layer["bias"])
        return graph.apply(
            "LayerNormalization", inputs, scale, shift, epsilon=self._spec["epsilon"]
        )

    def _attention(self, number: int, block: Weights, inputs: Symbol, lengths: Symbol) -> Symbol:
        """From (pieces, width) to the same."""
        graph, first_axis = inputs.graph, inputs.graph.constant([0], np.int64)
        projected = self._linear(block.under("query_key_value"), inputs)
        projected = graph.apply("Unsqueeze", projected, first_axis)
        windows = graph.apply("SplitToSequence", projected, lengths, axis=1)
        windows = graph.apply("SequenceMap", windows, body=self._attend_in_window(number, graph))
        attended = graph.apply("ConcatFromSequence", windows, axis=1)
        attended = graph.apply("Squeeze", attended, first_axis)
        return self._linear(block.under("attention_output"), attended)

    def _attend_in_window(self, number: int, outer: Graph) -> Any:
        """The graph from (1, pieces, 3 x width) to (1, pieces, width)."""
        body, spec = Graph(outer), self._spec
        query, key, value = body.input(3).chunk(3, 2)
        if bases := spec.get("rotary_bases"):
            angles = rotary_angles(bases[number], spec["width"] // spec["heads"], spec["window"])
            first_place = body.constant([0], np.int64)
            turns = first_place, body.constant(np.cos(angles)), body.constant(np.sin(angles))
            query = body.apply("RotaryEmbedding", query, *turns, domain=MICROSOFT)
            key = body.apply("RotaryEmbedding", key, *turns, domain=MICROSOFT)
        inputs = [query, key, value]
        if (bias := self._attention_bias(number)) is not None:
            length = body.apply("Shape", value, start=1, end=2)
            starts, axes = body.constant([0, 0], np.int64), body.constant([2, 3], np.int64)
            ends = body.apply("Concat", length, length, axis=0)
            own_bias = body.apply("Slice", body.constant(bias[None]), starts, ends, axes)
            left_out = Symbol(body, "")
            inputs += [left_out, left_out, own_bias]
        window = body.apply(
            "MultiHeadAttention", *inputs, num_heads=spec["heads"], domain=MICROSOFT
        )
        return body.finish([window])

    def _attention_bias(self, number: int) -> NDArray[Any] | None:
        """(heads, window, window): what a block adds to the scores of its attention, if any."""
        window, reaches = self._spec["window"], self._spec.get("reaches")
        distances = np.arange(window) - np.arange(window)[:, None]
        if (biases := self._weights.get("distance_biases")) is not None:
            return biases[:, distances + window - 1]
        if not reaches or reaches[number] >= window - 1:
            return None
        bias = np.where(np.abs(distances) <= reaches[number], 0.0, UNSEEN)
        return np.broadcast_to(bias, (self._spec["heads"], window, window))


def _gelu(inputs: Symbol) -> Symbol:
    return inputs.graph.apply("Gelu", inputs, domain=MICROSOFT)
