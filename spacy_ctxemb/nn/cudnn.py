"""The number format in which cuDNN runs a recurrent layer on a GPU."""

import threading
from typing import Any

import torch
from torch import Tensor

_FIRST_WITH_BFLOAT16 = 91300


def recurrent_dtype(weight: Tensor) -> torch.dtype:
    """The dtype for torch's recurrent operators.

    This is chosen here because autocast may give cuDNN float16 where bfloat16 was asked for.
    """
    if not (weight.is_cuda and torch.is_autocast_enabled("cuda")):
        return weight.dtype
    dtype = torch.get_autocast_dtype("cuda")
    is_too_old = (_cudnn.version() or 0) < _FIRST_WITH_BFLOAT16
    return weight.dtype if dtype == torch.bfloat16 and is_too_old else dtype


class _ExactFloat32:
    """Within this block, cuDNN's recurrent layers do not round float32 to TF32.

    By default they do, and a GPU's vectors would then differ from a CPU's. torch has one switch
    for the whole process, so the first thread to enter turns it, and the last to leave turns it
    back.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._former = threading.Lock(), 0, ""

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._former = _cudnn.rnn.fp32_precision
                _cudnn.rnn.fp32_precision = "ieee"
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                _cudnn.rnn.fp32_precision = self._former


_cudnn: Any = torch.backends.cudnn  # Its members have no types.
exact_float32 = _ExactFloat32()
