"""The memory of pooled contextual embeddings (Akbik et al. 2019)."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .packing import Floats, Indices, positions_within, starts_of
from .word_table import word_key

POOLINGS = ("min", "max", "mean", "fade")
_BYTES_PER_ENTRY = 300


class PooledMemory:
    """Holds for each word a vector that is pooled over its uses so far, and the number of uses.

    Above `max_bytes`, the words that were seen longest ago are forgotten.
    """

    def __init__(self, pooling: str, max_bytes: int) -> None:
        self.pooling, self.max_bytes = pooling, max_bytes
        self.restore({"words": [], "vectors": [], "counts": []})

    def recall(self, words: Sequence[str], which: Indices, vectors: Floats) -> Floats:
        """Returns (tokens, width): the memory of each token's word, or else the token's own vector.

        words: the distinct words.
        which: (tokens,), the word of each token.
        vectors: (tokens, width), the tokens' contextual vectors.
        """
        with self._lock:
            found = [self._entries.get(key) for key in map(word_key, words)]
        recalled, is_known = vectors.copy(), np.array([e is not None for e in found], bool)
        if is_known.any():
            known, rows = np.stack([entry[0] for entry in found if entry]), is_known[which]
            recalled[rows] = known[(np.cumsum(is_known) - 1)[which[rows]]]
        return recalled

    def pool(self, words: Sequence[str], which: Indices, vectors: Floats, keep: bool) -> Floats:
        """As `recall`, but these uses count as well. keep: whether they stay in the memory."""
        if not len(words):
            return vectors
        keys = list(map(word_key, words))
        with self._lock:
            memories, counts = self._with_uses(keys, which, vectors)
            if keep:
                self._store(keys, memories, counts)
        return memories[which]

    def _with_uses(
        self, words: Sequence[int], which: Indices, vectors: Floats
    ) -> tuple[Floats, list[int]]:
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
        return pooled.astype(np.float32), (seen + counts).tolist()

    def _store(self, words: Sequence[int | str], vectors: Floats, counts: Sequence[int]) -> None:
        for word, vector, count in zip(map(word_key, words), vectors, counts, strict=True):
            if self._entries.pop(word, None) is None:
                self.bytes += _BYTES_PER_ENTRY + vector.nbytes
            self._entries[word] = vector.copy(), count
        while self.bytes > self.max_bytes:
            _, (vector, _) = self._entries.popitem(last=False)
            self.bytes -= _BYTES_PER_ENTRY + vector.nbytes

    def contents(self) -> dict[str, Any]:
        """The words' hashes, their vectors and their counts, for saving."""
        with self._lock:
            words, entries = list(self._entries), list(self._entries.values())
        vectors = np.array([vector for vector, _ in entries], dtype=np.float32)
        return {"words": words, "vectors": vectors, "counts": [count for _, count in entries]}

    def restore(self, contents: dict[str, Any]) -> None:
        """Replace the memory with what `contents` returned."""
        self._entries: OrderedDict[int, tuple[Floats, int]] = OrderedDict()
        self._lock, self.bytes = threading.Lock(), 0
        self._store(**contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return PooledMemory, (self.pooling, self.max_bytes), self.contents()

    __setstate__ = restore
