"""Fitting batches to a GPU: as large as its free memory allows, and halved if that runs out."""

from collections.abc import Callable
from typing import TypeVar

from thinc.backends import context_pools
from thinc.compat import cupy

from ..io.extras import torch

Result = TypeVar("Result")

# A batch that suits a CPU needs well under a gigabyte, even in the widest of our models.
_BYTES_PER_BATCH = 2**30
_LARGEST_SCALE = 32


def batch_scale(device: "str | torch.device") -> int:
    """How many of a CPU's batches a device should take at once, by the memory it has free now."""
    if not str(device).startswith("cuda"):
        return 1
    kept_for_reuse = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + kept_for_reuse
    return min(max(free // _BYTES_PER_BATCH, 1), _LARGEST_SCALE)


def in_halves(work: Callable[[slice], Result], part: slice) -> list[Result]:
    """`[work(part)]`, or the results of the part's halves if the GPU's memory runs out."""
    try:
        return [work(part)]
    except (torch.OutOfMemoryError, MemoryError):  # CuPy's error is a `MemoryError`.
        if part.stop - part.start < 2:
            raise
    # Only here has the error let go of the arrays. CuPy keeps their memory unless it is asked.
    for pool in (cupy.get_default_memory_pool(), *context_pools.get().values()):
        pool.free_all_blocks()
    middle = (part.start + part.stop) // 2
    first_half = in_halves(work, slice(part.start, middle))
    return first_half + in_halves(work, slice(middle, part.stop))
