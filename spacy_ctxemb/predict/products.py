"""Matrix products in ONNX Runtime, in float32 or in int8."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .onnx_graph import MICROSOFT, Graph, Session, Symbol
from .packing import Floats
from .threads import thread_count
from .weights import Weights

# Weights use only 7 bits, because AVX2 adds pairs of byte products in 16 bits and could overflow.
_WEIGHT_LEVELS, _INPUT_LEVELS, _INPUT_ZERO = 63, 127, 128
# A product with fewer weights is over before a second thread has woken up.
_LEAST_FOR_THREADS = 2**17
_ROWS_AT_ONCE = 1024


def quantize(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """A weight, (outputs, inputs), as int8 levels, (inputs, outputs), and each output's scale."""
    scales = np.abs(weight).max(axis=1, keepdims=True).clip(min=1e-12) / _WEIGHT_LEVELS
    return np.ascontiguousarray(np.rint(weight / scales).astype(np.int8).T), scales.ravel()


def int8_product(
    inputs: Symbol, levels: NDArray[np.int8], scales: Floats, *, bounded: bool = False
) -> Symbol:
    """Add the product with a weight from `quantize` to a graph.

    bounded: whether the inputs lie in [-1, 1]. Such inputs have a fixed scale, and others are
        scaled row by row. So a row's result never depends on its batch.
    """
    graph, row_scale = inputs.graph, None
    if not bounded:
        last_axis = graph.constant([1], np.int64)
        row_scale = graph.apply("ReduceMax", graph.apply("Abs", inputs), last_axis)
        row_scale = row_scale + graph.constant(1e-12)
        inputs = graph.apply("Div", inputs, row_scale)
    input_scale, zero = graph.constant(1 / _INPUT_LEVELS), graph.constant(_INPUT_ZERO, np.uint8)
    outputs = graph.apply(
        "MatMulIntegerToFloat",
        graph.apply("QuantizeLinear", inputs, input_scale, zero),
        graph.constant(levels, np.int8),
        input_scale,
        graph.constant(scales),
        zero,
        domain=MICROSOFT,
    )
    return outputs if row_scale is None else outputs * row_scale


def product(
    inputs: Symbol,
    weight: Floats,
    bias: Floats | None = None,
    precision: str = "float32",
    *,
    bounded: bool = False,
) -> Symbol:
    """Add `inputs @ weight.T + bias` to a graph. Any precision but "int8" is float32 here."""
    graph = inputs.graph
    if precision == "int8":
        outputs = int8_product(inputs, *quantize(weight), bounded=bounded)
    else:
        outputs = graph.apply("Gemm", inputs, graph.constant(weight), transB=1)
    return outputs if bias is None else outputs + graph.constant(bias)


class PackedLinear:
    """Computes `inputs @ weight.T + bias` from a weight, (outputs, inputs), that is packed once.

    Use it in place of NumPy's product, whose threads ignore a container's CPU quota.
    """

    def __init__(
        self,
        weight: Floats,
        bias: Floats | None = None,
        precision: str = "float32",
        threads: int | None = None,
    ) -> None:
        graph, self.width = Graph(), len(weight)
        threads = 1 if weight.size < _LEAST_FOR_THREADS else threads or thread_count()
        self._session = Session(graph, [product(graph.input(2), weight, bias, precision)], threads)

    @classmethod
    def of(cls, weights: Weights, spec: Any = None) -> "PackedLinear":
        """The layer with the weights of a `torch.nn.Linear`."""
        return cls(weights["weight"], weights.get("bias"))

    def __call__(self, inputs: Floats) -> Floats:
        """(rows, inputs) to (rows, outputs)."""
        if 0 < len(inputs) <= _ROWS_AT_ONCE:
            return self._session(inputs)[0]
        # ONNX Runtime keeps the memory of its largest call.
        outputs = np.empty((len(inputs), self.width), np.float32)
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            outputs[rows] = self._session(inputs[rows])[0]
        return outputs
