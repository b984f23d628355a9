"""The registered ways for `TextCNN` to pool a filter's values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError, check_sizes
from ...nn.pooling import k_max_pool, pool
from ...runtime.packing import Indices, positions_within

# (Docs, windows in each, each window's token in the batch) -> (windows, the region of each)
Divide = Callable[[Sequence[Doc], Indices, Indices], tuple[Indices, Indices]]


@dataclass(frozen=True)
class Pooling:
    """reduce: from (features, segments, count) to (count, kept x filters)."""

    reduce: Callable[[Tensor, Tensor, int], Tensor]
    kept: int = 1
    regions: int = 1
    divide: Divide | None = None

    @property
    def slots(self) -> int:
        return self.kept * self.regions

    def __call__(
        self, features: Tensor, docs: Sequence[Doc], counts: Indices, tokens: Indices
    ) -> Tensor:
        """(Docs, slots x filters)"""
        segments = np.repeat(np.arange(len(docs)), counts) * self.regions
        if self.divide is not None:
            windows, regions = self.divide(docs, counts, tokens)
            features = features.index_select(0, torch.as_tensor(windows, device=features.device))
            segments = segments[windows] + regions
        index = torch.as_tensor(segments, device=features.device)
        return self.reduce(features, index, len(docs) * self.regions).view(len(docs), -1)


def max_pooling() -> Pooling:
    return Pooling(partial(pool, reduction="amax"))


def average_pooling() -> Pooling:
    return Pooling(partial(pool, reduction="mean"))


def k_max_pooling(k: int = 3) -> Pooling:
    """The k largest values, in their order in the text (Kalchbrenner et al. 2014)."""
    check_sizes(k=k)
    return Pooling(partial(k_max_pool, k=k), kept=k)


def region_pooling(parts: int = 3, within: Pooling | None = None) -> Pooling:
    """Pool each of several equal parts of the text. within: how; by default the maximum."""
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
