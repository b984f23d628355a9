"""A linear-chain conditional random field (CRF) over sequences that are laid end to end.

This is its torch side, which gives losses their gradients. The algorithms run on the host, in
`predict/lattice.py` and `predict/posterior.py`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...predict.lattice import Doubles, Lattice, Moves, lattices
from ...predict.packing import Indices
from ...predict.posterior import Posterior


@dataclass(frozen=True)
class Chain:
    """The scores of a CRF that do not depend on the text. -inf forbids a move.

    transitions: (tags, tags), from the row's tag to the column's.
    start, end: (tags,), for a sequence's first and last tag.

    The methods take `emissions`, (tokens, tags), the score of each tag at each token, and
    `lengths`, (sequences,), none of which is zero.
    """

    transitions: Tensor
    start: Tensor
    end: Tensor

    def lattice(self, emissions: Tensor, lengths: Indices) -> Lattice:
        """Copy the scores to the host, as one lattice."""
        return Lattice(emissions.double().numpy(force=True), *self.host_scores(), lengths)

    def best_path(self, emissions: Tensor, lengths: Indices) -> Indices:
        """(tokens,): the tags of each sequence's best path."""
        parts = lattices(emissions.numpy(force=True), self.host_scores(), lengths)
        return np.concatenate([Posterior(lattice).best_path() for lattice in parts])

    def negative_log_likelihood(
        self, emissions: Tensor, allowed: NDArray[np.bool_], lengths: Indices
    ) -> Tensor:
        """-log P(each token has one of its `allowed` tags), summed over the sequences.

        allowed: (tokens, tags). A token without annotation allows every tag.
        """
        lattice = self.lattice(emissions, lengths)
        every = Posterior(lattice)
        gold = Posterior(
            replace(lattice, emissions=np.where(allowed, lattice.emissions, -math.inf))
        )
        loss = float(every.log_partitions.sum()) - float(gold.log_partitions.sum())
        counts = zip(every.expected_counts(), gold.expected_counts(), strict=True)
        return self._with_gradient(
            loss, emissions, [of_all - of_gold for of_all, of_gold in counts]
        )

    def log_partition(self, emissions: Tensor, lengths: Indices) -> Tensor:
        """The log of the sum of exp(score) over all paths, summed over the sequences."""
        every = Posterior(self.lattice(emissions, lengths))
        total = float(every.log_partitions.sum())
        return self._with_gradient(total, emissions, list(every.expected_counts()))

    def host_scores(self) -> Moves:
        """The three scores in NumPy. They are copied at once, as each copy waits for a GPU."""
        scores = torch.vstack([self.transitions, self.start, self.end]).double().numpy(force=True)
        return scores[:-2], scores[-2], scores[-1]

    def _with_gradient(self, value: float, emissions: Tensor, gradients: list[Doubles]) -> Tensor:
        """A scalar with this value, from which autograd finds the gradients of all four scores."""
        scores = (emissions, self.transitions, self.start, self.end)
        terms = [
            (part.nan_to_num(neginf=0.0) * torch.as_tensor(gradient, device=part.device)).sum()
            for part, gradient in zip(scores, gradients, strict=True)
        ]
        linear = torch.stack(terms).sum()
        return value + (linear - linear.detach())
