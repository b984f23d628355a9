"""The scores of a sequence tagger: a linear layer for tokens, and a table for neighbours."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...text.tags import legal_moves
from .crf import Chain


class TagHead(nn.Module):
    def __init__(self, input_size: int, tags: Sequence[str], tags_are_biluo: bool) -> None:
        super().__init__()
        self.tags, self.tags_are_biluo = list(tags), tags_are_biluo
        self.linear = nn.Linear(input_size, len(tags))
        # (from, to). The last row and column stand for the edges of the sequence.
        self.transitions = nn.Parameter(torch.zeros(len(tags) + 1, len(tags) + 1))
        self._illegal = ~torch.tensor(legal_moves(tags) if tags_are_biluo else True, device="cpu")

    def forward(self, vectors: Tensor) -> Tensor:
        return self.linear(vectors)

    def chain(self, *, learned: bool, constrained: bool) -> Chain:
        """Without `learned`, every legal move scores 0."""
        scores = self.transitions if learned else torch.zeros_like(self.transitions)
        if constrained:
            self._illegal = self._illegal.to(scores.device)
            scores = scores.masked_fill(self._illegal, -math.inf)
        return Chain(scores[:-1, :-1], start=scores[-1, :-1], end=scores[:-1, -1])
