"""The probabilities that a CRF gives to tags and spans, by the forward-backward algorithm."""

import math

import numpy as np

from ..io.extras import torch
from .lattice import Doubles, Lattice
from .packing import Indices

# The sums run on float64 probabilities, so that a step is one matrix product. A score this far
# below the best is raised to that level, so that no legal path underflows to zero.
_LOWEST_SCORE = -200.0
# With hundreds of tags, a product for fewer rows would only wait for the matrix to load.
_LEAST_ROWS = 16
# This is far more than the rounding error of a probability.
_MARGIN = 1e-6


class Posterior:
    """The distribution over the paths of a lattice.

    marginals: (tokens, tags), the probability of each tag at each token.
    log_partitions: (sequences,), the log of the sum of exp(score) over a sequence's paths.
    """

    # Scores that are not finite give NaN here. Training checks its loss for that.
    @np.errstate(all="ignore")
    def __init__(self, lattice: Lattice) -> None:
        self._lattice, packing = lattice, lattice.packing
        emitted, emission_shifts = _exponentiate(lattice.emissions, axis=1)
        self._moves, move_shift = _exponentiate(lattice.transitions, axis=None)
        edges, edge_shifts = _exponentiate(np.stack([lattice.start, lattice.end]), axis=1)

        # Both directions advance in one product. The message to a token sums over the paths on
        # one side of it, and leaves out the token's own emission.
        moves, packed = np.stack([self._moves, self._moves.T]), emitted.take(packing.pack, 0)
        messages = np.empty_like(packed)
        messages[:, : len(lattice.lengths)] = edges[:, None]
        for earlier, later in lattice.blocks(_LEAST_ROWS):
            weights = messages[:, earlier] * packed[:, earlier]
            weights /= np.einsum("drt->dr", weights)[..., None]
            np.matmul(weights, moves, out=messages[:, later])
        from_left = messages[0].take(packing.unpack[0], 0, out=packed[0], mode="clip")
        from_right = messages[1].take(packing.unpack[1], 0, out=packed[1], mode="clip")

        # Here both alpha and beta include the token's emission. Alpha is scaled to sum to one,
        # and beta so that alpha[t - 1, i] * moves[i, j] * beta[t, j] is the chance of that move.
        totals = _row_dots(from_left, emitted)
        self._beta: Doubles = np.multiply(emitted, from_right, out=from_right)
        self._beta /= _row_dots(from_left, self._beta)[:, None]
        self._alpha: Doubles = np.multiply(emitted, from_left, out=emitted)
        self._alpha /= totals[:, None]
        self.marginals: Doubles = np.multiply(from_left, self._beta, out=from_left)
        self.log_partitions: Doubles = (
            np.add.reduceat(np.log(totals) + emission_shifts[:, 0], lattice.firsts)
            + np.log((self._alpha[lattice.lasts] * edges[1]).sum(axis=1))
            + move_shift.item() * (lattice.lengths - 1)
            + edge_shifts.sum()
        )

    def expected_counts(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        """How often a path is expected to use each emission, transition, start and end score.

        This is the gradient of the summed `log_partitions`, in the shapes of those scores.
        """
        lattice, marginals = self._lattice, self.marginals
        # This product is large, and torch's keeps to the number of threads that the user set.
        alpha = torch.from_numpy(self._alpha[lattice.followers - 1])
        pairs = (alpha.t() @ torch.from_numpy(self._beta[lattice.followers])).numpy()
        starts, ends = marginals[lattice.firsts].sum(axis=0), marginals[lattice.lasts].sum(axis=0)
        return marginals, pairs * self._moves, starts, ends

    @np.errstate(all="ignore")
    def best_path(self) -> Indices:
        """(tokens,): the same tags as `Lattice.viterbi`, which takes far longer with many tags.

        The likeliest tag of each token makes a first guess at the path. If all other tags of a
        token together are less likely than that whole guess, the best path has none of them.
        That settles most tokens, and Viterbi decides the rest.
        """
        lattice = self._lattice
        tags: Indices = self.marginals.argmax(axis=1)
        guesses = np.exp(lattice.path_scores(tags) - self.log_partitions)
        others = 1 - self.marginals[np.arange(len(tags)), tags]
        is_open = ~(others + _MARGIN < np.repeat(guesses, lattice.lengths))
        if is_open.any():
            tags[is_open] = lattice.gaps(tags, is_open).viterbi()
        return tags

    @np.errstate(all="ignore")
    def along(self, tags: Indices) -> Doubles:
        """(2, tokens): the probability of each of `tags`, and the same given the tag before it.

        The probability of a run of tags is the first row's value at its first token, times the
        second row's values at its other tokens.
        """
        tokens, earlier = np.arange(len(tags)), np.roll(tags, 1)
        marginals = self.marginals[tokens, tags]
        conditionals = self._moves[earlier, tags] * self._beta[tokens, tags]
        conditionals /= _row_dots(self._moves[earlier], self._beta)
        conditionals[self._lattice.firsts] = marginals[self._lattice.firsts]
        return np.minimum([marginals, conditionals], 1.0)

    def likely_spans(self, kinds: Indices, threshold: float) -> tuple[Indices, Doubles]:
        """Every span whose probability is above `threshold`, the likeliest first.

        kinds: (4, labels), the numbers of each label's B, I, L and U tags.
        Returns the spans, (count, 3), as first token, last token and label; and their
        probabilities, (count,).
        """
        begin, inside, last, unit = kinds
        firsts, labels = np.nonzero(self.marginals[:, unit] > threshold)
        spans = [np.stack([firsts, firsts, labels], axis=1)]
        chances = [self.marginals[firsts, unit[labels]]]
        has_next = np.ones(len(self.marginals), bool)
        has_next[self._lattice.lasts] = False
        # Spans grow from their B tag, one token at a time. Growing never makes a run of tags
        # likelier, so a run that falls below the threshold is dropped.
        firsts, labels = np.nonzero(self.marginals[:, begin] > threshold)
        ends, tags = firsts, begin[labels]
        open_chances = self.marginals[firsts, tags]
        while len(kept := np.flatnonzero((open_chances > threshold) & has_next[ends])):
            firsts, labels, ends = firsts[kept], labels[kept], ends[kept] + 1
            options, rows = self._moves[tags[kept]] * self._beta[ends], np.arange(len(kept))
            options *= (open_chances[kept] / options.sum(axis=1))[:, None]
            spans.append(np.stack([firsts, ends, labels], axis=1))
            chances.append(options[rows, last[labels]])
            tags = inside[labels]
            open_chances = options[rows, tags]
        found = np.concatenate(chances)
        order = np.argsort(-found, kind="stable")[: np.count_nonzero(found > threshold)]
        return np.concatenate(spans)[order], found[order]


def _exponentiate(scores: Doubles, axis: int | None) -> tuple[Doubles, Doubles]:
    """Returns exp(scores - their maximum along `axis`), and that maximum."""
    best = scores.max(axis=axis, keepdims=True)
    weights = scores - best
    if weights.min() >= _LOWEST_SCORE:
        return np.exp(weights, out=weights), best
    return np.exp(np.maximum(weights, _LOWEST_SCORE)) * (scores != -math.inf), best


def _row_dots(left: Doubles, right: Doubles) -> Doubles:
    dots: Doubles = np.einsum("rt,rt->r", left, right)
    return dots
