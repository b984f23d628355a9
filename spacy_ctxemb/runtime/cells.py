"""The formulas of recurrent cells. They run on torch tensors, and trace into ONNX graphs."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Value = Any  # A torch tensor, or an `onnx_graph.Symbol`.
Cell = Callable[[Value, Value, Value, Value], tuple[Value, Value]]
# (input term, hidden, cell) -> (hidden, cell)
Step = Callable[[Value, Value, Value], tuple[Value, Value]]
# (weight, bias, whether the inputs lie in [-1, 1]) -> the function `inputs @ weight.T + bias`
Multiplier = Callable[[Tensor, Tensor | None, bool], Callable[[Value], Value]]


def _tanh(value: Value) -> Value:
    """torch's sigmoid is three times as fast as its tanh."""
    return (value + value).sigmoid_().mul_(2).sub_(1) if isinstance(value, Tensor) else value.tanh()


def lstm_cell(
    inputs: Value, recurrent: Value, hidden: Value, cell: Value, clip: float | None = None
) -> tuple[Value, Value]:
    """inputs, recurrent: (rows, 4H), the two affine terms. Returns the new hidden and cell."""
    write, keep, candidate, read = (inputs + recurrent).chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * _tanh(candidate)
    if clip:
        cell = cell.clamp(-clip, clip)
    return read.sigmoid() * _tanh(cell), cell


def gru_cell(inputs: Value, recurrent: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
    """inputs, recurrent: (rows, 3H). The cell state passes through."""
    x_reset, x_keep, x_candidate = inputs.chunk(3, 1)
    h_reset, h_keep, h_candidate = recurrent.chunk(3, 1)
    candidate = _tanh(x_candidate + (x_reset + h_reset).sigmoid() * h_candidate)
    return candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate), cell


CELLS: dict[str, Cell] = {"lstm": lstm_cell, "gru": gru_cell}
