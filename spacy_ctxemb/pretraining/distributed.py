"""The processes of one pretraining run: one, or several under `torchrun`.

All read the same batches, and each takes its own rows. So none runs out of text before another,
and the weights do not depend on their number.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ..errors import CtxembError
from ..runtime.devices import torch_device

# The others wait this long while the first reads a large corpus.
_PATIENCE = timedelta(hours=6)
_runs = count()
Shared = Callable[[Callable[[], Tensor]], Tensor]


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    mixed_precision: bool = False

    @property
    def is_writer(self) -> bool:
        return self.rank == 0

    @property
    def may_use_threads(self) -> bool:
        """Whether two directions can run at once. Their collective calls would get mixed up."""
        return self.size == 1 and self.device.type == "cpu" and not self.mixed_precision

    def own(self, rows: int) -> slice:
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def share(self, module: nn.Module, *, all_used: bool = True) -> Shared:
        """A function that runs a loss function. Its `backward` averages the gradients."""
        runner = _Runner(module, self._autocast)
        if self.size == 1:
            return runner
        return nn.parallel.DistributedDataParallel(
            runner, forward_sync_buffers=False, find_unused_parameters=not all_used
        )

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision)

    def total(self, tensor: Tensor) -> Tensor:
        tensor = tensor.detach().to(self.device, copy=True)
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def writers(self, tensor: Tensor) -> Tensor:
        """The writer's value of a tensor that all have."""
        if self.size > 1:
            distributed.broadcast(tensor := tensor.contiguous(), src=0)
        return tensor

    def mean(self, value: Tensor | float) -> float:
        return self.total(torch.as_tensor(value, dtype=torch.float64)).item() / self.size

    def by_writer(self, work: Callable[[], object]) -> None:
        """One process does the work. All wait for it, and all fail if it does."""
        if self.size == 1:
            work()
            return
        outcome: list[str | None] = [None]
        try:
            if self.is_writer:
                work()
        except CtxembError as error:
            outcome = [str(error)]
        distributed.broadcast_object_list(outcome)
        if outcome[0] is not None:
            raise CtxembError(outcome[0])


class _Runner(nn.Module):
    def __init__(
        self, module: nn.Module, context: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        super().__init__()
        self.module, self._context = module, context

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        with self._context():
            return loss()


@contextmanager
def join_team(gpu_id: int, mixed_precision: bool) -> Iterator[Team]:
    """Under `torchrun`, a machine's processes take the GPUs from `gpu_id` up."""
    size, rank, local_rank = (
        int(os.environ.get(n, 0)) for n in ("WORLD_SIZE", "RANK", "LOCAL_RANK")
    )
    device = torch_device(gpu_id if gpu_id < 0 else gpu_id + local_rank)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if size < 2:
        yield Team(device, mixed_precision=mixed_precision)
        return
    # torchrun's store still has the addresses from before a restart, or from an earlier run.
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT")
    store, _, _ = next(distributed.rendezvous("env://", timeout=_PATIENCE))
    store = distributed.PrefixStore(f"{restart}/{next(_runs)}", store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE
    )
    try:
        yield Team(device, rank, size, mixed_precision)
        distributed.barrier()
    finally:
        # If DistributedDataParallel outlives the group, freeing it can deadlock: it waits, with
        # Python's lock, for a thread of Gloo's that needs the lock.
        gc.collect()
        distributed.destroy_process_group()
