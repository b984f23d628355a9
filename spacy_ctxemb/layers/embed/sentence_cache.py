"""The vectors of sentences that a frozen model has embedded before, for the next epoch to reuse."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from ...predict.packing import Floats, Sentence, slices_of

# Python's own overhead for each string in a key, and for each entry of the cache.
_BYTES_PER_WORD, _BYTES_PER_ENTRY = 80, 300


class SentenceCache:
    """A cache of at most `max_bytes`, which several threads may share.

    Once it is full, it keeps what it has. Training passes over the corpus again and again, so any
    eviction would drop entries just before they are wanted.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._vectors: dict[Sentence, Floats] = {}
        self._lock = threading.Lock()

    def embed(
        self, sentences: Sequence[Sentence], compute: Callable[[Sequence[Sentence]], Floats]
    ) -> Floats:
        """The vectors of the sentences, (words, width). `compute` sees each unknown one once."""
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in self._vectors]
        found: dict[Sentence, Floats] = {}
        if new:
            computed = compute(new)
            parts = (computed[rows] for rows in slices_of(map(len, new)))
            found = dict(zip(new, parts, strict=True))
            if self.bytes < self.max_bytes:
                with self._lock:
                    self._keep(found)
            if len(new) == len(sentences):
                return computed
        return np.concatenate([found[s] if s in found else self._vectors[s] for s in sentences])

    def _keep(self, found: dict[Sentence, Floats]) -> None:
        for sentence, vectors in found.items():
            words = sum(map(len, sentence)) + _BYTES_PER_WORD * len(sentence)
            size = vectors.nbytes + words + _BYTES_PER_ENTRY
            # Another thread may have kept the same sentence meanwhile.
            if sentence not in self._vectors and self.bytes + size <= self.max_bytes:
                self._vectors[sentence] = vectors.copy()
                self.bytes += size
