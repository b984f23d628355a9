"""The weights of a sequence tagger: a linear layer for tokens, and a table for their neighbours."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...text.tags import OUTSIDE, legal_moves
from .crf import Chain, Layout, Posterior

# A tag that is added later starts this far below the score of the tags that it is copied from.
_NEW_TAG_HANDICAP = 4.0
_LEAST_PROBABILITY = 1e-12


class TagHead(nn.Module):
    """Scores each tag for each token, and each move from one tag to the next.

    tags_are_biluo: whether the tags mark spans, so that only some moves are legal.
    """

    def __init__(self, input_size: int, tags: Sequence[str], tags_are_biluo: bool) -> None:
        super().__init__()
        self.tags, self.tags_are_biluo = list(tags), tags_are_biluo
        self.linear = nn.Linear(input_size, len(tags))
        # Indexed by (from, to). The last row and column stand for the edges of the sequence.
        self.transitions = nn.Parameter(torch.zeros(len(tags) + 1, len(tags) + 1))
        self._illegal = ~torch.tensor(legal_moves(tags) if tags_are_biluo else True, device="cpu")

    def forward(self, vectors: Tensor) -> Tensor:
        """From (tokens, input_size) to (tokens, tags)."""
        scores: Tensor = self.linear(vectors)
        return scores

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
        grown = TagHead(self.linear.in_features, [*self.tags, *added], self.tags_are_biluo)
        grown.linear.weight.copy_(mix[:-1, :-1] @ self.linear.weight)
        grown.linear.bias.copy_(bias)
        grown.transitions.copy_(mix @ self.transitions @ mix.t())
        return grown


def soft_cross_entropy(emissions: Tensor, soft: Tensor, chain: Chain, layout: Layout) -> Tensor:
    """The cross-entropy from a teacher's distribution over tag sequences to the CRF's, summed.

    emissions, soft: (tokens, tags). A teacher gives only each token's probabilities. They are read
    as a Markov chain that draws each tag from those that may follow the one before. If they are
    the marginals of legal BILUO sequences, that chain has exactly those marginals.
    """
    moves = (chain.transitions, chain.start, chain.end)
    rules = Chain(*(torch.zeros_like(s).masked_fill(s == -math.inf, -math.inf) for s in moves))
    soft = soft.double().clamp(min=_LEAST_PROBABILITY)
    potentials = soft.log()
    may_follow = soft[layout.followers] @ rules.transitions.double().exp().t()
    potentials[layout.followers - 1] -= may_follow.clamp(min=_LEAST_PROBABILITY).log()

    student, teacher = Posterior(emissions, chain, layout), Posterior(potentials, rules, layout)
    scores = [score.nan_to_num(neginf=0.0) for score in (emissions, *moves)]

    def expected_score(posterior: Posterior) -> Tensor:
        counts = zip(scores, posterior.expected_counts(), strict=True)
        return torch.stack([(score * count).sum() for score, count in counts]).sum()

    # The gradient of the log partition is that of the expected score, with the counts held fixed.
    own = expected_score(student)
    return student.log_partition + (own - own.detach()) - expected_score(teacher)
