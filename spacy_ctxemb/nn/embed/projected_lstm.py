"""ELMo's recurrent layer: an LSTM with a projected, clipped state (Sak et al. 2014)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...predict.cells import Cell, Clips
from ..lstm_autograd import double_candidate, lstm_recurrence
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
        own = {name: weight.detach().numpy() for name, weight in self.named_parameters()}
        weights = own["weight_ih"], own["bias"], own["weight_hh"]
        return Cell(*weights, projection=own.get("weight_hr"), clips=self.clips)
