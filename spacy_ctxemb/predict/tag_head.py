"""A tagger's scores, on a CPU. `nn/heads/tag_head.py` describes and trains its weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..text.tags import OUTSIDE, legal_moves, span_labels, split_tag
from .lattice import Moves
from .packing import Floats, Indices
from .products import PackedLinear
from .weights import Weights

# Beside shared weights, a tag's own count this much, so that they learn only what those cannot.
OWN_SHARE = 0.2
_PLACES = "OBILU"


def factor_rows(tags: Sequence[str]) -> tuple[Indices, int]:
    """(tags, 2): the rows of shared weights for each tag's label and place; and how many there are.

    The rows are those of the labels, of no label, and of the places.
    """
    labels = [*span_labels(tags), ""]
    parts = [split_tag(tag) or (OUTSIDE, "") for tag in tags]
    rows = [(labels.index(label), len(labels) + _PLACES.index(place)) for place, label in parts]
    return np.array(rows), len(labels) + len(_PLACES)


class TagScorer:
    """Scores each tag for each token, and each move from one tag to the next."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self.tags, self.tags_are_biluo = list(spec["tags"]), spec["tags_are_biluo"]
        weight = weights["linear.weight"]
        if spec.get("factored"):
            weight = OWN_SHARE * weight + weights["factors"][factor_rows(self.tags)[0]].sum(axis=1)
        self._linear = PackedLinear(weight, weights["linear.bias"])
        self._transitions = weights["transitions"]
        self._is_legal = np.array(legal_moves(self.tags) if self.tags_are_biluo else True)

    def __call__(self, vectors: Floats) -> Floats:
        """From (tokens, input_size) to (tokens, tags)."""
        return self._linear(vectors)

    def moves(
        self, learned: bool = True, constrained: bool = True, temperature: float = 1
    ) -> Moves:
        """The scores of moves. Without `learned` they are 0; `constrained` forbids illegal ones."""
        scores = self._transitions.astype(np.float64) / temperature
        if not learned:
            scores[:] = 0
        if constrained:
            scores[~self._is_legal] = -np.inf
        return scores[:-1, :-1].copy(), scores[-1, :-1], scores[:-1, -1]


class NestedTagScorer:
    """The same for each level of nested spans."""

    def __init__(self, weights: Weights, spec: dict[str, Any]) -> None:
        self._heads = [
            TagScorer(weights.under(f"levels.{level}"), {"tags": tags, "tags_are_biluo": True})
            for level, tags in enumerate(spec["tags"])
        ]

    def __call__(self, vectors: Floats) -> Floats:
        """From (words, input_size) to the scores of all levels' tags, side by side."""
        return np.concatenate([head(vectors) for head in self._heads], axis=1)

    def by_level(self, scores: Floats) -> list[tuple[TagScorer, Floats]]:
        """Each level's head, with its columns of the scores."""
        edges = np.cumsum([len(head.tags) for head in self._heads])[:-1]
        return list(zip(self._heads, np.split(scores, edges, axis=1), strict=True))
