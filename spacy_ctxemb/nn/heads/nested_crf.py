"""The weights of a tagger for nested spans, which has one CRF for each level of nesting."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .tag_head import TagHead


class NestedTagHeads(nn.Module):
    """tags: the BILUO tags of each level, the outermost first."""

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
