"""Training vectors by negative sampling on any (word, context) pairs (Levy and Goldberg 2014)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..io.terminal import progress_bar
from ..predict.packing import Floats, Indices
from .settings import VectorSettings

_BATCH = 2048
# This many examples share their negative samples, which turns dot products into a matrix product.
_SHARING, _SHARED_NEGATIVES = 32, 16
# A batch sums its updates. Past this many for one row, they are scaled down to keep it stable.
_MOST_UPDATES = 32


@dataclass(frozen=True)
class Pairs:
    """Training examples. In each, the weighted mean of a bag of words predicts one context.

    words: (examples, bag).
    contexts: (examples,).
    weights: (examples, bag), with 0 for padding. None if each bag is one word.
    """

    words: Indices
    contexts: Indices
    weights: Floats | None = None


@dataclass(frozen=True)
class PairSource:
    """A corpus of pairs. One call of `read` is one pass over it, and yields `parts` times."""

    words: list[str]
    context_counts: Indices
    parts: int
    read: Callable[[np.random.Generator], Iterator[Pairs]]
    learning_rate: float


@torch.inference_mode()
def train_pairs(source: PairSource, settings: VectorSettings) -> Floats:
    """Train on the pairs, and return the words' vectors as (words, width)."""
    generator, width = np.random.default_rng(settings.seed), settings.width
    inputs = torch.from_numpy((generator.random((len(source.words), width), "f") - 0.5) / width)
    outputs = torch.zeros(len(source.context_counts), width)
    noise = source.context_counts**0.75
    total = settings.epochs * source.parts
    parts = (part for _ in range(settings.epochs) for part in source.read(generator))
    for done, pairs in enumerate(progress_bar("Training", parts, total=total)):
        if not (count := len(pairs.contexts)):
            continue
        order = np.resize(generator.permutation(count), count + -count % _SHARING)
        shape = len(order) // _SHARING, _SHARED_NEGATIVES
        negatives = torch.from_numpy(generator.choice(len(noise), shape, p=noise / noise.sum()))
        for start in range(0, len(order), _BATCH):
            rate = source.learning_rate * max(1e-3, 1 - (done + start / len(order)) / total)
            shared = negatives[start // _SHARING : (start + _BATCH) // _SHARING]
            _step(inputs, outputs, pairs, order[start : start + _BATCH], shared, rate, settings)
    return np.asarray(inputs)


def _step(
    inputs: Tensor,
    outputs: Tensor,
    pairs: Pairs,
    batch: Indices,
    negatives: Tensor,
    rate: float,
    settings: VectorSettings,
) -> None:
    """Update both tables on the examples whose numbers are in `batch`."""
    words, contexts = torch.from_numpy(pairs.words[batch]), torch.from_numpy(pairs.contexts[batch])
    negative_weight = settings.negative / _SHARED_NEGATIVES
    if pairs.weights is None:
        hidden = inputs.index_select(0, words[:, 0])
    else:
        weights = torch.from_numpy(pairs.weights[batch])
        hidden = functional.embedding_bag(words, inputs, mode="sum", per_sample_weights=weights)
    blocks, positives = hidden.view(len(negatives), _SHARING, -1), outputs.index_select(0, contexts)
    others = functional.embedding(negatives, outputs)
    pull = torch.linalg.vecdot(hidden, positives).neg_().sigmoid_().mul_(rate)[:, None]
    push = torch.bmm(blocks, others.transpose(1, 2)).sigmoid_().mul_(-rate * negative_weight)
    d_hidden = positives.mul_(pull).view_as(blocks).baddbmm_(push, others).flatten(0, 1)
    d_others = torch.bmm(push.transpose(1, 2), blocks).flatten(0, 1)
    _add(outputs, negatives.flatten(), d_others, _SHARING * negative_weight)
    _add(outputs, contexts, hidden.mul_(pull))
    if pairs.weights is None:
        _add(inputs, words[:, 0], d_hidden)
    else:
        # As in word2vec, a word of average weight gets the whole gradient.
        example, place = weights.nonzero(as_tuple=True)
        shares = (weights * (weights > 0).sum(dim=1, keepdim=True))[example, place]
        _add(inputs, words[example, place], d_hidden.index_select(0, example).mul_(shares[:, None]))


def _add(table: Tensor, rows: Tensor, updates: Tensor, each: float = 1.0) -> None:
    """Add updates to a table's rows, where each update is the sum of `each` examples'."""
    damping = (_MOST_UPDATES / each / rows.bincount()[rows]).clamp_(max=1)
    table.scatter_add_(0, rows[:, None].expand_as(updates), updates.mul_(damping[:, None]))
