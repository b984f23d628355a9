"""Vectors of sentences that a frozen model has embedded before."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ...runtime.packing import Floats, Sentence

# What Python needs for a key's string, and for an entry besides its strings and numbers.
_BYTES_PER_WORD, _BYTES_PER_ENTRY = 80, 300


class SentenceCache:
    """Once it is full it keeps what it has: under repeated passes over a corpus that is too
    large, any eviction would drop entries just before they are wanted again."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._vectors: dict[Sentence, Floats] = {}

    def embed(
        self, sentences: Sequence[Sentence], compute: Callable[[Sequence[Sentence]], Floats]
    ) -> Floats:
        """(tokens, width). `compute` sees each sentence that is not known yet, once."""
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in self._vectors]
        found: dict[Sentence, Floats] = {}
        if new:
            computed = compute(new)
            edges = pairwise(accumulate(map(len, new), initial=0))
            found = {key: computed[start:end] for key, (start, end) in zip(new, edges, strict=True)}
            if self.bytes < self.max_bytes:
                self._keep(found)
            if len(new) == len(sentences):
                return computed
        return np.concatenate([found[s] if s in found else self._vectors[s] for s in sentences])

    def _keep(self, found: dict[Sentence, Floats]) -> None:
        for sentence, vectors in found.items():
            words = sum(map(len, sentence)) + _BYTES_PER_WORD * len(sentence)
            size = vectors.nbytes + words + _BYTES_PER_ENTRY
            if self.bytes + size <= self.max_bytes:
                self._vectors[sentence] = vectors.copy()
                self.bytes += size
