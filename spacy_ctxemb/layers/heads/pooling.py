"""The registered ways to pool the values of a convolutional filter over a text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError, check_sizes
from ...nn.pooling import k_max_pool, pool
from ...predict.packing import Indices, positions_within

# From the Docs, the number of windows in each, and each window's token in the batch, to pairs of
# a window and a region that it is in, as two arrays.
Divide = Callable[[Sequence[Doc], Indices, Indices], tuple[Indices, Indices]]


@dataclass(frozen=True)
class Pooling:
    """A way to reduce a filter's values in all windows of a text to a few.

    reduce: takes values as (rows, filters), each row's segment and the number of segments. It
        returns (segments, kept x filters). A segment is one region of one Doc.
    kept: the values that are kept of each filter in each region.
    regions, divide: the number of regions in a text, and which windows lie in each.
    is_mean: whether `reduce` averages the values. Otherwise it selects some of them.
    """

    reduce: Callable[[Tensor, Tensor, int], Tensor]
    kept: int = 1
    regions: int = 1
    divide: Divide | None = None
    is_mean: bool = False

    @property
    def slots(self) -> int:
        """The values that are kept of each filter in a text."""
        return self.kept * self.regions


class Pool:
    """Pools the windows of a batch, which may arrive in several runs.

    counts: the number of windows in each Doc. tokens: each window's token in the batch.
    """

    def __init__(
        self, pooling: Pooling, docs: Sequence[Doc], counts: Indices, tokens: Indices
    ) -> None:
        self._pooling, self._docs, self._count = pooling, len(docs), len(docs) * pooling.regions
        self._segments = np.repeat(np.arange(len(docs)), counts) * pooling.regions
        self._windows = np.arange(len(tokens))
        if pooling.divide is not None:
            self._windows, regions = pooling.divide(docs, counts, tokens)
            self._segments = self._segments[self._windows] + regions
        self._runs: list[tuple[Tensor, Indices]] = []

    def add(self, values: Tensor, first: int) -> None:
        """Take the values of the windows from number `first` on, as (windows, filters)."""
        pairs = slice(*self._windows.searchsorted([first, first + len(values)]))
        if self._pooling.divide is not None:
            values = values.index_select(0, _like(values, self._windows[pairs] - first))
        segments = self._segments[pairs]
        pooled = self._pooling.reduce(values, _like(values, segments), self._count)
        self._runs.append((pooled, np.bincount(segments, minlength=self._count)))

    def result(self) -> Tensor:
        """The pooled values of all runs, as (Docs, slots x filters)."""
        pooled = self._runs[0][0] if len(self._runs) == 1 else self._merge()
        return pooled.view(self._docs, -1)

    def _merge(self) -> Tensor:
        pooled = torch.stack([pooled for pooled, _ in self._runs])
        sizes, kept = np.stack([sizes for _, sizes in self._runs]), self._pooling.kept
        if self._pooling.is_mean:
            shares = _like(pooled, sizes / sizes.sum(axis=0).clip(1)).float()
            return (pooled * shares[:, :, None]).sum(dim=0)
        # The largest values of the text are the largest of those that its runs have kept.
        is_filled = np.arange(kept) < sizes[:, :, None]
        candidates = pooled.view(*is_filled.shape, -1)[_like(pooled, is_filled)]
        segments = _like(pooled, np.nonzero(is_filled)[1])
        return self._pooling.reduce(candidates, segments, self._count)


def _like(tensor: Tensor, array: NDArray[Any]) -> Tensor:
    return torch.as_tensor(array, device=tensor.device)


def max_pooling() -> Pooling:
    """Keep each filter's largest value."""
    return Pooling(partial(pool, reduction="amax"))


def average_pooling() -> Pooling:
    """Keep the mean of each filter's values."""
    return Pooling(partial(pool, reduction="mean"), is_mean=True)


def k_max_pooling(k: int = 3) -> Pooling:
    """Keep the k largest values, in their order in the text (Kalchbrenner et al. 2014)."""
    check_sizes(k=k)
    return Pooling(partial(k_max_pool, k=k), kept=k)


def region_pooling(parts: int = 3, within: Pooling | None = None) -> Pooling:
    """Pool each of several equal parts of the text, by `within` or else by the maximum."""
    check_sizes(parts=parts)
    return _divided(within, parts, partial(_equal_parts, parts=parts))


def section_pooling(
    labels: list[str], spans_key: str = "sections", within: Pooling | None = None
) -> Pooling:
    """Pool, for each label, the windows centred in that label's spans in `doc.spans`."""
    check_sizes(**{"The number of section labels": len(labels)})
    return _divided(within, len(labels), partial(_sections, labels=labels, key=spans_key))


def _divided(within: Pooling | None, regions: int, divide: Divide) -> Pooling:
    if within is not None and within.divide is not None:
        raise CtxembError("`within` is max, average or k-max pooling, not one by regions.")
    return replace(within or max_pooling(), regions=regions, divide=divide)


def _equal_parts(
    docs: Sequence[Doc], counts: Indices, tokens: Indices, parts: int
) -> tuple[Indices, Indices]:
    return np.arange(len(tokens)), positions_within(counts) * parts // np.repeat(counts, counts)


def _sections(
    docs: Sequence[Doc], counts: Indices, tokens: Indices, labels: list[str], key: str
) -> tuple[Indices, Indices]:
    marked, offset = np.zeros((sum(map(len, docs)), len(labels)), bool), 0
    for doc in filter(len, docs):
        if key not in doc.spans:
            raise CtxembError(
                f"Pooling by section needs doc.spans[{key!r}]. Set it in an earlier component, "
                f"such as a span_ruler, or give the reader gold_spans = {key!r}."
            )
        for span in doc.spans[key]:
            if span.label_ in labels:
                marked[offset + span.start : offset + span.end, labels.index(span.label_)] = True
        offset += len(doc)
    windows, regions = np.nonzero(marked[tokens])
    return windows, regions
