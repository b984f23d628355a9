"""Sharing the cores: how many to use, tasks side by side, and one batch for several callers."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from thinc.compat import has_torch

from ..io.extras import torch
from .packing import Floats, Sentence, slices_of

Result = TypeVar("Result")
Embed = Callable[[Sequence[Sentence]], Floats]  # Gives (tokens, width).

_in_use = threading.Lock()
_pools: dict[int, ThreadPoolExecutor] = {}
_WORKERS, _MOST_CALLS = 2, 16
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def _quotas() -> list[int]:
    """The CPU quota, in cores, of this process's control group and of each group above it."""
    try:
        rows = [line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()]
    except OSError:
        return []
    quotas = []
    for _, controllers, name in rows:
        if not controllers:
            root, files = _GROUPS, ["cpu.max"]  # This is version 2.
        elif "cpu" in controllers.split(","):
            root, files = _GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may be told its group's name on the host, and see that group as the root.
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # There is no such file, or its quota is "max".
                text = " ".join((root / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def thread_count() -> int:
    """How many threads a prediction may use. Where torch is installed, its setting decides."""
    return torch.get_num_threads() if has_torch else _threads


def _limit_threads() -> int:
    """The threads that `OMP_NUM_THREADS` asks for, or else one for each usable core.

    torch is held to a quota too. It counts the host's cores, and threads beyond a quota only wait
    for each other.
    """
    # OpenMP allows a list, with a number for each level of nesting.
    chosen = os.environ.get("OMP_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS", "")
    if (first := chosen.split(",")[0].strip()).isdecimal() and int(first):
        return int(first)
    if has_torch and (quotas := _quotas()) and min(quotas) < torch.get_num_threads():
        torch.set_num_threads(min(quotas))
    return usable_cores()


def side_by_side(tasks: Sequence[Callable[[], Result]], in_turn: bool = False) -> list[Result]:
    """Run tasks two at a time, each on half of the threads, and return their results.

    A recurrent step is too short to split well between cores, while the two directions of a model
    never wait for each other. A task must set its own autograd mode, which is local to a thread.

    in_turn: run them one by one instead.
    """
    threads = thread_count()
    can_spread = len(tasks) >= _WORKERS and threads >= _WORKERS and not in_turn
    # The caller does the work itself if the pool has stopped with the main thread, or if another
    # caller is using it. A short text should not wait behind another caller's batch.
    if not (can_spread and threading.main_thread().is_alive() and _in_use.acquire(blocking=False)):
        return [task() for task in tasks]
    try:
        futures = [_pool(threads).submit(task) for task in tasks]
        wait(futures)
    except RuntimeError:  # The interpreter has begun to shut down since the check.
        return [task() for task in tasks]
    finally:
        _in_use.release()
    return [future.result() for future in futures]


def thread_share(tasks: int) -> int:
    """The number of threads that each task gets when `side_by_side` runs that many tasks."""
    return max(1, thread_count() // min(tasks, _WORKERS))


def _pool(threads: int) -> ThreadPoolExecutor:
    if threads not in _pools:
        pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="ctxemb")
        all_started = threading.Barrier(_WORKERS)

        def take_share() -> None:
            # This triggers torch's lazy set-up of the thread, which would undo the next line.
            torch.get_num_threads()
            torch.set_num_threads(threads // _WORKERS)
            all_started.wait()

        if has_torch:
            wait([pool.submit(take_share) for _ in range(_WORKERS)])
            # The workers' calls also changed the default for new threads, so it is put back.
            torch.set_num_threads(threads)
        _pools[threads] = pool
    return _pools[threads]


@dataclass
class _Call:
    """A caller's sentences. If the call is done and has no vectors, its batch has failed."""

    sentences: Sequence[Sentence]
    vectors: Floats | None = None
    is_done: bool = False


class Combiner:
    """Joins the small calls of concurrent threads: each takes along those that are waiting.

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
    sizes = (sum(map(len, call.sentences)) for call in calls)
    for call, rows in zip(calls, slices_of(sizes), strict=True):
        call.vectors = vectors[rows]


def _reset_after_fork() -> None:
    """Make a forked child, such as one of `nlp.pipe(n_process=2)`, use one thread.

    The child has none of its parent's threads, and OpenMP would wait for them for ever. Any torch
    operation can start that wait, so this cannot be left to our own calls.
    """
    global _in_use, _threads
    _in_use, _threads = threading.Lock(), 1
    _pools.clear()
    if has_torch:
        torch.set_num_threads(1)


_threads = _limit_threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
