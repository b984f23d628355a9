"""BiDAF with self-attention (Clark and Gardner 2018), which finds an answer in a context."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import Indices, bounded_groups, gather_runs, overlapping_windows, starts_of
from ..attention import attend, weighted_means
from ..convolution import pool
from ..encode.bilstm import BiLSTM, Dropouts
from ..matmul import Linear

_GROUP_WORDS = 10_000


class AnswerScores(NamedTuple):
    """An answer from word i to word j scores `starts[i] + ends[j]`, and no answer scores `none`."""

    starts: Tensor
    ends: Tensor
    none: Tensor

    def log_partition(self) -> Tensor:
        """The log of the sum of exp(score) over no answer and all the spans of one context.

        One sum over all of a context's windows makes their scores comparable.
        """
        spans = self.starts.logcumsumexp(dim=0) + self.ends
        return torch.cat([spans, self.none.view(1)]).logsumexp(dim=0)

    def best_span(self, stretch: tuple[int, int]) -> tuple[float, int, int, tuple[int, int]]:
        """The score, start and end of the best span in a stretch of words, and that stretch."""
        best_starts, places = self.starts[slice(*stretch)].cummax(dim=0)
        score, last = (best_starts + self.ends[slice(*stretch)]).max(dim=0)
        return float(score), stretch[0] + int(places[last]), stretch[0] + int(last) + 1, stretch


class _Attention(nn.Module):
    """Each word looks at the words of a text, and what it finds is merged with the word itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.product = nn.Parameter(torch.full((width,), width**-0.5))
        self.key = nn.Parameter(torch.zeros(width))

    def forward(
        self, words: Tensor, keys: Tensor, lengths: Indices, key_lengths: Indices
    ) -> tuple[Tensor, Tensor]:
        queries = words * self.product + self.key
        found, best = attend(queries, keys, lengths, key_lengths, skip_self=keys is words)
        return torch.cat([words, found, words * found], dim=1), best


class BiDAF(nn.Module):
    """Scores each word of a context as the first and as the last word of the answer.

    matches: the number of features that say whether a word also occurs in the question.
    """

    def __init__(self, input_size: int, width: int, matches: int) -> None:
        super().__init__()
        half = width // 2
        self.projection = Linear(input_size, width)
        self.projection_norm = nn.LayerNorm(width)
        self.to_question, self.to_context = _Attention(width), _Attention(2 * half)
        self.merge = Linear(5 * width, width)
        self.matches = nn.Linear(matches, width, bias=False)
        self.question_weight = nn.Linear(width, 1)
        self.first_reading = BiLSTM(width, half, 1, None)
        self.self_merge = Linear(6 * half, width)
        self.second_reading = BiLSTM(width, half, 1, None)
        self.edges = nn.Linear(2 * half + width, 2)
        self.none = nn.Linear(2 * half + width, 1)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon may update."""
        return [self.projection.weight, self.merge.weight, self.self_merge.weight]

    def forward(self, vectors: Tensor) -> Tensor:
        """From (words, input_size) to the features that `read` takes, (words, width)."""
        features: Tensor = self.projection_norm(self.projection(vectors))
        return features

    def read(
        self, questions: Tensor, contexts: Tensor, matches: Tensor, lengths: Indices, dropout: float
    ) -> AnswerScores:
        """Read windows of contexts. `starts` and `ends` are (context words,), `none` is (windows,).

        questions, contexts: (words, width), those of each window end to end.
        matches: (context words, matches). lengths: (windows, 2), of each question and context.
        """
        asked, sizes = lengths.T
        dropouts = Dropouts(locked=dropout)
        owners = torch.as_tensor(np.repeat(np.arange(len(sizes)), sizes), device=contexts.device)
        aware, relevance = self.to_question(contexts, questions, sizes, asked)
        # One summary is of the context's words that the question is about. The other is of the
        # question, whose "when" or "who" resembles no word of the context.
        summaries = (
            weighted_means(contexts, relevance, sizes),
            weighted_means(questions, self.question_weight(questions)[:, 0], asked),
        )
        products = [contexts * summary.index_select(0, owners) for summary in summaries]
        merged = (self.merge(torch.cat([aware, *products], dim=1)) + self.matches(matches)).relu()
        read = self.first_reading(merged, sizes, dropouts)
        merged = merged + self.self_merge(self.to_context(read, read, sizes, sizes)[0]).relu()
        final = torch.cat([self.second_reading(merged, sizes, dropouts), merged], dim=1)
        starts, ends = self.edges(final).unbind(dim=1)
        return AnswerScores(starts, ends, self.none(pool(final, owners, len(sizes), "amax"))[:, 0])

    def score_contexts(
        self, features: Tensor, matches: Tensor, lengths: Indices, window: int, dropout: float
    ) -> list[AnswerScores]:
        """The scores of each context, which is read in windows of at most `window` words.

        features, matches: a row for each word, each question and then its context.
        lengths: (pairs, 2), none of them zero.
        """
        owners, offsets, sizes = overlapping_windows(lengths[:, 1], window)
        question_starts, context_starts = starts_of(lengths.ravel()).reshape(-1, 2)[owners].T
        window_lengths = np.stack([lengths[owners, 0], sizes], axis=1)

        def rows(starts: Indices, counts: Indices) -> Tensor:
            return torch.as_tensor(gather_runs(starts, counts), device=features.device)

        parts = []
        for group in bounded_groups(window_lengths.sum(axis=1).tolist(), _GROUP_WORDS):
            asked = rows(question_starts[group], window_lengths[group, 0])
            read = rows((context_starts + offsets)[group], sizes[group])
            inputs = features.index_select(0, asked), features.index_select(0, read), matches[read]
            parts.append(self.read(*inputs, window_lengths[group], dropout))
        starts, ends, none = (torch.cat(column) for column in zip(*parts, strict=True))

        # Where windows overlap, a word gets the mean of their scores.
        places, words = rows(starts_of(lengths[:, 1])[owners] + offsets, sizes), lengths[:, 1]
        means = pool(torch.stack([starts, ends], dim=1), places, int(words.sum()), "mean")
        by_pair = (
            torch.split(means, words.tolist()),
            torch.split(none, np.bincount(owners).tolist()),
        )
        # A context has no answer only if even its most promising window has none.
        return [
            AnswerScores(edges[:, 0], edges[:, 1], windows.min())
            for edges, windows in zip(*by_pair, strict=True)
        ]
