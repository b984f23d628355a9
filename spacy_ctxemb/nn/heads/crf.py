"""A linear-chain conditional random field over sequences laid end to end, with no padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...runtime.packing import Indices, Packing, bounded_groups, starts_of
from . import posterior
from .lattice import Doubles, Lattice

# The sums run on float64 probabilities, where a step is one matrix product. A score this far
# below the best is raised to it, so that no legal path underflows to zero.
_LOWEST_SCORE = -200.0
_MOST_MOVES_AT_ONCE = 2**20
# Decoding makes about ten float64 arrays of this size, which should stay in the cache.
_SCORES_PER_LATTICE = 2**18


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
        return Lattice(_on_host(emissions), *self._host_scores(), lengths)

    def lattices(self, emissions: Tensor, lengths: Indices) -> Iterator[Lattice]:
        """The same in groups of whole sequences, which bounds the memory of decoding."""
        shared, scores, done = self._host_scores(), emissions.detach().cpu().numpy(), 0
        for group in bounded_groups(lengths.tolist(), _SCORES_PER_LATTICE // len(self.start)):
            rows = slice(done, done := done + int(lengths[group].sum()))
            yield Lattice(scores[rows].astype(np.float64), *shared, lengths[group])

    def best_path(self, emissions: Tensor, lengths: Indices) -> Indices:
        """(tokens,): the tags of each sequence's best path."""
        lattices = self.lattices(emissions, lengths)
        return np.concatenate([posterior.Posterior(lattice).best_path() for lattice in lattices])

    def negative_log_likelihood(
        self, emissions: Tensor, allowed: NDArray[np.bool_], lengths: Indices
    ) -> Tensor:
        """-log P(each token has one of its `allowed` tags), summed over the sequences.

        allowed: (tokens, tags). A token without annotation allows every tag.
        """
        lattice = self.lattice(emissions, lengths)
        every = posterior.Posterior(lattice)
        gold = posterior.Posterior(
            replace(lattice, emissions=np.where(allowed, lattice.emissions, -math.inf))
        )
        loss = float(every.log_partitions.sum()) - float(gold.log_partitions.sum())
        counts = zip(every.expected_counts(), gold.expected_counts(), strict=True)
        return self._with_gradient(
            loss, emissions, [of_all - of_gold for of_all, of_gold in counts]
        )

    def log_partition(self, emissions: Tensor, lengths: Indices) -> Tensor:
        """The log of the sum of exp(score) over all paths, summed over the sequences."""
        every = posterior.Posterior(self.lattice(emissions, lengths))
        total = float(every.log_partitions.sum())
        return self._with_gradient(total, emissions, list(every.expected_counts()))

    def _host_scores(self) -> tuple[Doubles, Doubles, Doubles]:
        return _on_host(self.transitions), _on_host(self.start), _on_host(self.end)

    def _with_gradient(self, value: float, emissions: Tensor, gradients: list[Doubles]) -> Tensor:
        """A scalar with this value, from which autograd finds the gradients of all four scores."""
        scores = (emissions, self.transitions, self.start, self.end)
        terms = [
            (part.nan_to_num(neginf=0.0) * torch.as_tensor(gradient, device=part.device)).sum()
            for part, gradient in zip(scores, gradients, strict=True)
        ]
        linear = torch.stack(terms).sum()
        return value + (linear - linear.detach())


def _on_host(scores: Tensor) -> Doubles:
    return scores.detach().cpu().double().contiguous().numpy()


class Layout:
    """Where the sequences lie. None is empty."""

    def __init__(self, lengths: Indices, device: torch.device) -> None:
        packing = Packing(lengths)
        self.sizes = packing.sizes
        self.pack = torch.as_tensor(packing.pack, device=device)
        self.unpack = torch.as_tensor(packing.unpack, device=device)
        firsts = starts_of(lengths)
        self.firsts = torch.as_tensor(firsts, device=device)
        self.lasts = torch.as_tensor(firsts + lengths - 1, device=device)
        self.followers = torch.as_tensor(np.delete(np.arange(lengths.sum()), firsts), device=device)


