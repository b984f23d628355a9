"""The processes of one pretraining run. There is one, or there are several under `torchrun`.

All of them read the same batches, and each takes its own rows. So no process runs out of text
before another, and the weights do not depend on the number of processes.
"""

import gc
import os
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from ..errors import CtxembError
from ..nn.devices import torch_device
from ..predict.threads import side_by_side

Result = TypeVar("Result")
# Takes a function that computes a loss, and returns that loss.
LossRunner = Callable[[Callable[[], Tensor]], Tensor]

# The other processes wait this long while the main one reads a large corpus.
_PATIENCE = timedelta(hours=6)
_SECONDS_PER_POLL = 0.02


@dataclass(frozen=True)
class Worker:
    """This process, as number `rank` among the `world_size` processes of a run.

    All processes must call the methods that communicate, and in the same order.
    """

    device: torch.device
    rank: int = 0
    world_size: int = 1
    mixed_precision: bool = False

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that prints and writes."""
        return self.rank == 0

    @property
    def may_use_threads(self) -> bool:
        """Whether two directions can run at once. Their messages to others would get mixed up."""
        return self.world_size == 1 and self.device.type == "cpu" and not self.mixed_precision

    def say(self, message: str) -> None:
        """Print a line, above any progress bar. Only the main process does."""
        if self.is_main:
            with tqdm.external_write_mode():
                print(message, flush=True)

    def run_all(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run one task for each direction of a model, side by side where that is safe."""
        return side_by_side(tasks) if self.may_use_threads else [task() for task in tasks]

    def shard(self, rows: int) -> slice:
        """The rows of a batch that this process trains on."""
        return slice(rows * self.rank // self.world_size, rows * (self.rank + 1) // self.world_size)

    def data_parallel(self, module: nn.Module, *, all_used: bool = True) -> LossRunner:
        """Returns a runner for the module's losses, whose gradients are averaged over processes.

        all_used: whether every loss depends on every parameter.
        """
        runner = _Runner(module, self)
        if self.world_size == 1:
            return runner
        return nn.parallel.DistributedDataParallel(
            runner, forward_sync_buffers=False, find_unused_parameters=not all_used
        )

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum of a tensor over all processes, as a new tensor."""
        tensor = tensor.detach().to(self.device, copy=True)
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def mean(self, value: Tensor | float) -> float:
        """The mean of a number over all processes."""
        return self.all_reduce(torch.as_tensor(value, dtype=torch.float64)).item() / self.world_size

    def broadcast(self, tensor: Tensor) -> Tensor:
        """The main process's value of a tensor that all have."""
        if self.world_size > 1:
            distributed.broadcast(tensor := tensor.contiguous(), src=0)
        return tensor

    def on_main(self, work: Callable[[], Result]) -> Result:
        """The main process does the work. All wait for it and get its result, or its error."""
        if self.world_size == 1:
            return work()
        outcome: list[Any] = [None, None]
        try:
            if self.is_main:
                outcome = [work(), None]
        except CtxembError as error:
            outcome = [None, str(error)]
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise CtxembError(outcome[1])
        result: Result = outcome[0]
        return result


class _Runner(nn.Module):
    """DistributedDataParallel sees only what runs in `forward`, so losses are computed there."""

    def __init__(self, module: nn.Module, worker: Worker) -> None:
        super().__init__()
        self.module, self._worker = module, worker

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        with torch.autocast(self._worker.device.type, torch.bfloat16, self._worker.mixed_precision):
            return loss()


@contextmanager
def join_workers(gpu_id: int, mixed_precision: bool) -> Iterator[Worker]:
    """Connect to the other processes of the run, if `torchrun` started any, for the block.

    The processes of one machine take the GPUs from `gpu_id` up.
    """
    world_size, rank, local_rank = (
        int(os.environ.get(name, 0)) for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK")
    )
    device = torch_device(gpu_id if gpu_id < 0 else gpu_id + local_rank)
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        if world_size < 2:
            yield Worker(device, mixed_precision=mixed_precision)
            return
        untyped: Any = distributed  # torch does not export two of these names to type checkers.
        store, _, _ = next(untyped.rendezvous("env://", timeout=_PATIENCE))
        # The processes find each other through this store. The prefix hides its old keys.
        store = untyped.PrefixStore(_agree_on_a_name(store, rank, world_size), store)
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(
            backend, store=store, rank=rank, world_size=world_size, timeout=_PATIENCE
        )
        try:
            yield Worker(device, rank, world_size, mixed_precision)
            distributed.barrier()
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # The frames would keep the model alive.
            raise
        finally:
            # If DistributedDataParallel outlives the group, freeing it can deadlock: it holds
            # Python's lock while it waits for a thread of Gloo's that needs that lock.
            gc.collect()
            distributed.destroy_process_group()


def _agree_on_a_name(store: Any, rank: int, world_size: int) -> str:
    """Returns a name for this attempt that all processes share, and that no earlier one had.

    torchrun's store outlives a restart, and still holds the addresses of the dead processes. Its
    count of restarts cannot tell attempts apart, because each machine keeps its own. So each
    process asks rank 0 for the name, under a random key to which no old answer can belong.
    """
    own = uuid.uuid4().hex
    if rank:
        store.set(f"ctxemb/question/{rank}", own)
        name: str = store.get(f"ctxemb/answer/{own}").decode()
        store.set(f"ctxemb/{name}/{rank}", "joined")
        return name
    waiting, deadline = set(range(1, world_size)), time.monotonic() + _PATIENCE.total_seconds()
    while waiting := {other for other in waiting if not store.check([f"ctxemb/{own}/{other}"])}:
        if time.monotonic() > deadline:
            raise CtxembError(f"The processes of rank {sorted(waiting)} did not join the run.")
        for question in (f"ctxemb/question/{other}" for other in waiting):
            if store.check([question]):
                store.set(f"ctxemb/answer/{store.get(question).decode()}", own)
        time.sleep(_SECONDS_PER_POLL)
    return own
