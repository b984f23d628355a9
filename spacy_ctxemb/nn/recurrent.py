"""Recurrent layers that read in one direction, as they are stored and trained."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..predict.cells import GATES, Cell, Clips
from .cudnn import exact_float32, recurrent_dtype
from .lstm_autograd import double_candidate, lstm_recurrence
from .matmul import autocast_kind, linear

_MOST_STEPS = 16_384  # cuDNN refuses more than 65,535 steps in one call.


class RecurrentLayer(nn.Module):
    """An LSTM or GRU layer of size H, with its gates in torch's order.

    With a `rank`, the recurrent matrix is the product `weight_hh @ bottleneck`, which takes a
    fraction of the arithmetic. A state is (2, rows, H): the hidden state, then the cell state,
    which a GRU ignores.
    """

    def __init__(
        self, input_size: int, hidden_size: int, cell: str = "lstm", rank: int | None = None
    ) -> None:
        super().__init__()
        self.cell, self.hidden_size = cell, hidden_size
        gates, bound = GATES[cell] * hidden_size, hidden_size**-0.5

        def parameter(*shape: int, gain: float = 1.0) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-gain * bound, gain * bound))

        self.weight_ih = parameter(gates, input_size)
        self.weight_hh = parameter(gates, rank or hidden_size)
        self.bottleneck = parameter(rank, hidden_size, gain=3.0) if rank else None
        self.bias_ih = parameter(gates)
        self.bias_hh = parameter(gates)

    def recurrent_matrix(self) -> Tensor:
        """(gates, H): the whole recurrent matrix, multiplied out if it has a rank."""
        return self.weight_hh if self.bottleneck is None else self.weight_hh @ self.bottleneck

    def forward(
        self, inputs: Tensor, ids: Tensor | None, sizes: Sequence[int], state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Read a packed batch, with gradients.

        inputs: (positions, input_size) in packed order. With `ids`, it is a table instead.
        ids: (positions,), the row of that table for each position, or None.
        sizes: the number of rows in each step, never rising.
        state: (2, sizes[0], H), the state to start from.

        Returns the hidden states, (positions, H), and the detached state of the last step's rows.
        """
        if self.cell == "lstm" and inputs.device.type == "cpu":
            bias = double_candidate(self.bias_ih + self.bias_hh)
            terms = linear(inputs, double_candidate(self.weight_ih), bias)
            if ids is not None:
                terms = functional.embedding(ids, terms)
            weight = double_candidate(self.weight_hh)
            hiddens, cells = lstm_recurrence(terms, weight, sizes, state, self.bottleneck)
            return hiddens, torch.stack([hiddens.detach()[-sizes[-1] :], cells[-sizes[-1] :]])
        return self.run_native(inputs if ids is None else inputs[ids], sizes, state)

    def run_native(
        self, inputs: Tensor, sizes: Sequence[int], state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same as `forward` without `ids`, through torch's own operator: on a GPU, cuDNN."""
        weights = [self.weight_ih, self.recurrent_matrix(), self.bias_ih, self.bias_hh]
        dtype, learns = recurrent_dtype(self.weight_ih), torch.is_grad_enabled()
        # cuDNN wants its weights as views of one buffer.
        flat = torch.cat([weight.flatten().to(dtype) for weight in weights])
        parts = torch.split(flat, [weight.numel() for weight in weights])
        views = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
        options = (True, 1, 0.0, learns, False)  # Biases, layers, dropout, training, both ways.
        # Training keeps torch's own setting, since its backward pass runs outside this call.
        exactly = nullcontext() if learns or inputs.is_cpu else exact_float32
        outputs = []
        with exactly, torch.autocast(autocast_kind(inputs), enabled=False):
            for start in range(0, len(sizes), _MOST_STEPS):
                own = sizes[start : start + _MOST_STEPS]
                x, inputs = inputs[: sum(own)].to(dtype), inputs[sum(own) :]
                steps = torch.tensor(own, device="cpu")
                hidden, cell = torch.split(state[:, : own[0]].to(dtype).contiguous(), 1)
                if self.cell == "lstm":
                    hiddens, hidden, cell = torch.lstm(x, steps, (hidden, cell), views, *options)
                else:
                    hiddens, hidden = torch.gru(x, steps, hidden, views, *options)
                state = torch.cat([hidden, cell])
                outputs.append(hiddens)
        hiddens = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return hiddens, state.detach()[:, : sizes[-1]]


class ProjectedLSTM(nn.Module):
    """ELMo's layer: an LSTM with a projected, clipped state (Sak et al. 2014).

    Its inputs and outputs have `width` columns. Without `projects`, `width` must equal
    `hidden_size`, and only the cell state is clipped.
    """

    initial_hidden: Tensor
    initial_cell: Tensor

    def __init__(self, width: int, hidden_size: int, clips: Clips, projects: bool) -> None:
        super().__init__()
        self.clips = clips

        def parameter(rows: int, columns: int) -> nn.Parameter:
            bound = (3 / columns) ** 0.5
            return nn.Parameter(torch.empty(rows, columns).uniform_(-bound, bound))

        self.weight_ih = parameter(4 * hidden_size, width)
        self.weight_hh = parameter(4 * hidden_size, width)
        self.weight_hr = parameter(width, hidden_size) if projects else None
        self.bias = nn.Parameter(torch.zeros(4 * hidden_size))
        self.register_buffer("initial_hidden", torch.zeros(1, width))
        self.register_buffer("initial_cell", torch.zeros(1, hidden_size))

    def forward(self, inputs: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Read `inputs`, (positions, width) in packed order, from the initial state.

        Returns all hidden states, (positions, width), and cell states, (positions, hidden_size).
        """
        terms = linear(inputs, double_candidate(self.weight_ih), double_candidate(self.bias))
        state = self.initial_hidden.expand(sizes[0], -1), self.initial_cell.expand(sizes[0], -1)
        return lstm_recurrence(
            terms,
            double_candidate(self.weight_hh),
            sizes,
            state,
            projection=self.weight_hr,
            clips=self.clips,
        )

    def as_cell(self) -> Cell:
        """The weights for prediction on a CPU."""
        own = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        weights = own["weight_ih"], own["bias"], own["weight_hh"]
        start = own["initial_hidden"], own["initial_cell"]
        return Cell(*weights, projection=own.get("weight_hr"), clips=self.clips, start=start)
