"""The registered ways to pool the values of a convolutional filter over a text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ...errors import CtxembError, check_sizes
from ...io.extras import torch
from ...predict.convolution import pool
from ...predict.packing import Indices, positions_within
from ..bridge import concatenate, take_rows

# From the Docs, the number of windows in each, and each window's token in the batch, to pairs of
# a window and a region that it is in, as two arrays.
Divide = Callable[[Sequence[Doc], Indices, Indices], tuple[Indices, Indices]]


@dataclass(frozen=True)
class Pooling:
    """A way to reduce a filter's values in all windows of a text to a few.

    reduction: "amax", "k_max", or "sum", which adds up the windows' shares of the mean.
    kept: the values that are kept of each filter in each region.
    regions, divide: the number of regions in a text, and which windows lie in each.
    """

    reduction: str
    kept: int = 1
    regions: int = 1
    divide: Divide | None = None

    @property
    def slots(self) -> int:
        """The values that are kept of each filter in a text."""
        return self.kept * self.regions


class Pool:
    """Pools the windows of a batch, which may arrive in several runs, as arrays or as tensors.

    counts: the number of windows in each Doc. tokens: each window's token in the batch.
    weights: how much each window counts in a mean. By default they are alike.
    `windows` and `segments` list the pairs of a window and a segment, which is a region of a Doc.
    """

    def __init__(
        self,
        pooling: Pooling,
        docs: Sequence[Doc],
        counts: Indices,
        tokens: Indices,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        self.pooling, self._docs, self._count = pooling, len(docs), len(docs) * pooling.regions
        self.windows = np.arange(len(tokens))
        self.segments = np.repeat(np.arange(len(docs)), counts) * pooling.regions
        if pooling.divide is not None:
            self.windows, regions = pooling.divide(docs, counts, tokens)
            self.segments = self.segments[self.windows] + regions
        if pooling.reduction == "sum":
            weights = np.ones(len(self.segments)) if weights is None else weights
            self._shares = weights / np.bincount(self.segments, weights)[self.segments]
        self._runs: list[Any] = []
        self._sizes: list[Indices] = []

    def add(self, values: Any, first: int) -> None:
        """Take the values of the windows from number `first` on, as (windows, filters)."""
        pairs = slice(*self.windows.searchsorted([first, first + len(values)]))
        if self.pooling.divide is not None:
            values = take_rows(values, self.windows[pairs] - first)
        if self.pooling.reduction == "sum":
            values = values * beside(values, self._shares[pairs, None].astype(np.float32))
        self._runs.append(self._reduce(values, self.segments[pairs]))
        self._sizes.append(np.bincount(self.segments[pairs], minlength=self._count))

    def result(self) -> Any:
        """The pooled values of all runs, as (Docs, slots x filters)."""
        pooled = self._runs[0]
        if len(self._runs) > 1:
            # Pooling what the runs have kept gives the same as pooling all windows.
            is_filled = np.arange(self.pooling.kept) < np.stack(self._sizes)[:, :, None]
            kept = concatenate(self._runs, axis=0).reshape(is_filled.size, -1)
            segments = np.nonzero(is_filled)[1]
            pooled = self._reduce(take_rows(kept, np.flatnonzero(is_filled)), segments)
        return pooled.reshape(self._docs, -1)

    def _reduce(self, values: Any, segments: Indices) -> Any:
        settings = self._count, self.pooling.reduction, self.pooling.kept
        if isinstance(values, np.ndarray):
            return pool(values, segments, *settings)
        from ...nn.convolution import pool as pool_tensor

        return pool_tensor(values, beside(values, segments), *settings)


def beside(vectors: Any, array: NDArray[Any]) -> Any:
    """A NumPy array as it is, or, if the vectors are a tensor, as one on their device."""
    if isinstance(vectors, np.ndarray):
        return array
    return torch.as_tensor(array, device=vectors.device)


def max_pooling() -> Pooling:
    """Keep each filter's largest value."""
    return Pooling("amax")


def average_pooling() -> Pooling:
    """Keep the mean of each filter's values."""
    return Pooling("sum")


def k_max_pooling(k: int = 3) -> Pooling:
    """Keep the k largest values, in their order in the text (Kalchbrenner et al. 2014)."""
    check_sizes(k=k)
    return Pooling("k_max", kept=k)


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
