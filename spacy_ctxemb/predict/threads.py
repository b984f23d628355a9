"""How many threads to use, and running tasks such as a model's two directions side by side."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from thinc.compat import has_torch

from ..io.extras import torch

Result = TypeVar("Result")

_in_use = threading.Lock()
_pools: dict[int, ThreadPoolExecutor] = {}
_WORKERS = 2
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
