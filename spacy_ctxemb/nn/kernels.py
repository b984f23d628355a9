"""Matrix products and runs of recurrent steps on a CPU, in each precision."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import CtxembWarning
from .cells import CELLS
from .onnx_graph import Graph, Session, Symbol
from .packing import Indices
from .recurrent import RecurrentLayer

Floats = NDArray[np.float32]

# AVX2 adds pairs of byte products in 16 bits, which 8-bit weights could overflow.
_WEIGHT_LEVELS, _INPUT_LEVELS, _INPUT_ZERO = 63, 127, 128
_LINEAR_ROWS = 1024


# (terms, ids, hidden, cell) -> (hidden, cell, hiddens): every row advances by the same steps.
# terms: (entries, gates), input terms. ids: (steps, rows), the entry for each step and row.
# hidden, cell: (rows, H). hiddens: (steps, rows, H).
Steps = Callable[[Floats, Indices, Floats, Floats], list[np.ndarray]]


def input_bias(layer: RecurrentLayer) -> Tensor:
    """The bias that belongs in `terms`. A GRU's recurrent bias lies inside its reset gate."""
    return layer.bias_ih + layer.bias_hh if layer.cell == "lstm" else layer.bias_ih


def make_steps(layer: RecurrentLayer, precision: str, threads: int) -> Steps:
    if precision == "float16" and _has_half_kernel():
        return _HalfSteps(layer)
    graph = Graph()
    terms, ids, hidden, cell = graph.input(2), graph.input(2, np.int64), *map(graph.input, (2, 2))
    body = Graph(graph)
    old_hidden, old_cell, step_ids = body.input(2), body.input(2), body.input(1, np.int64)
    fed_back = old_hidden
    if layer.bottleneck is not None:
        fed_back = _product(fed_back, layer.bottleneck, precision, bounded=True)
    recurrent = _product(fed_back, layer.weight_hh, precision, bounded=layer.bottleneck is None)
    if layer.cell == "gru":
        recurrent = recurrent + body.constant(layer.bias_hh.detach().numpy())
    inputs = body.apply("Gather", terms, step_ids)
    new_hidden, new_cell = CELLS[layer.cell](inputs, recurrent, old_hidden, old_cell)
    if new_cell is old_cell:
        new_cell = body.apply("Identity", old_cell)
    step = body.finish([new_hidden, new_cell, body.apply("Identity", new_hidden)])
    outputs = graph.apply_many("Scan", [hidden, cell, ids], 3, body=step, num_scan_inputs=1)
    return Session(graph, outputs, threads)


class PackedLinear:
    """`inputs @ weight.T + bias`, with the weight packed once."""

    def __init__(self, weight: Tensor, bias: Tensor, precision: str, threads: int) -> None:
        graph = Graph()
        product = _product(graph.input(2), weight, precision, bounded=False)
        self._session = Session(graph, [product], threads)
        self._bias = bias.detach().numpy().copy()

    def __call__(self, inputs: Floats) -> Floats:
        outputs = np.empty((len(inputs), len(self._bias)), dtype=np.float32)
        for start in range(0, len(inputs), _LINEAR_ROWS):
            rows = slice(start, start + _LINEAR_ROWS)
            np.add(self._session(inputs[rows])[0], self._bias, out=outputs[rows])
        return outputs


def _product(inputs: Symbol, weight: Tensor, precision: str, *, bounded: bool) -> Symbol:
    """`inputs @ weight.T`. bounded: the inputs lie in [-1, 1].

    In int8 the inputs' scale is fixed, or else found row by row: never from the batch.
    """
    graph, weight = inputs.graph, weight.detach()
    if precision != "int8":
        matrix = graph.constant(weight.numpy())
        return graph.apply("Gemm", inputs, matrix, transB=1)
    row_scale = None
    if not bounded:
        largest = graph.apply(
            "ReduceMax", graph.apply("Abs", inputs), graph.constant([1], np.int64)
        )
        row_scale = largest + graph.constant(1e-12)
        inputs = graph.apply("Div", inputs, row_scale)
    scales = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / _WEIGHT_LEVELS
    levels = (weight / scales).round_().to(torch.int8).t().contiguous()
    input_scale, zero = graph.constant(1 / _INPUT_LEVELS), graph.constant(_INPUT_ZERO, np.uint8)
    product = graph.apply(
        "MatMulIntegerToFloat",
        graph.apply("QuantizeLinear", inputs, input_scale, zero),
        graph.constant(levels.numpy(), np.int8),
        input_scale,
        graph.constant(scales.flatten().numpy()),
        zero,
        domain="com.microsoft",
    )
    return product if row_scale is None else product * row_scale


@cache
def _has_half_kernel() -> bool:
    try:
        _half_product(torch.ones(1, 1), None)(torch.ones(1, 1))
    except (AttributeError, RuntimeError):
        message = "This torch has no kernel for half-precision weights, so float32 is used."
        warnings.warn(message, CtxembWarning, stacklevel=2)
        return False
    return True


def _half_product(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    operators = torch.ops.quantized
    packed = operators.linear_prepack_fp16(weight.detach(), None if bias is None else bias.detach())
    return lambda inputs: operators.linear_dynamic_fp16(inputs, packed)


class _HalfSteps:
    """Half-precision weights with float32 arithmetic, which FBGEMM has and ONNX Runtime lacks."""

    def __init__(self, layer: RecurrentLayer) -> None:
        self._cell = CELLS[layer.cell]
        self._narrow = None if layer.bottleneck is None else _half_product(layer.bottleneck, None)
        self._widen = _half_product(layer.weight_hh, layer.bias_hh if layer.cell == "gru" else None)

    @torch.inference_mode()
    def __call__(
        self, terms: Floats, ids: Indices, hidden: Floats, cell: Floats
    ) -> list[np.ndarray]:
        table, h, c = map(torch.from_numpy, (terms, hidden, cell))
        hiddens = []
        for step_ids in torch.from_numpy(ids):
            recurrent = self._widen(h if self._narrow is None else self._narrow(h))
            h, c = self._cell(table.index_select(0, step_ids), recurrent, h, c)
            hiddens.append(h)
        return [h.numpy(), c.numpy(), torch.stack(hiddens).numpy()]
