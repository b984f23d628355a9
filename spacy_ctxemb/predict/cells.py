"""The arithmetic of recurrent steps on a CPU: a cell's formula, and the kernels that repeat it.

The formula is written once. On ONNX symbols it builds a graph, and it also runs on torch's tensors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from thinc.compat import has_torch

from ..io.extras import torch
from .onnx_graph import Graph, Session, Symbol
from .packing import Floats, Indices
from .products import product
from .weights import Weights

GATES = {"lstm": 4, "gru": 3}
# A smaller matrix stays in the processor's cache, so it loads no faster in half precision.
_LEAST_FOR_HALF_KERNEL = 2**21

Value = Any  # An `onnx_graph.Symbol`, or a torch tensor.
# Takes the input term, the hidden state and the cell state. Returns the new states.
Step = Callable[[Value, Value, Value], tuple[Value, Value]]
# Takes a weight, a bias, and whether the inputs lie in [-1, 1]. Returns a function that computes
# `inputs @ weight.T + bias`. Each kernel has its own.
Multiplier = Callable[[Floats, Floats | None, bool], Callable[[Value], Value]]
# Advances every row of a batch by the same number of steps. It takes a table of input terms,
# (entries, gates); the entry for each step and row, (steps, rows); and the hidden and cell states,
# (rows, size). It returns the new states, and the hidden states of all steps, (steps, rows, width).
Steps = Callable[[Floats, Indices, Floats, Floats], list[Floats]]


class Clips(NamedTuple):
    """The bounds on an LSTM's cell state and on its projected hidden state."""

    cell: float | None = None
    projection: float | None = None


