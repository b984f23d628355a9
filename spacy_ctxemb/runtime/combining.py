"""Joining the small calls of concurrent threads into one batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import accumulate

import numpy as np

from .packing import Floats, Sentence

Embed = Callable[[Sequence[Sentence]], Floats]
_MOST_CALLS = 16


class Combiner:
    """One call runs at a time, and takes along all that are waiting.

    A step over one sentence takes as long as loading the weights, and one over several hardly
    longer. Calls that ran apart would each load them, and evict each other's from the cache.
    """

    def __init__(self) -> None:
        self._waiting: deque[tuple[Sequence[Sentence], Future[Floats]]] = deque()
        self._running = threading.Condition()
        self._is_busy = False

    def __call__(self, sentences: Sequence[Sentence], embed: Embed) -> Floats:
        answer: Future[Floats] = Future()
        self._waiting.append((sentences, answer))
        while self._take_turn(answer):
            calls = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_CALLS))]
            try:
                vectors = embed([sentence for part, _ in calls for sentence in part])
                edges = list(accumulate(sum(map(len, part)) for part, _ in calls))
                for (_, future), own in zip(calls, np.split(vectors, edges[:-1]), strict=True):
                    future.set_result(own)
            except BaseException as error:
                for _, future in calls:
                    if not future.done():
                        future.set_exception(error)
                raise
            finally:
                with self._running:
                    self._is_busy = False
                    self._running.notify_all()
        return answer.result()

    def _take_turn(self, answer: Future[Floats]) -> bool:
        """Wait until another call has brought the answer (false), or none is running (true)."""
        with self._running:
            self._running.wait_for(lambda: answer.done() or not self._is_busy)
            if answer.done():
                return False
            self._is_busy = True
            return True
