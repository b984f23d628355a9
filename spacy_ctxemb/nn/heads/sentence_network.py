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
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...predict.convolution import sliding_windows
from ...predict.packing import Indices, alike_groups, bounded_groups, positions_within, starts_of
from ..convolution import Convolution
from ..matmul import Linear
from .tag_head import TagHead

_GROUP_WORDS, _DECODED_WORDS = 1024, 8192
_HEAD_START = 2.0


@dataclass(frozen=True)
class Scopes:
    """The run of words that is read for each predicate. All three arrays are (predicates,).

    starts, lengths: the first row of the run, and its number of words.
    predicates: the row of the predicate itself.
    """

    starts: Indices
    lengths: Indices
    predicates: Indices

    def __getitem__(self, which: Indices | slice) -> "Scopes":
        return Scopes(self.starts[which], self.lengths[which], self.predicates[which])

    @classmethod
    def around(cls, predicates: Indices, sentence_lengths: Indices, reach: int) -> "Scopes":
        """Each predicate's sentence, up to `reach` words to either side of it."""
        firsts = starts_of(sentence_lengths)
        sentence = firsts.searchsorted(predicates, side="right") - 1
        starts = np.maximum(firsts[sentence], predicates - reach)
        ends = np.minimum(firsts[sentence] + sentence_lengths[sentence], predicates + reach + 1)
        return cls(starts, ends - starts, predicates)


class SentenceNetwork(nn.Module):
    """Scores every role tag for every word, once for each predicate.

    word_clip, predicate_clip: from these distances on, all distances are treated alike.
    """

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
        """Tell each filter where to look. A few thousand sentences would not teach it that."""
        # A quarter of the filters each look at the word, the predicate, and before and after them.
        own, predicate, before, after = self.to_word.chunk(4, dim=1)
        for part, place in ((own, self.word_clip), (before, slice(0, self.word_clip + 1))):
            part[:] = -_HEAD_START
            part[place] = 0
        after[: self.word_clip] = -_HEAD_START
        own, predicate, before, after = self.to_predicate.chunk(4, dim=1)
        own.uniform_(-0.5, 0.5)
        for part in (predicate, before[: self.predicate_clip], after[self.predicate_clip + 1 :]):
            part[:] = -_HEAD_START
        predicate[self.predicate_clip] = 0

    def convolve(self, vectors: Tensor, lengths: Indices) -> Tensor:
        """(tokens, input_size) to (tokens, filters). This part is the same for all predicates."""
        return self.convolution.forward(
            vectors, sliding_windows(lengths, self.convolution.width, "same")
        )

    def forward(self, words: Tensor, scopes: Scopes, dropout: float = 0.0) -> Tensor:
        """Returns the tag scores, (the scopes' words, tags), with the scopes laid end to end.

        words: (tokens, filters), from `convolve`.
        """
        order = np.argsort(-scopes.lengths, kind="stable")
        groups = alike_groups(scopes.lengths[order], _GROUP_WORDS)
        pooled = torch.cat([self._pool(words, scopes[order[group]]) for group in groups])
        firsts = starts_of(scopes.lengths[order])[np.argsort(order)]
        back = np.repeat(firsts, scopes.lengths) + positions_within(scopes.lengths)
        pooled = pooled.index_select(0, torch.as_tensor(back, device=words.device))
        drop = partial(functional.dropout, p=dropout, training=dropout > 0)
        return self.head.forward(drop(self.hidden(drop(pooled)).relu()))

    def loss(
        self,
        words: Tensor,
        scopes: Scopes,
        tags: Indices,
        is_annotated: NDArray[np.bool_],
        dropout: float,
    ) -> Tensor:
        """The loss of the predicates and of their roles, summed.

        tags: of the scopes' words. is_annotated: the words that are known as predicates or not.
        """
        index = partial(torch.as_tensor, device=words.device)
        truths = index(np.isin(np.arange(len(words)), scopes.predicates)).float()
        loss = functional.binary_cross_entropy_with_logits(
            self.is_predicate(words)[:, 0], truths, index(is_annotated).float(), reduction="sum"
        )
        if not len(scopes.lengths):
            return loss
        allowed = tags[:, None] == np.arange(len(self.head.tags))
        scores = self.forward(words, scopes, dropout)
        chain = self.head.chain(learned=True, constrained=True)
        return loss + chain.negative_log_likelihood(scores, allowed, scopes.lengths)

    @torch.no_grad()
    def best_roles(self, words: Tensor, scopes: Scopes) -> list[str]:
        """The tag of each scope's words, laid end to end. A predicate is no argument of its own."""
        chain, tags = self.head.chain(learned=True, constrained=True), []
        for group in bounded_groups(scopes.lengths.tolist(), _DECODED_WORDS):
            part = scopes[group]
            scores, own = self(words, part), starts_of(part.lengths) + part.predicates - part.starts
            scores[torch.as_tensor(own, device=words.device), 1:] = -torch.inf
            tags += chain.best_path(scores, part.lengths).tolist()
        return [self.head.tags[tag] for tag in tags]

    def _pool(self, words: Tensor, scopes: Scopes) -> Tensor:
        """Returns (the scopes' words, filters), the maximum in the formula at the top of this file.

        Beyond the clip all distances are alike, so one running maximum covers those words.
        """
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
