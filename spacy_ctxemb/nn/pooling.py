"""Pooling the rows of each segment, such as a word or a text. An empty segment gives zeros."""

import math

import torch
from torch import Tensor


def pool(features: Tensor, segments: Tensor, count: int, reduction: str) -> Tensor:
    """(rows, filters) to (count, filters), by the reduction "amax", "amin" or "mean".

    segments: (rows,), the segment that each row belongs to, from 0 to `count` - 1.
    """
    index = segments[:, None].expand_as(features)
    pooled = features.new_zeros(count, features.shape[1])
    return pooled.scatter_reduce(0, index, features, reduction, include_self=False)


def k_max_pool(features: Tensor, segments: Tensor, count: int, k: int) -> Tensor:
    """(rows, filters) to (count, k x filters): each filter's k largest values, in text order.

    `segments` is as for `pool`. A segment of fewer than k rows is filled up with zeros.
    """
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
