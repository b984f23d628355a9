"""The LSTM recurrence for training, with its gradient written out.

torch's LSTM multiplies by the input matrix at every position, and for a packed batch it records
several autograd nodes for each step. Here the caller supplies the input terms, from a table if
it can, and the whole recurrence is one node.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..predict.cells import Clips
from .matmul import autocast_kind, matmul, packed_product


def double_candidate(gates: Tensor) -> Tensor:
    """Double the third of four gate blocks along the first axis.

    As tanh(x) = 2 sigmoid(2x) - 1, one sigmoid then serves all gates, and torch's sigmoid is
    three times as fast as its tanh.
    """
    scale = gates.new_tensor([1.0, 1.0, 2.0, 1.0]).repeat_interleave(len(gates) // 4)
    return gates * scale.view(-1, *[1] * (gates.dim() - 1))


def lstm_recurrence(
    inputs: Tensor,
    weight: Tensor,
    sizes: Sequence[int],
    state: Tensor | Sequence[Tensor],
    bottleneck: Tensor | None = None,
    *,
    projection: Tensor | None = None,
    clips: Clips = Clips(),  # noqa: B008
) -> tuple[Tensor, Tensor]:
    """Run an LSTM of size H over a packed batch.

    inputs: (positions, 4H), the input terms with both biases, step by step. It is overwritten.
    weight: (4H, the size of what is fed back). It and `inputs` come from `double_candidate`.
    sizes: the number of rows in each step, never rising.
    state: the initial hidden and cell states, of `sizes[0]` rows. They get no gradient.
    bottleneck: (rank, H), applied to the hidden state before `weight`.
    projection: (P, H), which narrows the hidden state itself to P.

    Returns the hidden states, (positions, H or P), and the cell states, (positions, H). Only the
    hidden states have a gradient.
    """
    inputs = inputs.to(weight.dtype)  # In mixed precision, only the products use bfloat16.
    arguments = inputs, weight, bottleneck, projection, list(sizes), state, clips
    hiddens, cells = _Recurrence.apply(*arguments)  # type: ignore[no-untyped-call]
    return hiddens, cells


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bottleneck: Tensor | None,
        projection: Tensor | None,
        sizes: list[int],
        state: Tensor | Sequence[Tensor],
        clips: Clips,
    ) -> tuple[Tensor, Tensor]:
        # Each step turns its rows of `inputs` into the gates' activations, in place.
        gates, kind = inputs.data, autocast_kind(inputs)
        ctx.autocast = kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        hidden, cell = ctx.initial = state
        outputs, cells, squashed = (gates.new_empty(len(gates), cell.shape[1]) for _ in range(3))
        hiddens = outputs if projection is None else gates.new_empty(len(gates), len(projection))
        widen = packed_product(weight)
        narrow, project = (x if x is None else packed_product(x) for x in (bottleneck, projection))
        fed_backs = []
        steps = (torch.split(whole, sizes) for whole in (gates, outputs, hiddens, cells, squashed))
        for rows, step, output, new_hidden, new_cell, tanh_cell in zip(sizes, *steps, strict=True):
            fed_backs.append(narrow(hidden[:rows]) if narrow else hidden[:rows].contiguous())
            step.add_(widen(fed_backs[-1])).sigmoid_()
            write, keep, candidate, read = step.chunk(4, dim=1)
            cell = torch.mul(keep, cell[:rows], out=new_cell)
            # The candidate holds sigmoid(2x), so this adds write * tanh(x).
            cell.addcmul_(write, candidate, value=2).sub_(write)
            if clips.cell:
                cell.clamp_(-clips.cell, clips.cell)
            torch.add(cell, cell, out=tanh_cell).sigmoid_().mul_(2).sub_(1)
            hidden = torch.mul(read, tanh_cell, out=output)
            if project:
                hidden = new_hidden.copy_(project(output))
                if clips.projection:
                    hidden.clamp_(-clips.projection, clips.projection)
        ctx.sizes, ctx.gates, ctx.squashed, ctx.clips = sizes, gates, squashed, clips
        ctx.save_for_backward(
            weight, bottleneck, projection, torch.cat(fed_backs), outputs, hiddens, cells
        )
        ctx.mark_non_differentiable(cells)
        ctx.set_materialize_grads(False)
        return hiddens, cells

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hiddens: Tensor, _: None) -> tuple[Tensor | None, ...]:
        with torch.autocast(*ctx.autocast):
            return _Recurrence.differentiate(ctx, d_hiddens)

    @staticmethod
    def differentiate(ctx: Any, d_hiddens: Tensor) -> tuple[Tensor | None, ...]:
        weight, bottleneck, projection, fed_backs, outputs, hiddens, cells = ctx.saved_tensors
        sizes, gates, clips = ctx.sizes, ctx.gates, ctx.clips
        ctx.gates = None  # The gates are overwritten with their gradient, so no second pass works.
        d_hiddens = d_hiddens.clone(memory_format=torch.contiguous_format)
        # Entry t is the state before step t.
        hidden_steps = [ctx.initial[0], *hiddens.split(sizes)]
        cell_steps = [ctx.initial[1], *cells.split(sizes)]
        steps, squashed, d_steps = (x.split(sizes) for x in (gates, ctx.squashed, d_hiddens))
        d_cell_all = gates.new_zeros(sizes[0], cells.shape[1])
        d_gates_all = gates.new_empty(sizes[0], gates.shape[1])
        unwiden, d_narrowed = packed_product(weight.t()), []
        unnarrow, unproject = (
            x if x is None else packed_product(x.t()) for x in (bottleneck, projection)
        )
        for t in reversed(range(len(sizes))):
            rows, step, d_output = sizes[t], steps[t], d_steps[t]
            write, keep, candidate, read = step.chunk(4, dim=1)
            d_gates, d_cell = d_gates_all[:rows], d_cell_all[:rows]
            d_write, d_keep, d_candidate, d_read = d_gates.chunk(4, dim=1)
            if unproject:
                _stop_at_bound(d_output, hidden_steps[t + 1], clips.projection)
                d_output = unproject(d_output)
            torch.mul(d_output, squashed[t], out=d_read)
            d_cell.add_(torch.ops.aten.tanh_backward(d_output.mul_(read), squashed[t]))
            _stop_at_bound(d_cell, cell_steps[t + 1], clips.cell)
            torch.mul(d_cell, cell_steps[t][:rows], out=d_keep)
            torch.mul(d_cell, write, out=d_candidate).mul_(2)
            torch.mul(d_cell, candidate, out=d_write).mul_(2).sub_(d_cell)
            d_cell.mul_(keep)
            torch.ops.aten.sigmoid_backward.grad_input(d_gates, step, grad_input=step)
            d_earlier = unwiden(step)
            if unnarrow:
                d_narrowed.append(d_earlier)
                d_earlier = unnarrow(d_earlier)
            if t:
                d_steps[t - 1][:rows].add_(d_earlier)
        d_bottleneck = d_projection = None
        if unnarrow:
            earlier = torch.cat([x[:rows] for x, rows in zip(hidden_steps, sizes, strict=False)])
            d_bottleneck = matmul(torch.cat(d_narrowed[::-1]).t(), earlier)
        if unproject:
            d_projection = matmul(d_hiddens.t(), outputs)
        return gates, matmul(gates.t(), fed_backs), d_bottleneck, d_projection, None, None, None


def _stop_at_bound(gradient: Tensor, clipped: Tensor, bound: float | None) -> None:
    """Zero the gradient, in place, of every value that was clipped."""
    if bound:
        torch.ops.aten.hardtanh_backward.grad_input(
            gradient, clipped, -bound, bound, grad_input=gradient
        )
