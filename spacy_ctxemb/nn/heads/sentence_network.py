"""The sentence network for semantic roles (Collobert et al. 2011).

For predicate p and word i, filter f gives the largest, over all words j, of
`words[j, f] + to_predicate[j - p, f] + to_word[j - i, f]`, with both distances clipped. A
convolution is linear, so that is one over words and distance embeddings side by side, and its
first term is computed once for a sentence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...runtime.matmul import Linear
from ...runtime.packing import Indices, alike_groups, positions_within, starts_of
from ..convolution import Convolution, sliding_windows
from .tag_head import TagHead

_GROUP_WORDS = 1024
_HEAD_START = 2.0


@dataclass(frozen=True)
class Scopes:
    """For each predicate: the first row and the number of the words it reads, and its own row."""

    starts: Indices
    lengths: Indices
    predicates: Indices

    def __getitem__(self, which: Indices | slice) -> "Scopes":
        return Scopes(self.starts[which], self.lengths[which], self.predicates[which])

    @property
    def rows(self) -> Indices:
        return np.repeat(self.starts, self.lengths) + positions_within(self.lengths)


class SentenceNetwork(nn.Module):
    def __init__(
        self,
        input_size: int,
        tags: Sequence[str],
        filters: int,
        window: int,
        hidden_size: int,
        word_clip: int,
        predicate_clip: int,
    ) -> None:
        super().__init__()
        self.word_clip, self.predicate_clip = word_clip, predicate_clip
        self.convolution = Convolution(input_size, filters, window, learns_padding=True)
        self.to_word = nn.Parameter(torch.zeros(2 * word_clip + 1, filters))
        self.to_predicate = nn.Parameter(torch.zeros(2 * predicate_clip + 1, filters))
        self.hidden = Linear(filters, hidden_size)
        self.head = TagHead(hidden_size, tags, tags_are_biluo=True)
        self.is_predicate = nn.Linear(filters, 1)
        self._give_head_starts()

    @torch.no_grad()
    def _give_head_starts(self) -> None:
        """From random tables, a few thousand sentences do not teach a filter where to look."""
        own, predicate, before, after = self.to_word.chunk(4, dim=1)
        for part, place in ((own, self.word_clip), (before, slice(0, self.word_clip + 1))):
            part[:] = -_HEAD_START
            part[place] = 0
        after[: self.word_clip] = -_HEAD_START
        own, predicate, before, after = self.to_predicate.chunk(4, dim=1)
        own.uniform_(-0.5, 0.5)
        predicate[:] = before[: self.predicate_clip] = after[
            self.predicate_clip + 1 :
        ] = -_HEAD_START
        predicate[self.predicate_clip] = 0

    def convolve(self, vectors: Tensor, lengths: Indices) -> Tensor:
        return self.convolution(vectors, sliding_windows(lengths, self.convolution.width, "same"))

    def forward(self, words: Tensor, scopes: Scopes, dropout: float = 0.0) -> Tensor:
        """words: from `convolve`. Returns tag scores for each scope's words, laid end to end."""
        order = np.argsort(-scopes.lengths, kind="stable")
        pooled = torch.cat(
            [
                self._pool(words, scopes[order[g]])
                for g in alike_groups(scopes.lengths[order], _GROUP_WORDS)
            ]
        )
        firsts = starts_of(scopes.lengths[order])[np.argsort(order)]
        back = np.repeat(firsts, scopes.lengths) + positions_within(scopes.lengths)
        pooled = pooled.index_select(0, torch.as_tensor(back, device=words.device))
        drop = partial(functional.dropout, p=dropout, training=dropout > 0)
        return self.head(drop(self.hidden(drop(pooled)).relu()))

    def _pool(self, words: Tensor, scopes: Scopes) -> Tensor:
        """Past the clip all distances are alike, so a running maximum covers those words."""
        index, clip = partial(torch.as_tensor, device=words.device), self.word_clip
        places = np.arange(scopes.lengths.max())
        is_word = places < scopes.lengths[:, None]
        rows = scopes.starts[:, None] + places * is_word
        distances = (rows - scopes.predicates[:, None]).clip(
            -self.predicate_clip, self.predicate_clip
        )
        terms = functional.embedding(index(rows), words)
        terms = terms + functional.embedding(
            index(distances + self.predicate_clip), self.to_predicate
        )
        terms = functional.pad(
            terms.masked_fill(index(~is_word)[:, :, None], -math.inf),
            (0, 0, clip, clip),
            value=-math.inf,
        )
        earlier, later = terms.cummax(1).values, terms.flip(1).cummax(1).values.flip(1)
        sources = [earlier, *[terms] * (2 * clip - 1), later]
        options = [s[:, d : d + len(places)] + self.to_word[d] for d, s in enumerate(sources)]
        best = torch.stack(options).amax(dim=0).flatten(0, 1)
        return best.index_select(0, index(np.flatnonzero(is_word)))
