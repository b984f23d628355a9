"""`spacy-ctxemb.BiDAF.v1`: the model of `ctxemb_qa`.

Its output is each word's features. `score_contexts` then reads each context beside its question.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError, check_rates, check_sizes
from ...nn.heads.bidaf import AnswerScores, BiDAF
from ...predict.packing import Indices, bounded_groups, gather_runs, overlapping_windows, starts_of
from ...text.pairs import pair_lengths
from ...text.sentences import Context
from ..bridge import Embedder
from ..embed.transformer import read_whole_docs
from ..encode.encoding import EncoderOptions
from ..options import options_of
from ..shim import module_of
from .word_features import make_feature_model
from .word_matches import MATCHES, word_matches

# Every window of the context is read beside the whole question.
MOST_QUESTION_WORDS = 1000
_GROUP_WORDS = 10_000


@dataclass(kw_only=True)
class BiDAFOptions(EncoderOptions):
    """The settings of `build_bidaf`."""

    window: int
    dropout: float


def build_bidaf(
    tok2vec: Embedder, *, width: int = 128, window: int = 400, dropout: float = 0.2
) -> Embedder:
    """Build a reader of questions and contexts. A transformer below it reads both together.

    window: the most words of a context that attend to each other. Longer ones get several windows.
    """
    check_sizes(**{"Half of `width`": width // 2}, window=window)
    check_rates(dropout=dropout)
    read_whole_docs(tok2vec)
    options = BiDAFOptions(
        shape={"width": width, "matches": MATCHES},
        window=window,
        dropout=dropout,
        context=Context(),
    )
    return make_feature_model("ctxemb_bidaf", tok2vec, options, BiDAF, width)


def question_and_context_lengths(docs: Sequence[Doc]) -> Indices:
    """(Docs, 2), in words. It refuses Docs that are not pairs, and questions that are too long."""
    lengths = pair_lengths(docs)
    if (longest := lengths[:, 0].max(initial=0)) > MOST_QUESTION_WORDS:
        raise CtxembError(
            f"A question has {longest:,} words, and {MOST_QUESTION_WORDS:,} are the most. In a "
            "pair, the question comes first and its context second."
        )
    return lengths


def score_contexts(
    model: Embedder, docs: Sequence[Doc], features: Tensor, is_train: bool
) -> list[AnswerScores]:
    """For each Doc, the scores of its context's words. features: (words, width). None is empty."""
    module, options = module_of(model, BiDAF), options_of(model, BiDAFOptions)
    lengths = question_and_context_lengths(docs)
    matches = torch.as_tensor(word_matches(docs, lengths), device=features.device)
    owners, offsets, sizes = overlapping_windows(lengths[:, 1], options.window)
    question_starts, context_starts = starts_of(lengths.ravel()).reshape(-1, 2)[owners].T
    window_lengths = np.stack([lengths[owners, 0], sizes], axis=1)

    def rows(starts: Indices, counts: Indices) -> Tensor:
        return torch.as_tensor(gather_runs(starts, counts), device=features.device)

    parts = []
    for group in bounded_groups(window_lengths.sum(axis=1).tolist(), _GROUP_WORDS):
        asked = rows(question_starts[group], window_lengths[group, 0])
        read = rows((context_starts + offsets)[group], sizes[group])
        inputs = features.index_select(0, asked), features.index_select(0, read), matches[read]
        parts.append(module.read(*inputs, window_lengths[group], options.dropout * is_train))
    starts, ends, none = (torch.cat(column) for column in zip(*parts, strict=True))

    # Where windows overlap, a word gets the mean of their scores.
    places = rows(starts_of(lengths[:, 1])[owners] + offsets, sizes)
    zeros = starts.new_zeros(int(lengths[:, 1].sum()))
    means = (
        torch.split(
            zeros.scatter_reduce(0, places, scores, "mean", include_self=False),
            lengths[:, 1].tolist(),
        )
        for scores in (starts, ends)
    )
    by_doc = zip(*means, torch.split(none, np.bincount(owners).tolist()), strict=True)
    # A context has no answer only if even its most promising window has none.
    return [AnswerScores(first, last, windows.min()) for first, last, windows in by_doc]
