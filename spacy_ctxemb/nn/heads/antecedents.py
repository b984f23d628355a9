"""Coreference by antecedent ranking, with coarse-to-fine pruning (Lee et al. 2017, 2018).

A cheap score chooses the spans that are mentions. Each mention then ranks the mentions before it:
first all that are in reach, by a bilinear score, and then the best of those, by a hidden layer.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...predict.packing import Indices, gather_runs
from ..attention import weighted_means
from ..embed.tables import embedding_table
from ..matmul import Linear

# Distances and lengths are exact up to 4, and then grouped by powers of two.
_BUCKET_EDGES = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 256)
_BUCKETS = len(_BUCKET_EDGES) + 1
# A pair has three distances, and one number for its yes-or-no facts.
_PAIR_FEATURES, _EDGE_WIDTH = 3 * _BUCKETS + 2**4, 32
# Few spans are mentions, and few mentions are a given one's antecedent.
_MENTION_PRIOR, _ANTECEDENT_PRIOR = -5.0, -3.0


class Mentions(NamedTuple):
    """What is known of a Doc's mentions, in the order of the text. Each array is (mentions,).

    starts, ends: the first and the last word. sentences: the number of its sentence.
    quotes: the number of quotation marks before it.
    texts, first_words, last_words: numbers that are equal where those are, in lower case.
    """

    starts: Indices
    ends: Indices
    sentences: Indices
    quotes: Indices
    texts: Indices
    first_words: Indices
    last_words: Indices


class Ranking(NamedTuple):
    """candidates: (mentions, k), their numbers. scores: (mentions, 1 + k), where the first column
    is for having no antecedent, and -inf marks a place without a candidate.
    """

    candidates: Tensor
    scores: Tensor

    def loss(self, own: Tensor, clusters: Tensor) -> Tensor:
        """-log of the probability of all right antecedents together, summed over the mentions.

        own: (mentions,), the gold cluster of each, or -1. clusters: the same for the whole Doc.
        """
        is_right = (clusters[self.candidates] == own[:, None]) & (own[:, None] >= 0)
        is_right &= self.scores[:, 1:].isfinite()
        is_right = torch.cat([~is_right.any(dim=1, keepdim=True), is_right], dim=1)
        right = self.scores.masked_fill(~is_right, -math.inf)
        return (self.scores.logsumexp(dim=1) - right.logsumexp(dim=1)).sum()


class AntecedentRanker(nn.Module):
    """longest: the most words in a mention."""

    def __init__(self, input_size: int, width: int, longest: int) -> None:
        super().__init__()
        self.longest = longest
        self.projection = Linear(input_size, width)
        self.edges = Linear(width, 2 * (_EDGE_WIDTH + 1))
        self.length_bias = nn.Parameter(torch.zeros(longest))
        self.head_weight = nn.Linear(width, 1)
        self.lengths = embedding_table(_BUCKETS, width)
        self.mention = Linear(3 * width, width)
        self.mention_norm = nn.LayerNorm(width)
        self.coarse = Linear(width, width)
        self.coarse_features = nn.Parameter(torch.zeros(_PAIR_FEATURES))
        self.roles = Linear(width, 2 * width)
        self.product = Linear(width, width)
        self.fine_features = nn.Parameter(torch.zeros(_PAIR_FEATURES, width))
        self.fine = nn.Linear(width, 1)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update."""
        return [layer.weight for layer in (self.projection, self.mention, self.roles, self.product)]

    def forward(self, vectors: Tensor) -> Tensor:
        """From (words, input_size) to the features that the other methods take, (words, width)."""
        return functional.gelu(self.projection(vectors))

    def mention_logits(self, words: Tensor, room: Indices) -> Tensor:
        """(words, longest): for the span of each length that starts at each word.

        room: (words,), the words from each to the end of its sentence. Longer spans get -inf.
        """
        firsts, lasts = self.edges(words).chunk(2, dim=1)
        lasts = functional.pad(lasts, (0, 0, 0, self.longest - 1)).unfold(0, self.longest, 1)
        logits = (firsts[:, None, 1:] @ lasts[:, 1:])[:, 0] + firsts[:, :1] + lasts[:, 0]
        is_outside = torch.as_tensor(np.arange(self.longest) >= room[:, None], device=words.device)
        return (logits + self.length_bias + _MENTION_PRIOR).masked_fill(is_outside, -math.inf)

    def embed_mentions(self, words: Tensor, mentions: Mentions, dropout: float) -> Tensor:
        """(mentions, width), from each one's edges, its length, and attention to its head word."""
        lengths = mentions.ends - mentions.starts + 1
        firsts, lasts, inner, sizes = (
            torch.as_tensor(rows, device=words.device)
            for rows in (*mentions[:2], gather_runs(mentions.starts, lengths), _buckets(lengths))
        )
        within = words.index_select(0, inner)
        heads = weighted_means(within, self.head_weight(within)[:, 0], lengths)
        parts = torch.cat([words.index_select(0, firsts), words.index_select(0, lasts), heads], 1)
        vectors = self.mention(functional.dropout(parts, dropout)) + 0.1 * self.lengths(sizes)
        return functional.dropout(self.mention_norm(vectors), dropout)

    def rank(
        self, vectors: Tensor, mentions: Mentions, block: range, reach: int, keep: int
    ) -> tuple[Ranking, Ranking]:
        """The coarse and the fine ranking for a block of consecutive mentions.

        vectors: from `embed_mentions`. reach: how many mentions each looks back.
        keep: how many candidates get the fine score.
        """
        first = max(block.start - reach, 0)
        later, earlier = np.arange(block.start, block.stop)[:, None], np.arange(first, block.stop)
        own, others = vectors[block.start : block.stop], vectors[first : block.stop]
        features = torch.as_tensor(_pair_features(mentions, later, earlier), device=own.device)
        is_out = torch.as_tensor((earlier >= later) | (later - earlier > reach), device=own.device)
        coarse = self.coarse(own) @ others.t() / own.shape[1] ** 0.5 + _ANTECEDENT_PRIOR
        by_features = self.coarse_features.index_select(0, features.flatten()).view(features.shape)
        coarse = (coarse + 4 * by_features.sum(dim=2)).masked_fill(is_out, -math.inf)

        kept_scores, kept = coarse.topk(min(keep, len(others)), dim=1)
        features = features.gather(1, kept[..., None].expand(-1, -1, features.shape[2]))
        counts = functional.one_hot(features, _PAIR_FEATURES).sum(dim=2).float()
        as_later, as_earlier = self.roles(others).chunk(2, dim=1)
        products = own[:, None] * functional.embedding(kept, others)
        hidden = (
            as_later[-len(own) :, None]
            + functional.embedding(kept, as_earlier)
            + self.product(products.flatten(0, 1)).view_as(products)
            + 4 * counts @ self.fine_features
        )
        fine = kept_scores + self.fine(hidden.relu())[..., 0]
        every = torch.arange(first, block.stop, device=own.device).expand(len(own), -1)
        return (
            Ranking(every, functional.pad(coarse, (1, 0))),
            Ranking(kept + first, functional.pad(fine, (1, 0))),
        )


def _buckets(distances: Indices) -> Indices:
    return np.searchsorted(_BUCKET_EDGES, distances, side="right")


def _pair_features(mentions: Mentions, later: Indices, earlier: Indices) -> Indices:
    """(later, earlier, 4): each pair's rows in the tables of features."""
    distances = [later - earlier]
    distances += [each[later] - each[earlier] for each in (mentions.sentences, mentions.quotes)]
    keys = mentions.texts, mentions.first_words, mentions.last_words
    facts = [
        *(key[later] == key[earlier] for key in keys),
        mentions.ends[earlier] >= mentions.ends[later],
    ]
    rows = [*map(_buckets, distances), sum(fact << bit for bit, fact in enumerate(facts))]
    return np.stack([row + _BUCKETS * table for table, row in enumerate(rows)], axis=2)
