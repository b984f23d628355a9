"""A bounded table of what has been computed for the words seen most recently."""

import threading
from collections.abc import Callable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from .packing import Floats

Keys = NDArray[np.uint64]

# The embedders' vectors are far wider than what is kept, so a few words at a time save memory.
_WORDS_AT_ONCE = 256


class WordCache:
    """Rows of numbers, found by the hash of a word's text. Many threads may share it.

    A hash, unlike a string's place in a vocabulary, stays valid after `nlp.memory_zone` ends.

    Once `max_bytes` are in use, the words that have gone unused the longest make room.
    """

    def __init__(self, width: int, max_bytes: int) -> None:
        capacity = max_bytes // (width * np.float32().itemsize)
        # The system gives this array memory only as its rows are written.
        self._table = np.empty((capacity, width), np.float32)
        self._keys = np.zeros(capacity, np.uint64)
        self._last_used = np.zeros(capacity, np.int64)
        self._rows: dict[int, int] = {}
        self._calls, self._lock = 0, threading.Lock()

    def __len__(self) -> int:
        return len(self._rows)

    def look_up(self, keys: Keys, compute: Callable[[Keys], Floats]) -> Floats:
        """(keys, width) for distinct keys. `compute` gives the same for the unknown ones."""
        found = np.empty((len(keys), self._table.shape[1]), np.float32)
        with self._lock:
            self._calls += 1
            rows = self._find(keys)
            is_known = rows >= 0
            self._last_used[rows[is_known]] = self._calls
            if is_known.any():
                self._table.take(rows, axis=0, out=found, mode="clip")
        unknown = np.flatnonzero(~is_known)
        for start in range(0, len(unknown), _WORDS_AT_ONCE):
            new = unknown[start : start + _WORDS_AT_ONCE]
            # Outside the lock, so that other threads need not wait for the arithmetic.
            found[new] = computed = compute(keys[new])
            with self._lock:
                self._store(keys[new], computed)
        return found

    def _find(self, keys: Keys) -> NDArray[np.int64]:
        return np.fromiter(map(self._rows.get, keys.tolist(), repeat(-1)), np.int64, len(keys))

    def _store(self, keys: Keys, values: Floats) -> None:
        # Another thread may have stored some of them meanwhile.
        new = np.flatnonzero(self._find(keys) < 0)[: len(self._keys)]
        used = len(self._rows)
        rows = np.arange(used, min(used + len(new), len(self._keys)))
        if lacking := len(new) - len(rows):
            stalest = np.argpartition(self._last_used[:used], lacking - 1)[:lacking]
            for key in self._keys[stalest].tolist():
                del self._rows[key]
            rows = np.concatenate([rows, stalest])
        self._table[rows], self._keys[rows] = values[new], keys[new]
        self._last_used[rows] = self._calls
        self._rows.update(zip(keys[new].tolist(), rows.tolist(), strict=True))
