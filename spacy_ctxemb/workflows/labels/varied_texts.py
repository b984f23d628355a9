"""Keeping the most valuable texts of a stream, unlike each other, in bounded memory.

The most uncertain texts are often one message in a hundred variants. So texts are chosen one by
one, and each choice lowers the value of those that share many words with it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import hypot
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from spacy.tokens import Doc

Item = TypeVar("Item")
# The weight of each word of a text, scaled to a vector of length 1.
Words = Mapping[str, float]

# Unrelated texts reach about this cosine by chance, so it costs nothing.
_CHANCE_SIMILARITY = 0.2
_COMMON_WORD_WEIGHT = 0.3
# The list holds at least this many entries before it is cut down.
_LEAST_ROOM = 1000


class _Entry(NamedTuple, Generic[Item]):
    item: Item
    value: float
    words: Words


class VariedTexts(Generic[Item]):
    """The best `size` items so far. It holds at most four times as many, or about a thousand."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[str, _Entry[Item]] = {}

    def add(self, key: str, item: Item, value: float, words: Words) -> None:
        """Offer an item. Of several with the same key, the first stands for all."""
        self._entries.setdefault(key, _Entry(item, value, words))
        if len(self._entries) >= max(_LEAST_ROOM, 4 * self.size):
            # Some spares stay, because a later text may displace one that they resemble.
            self._entries = {key: self._entries[key] for key in self._choose(2 * self.size)}

    def best(self) -> list[Item]:
        """The chosen items, the most valuable first."""
        return [self._entries[key].item for key in self._choose(self.size)]

    def _choose(self, count: int) -> list[str]:
        keys, entries = list(self._entries), list(self._entries.values())
        values = np.array([entry.value for entry in entries], dtype=np.float64)
        index = _index([entry.words for entry in entries])
        chosen: list[int] = []
        is_open = np.ones(len(entries), dtype=bool)
        for _ in range(min(count, len(entries))):
            chosen.append(best := int(np.where(is_open, values, -1).argmax()))
            is_open[best] = False
            cosines = np.zeros(len(entries))
            for word, weight in entries[best].words.items():
                holders, weights = index[word]
                cosines[holders] += weight * weights
            values *= np.clip((1 - cosines) / (1 - _CHANCE_SIMILARITY), 0, 1)
        return [keys[position] for position in chosen]


def weighted_words(doc: Doc) -> Words:
    """A text's words for comparison. Case and the value of a number make no difference."""
    weights = {}
    for token in doc:
        is_common = token.is_stop or token.is_punct or token.is_space
        word = "0" if token.like_num else token.text.casefold()
        weights[word] = _COMMON_WORD_WEIGHT if is_common else 1.0
    length = hypot(*weights.values())
    return {word: weight / length for word, weight in weights.items()}


def _index(texts: Sequence[Words]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each word, the positions of the texts that have it, and its weight in each."""
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for position, words in enumerate(texts):
        for word, weight in words.items():
            found[word][position] = weight
    return {word: (np.array([*at]), np.array([*at.values()])) for word, at in found.items()}
