"""What `--gpu-id` selects."""

import torch
from thinc.api import require_gpu, use_pytorch_for_gpu_memory
from thinc.compat import has_cupy

from ..errors import CtxembError

_ADVICE = (
    'Install a CUDA build of torch, and CuPy: pip install "spacy-ctxemb[cuda12x]", or [cuda13x] '
    "for CUDA 13."
)


def torch_device(gpu_id: int) -> torch.device:
    if gpu_id < 0:
        return torch.device("cpu")
    if gpu_id >= (count := torch.cuda.device_count()):
        raise CtxembError(f"--gpu-id {gpu_id}: torch finds {count} GPUs. {_ADVICE * (not count)}")
    return torch.device("cuda", gpu_id)


def select_device(gpu_id: int) -> None:
    """Pipelines that this thread loads afterwards are on that GPU, with one memory pool."""
    if gpu_id < 0:
        return
    if not has_cupy:
        raise CtxembError(f"--gpu-id {gpu_id} needs CuPy. {_ADVICE}")
    torch_device(gpu_id)
    require_gpu(gpu_id)
    use_pytorch_for_gpu_memory()
