"""Large float32 matrix products of torch tensors, through oneDNN where that is faster.

On a CPU, torch's own product uses MKL, which leaves AVX-512 unused on AMD processors.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

# oneDNN compiles a kernel for each new shape. For smaller products that costs more than it saves.
_LEAST_WEIGHTS, _LEAST_MULTIPLICATIONS = 2**17, 2**26
_USUAL_ROWS = 64


@cache
def has_onednn() -> bool:
    """Whether this build of torch has the oneDNN operators that are used here."""
    try:
        _onednn(torch.ones(1, 1), torch.ops.mkldnn._reorder_linear_weight(torch.ones(1, 1)), None)
    except (AttributeError, RuntimeError):
        return False
    return True


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


def _suits(weight: Tensor) -> bool:
    is_plain = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return weight.device.type == "cpu" and is_plain and has_onednn()


def autocast_kind(tensor: Tensor) -> str:
    """The device type under which autocast keeps its settings for this tensor."""
    return "cuda" if tensor.is_cuda else "cpu"


def _repays(multiplications: int, weight: Tensor) -> bool:
    return multiplications >= _LEAST_MULTIPLICATIONS and _suits(weight) and has_avx512()


@cache
def has_avx512() -> bool:
    """Whether torch uses AVX-512 on this processor."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def has_bfloat16() -> bool:
    """Whether this processor multiplies in bfloat16 natively."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def packed_product(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Returns a function for `inputs @ weight.T`, without gradients.

    The weight, (outputs, inputs), is prepared once, which suits many calls with few rows each.
    """
    weight = weight.detach()
    if torch.is_autocast_enabled(kind := autocast_kind(weight)):
        narrow = weight.t().to(torch.get_autocast_dtype(kind))
        return lambda inputs: (inputs.to(narrow.dtype) @ narrow).float()
    if weight.numel() >= _LEAST_WEIGHTS and _suits(weight):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
        return lambda inputs: _onednn(inputs, packed, None)
    transposed = weight.t().contiguous()
    return lambda inputs: inputs @ transposed


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias` for matrices, without gradients."""
    if not _repays(left.numel() * right.shape[1], right):
        return left @ right if bias is None else bias.addmm(left, right)
    if bias is None and not left.is_contiguous() and left.numel() > right.numel():
        # oneDNN copies a transposed first operand, so the smaller matrix goes there.
        return _onednn(right.t(), left, None).t()
    return _onednn(left, right.t(), bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` with its gradients, for `inputs` of shape (rows, in_features)."""
    if not _repays(len(inputs) * weight.numel(), weight):
        return functional.linear(inputs, weight, bias)
    outputs: Tensor = _Linear.apply(inputs, weight, bias)  # type: ignore[no-untyped-call]
    return outputs


class Linear(torch.nn.Linear):
    """An `nn.Linear` that goes through `linear`, and so takes only matrices."""

    def forward(self, input: Tensor) -> Tensor:
        """(rows, in_features) to (rows, out_features)."""
        return linear(input, self.weight, self.bias)

    if TYPE_CHECKING:  # torch gives a module's call the type `Any`.
        __call__ = forward


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return matmul(inputs.contiguous(), weight.t(), bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        d_outputs = d_outputs.contiguous()
        return (
            matmul(d_outputs, weight) if needs[0] else None,
            matmul(d_outputs.t(), inputs) if needs[1] else None,
            d_outputs.sum(dim=0) if needs[2] else None,
        )
