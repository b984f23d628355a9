"""The LSTM recurrence for training on a CPU, with its gradient written out.

torch's LSTM multiplies by the input matrix at every position, and builds a graph node per
step for packed batches. Here the caller supplies the input term, from a table if it can.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def double_candidate(gates: Tensor) -> Tensor:
    """Double the third of four gate blocks along the first axis.

    As tanh(x) = 2 sigmoid(2x) - 1, one sigmoid then serves all gates, and torch's sigmoid is
    three times as fast as its tanh.
    """
    scale = gates.new_tensor([1.0, 1.0, 2.0, 1.0]).repeat_interleave(len(gates) // 4)
    return gates * scale.view(-1, *[1] * (gates.dim() - 1))


def lstm_recurrence(
    inputs: Tensor, weight: Tensor, bottleneck: Tensor | None, sizes: Sequence[int], state: Tensor
) -> tuple[Tensor, Tensor]:
    """Run an LSTM over a packed batch.

    inputs: (positions, 4H), the input term with both biases, step by step. It is overwritten.
    weight: (4H, H or rank). Both it and `inputs` have been through `double_candidate`.
    bottleneck: (rank, H), applied to the hidden state before `weight`.
    sizes: the number of rows in each step, never rising.
    state: (2, sizes[0], H), the initial hidden and cell states, which get no gradient.
    Returns the hidden and cell states, each (positions, H). Only the first has a gradient.
    """
    return _Recurrence.apply(inputs, weight, bottleneck, list(sizes), state)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bottleneck: Tensor | None,
        sizes: list[int],
        state: Tensor,
    ) -> tuple[Tensor, Tensor]:
        gates = inputs.data
        hidden, cell = ctx.initial = state
        hiddens, cells, squashed = (gates.new_empty(len(gates), cell.shape[1]) for _ in range(3))
        transposed = weight.t().contiguous()
        narrowing = None if bottleneck is None else bottleneck.t().contiguous()
        ctx.fed_back = []
        steps = (whole.split(sizes) for whole in (gates, hiddens, cells, squashed))
        for rows, step, new_hidden, new_cell, tanh_cell in zip(sizes, *steps, strict=True):
            fed_back = hidden[:rows] if narrowing is None else hidden[:rows] @ narrowing
            # Detached, or the graph would hold its own output and never be freed.
            ctx.fed_back.append(fed_back.data)
            step.addmm_(fed_back, transposed).sigmoid_()
            write, keep, candidate, read = step.chunk(4, dim=1)
            cell = torch.mul(keep, cell[:rows], out=new_cell)
            cell.addcmul_(write, candidate, value=2).sub_(write)
            torch.add(cell, cell, out=tanh_cell).sigmoid_().mul_(2).sub_(1)
            hidden = torch.mul(read, tanh_cell, out=new_hidden)
        ctx.sizes, ctx.gates, ctx.squashed = sizes, gates, squashed
        ctx.save_for_backward(weight, bottleneck, hiddens, cells)
        ctx.mark_non_differentiable(cells)
        ctx.set_materialize_grads(False)
        return hiddens, cells

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hiddens: Tensor, _: None) -> tuple[Tensor | None, ...]:
        weight, bottleneck, hiddens, cells = ctx.saved_tensors
        sizes, gates = ctx.sizes, ctx.gates
        ctx.gates = None  # It becomes the gradient, so a second pass must fail.
        earlier_hiddens = [ctx.initial[0], *hiddens.split(sizes)]
        earlier_cells = [ctx.initial[1], *cells.split(sizes)]
        steps, squashed = gates.split(sizes), ctx.squashed.split(sizes)
        d_outputs = d_hiddens.split(sizes)
        d_hidden_all, d_cell_all = gates.new_zeros(2, sizes[0], cells.shape[1])
        d_weight = torch.zeros_like(weight)
        d_bottleneck = None if bottleneck is None else torch.zeros_like(bottleneck)
        d_gates_all = gates.new_empty(sizes[0], gates.shape[1])
        for t in reversed(range(len(sizes))):
            rows, step = sizes[t], steps[t]
            write, keep, candidate, read = step.chunk(4, dim=1)
            d_gates, d_cell = d_gates_all[:rows], d_cell_all[:rows]
            d_write, d_keep, d_candidate, d_read = d_gates.chunk(4, dim=1)
            d_hidden = d_hidden_all[:rows].add_(d_outputs[t])
            torch.mul(d_hidden, squashed[t], out=d_read)
            d_cell.add_(torch.ops.aten.tanh_backward(d_hidden.mul_(read), squashed[t]))
            torch.mul(d_cell, earlier_cells[t][:rows], out=d_keep)
            torch.mul(d_cell, write, out=d_candidate).mul_(2)
            torch.mul(d_cell, candidate, out=d_write).mul_(2).sub_(d_cell)
            d_cell.mul_(keep)
            torch.ops.aten.sigmoid_backward.grad_input(d_gates, step, grad_input=step)
            d_weight.addmm_(step.t(), ctx.fed_back[t])
            if d_bottleneck is None:
                torch.mm(step, weight, out=d_hidden)
            else:
                d_fed_back = step @ weight
                d_bottleneck.addmm_(d_fed_back.t(), earlier_hiddens[t][:rows])
                torch.mm(d_fed_back, bottleneck, out=d_hidden)
        return gates, d_weight, d_bottleneck, None, None
