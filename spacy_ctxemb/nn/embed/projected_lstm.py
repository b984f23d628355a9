"""ELMo's recurrent layer: an LSTM with a projected, clipped state (Sak et al. 2014)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...predict.cells import Multiplier, Step, Value, lstm_cell
from ..lstm_autograd import Clips, double_candidate, lstm_recurrence
from ..matmul import linear


class ProjectedLSTM(nn.Module):
    """One layer in one direction, with its gates in torch's order.

    Its inputs and outputs have `width` columns. Without `projects`, `width` must equal
    `hidden_size`, and only the cell state is clipped.
    """

    initial_hidden: Tensor
    initial_cell: Tensor

    def __init__(self, width: int, hidden_size: int, clips: Clips, projects: bool) -> None:
        super().__init__()
        self.width, self.hidden_size, self.clips = width, hidden_size, clips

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

    def step_formula(self, multiplier: Multiplier) -> Step:
        """The function for one step at prediction, with `multiplier` for its matrix products."""
        widen = multiplier(self.weight_hh, None, self.weight_hr is None)
        project = None if self.weight_hr is None else multiplier(self.weight_hr, None, True)
        cell_clip, projection_clip = self.clips

        def step(inputs: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
            hidden, cell = lstm_cell(inputs, widen(hidden), hidden, cell, cell_clip)
            if project is not None:
                hidden = project(hidden)
                if projection_clip:
                    hidden = hidden.clamp(-projection_clip, projection_clip)
            return hidden, cell

        return step
