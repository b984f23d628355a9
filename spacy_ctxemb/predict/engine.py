"""The engine that runs a language model's recurrent layer on a CPU at prediction.

It decides which sequence each row of the batch reads at each step. The arithmetic of the steps
is in `cells`.
"""

from functools import cached_property

import numpy as np

from .cells import Cell, Steps, make_steps
from .packing import Floats, Indices
from .products import PackedLinear

# With more rows than this, a product gets no faster, and a step's arrays leave the cache.
_MOST_ROWS = 128
_LEAST_ROWS = 32
_POSITIONS_PER_CALL = 1024
# Shared prefixes are looked for in batches of at least this many sequences, and only for as
# long as at most this share of them is distinct.
_LEAST_TO_SHARE, _MOST_DISTINCT = 8, 0.85
_UNWANTED = -1

States = list[Floats]  # The hidden states, then the cell states.


class RecurrentEngine:
    """Runs one layer over sequences of any lengths. Many threads may share it.

    The batch has a fixed number of rows. When a sequence ends, its row starts the longest
    sequence still waiting, so the batch is not padded to its longest sequence. There are just
    enough rows for all to end at about the same time. A long sequence that ran on alone would
    load the whole matrix at each step for the sake of one row.
    """

    def __init__(self, cell: Cell, precision: str, threads: int) -> None:
        self._cell, self._precision, self._threads = cell, precision, threads
        self._steps = make_steps(cell, precision, threads)
        self._start = cell.start or [np.zeros((1, n), np.float32) for n in (cell.width, cell.size)]

    @cached_property
    def input_terms(self) -> PackedLinear:
        """The function from the layer's inputs to their terms, (rows, gates)."""
        cell = self._cell
        return PackedLinear(cell.input_weight, cell.input_bias, self._precision, self._threads)

    def run(
        self,
        terms: Floats,
        ids: Indices,
        lengths: Indices,
        *,
        wanted: Indices | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """Returns the hidden states at the `wanted` positions, as (wanted, width).

        terms: (entries, gates), a table of `input_terms`.
        ids: (positions,), the entry for each position of the sequences, laid end to end.
        lengths: (sequences,), none of them zero.
        wanted: distinct positions, in any order. The default is all of them.
        out: where to write the result.
        """
        wanted = np.arange(len(ids)) if wanted is None else wanted
        out = np.empty((len(wanted), self._cell.width), np.float32) if out is None else out
        run, states = _Run(self._steps, terms, ids, wanted, out), list(self._start)
        ends = np.cumsum(lengths)
        begins, which = ends - lengths, np.zeros(len(lengths), np.int64)
        if len(terms) < len(ids) and len(lengths) >= _LEAST_TO_SHARE:
            begins, ends, states, which = run.read_prefixes(begins, ends, states)
        if len(begins):
            run.read_to_the_end(begins, ends, states, which)
        return out


class _Run:
    """One call's inputs and output. They are kept here so that the engine has no state."""

    def __init__(
        self, steps: Steps, terms: Floats, ids: Indices, wanted: Indices, out: Floats
    ) -> None:
        self._steps, self._terms, self._ids, self._out = steps, terms, ids, out
        # For each position, the row of `out` that gets its state.
        self._destinations = np.full(len(ids), _UNWANTED)
        self._destinations[wanted] = np.arange(len(wanted))

    def read_prefixes(
        self, begins: Indices, ends: Indices, states: States
    ) -> tuple[Indices, Indices, States, Indices]:
        """Read each distinct beginning once, for as long as many sequences share theirs.

        Returns where the unread part of each sequence begins and ends, the states reached, and
        which of those states each sequence is in.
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
            kept = targets != _UNWANTED
            self._out[targets[kept]] = hidden[merged[kept]]
            going = begins + 1 < ends
            begins, ends, which = begins[going] + 1, ends[going], merged[going]
        return begins, ends, states, which

    def read_to_the_end(
        self, begins: Indices, ends: Indices, states: States, which: Indices
    ) -> None:
        """Read each sequence from the state that `which` picks. A call ends when a row does."""
        lengths = ends - begins
        order = np.argsort(-lengths, kind="stable")
        begins, ends, which = begins[order], ends[order], which[order]
        enough = int(np.ceil(lengths.sum() / lengths.max()))
        started = min(len(lengths), _MOST_ROWS, max(enough, _LEAST_ROWS))
        position, end = begins[:started].copy(), ends[:started].copy()
        hidden, cell = (state[which[:started]] for state in states)
        while len(position):
            steps = min((end - position).min(), _POSITIONS_PER_CALL // len(position))
            read = position + np.arange(steps)[:, None]
            hidden, cell, hiddens = self._steps(self._terms, self._ids[read], hidden, cell)
            targets = self._destinations[read]
            kept = targets != _UNWANTED
            self._out[targets[kept]] = hiddens[kept]
            position += steps

            finished = np.flatnonzero(position == end)
            refilled = finished[: len(lengths) - started]
            if len(refilled):
                waiting = slice(started, started + len(refilled))
                started = waiting.stop
                position[refilled], end[refilled] = begins[waiting], ends[waiting]
                hidden[refilled], cell[refilled] = (state[which[waiting]] for state in states)
            if len(refilled) < len(finished):
                going = position < end
                position, end = position[going], end[going]
                hidden, cell = hidden[going], cell[going]
