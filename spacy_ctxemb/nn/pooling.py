"""Pooling the rows of each segment, such as a word or a text. An empty segment gives zeros."""

import math

import torch
from torch import Tensor


def pool(features: Tensor, segments: Tensor, count: int, reduction: str, k: int = 1) -> Tensor:
    """(rows, filters) to (count, k x filters), by "amax", "amin", "mean", "sum" or "k_max".

    segments: (rows,), the segment that each row belongs to, from 0 to `count` - 1.
    """
    if reduction == "k_max":
        return _k_max_pool(features, segments, count, k)
    pooled = features.new_zeros(count, features.shape[1])
    if reduction == "sum":
        return pooled.index_add(0, segments, features)
    index = segments[:, None].expand_as(features)
    return pooled.scatter_reduce(0, index, features, reduction, include_self=False)


def _k_max_pool(features: Tensor, segments: Tensor, count: int, k: int) -> Tensor:
    """Each filter's k largest values, in text order. Zeros fill up a segment of fewer rows."""
    rows, filters = features.shape
    with torch.no_grad():
        left, chosen = features.clone(), []
        places = torch.arange(rows, device=features.device)[:, None]
        index = segments[:, None].expand_as(features)
        for _ in range(k):
            is_best = (left == pool(left, segments, count, "amax")[segments]) & (left > -math.inf)
            first = places.new_full((count, filters), rows)
            chosen.append(first.scatter_reduce_(0, index, places.where(is_best, rows), "amin"))
            left.masked_fill_(places == first[segments], -math.inf)
        order = torch.stack(chosen, dim=1).sort(dim=1).values.flatten(0, 1)
    padded = torch.cat([features, features.new_zeros(1, filters)])
    return padded.gather(0, order).view(count, k * filters)
