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
    """Run CPU tasks two at a time, each on half of torch's threads.

    A recurrent step is too short to split well between cores, while two directions never
    wait for each other. Tasks set their own autograd mode, which is local to a thread.
    """
    threads = torch.get_num_threads()
    can_spread = len(tasks) >= _WORKERS and threads >= _WORKERS
    # Pools stop with the main thread. And no caller should wait behind another's batch.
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
    """The threads that each of that many tasks has in `side_by_side`."""
    return max(1, torch.get_num_threads() // min(tasks, _WORKERS))


def _pool(threads: int) -> ThreadPoolExecutor:
    if threads not in _pools:
        pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="ctxemb")
        all_started = threading.Barrier(_WORKERS)

        def take_share() -> None:
            torch.get_num_threads()  # Or torch's lazy set-up would undo the next line.
            torch.set_num_threads(threads // _WORKERS)
            all_started.wait()

        wait([pool.submit(take_share) for _ in range(_WORKERS)])
        # The workers' calls also changed the default for threads started later.
        torch.set_num_threads(threads)
        _pools[threads] = pool
    return _pools[threads]


def _reset_after_fork() -> None:
    """A child has none of its parent's threads, and OpenMP would wait for them for ever."""
    global _in_use
    _in_use = threading.Lock()
    _pools.clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