class Posterior:
    """The distribution over tag sequences, by the forward-backward algorithm.

    emissions: (tokens, tags), with -inf for a tag that is ruled out.
    marginals: (tokens, tags). log_partition: summed over the sequences.
    """

    @torch.no_grad()
    def __init__(self, emissions: Tensor, chain: Chain, layout: Layout) -> None:
        self._layout = layout
        emitted, shift = _exponentiate(emissions, dim=1)
        self._moves, move_shift = _exponentiate(chain.transitions, dim=(0, 1))
        edges, edge_shift = _exponentiate(torch.stack([chain.start, chain.end]), dim=1)

        # Both directions advance in one product. A message leaves out its own token's emission.
        moves, packed = torch.stack([self._moves, self._moves.t()]), emitted[layout.pack]
        messages = torch.empty_like(packed)
        message, done = edges[:, None].expand(-1, layout.sizes[0], -1), 0
        for rows in layout.sizes:
            step = slice(done, done := done + rows)
            messages[:, step] = message = message[:, :rows]
            weights = message * packed[:, step]
            message = torch.bmm(weights / weights.sum(dim=2, keepdim=True), moves)
        before, after = messages[0, layout.unpack[0]], messages[1, layout.unpack[1]]

        self._reached = before * emitted
        totals = self._reached.sum(dim=1, keepdim=True)
        self._reached /= totals
        self._ahead = emitted * after
        self._ahead /= (before * self._ahead).sum(dim=1, keepdim=True)
        self.marginals = before * self._ahead
        self.log_partition = (
            totals.log().sum()
            + (self._reached[layout.lasts] @ edges[1]).log().sum()
            + shift
            + move_shift * len(layout.followers)
            + edge_shift * len(layout.firsts)
        )

    def expected_counts(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradient of `log_partition` for the emissions, transitions, start and end."""
        layout, marginals = self._layout, self.marginals
        pairs = self._reached[layout.followers - 1].t() @ self._ahead[layout.followers]
        edges = marginals[layout.firsts].sum(dim=0), marginals[layout.lasts].sum(dim=0)
        return marginals, pairs * self._moves, *edges

    def along(self, tags: Tensor) -> Tensor:
        """(2, tokens): the probability of each tag, then the same given the tag before it.

        A run of tags has the first row's value at its start, times the second's after that.
        """
        result = self.marginals.gather(1, tags[:, None]).t().repeat(2, 1)
        followers = self._layout.followers
        options = self._moves[tags[followers - 1]] * self._ahead[followers]
        result[1, followers] = options.gather(1, tags[followers, None])[:, 0] / options.sum(dim=1)
        return result

    def likely_spans(self, kinds: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
        """Every span whose probability is above `threshold`, the likeliest first.

        kinds: (4, labels), the numbers of each label's B, I, L and U tags.
        Returns the spans, (count, 3): first token, last token and label; and their probabilities.
        """
        begin, inside, last, unit = kinds
        firsts, labels = (self.marginals[:, unit] > threshold).nonzero(as_tuple=True)
        spans = [torch.stack([firsts, firsts, labels], dim=1)]
        chances = [self.marginals[firsts, unit[labels]]]
        goes_on = torch.ones_like(self.marginals[:, 0], dtype=torch.bool)
        goes_on[self._layout.lasts] = False
        # A longer run of tags is never likelier, so few runs are open at any length.
        firsts, labels = (self.marginals[:, begin] > threshold).nonzero(as_tuple=True)
        ends, tags = firsts, begin[labels]
        open_chances = self.marginals[firsts, tags]
        while len(kept := ((open_chances > threshold) & goes_on[ends]).nonzero()[:, 0]):
            firsts, labels, ends = firsts[kept], labels[kept], ends[kept] + 1
            options = self._moves[tags[kept]] * self._ahead[ends]
            options *= (open_chances[kept] / options.sum(dim=1))[:, None]
            spans.append(torch.stack([firsts, ends, labels], dim=1))
            chances.append(options.gather(1, last[labels, None])[:, 0])
            tags = inside[labels]
            open_chances = options.gather(1, tags[:, None])[:, 0]
        ranked, order = torch.cat(chances).sort(descending=True, stable=True)
        return torch.cat(spans)[order[ranked > threshold]], ranked[ranked > threshold]


def _exponentiate(scores: Tensor, dim: int | tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """exp(scores - their maximum), and the sum of those maxima."""
    scores = scores.double()
    best = scores.amax(dim=dim, keepdim=True)
    weights = (scores - best).clamp_(min=_LOWEST_SCORE).exp_()
    return weights.masked_fill_(scores == -math.inf, 0), best.sum()


def negative_log_likelihood(
    emissions: Tensor, allowed: Tensor, chain: Chain, layout: Layout
) -> Tensor:
    """-log P(each token has one of its `allowed` tags), summed over the sequences.

    allowed: (tokens, tags), boolean. A token without annotation allows every tag.
    """
    every = Posterior(emissions, chain, layout)
    gold = Posterior(emissions.masked_fill(~allowed, -math.inf), chain, layout)
    scores = (emissions, chain.transitions, chain.start, chain.end)
    counts = zip(scores, every.expected_counts(), gold.expected_counts(), strict=True)
    # Forward-backward has given the gradient already. This term hands it to autograd.
    linear = torch.stack([(s.nan_to_num(neginf=0.0) * (a - b)).sum() for s, a, b in counts]).sum()
    return every.log_partition - gold.log_partition + (linear - linear.detach())


@torch.no_grad()
def best_prefixes(emissions: Tensor, chain: Chain, layout: Layout) -> Tensor:
    """(tokens, tags), step by step: the score of the best path up to each token and tag."""
    best = emissions[layout.pack[0]].double()
    steps, into = best.split(layout.sizes), chain.transitions.double().t().contiguous()
    most_rows = max(1, _MOST_MOVES_AT_ONCE // into.numel())
    steps[0].add_(chain.start)
    for earlier, step in pairwise(steps):
        for start in range(0, len(step), most_rows):
            rows = slice(start, min(start + most_rows, len(step)))
            step[rows].add_((earlier[rows, None] + into).amax(dim=2))
    return best


@torch.no_grad()
def viterbi(emissions: Tensor, chain: Chain, layout: Layout) -> Tensor:
    """(tokens,): the tags of each sequence's best path."""
    best = best_prefixes(emissions, chain, layout)
    steps, into = best.split(layout.sizes), chain.transitions.double().t().contiguous()
    # Finding each choice again on the way back is cheaper than an argmax for every tag.
    tags = torch.empty(len(best), dtype=torch.long, device=best.device)
    onward = chain.end.double().repeat(layout.sizes[0], 1)
    for step, chosen in zip(reversed(steps), reversed(tags.split(layout.sizes)), strict=True):
        torch.argmax(step + onward[: len(step)], dim=1, out=chosen)
        onward[: len(step)] = into[chosen]
    return tags[layout.unpack[0]]
