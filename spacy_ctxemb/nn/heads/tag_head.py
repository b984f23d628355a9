"""The weights of a sequence tagger: a linear layer for tokens, and a table for their neighbours."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.lattice import Lattice
from ...predict.packing import Floats, Indices
from ...predict.posterior import Posterior
from ...predict.tag_head import OWN_SHARE, factor_rows
from ...text.tags import OUTSIDE, legal_moves
from .crf import Chain

# A tag that is added later starts this far below the score of the tags that it is copied from.
_NEW_TAG_HANDICAP = 4.0
_LEAST_PROBABILITY = 1e-12
# Even data with hardly any spans leaves the other tags near enough to be learned.
_LARGEST_OUTSIDE_BIAS = 5.0


class TagHead(nn.Module):
    """Scores each tag for each token, and each move from one tag to the next.

    tags_are_biluo: whether the tags mark spans, so that only some moves are legal.
    factored: a span's tag also has the weights of its label, and those of its place in the span.
        So each mention teaches all four tags of its label, and all labels where spans begin.
    """

    def __init__(
        self, input_size: int, tags: Sequence[str], tags_are_biluo: bool, factored: bool = False
    ) -> None:
        super().__init__()
        self.tags, self.tags_are_biluo = list(tags), tags_are_biluo
        self.linear = nn.Linear(input_size, len(tags))
        # Indexed by (from, to). The last row and column stand for the edges of the sequence.
        self.transitions = nn.Parameter(torch.zeros(len(tags) + 1, len(tags) + 1))
        self._illegal = ~torch.tensor(legal_moves(tags) if tags_are_biluo else True, device="cpu")
        self.factors: nn.Parameter | None = None
        if factored:
            self._factors_of, count = factor_rows(tags)
            self.factors = nn.Parameter(torch.zeros(count, input_size))

    def weights(self) -> Tensor:
        """(tags, input_size): each tag's weights, with those that it shares."""
        if self.factors is None:
            return self.linear.weight
        rows = torch.as_tensor(self._factors_of, device=self.factors.device)
        return OWN_SHARE * self.linear.weight + self.factors[rows].sum(dim=1)

    def forward(self, vectors: Tensor) -> Tensor:
        """From (tokens, input_size) to (tokens, tags)."""
        return nn.functional.linear(vectors, self.weights(), self.linear.bias)

    def expect_outside(self, share: float) -> None:
        """Start the tag O at its frequency, which would take a short run most of its steps."""
        odds = share * (len(self.tags) - 1) / max(1 - share, 1e-6)
        bias = min(math.log(max(odds, 1.0)), _LARGEST_OUTSIDE_BIAS)
        self.linear.bias.data[self.tags.index(OUTSIDE)] += bias

    def chain(self, *, learned: bool, constrained: bool) -> Chain:
        """The scores of moves. Without `learned` they are 0; `constrained` forbids illegal ones."""
        scores = self.transitions if learned else torch.zeros_like(self.transitions)
        if constrained:
            self._illegal = self._illegal.to(scores.device)
            scores = scores.masked_fill(self._illegal, -math.inf)
        return Chain(scores[:-1, :-1], start=scores[-1, :-1], end=scores[:-1, -1])

    @torch.no_grad()
    def with_tags(self, added: Sequence[str]) -> "TagHead":
        """A head with more tags, which chooses the same tags as this one until it is trained.

        A new tag gets the weights of O, or else the mean of all tags' weights, and a lower bias.
        So a sequence with a new tag always scores below some sequence without it.
        """
        known = len(self.tags)
        # Each row gives a new tag's weights as a mix of the old ones. The edges come last.
        mix = torch.eye(known + 1, device=self.transitions.device)
        has_outside = self.tags_are_biluo and OUTSIDE in self.tags
        template = mix[self.tags.index(OUTSIDE)] if has_outside else mix[:known].mean(dim=0)
        mix = torch.cat([mix[:known], template.expand(len(added), -1), mix[known:]])
        bias = mix[:-1, :-1] @ self.linear.bias
        bias[known:] -= _NEW_TAG_HANDICAP
        tags, factored = [*self.tags, *added], self.factors is not None
        grown = TagHead(self.linear.in_features, tags, self.tags_are_biluo, factored)
        # What was shared becomes each tag's own, and the shared weights start again from zero.
        weights = mix[:-1, :-1] @ self.weights()
        grown.linear.weight.copy_(weights / OWN_SHARE if factored else weights)
        grown.linear.bias.copy_(bias)
        grown.transitions.copy_(mix @ self.transitions @ mix.t())
        return grown


class NestedTagHeads(nn.Module):
    """A head for each level of nested spans. tags: each level's BILUO tags, the outermost first."""

    def __init__(self, input_size: int, tags: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.heads = [TagHead(input_size, own, tags_are_biluo=True) for own in tags]
        self.levels = nn.ModuleList(self.heads)

    def forward(self, vectors: Tensor) -> Tensor:
        """From (words, input_size) to the scores of all levels' tags, side by side."""
        return torch.cat([head(vectors) for head in self.heads], dim=1)

    def by_level(self, scores: Tensor) -> list[tuple[TagHead, Tensor]]:
        """Each level's head, with its columns of the scores."""
        parts = torch.split(scores, [len(head.tags) for head in self.heads], dim=1)
        return list(zip(self.heads, parts, strict=True))


def soft_cross_entropy(chain: Chain, emissions: Tensor, soft: Floats, lengths: Indices) -> Tensor:
    """The cross-entropy from a teacher's distribution over tag sequences to the CRF's, summed.

    emissions, soft: (tokens, tags). A teacher gives only each token's probabilities. They are read
    as a Markov chain that draws each tag from those that may follow the one before. If they are
    the marginals of legal BILUO sequences, that chain has exactly those marginals.
    """
    moves = (chain.transitions, chain.start, chain.end)
    rules = [np.where(scores == -np.inf, -np.inf, 0.0) for scores in chain.host_scores()]
    chances = soft.astype(np.float64).clip(min=_LEAST_PROBABILITY)
    teacher = Lattice(np.log(chances), rules[0], rules[1], rules[2], lengths)
    # Each tag shares its probability out among the tags that may follow it.
    may_follow = chances[teacher.followers] @ np.exp(teacher.transitions).T
    teacher.emissions[teacher.followers - 1] -= np.log(may_follow.clip(min=_LEAST_PROBABILITY))

    counts = zip((emissions, *moves), Posterior(teacher).expected_counts(), strict=True)
    expected_scores = [
        (scores.nan_to_num(neginf=0.0) * torch.as_tensor(count, device=scores.device)).sum()
        for scores, count in counts
    ]
    return chain.log_partition(emissions, lengths) - torch.stack(expected_scores).sum()
