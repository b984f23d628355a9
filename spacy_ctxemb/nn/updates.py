"""Updating a torch module's weights with a Thinc optimiser, which keeps all the state.

Thinc's AdamW passes over each array a dozen times, which for a transformer on a CPU is a fifth of
training. On a GPU it also waits for each gradient's norm. So its step goes through torch's fused
kernel.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import torch
from thinc.api import Optimizer
from thinc.util import torch2xp
from torch import Tensor, nn

_SLOWEST_DECAY = 0.9999  # Of the running averages, as in Thinc.


@runtime_checkable
class MatrixOptimizer(Protocol):
    """An optimiser, such as `Muon`, that has its own rule for whole matrices."""

    def takes(self, key: tuple[int, str], parameter: nn.Parameter) -> bool:
        """Whether its own rule is to update this matrix now."""

    def update_matrix(
        self, key: tuple[int, str], weights: Tensor, gradient: Tensor, lr_scale: float
    ) -> None:
        """Update the weights in place."""


@runtime_checkable
class HasHiddenMatrices(Protocol):
    """A module that offers some of its weights to a `MatrixOptimizer`.

    Those should map features to features. Tables of embeddings and output layers do not.
    Each is (outputs, inputs), or a convolution's (width, outputs, inputs).
    """

    def hidden_matrices(self) -> Iterable[Tensor]:
        """The weights that it offers."""


def update(
    optimizer: Optimizer,
    module: nn.Module,
    parameters: Mapping[tuple[int, str], nn.Parameter],
    lr_scale: float,
) -> None:
    """Apply the gradients of some of a module's parameters, and clear them."""
    matrices = set(module.hidden_matrices() if isinstance(module, HasHiddenMatrices) else ())
    for key, parameter in parameters.items():
        weights, gradient, parameter.grad = parameter.data, parameter.grad, None
        assert gradient is not None
        if (
            parameter in matrices
            and isinstance(optimizer, MatrixOptimizer)
            and optimizer.takes(key, parameter)
        ):
            optimizer.update_matrix(key, weights, gradient, lr_scale)
        elif is_adamw(optimizer):
            update_with_adamw(optimizer, key, weights, gradient, lr_scale)
        else:
            arrays: list[Any] = [torch2xp(weights.view(-1)), torch2xp(gradient.reshape(-1))]
            updated, _ = optimizer(key, *arrays, lr_scale=lr_scale)
            weights.view(-1).copy_(torch.utils.dlpack.from_dlpack(updated))


def is_adamw(optimizer: Any) -> bool:
    """Whether an optimiser's own step is the one that `update_with_adamw` makes."""
    if type(optimizer).__call__ is not Optimizer.__call__ or optimizer.use_radam:
        return False
    decays_weights = optimizer.L2_is_weight_decay or not optimizer.L2
    return bool(decays_weights and optimizer.b1 > 0 and optimizer.b2 > 0)


def update_with_adamw(
    optimizer: Optimizer, key: tuple[int, str], weights: Tensor, gradient: Tensor, lr_scale: float
) -> None:
    """Update the weights in place. This may change the gradient too."""
    weights, gradient = weights.view(-1), gradient.contiguous().view(-1)
    optimizer.nr_update[key] += 1
    step = optimizer.nr_update[key]
    if optimizer.grad_clip and not gradient.is_cpu:  # Reading the norm would wait for the GPU.
        gradient.mul_((optimizer.grad_clip / gradient.norm()).clamp(max=1))
    elif optimizer.grad_clip and (norm := gradient.norm().item()) >= optimizer.grad_clip:
        gradient.mul_(optimizer.grad_clip / norm)
    # `torch.optim` has the same kernel, but takes seconds to import torch's compiler.
    torch._fused_adamw_(
        [weights],
        [gradient],
        [_state(optimizer.mom1, key, weights)],
        [_state(optimizer.mom2, key, weights)],
        [],
        [weights.new_full((), step)],
        lr=float(lr_scale * optimizer.learn_rate),
        beta1=optimizer.b1,
        beta2=optimizer.b2,
        weight_decay=optimizer.L2,
        # Thinc adds this before it corrects the bias of the second moment, and torch after.
        eps=optimizer.eps / (1 - optimizer.b2**step) ** 0.5,
        amsgrad=False,
        maximize=False,
    )
    if optimizer.averages is not None:
        decay = min((1 + step) / (10 + step), _SLOWEST_DECAY)
        _state(optimizer.averages, key, weights).lerp_(weights, 1 - decay)


def _state(arrays: dict[Any, Any], key: tuple[int, str], weights: Tensor) -> Tensor:
    """Thinc keeps its state in arrays of NumPy or CuPy, whose memory this tensor shares."""
    if key not in arrays:
        arrays[key] = torch2xp(torch.zeros_like(weights))
    return torch.utils.dlpack.from_dlpack(arrays[key])
