"""The formulas of recurrent cells. They run on torch tensors, and trace into ONNX graphs."""

from collections.abc import Callable
from typing import Any

Value = Any  # A torch tensor, or an `onnx_graph.Symbol`.
Cell = Callable[[Value, Value, Value, Value], tuple[Value, Value]]


def lstm_cell(inputs: Value, recurrent: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
    """inputs, recurrent: (rows, 4H), the two affine terms. Returns the new hidden and cell."""
    write, keep, candidate, read = (inputs + recurrent).chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    return read.sigmoid() * cell.tanh(), cell


def gru_cell(inputs: Value, recurrent: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
    """inputs, recurrent: (rows, 3H). The cell state passes through."""
    x_reset, x_keep, x_candidate = inputs.chunk(3, 1)
    h_reset, h_keep, h_candidate = recurrent.chunk(3, 1)
    candidate = (x_candidate + (x_reset + h_reset).sigmoid() * h_candidate).tanh()
    return candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate), cell


CELLS: dict[str, Cell] = {"lstm": lstm_cell, "gru": gru_cell}
