"""Choosing the device that `--gpu-id` names."""

import torch
from thinc.api import require_gpu, use_pytorch_for_gpu_memory
from thinc.compat import has_cupy, has_torch_mps_gpu

from ..errors import CtxembError

_ADVICE = (
    'Install a CUDA build of torch, and CuPy: pip install "spacy-ctxemb[cuda12x]", or [cuda13x] '
    "for CUDA 13."
)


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


def _advice() -> str:
    if has_torch_mps_gpu:
        return "spacy-ctxemb does not use Apple's GPU (MPS). Leave out --gpu-id to use the CPU."
    return _ADVICE
