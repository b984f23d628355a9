"""Attention between sequences that lie end to end. Those of like length share a padded call."""

import math

import numpy as np
import torch
from torch import Tensor

from ..predict.packing import Indices, alike_groups, gather_runs, starts_of
from .convolution import pool

_GROUP_ROWS = 4096


def attend(
    queries: Tensor,
    keys: Tensor,
    query_lengths: Indices,
    key_lengths: Indices,
    *,
    skip_self: bool = False,
) -> tuple[Tensor, Tensor]:
    """Let each sequence of queries look at its own sequence of keys, which are also the values.

    queries: (query rows, width). keys: (key rows, width). No sequence is empty.
    skip_self: the two are one text, and a row does not look at itself unless it is alone.
    Returns the weighted mean of the keys, (query rows, width), and the best score, (query rows,).
    """
    sizes = np.maximum(query_lengths, key_lengths)
    order, means, bests = np.argsort(-sizes, kind="stable"), [], []
    for group in alike_groups(sizes[order], _GROUP_ROWS):
        asking, is_query = _padded(queries, query_lengths, order[group])
        offered, is_key = _padded(keys, key_lengths, order[group])
        scores = asking @ offered.transpose(1, 2)
        if skip_self:
            scores = scores - 1e4 * torch.eye(scores.shape[1], device=scores.device)
        is_padding = torch.as_tensor(~is_key[:, None], device=scores.device)
        scores = scores.masked_fill(is_padding, -math.inf)
        rows = torch.as_tensor(np.flatnonzero(is_query), device=scores.device)
        means.append((scores.softmax(dim=2) @ offered).flatten(0, 1).index_select(0, rows))
        bests.append(scores.amax(dim=2).flatten().index_select(0, rows))
    places = gather_runs(starts_of(query_lengths)[order], query_lengths[order])
    undo = torch.as_tensor(places.argsort(), device=queries.device)
    return torch.cat(means).index_select(0, undo), torch.cat(bests).index_select(0, undo)


def _padded(vectors: Tensor, lengths: Indices, chosen: Indices) -> tuple[Tensor, np.ndarray]:
    """Some of the sequences, as (chosen, longest, width), and which of those places are real."""
    steps = np.arange(lengths[chosen].max())
    is_real = steps < lengths[chosen, None]
    rows = starts_of(lengths)[chosen, None] + steps * is_real
    padded = vectors.index_select(0, torch.as_tensor(rows.ravel(), device=vectors.device))
    return padded.view(*rows.shape, -1), is_real


def weighted_means(vectors: Tensor, scores: Tensor, lengths: Indices) -> Tensor:
    """(sequences, width): each sequence's rows, weighted by the softmax of `scores`, (rows,)."""
    owners = torch.as_tensor(np.repeat(np.arange(len(lengths)), lengths), device=vectors.device)
    tops = pool(scores.detach()[:, None], owners, len(lengths), "amax")
    weights = (scores[:, None] - tops[owners]).exp()
    sums = pool(vectors * weights, owners, len(lengths), "sum")
    return sums / pool(weights, owners, len(lengths), "sum")
