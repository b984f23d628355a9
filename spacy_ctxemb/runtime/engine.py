"""The inference engine for recurrent layers on a CPU: no padding, and no state kept in vain."""

from collections.abc import Sequence

import numpy as np

from .kernels import Steppable, Steps, make_steps
from .packing import Floats, Indices

# Past this many rows a product gets no faster, and a step's arrays leave the cache.
_MOST_ROWS = 128
_LEAST_ROWS = 32
_POSITIONS_PER_CALL = 1024
# Prefixes are merged in batches of this many sequences, while at most this share is distinct.
_LEAST_TO_SHARE, _MOST_DISTINCT = 8, 0.85

States = list[Floats]  # Hidden, then cell.


class RecurrentEngine:
    """Runs one layer over sequences of any lengths.

    Each row of the batch reads one sequence after another, the longest first. There are just
    enough rows for all to end together, so that no long sequence is left to run on its own,
    where each step would load the whole matrix for one row.
    """

    def __init__(self, layer: Steppable, precision: str, threads: int) -> None:
        self._steps = make_steps(layer, precision, threads)
        self._width = layer.width
        self._zeros = [np.zeros((1, size), np.float32) for size in (layer.width, layer.hidden_size)]

    def run(
        self,
        terms: Floats,
        ids: Indices,
        lengths: Indices,
        *,
        wanted: Indices | None = None,
        initial: Sequence[Floats] | Floats | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """The hidden states at the `wanted` positions (default: all), as (wanted, H).

        terms: (entries, gates), input terms with their bias added.
        ids: the entry for each position of the sequences, laid end to end. None is empty.
        wanted: distinct positions. initial: one row of hidden and of cell state; or zeros.
        """
        wanted = np.arange(len(ids)) if wanted is None else wanted
        out = np.empty((len(wanted), self._width), np.float32) if out is None else out
        states = list(self._zeros if initial is None else initial)
        run = _Run(self._steps, terms, ids, wanted, out)
        ends = np.cumsum(lengths)
        begins, which = ends - lengths, np.zeros(len(lengths), np.int64)
        if len(terms) < len(ids) and len(lengths) >= _LEAST_TO_SHARE:
            begins, ends, states, which = run.read_prefixes(begins, ends, states)
        if len(begins):
            run.read_to_the_end(begins, ends, states, which)
        return out


class _Run:
    """One call's inputs and output. The engine itself holds no state, so threads can share it."""

    def __init__(
        self, steps: Steps, terms: Floats, ids: Indices, wanted: Indices, out: Floats
    ) -> None:
        self._steps, self._terms, self._ids, self._out = steps, terms, ids, out
        self._destinations = np.full(len(ids), -1)
        self._destinations[wanted] = np.arange(len(wanted))

    def read_prefixes(
        self, begins: Indices, ends: Indices, states: States
    ) -> tuple[Indices, Indices, States, Indices]:
        """Read each distinct beginning once, for as long as many sequences share theirs.

        Returns what is left of the sequences, the states reached, and which one each is in.
        """
        which = np.zeros(len(begins), np.int64)
        while len(begins):
            keys = which * len(self._terms) + self._ids[begins]
            _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
            if len(firsts) > _MOST_DISTINCT * len(begins):
                break
            hidden, cell = states = [state[which[firsts]] for state in states]
            for start in range(0, len(firsts), _MOST_ROWS):
                rows = slice(start, start + _MOST_ROWS)
                step_ids = self._ids[begins[None, firsts[rows]]]
                stepped = self._steps(self._terms, step_ids, hidden[rows], cell[rows])
                hidden[rows], cell[rows] = stepped[:2]
            targets = self._destinations[begins]
            self._out[targets[targets >= 0]] = hidden[merged[targets >= 0]]
            going = begins + 1 < ends
            begins, ends, which = begins[going] + 1, ends[going], merged[going]
        return begins, ends, states, which

    def read_to_the_end(
        self, begins: Indices, ends: Indices, states: States, which: Indices
    ) -> None:
        lengths = ends - begins
        order = np.argsort(-lengths, kind="stable")
        begins, ends, which = begins[order], ends[order], which[order]
        enough = int(np.ceil(lengths.sum() / lengths.max()))
        started = min(len(lengths), _MOST_ROWS, max(enough, _LEAST_ROWS))
        position, end = begins[:started].copy(), ends[:started].copy()
        hidden, cell = (state[which[:started]] for state in states)
        while len(position):
            steps = min(int((end - position).min()), _POSITIONS_PER_CALL // len(position))
            read = position + np.arange(steps)[:, None]
            hidden, cell, hiddens = self._steps(self._terms, self._ids[read], hidden, cell)
            targets = self._destinations[read]
            kept = targets >= 0
            self._out[targets[kept]] = hiddens[kept]
            position += steps

            finished = np.flatnonzero(position == end)
            refilled = finished[: len(lengths) - started]
            if len(refilled):
                waiting = slice(started, started := started + len(refilled))
                position[refilled], end[refilled] = begins[waiting], ends[waiting]
                hidden[refilled], cell[refilled] = (state[which[waiting]] for state in states)
            if len(refilled) < len(finished):
                going = position < end
                position, end = position[going], end[going]
                hidden, cell = hidden[going], cell[going]
