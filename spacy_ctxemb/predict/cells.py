"""The formulas of recurrent cells.

Each is written once. It runs on torch tensors, and on ONNX symbols it builds a graph.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Value = Any  # A torch tensor, or an `onnx_graph.Symbol`.
# Takes the input term, the recurrent term and both states. Returns the new states.
CellFormula = Callable[[Value, Value, Value, Value], tuple[Value, Value]]
# Takes the input term, the hidden state and the cell state. Returns the new states.
Step = Callable[[Value, Value, Value], tuple[Value, Value]]
# Takes a weight, a bias, and whether the inputs lie in [-1, 1]. Returns a function that computes
# `inputs @ weight.T + bias`. Each kernel has its own.
Multiplier = Callable[[Tensor, Tensor | None, bool], Callable[[Value], Value]]


def _tanh(value: Value) -> Value:
    """On torch tensors this goes through the sigmoid, which is three times as fast as tanh."""
    return (value + value).sigmoid_().mul_(2).sub_(1) if isinstance(value, Tensor) else value.tanh()


def lstm_cell(
    inputs: Value, recurrent: Value, hidden: Value, cell: Value, clip: float | None = None
) -> tuple[Value, Value]:
    """One LSTM step. Returns the new hidden and cell states, each (rows, size).

    inputs, recurrent: (rows, 4 x size), the products with the input and with the hidden state.
    clip: the bound on the cell state, if it has one.
    """
    write, keep, candidate, read = (inputs + recurrent).chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * _tanh(candidate)
    if clip:
        cell = cell.clamp(-clip, clip)
    return read.sigmoid() * _tanh(cell), cell


def gru_cell(inputs: Value, recurrent: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
    """One GRU step. Returns the new hidden state, (rows, size), and `cell` unchanged.

    inputs, recurrent: (rows, 3 x size), the products with the input and with the hidden state.
    """
    x_reset, x_keep, x_candidate = inputs.chunk(3, 1)
    h_reset, h_keep, h_candidate = recurrent.chunk(3, 1)
    candidate = _tanh(x_candidate + (x_reset + h_reset).sigmoid() * h_candidate)
    return candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate), cell


CELLS: dict[str, CellFormula] = {"lstm": lstm_cell, "gru": gru_cell}
