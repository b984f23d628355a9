"""Joining the small calls of concurrent threads into one batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from .packing import Floats, Sentence

# Takes sentences, and returns (tokens, width).
Embed = Callable[[Sequence[Sentence]], Floats]
_MOST_CALLS = 16


@dataclass
class _Call:
    """A caller's sentences. If the call is done and has no vectors, its batch has failed."""

    sentences: Sequence[Sentence]
    vectors: Floats | None = None
    is_done: bool = False


class Combiner:
    """Runs one call at a time, which takes along the calls that are waiting.

    A step over one sentence takes as long as loading the weights, and a step over several takes
    hardly longer. Calls that ran apart would each load the weights, and would evict each other's
    from the cache.

    If a shared batch fails, each caller runs its own sentences again. So an exception reaches
    only the thread that caused it.
    """

    def __init__(self) -> None:
        self._waiting: deque[_Call] = deque()
        self._changed = threading.Condition()
        self._is_busy = False

    def __call__(self, sentences: Sequence[Sentence], embed: Embed) -> Floats:
        """Returns `embed(sentences)`. All callers must pass the same function."""
        own = _Call(sentences)
        self._waiting.append(own)
        while calls := self._take_turn(own):
            try:
                _fill(calls, embed)
            except Exception:
                if len(calls) == 1 and calls[0] is own:
                    raise
            finally:
                with self._changed:
                    for call in calls:
                        call.is_done = True
                    self._is_busy = False
                    self._changed.notify_all()
        return embed(sentences) if own.vectors is None else own.vectors

    def _take_turn(self, own: _Call) -> list[_Call]:
        """Wait for a turn, and return the calls to run. There are none once `own` is done."""
        with self._changed:
            self._changed.wait_for(lambda: own.is_done or not self._is_busy)
            if own.is_done:
                return []
            self._is_busy = True
            return [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_CALLS))]


def _fill(calls: Sequence[_Call], embed: Embed) -> None:
    vectors = embed([sentence for call in calls for sentence in call.sentences])
    ends = list(accumulate(sum(map(len, call.sentences)) for call in calls))
    for call, part in zip(calls, np.split(vectors, ends[:-1]), strict=True):
        call.vectors = part
