"""The inference engine for recurrent layers on a CPU: no padding, and no state kept in vain."""

import numpy as np

from .kernels import Floats, make_steps
from .packing import Indices, starts_of
from .recurrent import RecurrentLayer

# Past this many rows a product gets no faster, and a step's arrays leave the cache.
_MOST_ROWS = 128
_LEAST_ROWS = 32
_POSITIONS_PER_CALL = 1024


class RecurrentEngine:
    """Runs one layer over sequences of any lengths.

    Each row of the batch reads one sequence after another, the longest first. There are just
    enough rows for all to end together, so that no long sequence is left to run on its own,
    where each step would load the whole matrix for one row.
    """

    def __init__(self, layer: RecurrentLayer, precision: str, threads: int) -> None:
        self._steps = make_steps(layer, precision, threads)
        self._width = layer.hidden_size

    def run(
        self,
        terms: Floats,
        ids: Indices,
        lengths: Indices,
        *,
        wanted: Indices | None = None,
        initial: Floats | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """The hidden states at the `wanted` positions (default: all), as (wanted, H).

        terms: (entries, gates), input terms with `kernels.input_bias` added.
        ids: the entry for each position of the sequences, laid end to end. None is empty.
        wanted: distinct positions. initial: (2, 1, H); zeros by default.
        """
        wanted = np.arange(len(ids)) if wanted is None else wanted
        out = np.empty((len(wanted), self._width), np.float32) if out is None else out
        initial = np.zeros((2, 1, self._width), np.float32) if initial is None else initial
        destinations = np.full(len(ids), -1)
        destinations[wanted] = np.arange(len(wanted))

        order = np.argsort(-lengths, kind="stable")
        begins = starts_of(lengths)[order]
        ends = begins + lengths[order]
        enough = -(-len(ids) // int(lengths.max()))
        started = min(len(lengths), _MOST_ROWS, max(enough, _LEAST_ROWS))
        position, end = begins[:started].copy(), ends[:started].copy()
        hidden, cell = initial.repeat(started, axis=1)
        while len(position):
            steps = min(int((end - position).min()), _POSITIONS_PER_CALL // len(position))
            read = position + np.arange(steps)[:, None]
            hidden, cell, hiddens = self._steps(terms, ids[read], hidden, cell)
            targets = destinations[read]
            kept = targets >= 0
            out[targets[kept]] = hiddens[kept]
            position += steps

            finished = np.flatnonzero(position == end)
            refilled = finished[: len(lengths) - started]
            if len(refilled):
                waiting = slice(started, started + len(refilled))
                position[refilled], end[refilled] = begins[waiting], ends[waiting]
                hidden[refilled], cell[refilled] = initial
                started = waiting.stop
            if len(refilled) < len(finished):
                going = position < end
                position, end, hidden, cell = (
                    position[going],
                    end[going],
                    hidden[going],
                    cell[going],
                )
        return out
