"""The tag paths through a batch of sequences, and the Viterbi algorithm that finds the best.

This runs in NumPy on the host, whichever device computed the scores. Each step is tiny and waits
for the one before, so a GPU would spend its time on launching kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from .packing import Floats, Indices, Packing, bounded_groups, slices_of, starts_of

Doubles = NDArray[np.float64]
Moves = tuple[Doubles, Doubles, Doubles]  # The `transitions`, `start` and `end` of a lattice.

# A block of this many moves stays in the cache, and NumPy's BLAS starts no threads for it.
_MOVES_PER_BLOCK = 2**18
# Decoding keeps about ten float64 arrays of this size.
_SCORES_PER_LATTICE = 2**18


@dataclass(frozen=True)
class Lattice:
    """The scores of a linear-chain CRF for sequences that are laid end to end.

    A path gives each token of a sequence one tag. Its score is the sum of the scores along it,
    and -inf forbids a tag or a move.

    emissions: (tokens, tags), the score of each tag at each token.
    transitions: (tags, tags), the score of a move from the row's tag to the column's.
    start, end: (tags,), the scores of a sequence's first tag and of its last.
    lengths: (sequences,), none of them zero.
    """

    emissions: Doubles
    transitions: Doubles
    start: Doubles
    end: Doubles
    lengths: Indices

    @cached_property
    def packing(self) -> Packing:
        """The order of the tokens when all sequences advance together."""
        return Packing(self.lengths)

    @cached_property
    def firsts(self) -> Indices:
        """(sequences,): the place of each sequence's first token."""
        return starts_of(self.lengths)

    @cached_property
    def lasts(self) -> Indices:
        """(sequences,): the place of each sequence's last token."""
        return self.firsts + self.lengths - 1

    @cached_property
    def followers(self) -> Indices:
        """The places of all tokens that have another before them in their sequence."""
        return np.delete(np.arange(len(self.emissions)), self.firsts)

    def blocks(self, least_rows: int = 1) -> Iterator[tuple[slice, slice]]:
        """Pairs of packed rows, step by step: some tokens, and the tokens that follow them."""
        sizes = self.packing.sizes
        most_rows = max(least_rows, _MOVES_PER_BLOCK // self.transitions.size)
        steps = pairwise(accumulate(sizes, initial=0))
        for (earlier, later), rows in zip(steps, sizes[1:], strict=False):
            for start in range(0, rows, most_rows):
                stop = min(start + most_rows, rows)
                yield slice(earlier + start, earlier + stop), slice(later + start, later + stop)

    def path_scores(self, tags: Indices) -> Doubles:
        """(sequences,): the score of the path that `tags`, (tokens,), gives each sequence."""
        scores = self.emissions[np.arange(len(tags)), tags]
        scores[self.followers] += self.transitions[tags[self.followers - 1], tags[self.followers]]
        edges: Doubles = self.start[tags[self.firsts]] + self.end[tags[self.lasts]]
        return edges + np.add.reduceat(scores, self.firsts)

    @cached_property
    def _packed_prefixes(self) -> Doubles:
        best: Doubles = self.emissions[self.packing.pack[0]]
        best[: len(self.lengths)] += self.start
        for earlier, later in self.blocks():
            best[later] += (best[earlier, :, None] + self.transitions).max(axis=1)
        return best

    def best_prefixes(self) -> Doubles:
        """(tokens, tags): the score of the best path that reaches each token with each tag."""
        prefixes: Doubles = self._packed_prefixes[self.packing.unpack[0]]
        return prefixes

    def viterbi(self) -> Indices:
        """(tokens,): the tags of each sequence's best path."""
        best, into = self._packed_prefixes, np.ascontiguousarray(self.transitions.T)
        tags, stop = np.empty(len(best), np.int64), len(best)
        # Finding each choice again on the way back is cheaper than keeping a back-pointer for
        # every tag. `onward` holds the score of each tag's move into the rest of the path.
        onward = np.tile(self.end, (len(self.lengths), 1))
        for rows in reversed(self.packing.sizes):
            step, stop = slice(stop - rows, stop), stop - rows
            tags[step] = chosen = (best[step] + onward[:rows]).argmax(axis=1)
            onward[:rows] = into[chosen]
        path: Indices = tags[self.packing.unpack[0]]
        return path

    def gaps(self, tags: Indices, is_open: NDArray[np.bool_]) -> "Lattice":
        """The lattice of the tokens that are open, given that all others keep their `tags`.

        Each run of open tokens becomes a sequence. The moves into it and out of it are added to
        the emissions of its first and last token. Both arguments are (tokens,).
        """
        # One more tag stands for the edge of a sequence.
        edge = len(self.transitions)
        before, after = np.roll(tags, 1), np.roll(tags, -1)
        before[self.firsts], after[self.lasts] = edge, edge
        firsts = np.flatnonzero(is_open & ((before == edge) | ~np.roll(is_open, 1)))
        lasts = np.flatnonzero(is_open & ((after == edge) | ~np.roll(is_open, -1)))
        emissions, lengths = self.emissions[is_open], lasts - firsts + 1
        emissions[starts_of(lengths)] += np.vstack([self.transitions, self.start])[before[firsts]]
        emissions[lengths.cumsum() - 1] += np.vstack([self.transitions.T, self.end])[after[lasts]]
        return Lattice(emissions, self.transitions, np.zeros(edge), np.zeros(edge), lengths)


def lattices(emissions: Floats, moves: Moves, lengths: Indices) -> Iterator[Lattice]:
    """A batch's scores in groups of whole sequences, which bounds the memory of decoding."""
    groups = list(bounded_groups(lengths.tolist(), _SCORES_PER_LATTICE // emissions.shape[1]))
    for group, rows in zip(groups, slices_of(lengths[own].sum() for own in groups), strict=True):
        yield Lattice(emissions[rows].astype(np.float64), *moves, lengths[group])
