"""Choosing the device: from `--gpu-id`, or from the backend that Thinc has selected."""

from functools import cache

import torch
from thinc.api import CupyOps, MPSOps, Ops, require_gpu, use_pytorch_for_gpu_memory
from thinc.compat import has_cupy, has_torch_mps_gpu

from ..errors import CtxembError, warn

_ADVICE = (
    'Install a CUDA build of torch, and CuPy: pip install "spacy-ctxemb[cuda12x]", or [cuda13x] '
    "for CUDA 13."
)
_NO_MPS = "spacy-ctxemb does not support Apple's GPU (MPS)"


def torch_device(gpu_id: int) -> torch.device:
    """The device for a `--gpu-id`, where -1 is the CPU. A GPU that is not there is an error."""
    if gpu_id < 0:
        return torch.device("cpu")
    if gpu_id >= (count := torch.cuda.device_count()):
        advice = "" if count else _advice()
        raise CtxembError(f"--gpu-id {gpu_id}: torch finds {count} CUDA GPUs. {advice}".rstrip())
    return torch.device("cuda", gpu_id)


def select_device(gpu_id: int) -> None:
    """Put the pipelines that this thread loads from now on onto that GPU, with one memory pool."""
    if gpu_id < 0:
        return
    if not has_cupy:
        raise CtxembError(f"--gpu-id {gpu_id} needs CuPy. {_advice()}")
    torch_device(gpu_id)
    require_gpu(gpu_id)
    use_pytorch_for_gpu_memory()


def device_of_ops(ops: Ops) -> torch.device:
    """The device on which a layer with this Thinc backend keeps its torch tensors."""
    if isinstance(ops, CupyOps):
        # `ops.device_id` would not do, as it stays 0 when `require_gpu` selects another GPU.
        return torch.device("cuda", ops.xp.cuda.Device().id)
    if isinstance(ops, MPSOps):
        _warn_of_mps()
    return torch.device("cpu")


@cache
def _warn_of_mps() -> None:
    warn(f"{_NO_MPS}, so its layers run on the CPU.")


def _advice() -> str:
    return f"{_NO_MPS}. Leave out --gpu-id to use the CPU." if has_torch_mps_gpu else _ADVICE
