"""Choosing how likely a span must be for a tagger or `spancat` to keep it.

Of overlapping spans a tagger keeps the likelier. So the spans at any threshold are those of a
lower one without the less likely, and one prediction is enough to score every threshold.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
from spacy.language import Language

from ...pipeline.parts import config_of, find_part
from ...pipeline.spancat import NestedSpanTagger
from ...pipeline.tagger import SequenceTagger
from ...tasks.answers import Record

Item = TypeVar("Item")

_THRESHOLDS = np.arange(1, 17) / 20
# With fewer gold spans, the best threshold is mostly chance.
_LEAST_SPANS = 30
_CROSS_FITTING_PARTS = 5


def get_threshold(nlp: Language, name: str) -> float | None:
    """A component's threshold for spans, or None if it has none."""
    pipe = _span_tagger(nlp, name)
    return pipe.threshold if pipe else None


def set_threshold(nlp: Language, name: str, threshold: float) -> None:
    """Set it in the component and in the config, so that the pipeline is saved as it runs."""
    if pipe := _span_tagger(nlp, name):
        pipe.threshold = config_of(nlp, name, pipe)["threshold"] = threshold


def _span_tagger(nlp: Language, name: str) -> SequenceTagger | NestedSpanTagger | None:
    return find_part(nlp, name, SequenceTagger) or find_part(nlp, name, NestedSpanTagger)


@contextmanager
def lowest_threshold(nlp: Language, name: str) -> Iterator[None]:
    """In the block, the component keeps every span that `best_threshold` may want."""
    if (own := get_threshold(nlp, name)) is not None:
        set_threshold(nlp, name, min(own, float(_THRESHOLDS[0])))
    try:
        yield
    finally:
        if own is not None:
            set_threshold(nlp, name, own)


def best_threshold(records: Sequence[Record], default: float) -> float:
    """The threshold with the best F1 on predictions that were made at the lowest one.

    A peak of a few lucky spans must not win. So each F1 is averaged with its neighbours', and of
    the thresholds within a standard error of the best, the one nearest to `default` is taken.
    """
    gold = sum(len(record.gold) for record in records)
    found = [(c or 1.0, a in record.gold) for record in records for a, c in record.found.items()]
    if gold < _LEAST_SPANS or not found:
        return default
    confidences, is_right = map(np.array, zip(*found, strict=True))
    is_kept = confidences > _THRESHOLDS[:, None]
    f1 = 2 * (is_kept & is_right).sum(axis=1) / (is_kept.sum(axis=1) + gold)
    smooth = np.convolve(np.pad(f1, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    # Each span that one threshold keeps and another does not moves the F1 by about one part.
    kept, peak = is_kept.sum(axis=1), smooth.argmax()
    errors = np.sqrt(np.abs(kept - kept[peak])) / (kept[peak] + gold)
    best = _THRESHOLDS[smooth >= smooth[peak] - errors - 1e-9].tolist()
    return float(min(best, key=lambda threshold: abs(threshold - default)))


def cross_fitting_parts(items: Sequence[Item]) -> Iterator[tuple[Sequence[Item], list[Item]]]:
    """Each part of the items in order, with all the others, which are to choose its settings."""
    edges = np.linspace(0, len(items), _CROSS_FITTING_PARTS + 1).astype(int).tolist()
    for start, end in pairwise(edges):
        yield items[start:end], [*items[:start], *items[end:]]


def at_cross_fitted_thresholds(records: Sequence[Record], default: float) -> list[Record]:
    """The records in order, each part of them at the best threshold for the other parts."""
    scored = []
    for part, others in cross_fitting_parts(records):
        scored += at_threshold(part, best_threshold(others, default))
    return scored


def at_threshold(records: Sequence[Record], threshold: float) -> list[Record]:
    """The records without the answers that this threshold would not have kept."""
    return [
        replace(record, found={a: c for a, c in record.found.items() if (c or 1.0) > threshold})
        for record in records
    ]