@dataclass(frozen=True)
class Cell:
    """The weights of an LSTM or a GRU in one direction, with its gates in torch's order.

    input_bias: the biases that can be added to the input term in advance.
    recurrent_bias: a GRU's other bias, which its reset gate multiplies. An LSTM has none.
    bottleneck: narrows the hidden state before `recurrent_weight` reads it.
    projection: narrows the hidden state itself, as in ELMo.
    start: the hidden and the cell state before a sequence, one row each. The default is zeros.
    """

    input_weight: Floats
    input_bias: Floats
    recurrent_weight: Floats
    recurrent_bias: Floats | None = None
    bottleneck: Floats | None = None
    projection: Floats | None = None
    clips: Clips = Clips()  # noqa: RUF009
    start: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, weights: Weights, kind: str = "lstm") -> "Cell":
        """The cell of a `RecurrentLayer`. kind: "lstm" or "gru"."""
        bias, recurrent_bias = weights["bias_ih"], weights.get("bias_hh")
        if kind == "lstm":
            bias, recurrent_bias = bias + recurrent_bias, None
        bottleneck = weights.get("bottleneck")
        return cls(weights["weight_ih"], bias, weights["weight_hh"], recurrent_bias, bottleneck)

    @property
    def size(self) -> int:
        """The size of the cell state."""
        return len(self.input_bias) // GATES["lstm" if self.recurrent_bias is None else "gru"]

    @property
    def width(self) -> int:
        """The size of the hidden state."""
        return self.size if self.projection is None else len(self.projection)

    def formula(self, multiplier: Multiplier) -> Step:
        """The function for one step, with `multiplier` for its matrix products."""
        narrow = None if self.bottleneck is None else multiplier(self.bottleneck, None, True)
        project = None if self.projection is None else multiplier(self.projection, None, True)
        widen = multiplier(self.recurrent_weight, self.recurrent_bias, not (narrow or project))

        def step(inputs: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
            recurrent = widen(narrow(hidden) if narrow else hidden)
            if self.recurrent_bias is not None:
                return _gru(inputs, recurrent, hidden), cell
            write, keep, candidate, read = (inputs + recurrent).chunk(4, 1)
            cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
            cell = _clip(cell, self.clips.cell)
            hidden = read.sigmoid() * cell.tanh()
            return _clip(project(hidden), self.clips.projection) if project else hidden, cell

        return step


def _gru(inputs: Value, recurrent: Value, hidden: Value) -> Value:
    x_reset, x_keep, x_candidate = inputs.chunk(3, 1)
    h_reset, h_keep, h_candidate = recurrent.chunk(3, 1)
    candidate = (x_candidate + (x_reset + h_reset).sigmoid() * h_candidate).tanh()
    return candidate + (x_keep + h_keep).sigmoid() * (hidden - candidate)


def _clip(value: Value, bound: float | None) -> Value:
    return value.clamp(-bound, bound) if bound else value


def make_steps(cell: Cell, precision: str, threads: int) -> Steps:
    """Pack a cell's weights into a kernel for "float32", "float16" or "int8".

    "float16" rounds the weights, and multiplies in float32. Only torch has a kernel that also reads
    them in half of the time. Without it, the result is the same and the speed is that of float32.
    """
    is_large = cell.recurrent_weight.size >= _LEAST_FOR_HALF_KERNEL
    if precision == "float16" and is_large and _has_half_kernel():
        return partial(_torch_steps, cell.formula(_half_product))
    graph = Graph()
    terms, ids = graph.input(2), graph.input(2, np.int64)
    states = [graph.input(2), graph.input(2)]
    return Session(graph, scan([cell], precision, terms, [ids], states), threads)


def scan(
    cells: Sequence[Cell], precision: str, terms: Symbol, ids: list[Symbol], states: list[Symbol]
) -> list[Symbol]:
    """Add the `Steps` of some cells to a graph, as one loop, which holds no Python lock.

    Each cell has one of `ids` and two of `states`. Returns the new `states`, and then each cell's
    hidden states of all steps.
    """

    def multiplier(weight: Floats, bias: Floats | None, bounded: bool) -> Callable[[Value], Value]:
        weight = weight.astype(np.float16) if precision == "float16" else weight
        return lambda inputs: product(inputs, weight, bias, precision, bounded=bounded)

    body, new_states = Graph(terms.graph), list[Symbol]()
    old_states = [(body.input(2), body.input(2)) for _ in cells]
    for cell, old in zip(cells, old_states, strict=True):
        inputs = body.apply("Gather", terms, body.input(1, np.int64))
        new_states += cell.formula(multiplier)(inputs, *old)
        if cell.recurrent_bias is not None:  # ONNX lets no input be an output as it is.
            new_states[-1] = body.apply("Identity", new_states[-1])
    outputs = [*new_states, *(body.apply("Identity", hidden) for hidden in new_states[::2])]
    loop = {"body": body.finish(outputs), "num_scan_inputs": len(ids)}
    return terms.graph.apply_many("Scan", states + ids, len(outputs), **loop)


@cache
def _has_half_kernel() -> bool:
    try:
        return has_torch and bool(_half_product(np.ones((1, 1), "f"), None, True)(torch.ones(1, 1)))
    except (AttributeError, RuntimeError):  # This build of torch has no FBGEMM.
        return False


def _half_product(weight: Floats, bias: Floats | None, bounded: bool) -> Callable[[Value], Value]:
    operators, own_bias = torch.ops.quantized, None if bias is None else torch.tensor(bias)
    packed = operators.linear_prepack_fp16(torch.tensor(weight), own_bias)
    return lambda inputs: operators.linear_dynamic_fp16(inputs, packed)


def _torch_steps(
    step: Step, terms: Floats, ids: Indices, hidden: Floats, cell: Floats
) -> list[Floats]:
    state, hiddens = (torch.tensor(hidden), torch.tensor(cell)), []
    for step_ids in ids:
        state = step(torch.from_numpy(terms[step_ids]), *state)
        hiddens.append(state[0])
    return [state[0].numpy(), state[1].numpy(), torch.stack(hiddens).numpy()]
