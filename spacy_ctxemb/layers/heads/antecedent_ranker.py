"""`spacy-ctxemb.AntecedentRanker.v1`: the model of `ctxemb_coref`.

Its output is each word's features. `Resolver` then finds one Doc's mentions and links them. It
works on blocks of words and of mentions, so time and memory follow the length of the Doc.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from spacy.attrs import IS_QUOTE, LOWER
from spacy.tokens import Doc
from torch import Tensor
from torch.nn import functional

from ...errors import check_rates, check_sizes
from ...nn.heads.antecedents import AntecedentRanker, Mentions, Ranking, ranking_loss
from ...predict.packing import Indices, positions_within
from ...text.sentences import Context, Splitter
from ..bridge import Embedder
from ..encode.encoding import EncoderOptions
from ..options import options_of
from ..shim import module_of
from .word_features import make_feature_model

# A mention's first and last word.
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
    return make_feature_model("ctxemb_antecedent_ranker", tok2vec, options, AntecedentRanker, width)


class Resolver:
    """Runs the model's head on one Doc that has words. features: (words, width)."""

    def __init__(self, model: Embedder, doc: Doc, features: Tensor) -> None:
        self._module = module_of(model, AntecedentRanker)
        self._options = options_of(model, AntecedentRankerOptions)
        self._features, sequences = features, self._options.context.cut([doc])
        lengths = sequences.lengths
        self._sentences = np.repeat(np.arange(len(lengths)), lengths)
        self._room = lengths[self._sentences] - positions_within(lengths)
        lowered, is_quote = doc.to_array([LOWER, IS_QUOTE])[sequences.rows].T
        self._words = np.unique(lowered, return_inverse=True)[1]
        self._quotes = np.cumsum(is_quote, dtype=np.int64)

    def loss(self, gold: Mapping[Extent, int]) -> Tensor:
        """The loss of the mentions and of both rankings. gold: each mention's cluster."""
        logits = self._mention_logits()
        truths = np.zeros(logits.shape, np.float32)
        for first, last in gold:
            truths[first, last - first : last - first + 1] = 1
        is_span = logits.isfinite()
        loss = functional.binary_cross_entropy_with_logits(
            logits[is_span], torch.as_tensor(truths, device=logits.device)[is_span], reduction="sum"
        )
        extents = sorted({*gold, *self._likely(logits, _TRAINING_THRESHOLD)}, key=_outer_first)
        clusters = torch.tensor([gold.get(each, -1) for each in extents], device=logits.device)
        for block, rankings in self._rank(extents, self._options.dropout):
            own = clusters[block.start : block.stop]
            coarse, fine = (ranking_loss(ranking, own, clusters) for ranking in rankings)
            loss = loss + fine + coarse / 2
        return loss

    @torch.no_grad()
    def clusters(self, threshold: float) -> list[dict[Extent, float]]:
        """The clusters of the spans that are likelier than `threshold` to be mentions.

        A mention's confidence is that probability, times the probability of its place: with one of
        its cluster's earlier mentions or, for the first, with none.
        """
        likely = self._likely(self._mention_logits(), threshold)
        extents = sorted(likely, key=_outer_first)
        clusters: list[dict[Extent, float]] = []
        owners = np.full(len(extents), -1)
        for block, (_, ranking) in self._rank(extents, 0.0):
            rows = ranking.candidates.cpu().numpy(), ranking.scores.softmax(dim=1).cpu().numpy()
            for number, candidates, chances in zip(block, *rows, strict=True):
                # The mentions of one cluster vote together, against a new cluster.
                voters = np.concatenate([[len(clusters)], owners[candidates]])
                votes = (voters[:, None] == voters) @ chances
                owners[number] = voters[votes.argmax()]
                if owners[number] == len(clusters):
                    clusters.append({})
                extent = extents[number]
                clusters[owners[number]][extent] = likely[extent] * min(float(votes.max()), 1.0)
        return clusters

    def _mention_logits(self) -> Tensor:
        """(words, longest). A block also reads the words that its last spans reach."""
        starts, size = range(0, len(self._room), _BLOCK_WORDS), _BLOCK_WORDS + self._module.longest
        blocks = [(self._features[i : i + size], self._room[i : i + size]) for i in starts]
        return torch.cat([self._module.mention_logits(*block)[:_BLOCK_WORDS] for block in blocks])

    def _likely(self, logits: Tensor, threshold: float) -> dict[Extent, float]:
        chances = logits.detach().sigmoid().cpu().numpy()
        firsts, extra = np.nonzero(chances > threshold)
        most = int(_MOST_MENTIONS_PER_WORD * len(chances)) + 5
        best = np.argsort(-chances[firsts, extra], kind="stable")[:most]
        firsts, extra = firsts[best], extra[best]
        extents = zip(firsts.tolist(), (firsts + extra).tolist(), strict=True)
        return dict(zip(extents, chances[firsts, extra].tolist(), strict=True))

    def _rank(
        self, extents: list[Extent], dropout: float
    ) -> Iterator[tuple[range, tuple[Ranking, Ranking]]]:
        if not extents:
            return
        mentions, options = self._describe(*np.array(extents).T), self._options
        vectors = self._module.embed_mentions(self._features, mentions, dropout)
        for start in range(0, len(extents), _BLOCK_MENTIONS):
            block = range(start, min(start + _BLOCK_MENTIONS, len(extents)))
            limits = options.look_back, options.candidates
            yield block, self._module.rank(vectors, mentions, block, *limits)

    def _describe(self, starts: Indices, ends: Indices) -> Mentions:
        words, numbers = self._words, dict[bytes, int]()
        spelled = (
            words[first : last + 1].tobytes() for first, last in zip(starts, ends, strict=True)
        )
        texts = np.array([numbers.setdefault(text, len(numbers)) for text in spelled])
        places = self._sentences[starts], self._quotes[starts]
        return Mentions(starts, ends, *places, texts, words[starts], words[ends])


def _outer_first(extent: Extent) -> tuple[int, int]:
    return extent[0], -extent[1]
