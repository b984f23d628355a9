"""Checks on a layer's precision and loss."""

from collections.abc import Collection

import torch
from torch import Tensor

from ..errors import CtxembError, check_choice, warn

PRECISIONS = ("float32", "float16", "bfloat16", "int8")


def check_precision(precision: str) -> None:
    check_choice("precision", precision, PRECISIONS)


def precision_on(
    layer: str, device: torch.device, precision: str, *, cpu_kernels: Collection[str]
) -> str:
    """What is used in fact. cpu_kernels: what the layer has on a CPU besides float32."""
    if device.type == "cuda":
        used = "float16" if precision == "int8" else precision
    else:
        used = precision if precision in cpu_kernels else "float32"
    if used != precision:
        warn(
            f"{layer}: precision = {precision!r} has no kernel on {device.type}, so {used} is used."
        )
    return used


def check_loss(loss: Tensor) -> None:
    if not loss.isfinite():
        raise CtxembError(
            "The loss is not finite, so training stops before the weights change. "
            "Lower the learning rate, and check the static vectors for NaN."
        )
