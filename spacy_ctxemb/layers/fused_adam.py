"""The step of Thinc's AdamW, through torch's fused kernel.

On a CPU, Thinc passes over each array a dozen times, and for a transformer that is a fifth of
training. The state stays in the optimiser, as Thinc keeps it.
"""

from typing import Any

import numpy as np
import torch
from thinc.api import Optimizer
from torch import Tensor

_SLOWEST_DECAY = 0.9999  # Of the running averages, as in Thinc.


def is_adamw(optimizer: Any) -> bool:
    """Whether an optimiser's own step is the one that `update_with_adamw` makes."""
    if type(optimizer).__call__ is not Optimizer.__call__ or optimizer.use_radam:
        return False
    decays_weights = optimizer.L2_is_weight_decay or not optimizer.L2
    return bool(decays_weights and optimizer.b1 > 0 and optimizer.b2 > 0)


def update_with_adamw(
    optimizer: Optimizer, key: tuple[int, str], weights: Tensor, gradient: Tensor, lr_scale: float
) -> None:
    """Update weights on a CPU in place. This may change the gradient too."""
    weights, gradient = weights.view(-1), gradient.contiguous().view(-1)
    optimizer.nr_update[key] += 1
    step = optimizer.nr_update[key]
    if optimizer.grad_clip and (norm := gradient.norm().item()) >= optimizer.grad_clip:
        gradient.mul_(optimizer.grad_clip / norm)
    # `torch.optim` has the same kernel, but takes seconds to import torch's compiler.
    torch._fused_adamw_(
        [weights],
        [gradient],
        [_state(optimizer.mom1, key, weights)],
        [_state(optimizer.mom2, key, weights)],
        [],
        [torch.tensor(float(step))],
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
    if key not in arrays:
        arrays[key] = np.zeros(len(weights), np.float32)
    return torch.from_numpy(arrays[key])
