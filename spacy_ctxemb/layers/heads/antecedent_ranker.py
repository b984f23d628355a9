"""`spacy-ctxemb.AntecedentRanker.v1`: the model of `ctxemb_coref`.

Its output is each word's features. `Resolver` then finds the mentions and links them. It works on
blocks of words and of mentions, so time and memory follow the length of the Doc.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.attrs import IS_QUOTE, LOWER
from spacy.tokens import Doc

from ...errors import check_rates, check_sizes
from ...io.extras import Tensor, torch
from ...predict.packing import positions_within
from ...text.sentences import Context, Splitter, token_attribute, token_edges
from ..bridge import Embedder, on_host
from ..encode.encoding import EncoderOptions
from ..options import options_of
from ..shim import network_of
from .word_features import copy_to_host, make_feature_model

# A mention's first and last word, among the words of its batch.
Extent = tuple[int, int]

_BLOCK_WORDS, _BLOCK_MENTIONS = 4096, 256
# Real text has fewer than half as many mentions as words, but an untrained model may see more.
_MOST_MENTIONS_PER_WORD = 0.6
# The ranker also trains on the wrong spans that are this likely, as it will meet such spans later.
_TRAINING_THRESHOLD = 0.3


@dataclass(kw_only=True)
class AntecedentRankerOptions(EncoderOptions):
    """The settings of `build_antecedent_ranker`. The component may add `longest` to `shape`."""

    look_back: int
    candidates: int
    dropout: float


def build_antecedent_ranker(
    tok2vec: Embedder,
    *,
    width: int = 192,
    longest: int | None = None,
    look_back: int = 500,
    candidates: int = 40,
    dropout: float = 0.2,
    splitter: Splitter | None = None,
) -> Embedder:
    """Build a model that finds mentions within sentences, and ranks the antecedents of each.

    longest: the most words in a mention. By default it is fitted to the training data.
    look_back: how many earlier mentions get the coarse score.
    candidates: how many of those get the fine one.
    """
    check_sizes(width=width, longest=longest, look_back=look_back, candidates=candidates)
    check_rates(dropout=dropout)
    options = AntecedentRankerOptions(
        shape={"width": width, "longest": longest},
        look_back=look_back,
        candidates=candidates,
        dropout=dropout,
        context=Context(splitter=splitter),
    )
    module = "heads.antecedents.AntecedentRanker"
    return make_feature_model("ctxemb_antecedent_ranker", tok2vec, options, module, width)


class Resolver:
    """Runs the model's head on a batch that has words. features: (words, width)."""

    def __init__(self, model: Embedder, docs: Sequence[Doc], features: Tensor) -> None:
        self._module = network_of(model, features.requires_grad)
        self._options = options_of(model, AntecedentRankerOptions)
        self._features, sequences = features, self._options.context.cut(docs)
        rows, lengths = sequences.rows, sequences.lengths
        self._doc_edges = rows.searchsorted(token_edges(docs)).tolist()
        self._sentences = np.repeat(np.arange(len(lengths)), lengths)
        self._room = lengths[self._sentences] - positions_within(lengths)
        self._words = token_attribute(docs, LOWER)[rows].astype(np.int64)
        self._quotes = np.cumsum(token_attribute(docs, IS_QUOTE)[rows], dtype=np.int64)

    def loss(self, golds: Sequence[Mapping[Extent, int]]) -> Tensor:
        """The loss of the mentions and of both rankings. golds: by Doc, each mention's cluster."""
        logits = self._mention_logits()
        truths = np.zeros(logits.shape, np.float32)
        for first, last in (extent for gold in golds for extent in gold):
            truths[first, last - first : last - first + 1] = 1
        is_span = logits.isfinite()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits[is_span], torch.as_tensor(truths, device=logits.device)[is_span], reduction="sum"
        )
        for gold, likely in zip(golds, self._likely(logits, _TRAINING_THRESHOLD), strict=True):
            extents = sorted({*gold, *likely}, key=_outer_first)
            clusters = torch.tensor([gold.get(each, -1) for each in extents], device=logits.device)
            for block, coarse, fine in self._rank(extents, self._options.dropout):
                own = clusters[block.start : block.stop]
                loss = loss + fine.loss(own, clusters) + coarse.loss(own, clusters) / 2
        return loss

    def clusters(self, threshold: float) -> list[list[dict[Extent, float]]]:
        """Each Doc's clusters of the spans that are likelier than `threshold` to be mentions."""
        found = list(self._likely(self._mention_logits(), threshold))
        rankings = [fine for likely in found for *_, fine in self._rank(list(likely), 0.0)]
        choices = (
            choice
            for candidates, scores in copy_to_host(rankings)
            for choice in zip(candidates.long().numpy(), scores.softmax(1).numpy(), strict=True)
        )
        return [_link(likely, choices) for likely in found]

    def _mention_logits(self) -> Tensor:
        """(words, longest). A block also reads the words that its last spans reach."""
        starts, size = range(0, len(self._room), _BLOCK_WORDS), _BLOCK_WORDS + self._module.longest
        blocks = [(self._features[i : i + size], self._room[i : i + size]) for i in starts]
        return torch.cat([self._module.mention_logits(*block)[:_BLOCK_WORDS] for block in blocks])

    def _likely(self, logits: Tensor, threshold: float) -> Iterator[dict[Extent, float]]:
        """For each Doc, the probabilities of its likeliest spans, in the order of the text."""
        chances = on_host(logits.detach().sigmoid())
        for start, end in pairwise(self._doc_edges):
            firsts, extra = np.nonzero(chances[start:end] > threshold)
            firsts, most = start + firsts, int(_MOST_MENTIONS_PER_WORD * (end - start)) + 5
            best = np.argsort(-chances[firsts, extra], kind="stable")[:most]
            extents = zip(firsts[best].tolist(), (firsts + extra)[best].tolist(), strict=True)
            ordered = sorted(extents, key=_outer_first)
            yield {(first, last): float(chances[first, last - first]) for first, last in ordered}

    def _rank(self, extents: list[Extent], dropout: float) -> Iterator[tuple[range, Any, Any]]:
        """Each block of a Doc's mentions, with its coarse and its fine `Ranking`."""
        from ...nn.heads.antecedents import Mentions

        if not extents:
            return
        (starts, ends), words, numbers = np.array(extents).T, self._words, dict[bytes, int]()
        spelled = (words[first : last + 1].tobytes() for first, last in extents)
        texts = np.array([numbers.setdefault(text, len(numbers)) for text in spelled])
        places = self._sentences[starts], self._quotes[starts]
        mentions = Mentions(starts, ends, *places, texts, words[starts], words[ends])
        vectors = self._module.embed_mentions(self._features, mentions, dropout)
        limits = self._options.look_back, self._options.candidates
        for start in range(0, len(extents), _BLOCK_MENTIONS):
            block = range(start, min(start + _BLOCK_MENTIONS, len(extents)))
            candidates, scores = self._module.rank(vectors, mentions, block, *limits)
            yield block, candidates, scores


def _link(likely: dict[Extent, float], choices: Iterator[Any]) -> list[dict[Extent, float]]:
    """Cluster a Doc's mentions. choices: gives each one's candidates and their probabilities.

    A mention's confidence is its own probability, times the probability of its place: with one of
    its cluster's earlier mentions or, for the first, with none.
    """
    clusters: list[dict[Extent, float]] = []
    owners = np.full(len(likely), -1)
    for number, (extent, chance) in enumerate(likely.items()):
        candidates, chances = next(choices)
        # The mentions of one cluster vote together, against a new cluster.
        voters = np.concatenate([[len(clusters)], owners[candidates]])
        votes = (voters[:, None] == voters) @ chances
        owners[number] = voters[votes.argmax()]
        if owners[number] == len(clusters):
            clusters.append({})
        clusters[owners[number]][extent] = chance * min(float(votes.max()), 1.0)
    return clusters


def _outer_first(extent: Extent) -> tuple[int, int]:
    return extent[0], -extent[1]
