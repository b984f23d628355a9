"""The memory of pooled contextual embeddings (Akbik et al. 2019)."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.packing import Floats, Indices, positions_within, starts_of

POOLINGS = ("min", "max", "mean", "fade")
_BYTES_PER_ENTRY = 300


class PooledMemory:
    """Holds for each word a vector that is pooled over its uses so far, and the number of uses.

    Above `max_bytes`, the words that were seen longest ago are forgotten.
    """

    def __init__(self, pooling: str, max_bytes: int) -> None:
        self.pooling, self.max_bytes = pooling, max_bytes
        self.restore({"words": [], "vectors": [], "counts": []})

    def recall(self, words: Sequence[str], which: Indices, vectors: Floats, learn: bool) -> Floats:
        """Returns (tokens, width): the memory of each token's word, or else the token's own vector.

        words: the distinct words.
        which: (tokens,), the word of each token.
        vectors: (tokens, width), the tokens' contextual vectors.
        learn: whether to add these uses to the memory first.
        """
        with self._lock:
            if learn and len(words):
                return self._learn(words, which, vectors)[which]
            found = [self._entries.get(word) for word in words]
        recalled, is_known = vectors.copy(), np.array([e is not None for e in found], bool)
        if is_known.any():
            known, rows = np.stack([entry[0] for entry in found if entry]), is_known[which]
            recalled[rows] = known[(np.cumsum(is_known) - 1)[which[rows]]]
        return recalled

    def _learn(self, words: Sequence[str], which: Indices, vectors: Floats) -> Floats:
        counts = np.bincount(which)
        uses, firsts = vectors[np.argsort(which, kind="stable")], starts_of(counts)
        entries = [self._entries.get(w, (uses[i], 0)) for w, i in zip(words, firsts, strict=True)]
        old, seen = np.stack([v for v, _ in entries]), np.array([n for _, n in entries])
        if self.pooling == "mean":
            totals = old * seen[:, None] + np.add.reduceat(uses, firsts)
            pooled = totals / (seen + counts)[:, None]
        elif self.pooling == "fade":
            # Each use halves the weight of all that came before it.
            ages = np.repeat(counts, counts) - positions_within(counts)
            recent = np.add.reduceat(uses * 0.5 ** ages[:, None], firsts)
            pooled = old * 0.5 ** counts[:, None] + recent
        else:
            extreme = np.minimum if self.pooling == "min" else np.maximum
            pooled = extreme(old, extreme.reduceat(uses, firsts))
        memories: Floats = pooled.astype(np.float32)
        self._store(words, memories, (seen + counts).tolist())
        return memories

    def _store(self, words: Sequence[str], vectors: Floats, counts: Sequence[int]) -> None:
        for word, vector, count in zip(words, vectors, counts, strict=True):
            if self._entries.pop(word, None) is None:
                self.bytes += _size(word, vector)
            self._entries[word] = vector.copy(), count
        while self.bytes > self.max_bytes:
            word, (vector, _) = self._entries.popitem(last=False)
            self.bytes -= _size(word, vector)

    def contents(self) -> dict[str, Any]:
        """The words, their vectors and their counts, for saving."""
        with self._lock:
            words, entries = list(self._entries), list(self._entries.values())
        vectors = np.array([vector for vector, _ in entries], dtype=np.float32)
        return {"words": words, "vectors": vectors, "counts": [count for _, count in entries]}

    def restore(self, contents: dict[str, Any]) -> None:
        """Replace the memory with what `contents` returned."""
        self._entries: OrderedDict[str, tuple[Floats, int]] = OrderedDict()
        self._lock, self.bytes = threading.Lock(), 0
        self._store(**contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return PooledMemory, (self.pooling, self.max_bytes), self.contents()

    __setstate__ = restore


def _size(word: str, vector: Floats) -> int:
    return _BYTES_PER_ENTRY + len(word) + vector.nbytes
