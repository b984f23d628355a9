"""The kernels for prediction on a CPU: matrix products and runs of recurrent steps.

Most are ONNX graphs. torch is used for half-precision weights, and where oneDNN is faster.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..errors import warn
from ..nn.matmul import has_avx512, has_onednn, packed_product
from . import products
from .cells import Multiplier, Step, Value
from .onnx_graph import Graph, Session
from .packing import Floats, Indices
from .products import product

_WIDE_LAYER = 1024


# Advances every row of a batch by the same number of steps. It takes a table of input terms,
# (entries, gates); the entry for each step and row, (steps, rows); and the hidden and cell states,
# (rows, size). It returns the new states, and the hidden states of all steps, (steps, rows, width).
Steps = Callable[[Floats, Indices, Floats, Floats], list[Floats]]


class Steppable(Protocol):
    """A recurrent layer for which a kernel can be made.

    width: the size of its hidden state.
    hidden_size: the size of its cell state.
    """

    width: int
    hidden_size: int

    def step_formula(self, multiplier: Multiplier) -> Step:
        """The function for one step, with `multiplier` for its matrix products."""


def make_steps(layer: Steppable, precision: str, threads: int) -> Steps:
    """Pack a layer's weights into the fastest kernel for "float32", "float16" or "int8"."""
    if precision == "float16" and _has_half_kernel():
        return partial(_torch_steps, layer.step_formula(_half_product))
    if precision != "int8" and _onednn_is_faster(layer):
        formula = layer.step_formula(lambda weight, bias, _: packed_product(weight, bias))
        return partial(_torch_steps, formula)

    def multiplier(weight: Tensor, bias: Tensor | None, bounded: bool) -> Callable[[Value], Value]:
        arrays = weight.data.numpy(), None if bias is None else bias.data.numpy()
        return lambda inputs: product(inputs, *arrays, precision, bounded=bounded)

    # ONNX's Scan runs all the steps of a call, so Python and its lock are not involved in them.
    graph = Graph()
    terms, ids, hidden, cell = graph.input(2), graph.input(2, np.int64), *map(graph.input, (2, 2))
    body = Graph(graph)
    old_hidden, old_cell, step_ids = body.input(2), body.input(2), body.input(1, np.int64)
    inputs = body.apply("Gather", terms, step_ids)
    new_hidden, new_cell = layer.step_formula(multiplier)(inputs, old_hidden, old_cell)
    if new_cell is old_cell:
        new_cell = body.apply("Identity", old_cell)
    step = body.finish([new_hidden, new_cell, body.apply("Identity", new_hidden)])
    outputs = graph.apply_many("Scan", [hidden, cell, ids], 3, body=step, num_scan_inputs=1)
    return Session(graph, outputs, threads)


def _onednn_is_faster(layer: Steppable) -> bool:
    """On a wide layer with AVX-512, oneDNN saves more time than its Python loop costs."""
    is_wide = min(layer.width, layer.hidden_size) >= _WIDE_LAYER
    return is_wide and has_avx512() and has_onednn()


class PackedLinear(products.PackedLinear):
    """The same from torch's tensors."""

    def __init__(self, weight: Tensor, bias: Tensor, precision: str, threads: int) -> None:
        super().__init__(weight.data.numpy(), bias.data.numpy(), precision, threads)

    def on_tensor(self, inputs: Tensor) -> Tensor:
        """The same as a call, for a torch tensor without gradients."""
        return torch.from_numpy(self(inputs.numpy()))


@cache
def _has_half_kernel() -> bool:
    try:
        _half_product(torch.ones(1, 1), None, True)(torch.ones(1, 1))
    except (AttributeError, RuntimeError):
        message = "This torch has no kernel for half-precision weights, so float32 is used."
        warn(message)
        return False
    return True


def _half_product(weight: Tensor, bias: Tensor | None, bounded: bool) -> Callable[[Value], Value]:
    """Multiply by half-precision weights in float32, which FBGEMM can and ONNX Runtime cannot."""
    operators = torch.ops.quantized
    packed = operators.linear_prepack_fp16(weight.detach(), None if bias is None else bias.detach())
    return lambda inputs: operators.linear_dynamic_fp16(inputs, packed)


@torch.inference_mode()
def _torch_steps(
    step: Step, terms: Floats, ids: Indices, hidden: Floats, cell: Floats
) -> list[Floats]:
    table, h, c = map(torch.from_numpy, (terms, hidden, cell))
    hiddens = []
    for step_ids in torch.from_numpy(ids):
        h, c = step(table.index_select(0, step_ids), h, c)
        hiddens.append(h)
    return [h.numpy(), c.numpy(), torch.stack(hiddens).numpy()]
