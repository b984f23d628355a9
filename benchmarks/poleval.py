"""PolEval 2018's own score for nested entities."""

from collections.abc import Sequence
from typing import Any

from spacy.language import Language

# A span's first character, the one after its last, and its label.
Span = tuple[int, int, str]
_OVERLAP_WEIGHT = 0.8


def score(nlp: Language, records: Sequence[dict[str, Any]]) -> float:
    """From raw text: a weighted mean of the F1 of overlapping spans and that of exact ones."""
    exact = overlapping = total = 0
    for record, doc in zip(records, nlp.pipe(each["text"] for each in records), strict=True):
        gold = {tuple(span) for span in record["spans"]}
        found = {(span.start_char, span.end_char, span.label_) for span in doc.spans["sc"]}
        total += len(gold) + len(found)
        exact += len(gold & found)
        overlapping += len(gold & found) + _overlaps(sorted(gold - found), sorted(found - gold))
    exact_f1, overlap_f1 = 2 * exact / total, 2 * overlapping / total
    return _OVERLAP_WEIGHT * overlap_f1 + (1 - _OVERLAP_WEIGHT) * exact_f1


def _overlaps(gold: list[Span], found: list[Span]) -> int:
    """How many found spans touch a gold one of their label. Each gold span counts only once."""
    free = list(gold)
    for start, end, label in found:
        touched = (
            each for each in free if each[2] == label and each[0] <= end and start <= each[1]
        )
        if (match := next(touched, None)) is not None:
            free.remove(match)
    return len(gold) - len(free)
