"""Running independent tasks, such as a model's two directions, on separate cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

Result = TypeVar("Result")

_in_use = threading.Lock()
_pools: dict[int, ThreadPoolExecutor] = {}
_WORKERS = 2


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run tasks two at a time, each on half of torch's threads, and return their results.

    A recurrent step is too short to split well between cores, while the two directions of a model
    never wait for each other. A task must set its own autograd mode, which is local to a thread.
    """
    threads = torch.get_num_threads()
    can_spread = len(tasks) >= _WORKERS and threads >= _WORKERS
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
    return max(1, torch.get_num_threads() // min(tasks, _WORKERS))


def _pool(threads: int) -> ThreadPoolExecutor:
    if threads not in _pools:
        pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="ctxemb")
        all_started = threading.Barrier(_WORKERS)

        def take_share() -> None:
            # This triggers torch's lazy set-up of the thread, which would undo the next line.
            torch.get_num_threads()
            torch.set_num_threads(threads // _WORKERS)
            all_started.wait()

        wait([pool.submit(take_share) for _ in range(_WORKERS)])
        # The workers' calls also changed the default for new threads, so it is put back.
        torch.set_num_threads(threads)
        _pools[threads] = pool
    return _pools[threads]


def _reset_after_fork() -> None:
    """Make a forked child, such as one of `nlp.pipe(n_process=2)`, use one thread.

    The child has none of its parent's threads, and OpenMP would wait for them for ever. Any torch
    operation can start that wait, so this cannot be left to our own calls.
    """
    global _in_use
    _in_use = threading.Lock()
    _pools.clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
