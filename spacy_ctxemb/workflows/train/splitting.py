"""Dividing labelled Docs into training and dev data, or into folds.

A document stays in one part, and so do the copies of a repeated one, or the score would reward
memory. Within that rule every part gets its share of each label. The method is the iterative
stratification of Sechidis et al. (2011), which places the rarest label first.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from spacy.tokens import Doc

from ...errors import CtxembError
from ...tasks.task import Task

# To get a label that it lacks, a part may grow to this multiple of its share.
_OVERFILL = 1.5


@dataclass(eq=False)
class _Unit:
    """Docs that must stay together, by their positions, and how often they have each label."""

    members: list[int]
    labels: Counter[str]


def hold_out(
    docs: Sequence[Doc],
    task: Task,
    share: float = 0.2,
    *,
    documents: Sequence[Hashable] | None = None,
    seed: int = 0,
) -> tuple[list[int], list[int]]:
    """The positions of the training Docs, and of about `share` of the Docs as dev data.

    Every label stays in the training data, so the dev data of a tiny corpus can be empty.
    documents: for each Doc, the document that it is a part of. By default each is its own.
    """
    train, dev = _distribute(_units(docs, task, documents), [1 - share, share], seed)
    known = {label for unit in train for label in unit.labels}
    for unit in list(dev):
        if unit.labels.keys() - known:
            dev.remove(unit)
            train.append(unit)
            known.update(unit.labels)
    return _positions(train), _positions(dev)


def k_folds(
    docs: Sequence[Doc],
    task: Task,
    k: int,
    *,
    documents: Sequence[Hashable] | None = None,
    seed: int = 0,
) -> list[tuple[list[int], list[int]]]:
    """For each fold, the positions of the Docs to train on, and of those that it holds out.

    Each Doc is held out once. documents: as in `hold_out`.
    """
    if k < 2:
        raise CtxembError(f"--folds must be at least 2, not {k}.")
    if len(units := _units(docs, task, documents)) < k:
        raise CtxembError(f"{k} folds need {k} different documents, and the data has {len(units)}.")
    parts = _distribute(units, [1 / k] * k, seed)
    for part in parts:
        if not part:
            part.append(max(parts, key=len).pop())
    return [
        (_positions([u for other in parts if other is not part for u in other]), _positions(part))
        for part in parts
    ]


def _units(docs: Sequence[Doc], task: Task, documents: Sequence[Hashable] | None) -> list[_Unit]:
    by_document: dict[Hashable, list[int]] = defaultdict(list)
    for position, document in enumerate(range(len(docs)) if documents is None else documents):
        by_document[document].append(position)
    by_text: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for members in by_document.values():
        by_text[tuple(docs[i].text.strip().casefold() for i in members)] += members

    def labels(members: list[int]) -> Counter[str]:
        # Text without a label is shared out as if that were one more label.
        return Counter(x for i in members for x in task.labels_of(docs[i]) or [""])

    return [_Unit(members, labels(members)) for members in by_text.values()]


def _distribute(units: list[_Unit], shares: Sequence[float], seed: int) -> list[list[_Unit]]:
    """Each unit goes to the part that most needs its rarest label, or else has the most room."""
    totals: Counter[str] = Counter()
    for unit in units:
        totals.update(unit.labels)
    spread = Counter(label for unit in units for label in unit.labels)
    rarest = {unit: min((spread[label], label) for label in unit.labels) for unit in units}
    size = sum(len(unit.members) for unit in units)
    parts: list[list[_Unit]] = [[] for _ in shares]
    counts: list[Counter[str]] = [Counter() for _ in shares]
    sizes = [0] * len(shares)

    def need(part: int, label: str) -> tuple[bool, float, float]:
        lacks = not counts[part][label] and sizes[part] < _OVERFILL * shares[part] * size
        missing = shares[part] * totals[label] - counts[part][label]
        return lacks, missing, shares[part] * size - sizes[part]

    for unit in sorted(random.Random(seed).sample(units, len(units)), key=rarest.__getitem__):
        needs = [need(part, rarest[unit][1]) for part in range(len(shares))]
        chosen = needs.index(max(needs))
        parts[chosen].append(unit)
        counts[chosen].update(unit.labels)
        sizes[chosen] += len(unit.members)
    return parts


def _positions(units: Sequence[_Unit]) -> list[int]:
    return sorted(position for unit in units for position in unit.members)
