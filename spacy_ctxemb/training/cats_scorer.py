"""`spacy-ctxemb.textcat_scorer.v1`: scores for text categories, under the names that spaCy uses.

spaCy's scorer looks only at the labels that both the model and a gold Doc have. This one also
counts a class that the model lacks as missed, and a label that the data lacks as wrongly given.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.training import Example

from .calibration import expected_calibration_error

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]


def make_cats_scorer(multilabel: bool | None = None) -> Callable[..., dict[str, Any]]:
    """The registered scorer. Under spaCy's `textcat_multilabel`, set `multilabel` to true."""
    return score_cats if multilabel is None else partial(score_cats, multilabel=multilabel)


def score_cats(
    examples: Iterable[Example],
    *,
    labels: Sequence[str],
    multilabel: bool = False,
    threshold: float = 0.5,
    positive_label: str | None = None,
    **_: Any,
) -> dict[str, Any]:
    """Score the `labels` of a model. `cats_score` is the macro-F1, or the F1 of `positive_label`.

    The macro scores are means over the labels that the data has or the model gives.
    `cats_ece` is the expected calibration error of the labels that the model gives.
    """
    annotated = [example for example in examples if example.reference.cats]
    references = [example.reference for example in annotated]
    in_data = {label for doc in references for label, value in doc.cats.items() if value}
    if not labels or not references:
        return dict.fromkeys(("cats_score", "cats_micro_f", "cats_macro_f", "cats_ece"))
    every_label = [*labels, *sorted(in_data.difference(labels))]
    is_complete = not multilabel or lists_every_label(references)
    predicted = [example.predicted.cats for example in annotated]
    ranks = {label: number for number, label in enumerate(every_label)}
    gold_rows = _rows_by_label(_gold_labels(doc.cats, ranks, multilabel) for doc in references)
    best_rows = _rows_by_label([] if multilabel else [_best_of(cats, labels)] for cats in predicted)
    counts, areas = np.zeros((len(every_label), 3), dtype=np.int64), {}
    confidences, outcomes = [], []
    # One label at a time, so that nothing here has the size of texts times labels.
    for number, label in enumerate(every_label):
        scores = np.full(len(references), -1, dtype=np.float32)
        if number < len(labels):
            scores[:] = [cats.get(label, 0.0) for cats in predicted]
        gold, found, is_known = np.zeros((3, len(references)), dtype=bool)
        is_known[:] = is_complete or [label in doc.cats for doc in references]
        gold[gold_rows[label]] = True
        found[(scores >= threshold) & is_known if multilabel else best_rows[label]] = True
        counts[number] = (gold & found).sum(), found.sum(), gold.sum()
        areas[label] = _area_under_roc(scores[is_known], gold[is_known])
        confidences.append(scores[found])
        outcomes.append(gold[found])
    by_label = {label: _prf(*row) for label, row in zip(every_label, counts.tolist(), strict=True)}
    used = [by_label[every_label[i]] for i in np.flatnonzero(counts.any(axis=1))]
    macro = {key: sum(each[key] for each in used) / max(len(used), 1) for key in "prf"}
    defined = [area for area in areas.values() if area is not None]
    return {
        "cats_score": by_label[positive_label]["f"] if positive_label else macro["f"],
        "cats_score_desc": f"F ({positive_label})" if positive_label else "macro F",
        **{f"cats_micro_{key}": v for key, v in _prf(*counts.sum(axis=0).tolist()).items()},
        **{f"cats_macro_{key}": value for key, value in macro.items()},
        "cats_macro_auc": sum(defined) / max(len(defined), 1),
        "cats_ece": expected_calibration_error(
            np.concatenate(confidences), np.concatenate(outcomes)
        ),
        "cats_f_per_type": by_label,
        "cats_auc_per_type": areas,
    }


def cats_matrix(docs: Sequence[Doc], labels: Sequence[str]) -> tuple[Matrix, Mask]:
    """The Docs' values for the labels, as (Docs, labels), and which of them each Doc has."""
    numbers = {label: number for number, label in enumerate(labels)}
    # The extra column takes the labels that are not asked for.
    values = np.full((len(docs), len(labels) + 1), np.nan, dtype=np.float32)
    for row, doc in zip(values, docs, strict=True):
        row[[numbers.get(label, -1) for label in doc.cats]] = list(doc.cats.values())
    return np.nan_to_num(values[:, :-1]), ~np.isnan(values[:, :-1])


def lists_every_label(references: Sequence[Doc]) -> bool:
    """Whether a label that a gold Doc leaves out is known not to apply to it.

    That is so if all Docs answer the same labels, or if they list only the labels that apply.
    Otherwise the texts were asked different questions, and a missing label is unknown.
    """
    annotated = [doc.cats for doc in references if doc.cats]
    return all(cats.keys() == annotated[0].keys() for cats in annotated) or all(
        all(cats.values()) for cats in annotated
    )


def _gold_labels(
    cats: Mapping[str, float], ranks: Mapping[str, int], multilabel: bool
) -> list[str]:
    if multilabel:
        return [label for label, value in cats.items() if value >= 0.5]
    given = sorted((label for label, value in cats.items() if value > 0), key=ranks.__getitem__)
    return [_best_of(cats, given)] if given else []


def _best_of(cats: Mapping[str, float], labels: Sequence[str]) -> str:
    """In a tie, the first of the labels."""
    return max(labels, key=lambda label: cats.get(label, 0.0))


def _rows_by_label(chosen: Iterable[Sequence[str]]) -> defaultdict[str, list[int]]:
    rows = defaultdict(list)
    for row, labels in enumerate(chosen):
        for label in labels:
            rows[label].append(row)
    return rows


def _prf(right: int, found: int, gold: int) -> dict[str, float]:
    return {
        "p": right / max(found, 1),
        "r": right / max(gold, 1),
        "f": 2 * right / max(found + gold, 1),
    }


def _area_under_roc(scores: Matrix, is_positive: Mask) -> float | None:
    """The chance that a positive text scores above a negative one. It needs both kinds."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return None
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))
