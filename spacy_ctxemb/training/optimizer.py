"""The optimiser and the learning rate of the shipped configs.

`spacy-ctxemb.Muon.v1` is Thinc's AdamW, with orthogonal updates for an encoder's matrices (Jordan
et al. 2024). An LM's columns are strongly correlated, so a few directions dominate each gradient;
here all directions move equally. torch's own Muon does not fit Thinc's interface, and needs
bfloat16, which many processors only emulate.
"""

import sys
from itertools import chain
from typing import Any

from thinc.api import Optimizer, warmup_linear
from thinc.backends import get_array_ops
from thinc.util import torch2xp

from ..io.extras import Tensor, torch

_MOMENTUM = 0.9
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 4
# Muon takes a matrix whose shorter side is in this range. A smaller one gains little, and for a
# larger one a step takes too long.
_SIDES = range(128, 1025)
# The usual root mean square of Adam's update, per unit of learning rate.
_ADAM_SIZE = 0.2
# Adam learns the dominant directions much sooner. A short run needs that, and a long one ends
# worse for it.
_ADAM_STEPS, _LONG_RUN = 50, 1000


class Muon(Optimizer):
    """Updates the matrices that a module offers through `hidden_matrices`. The rest gets AdamW."""

    def __init__(
        self, learn_rate: Any, *, matrix_rate: float, adam_steps: int, **settings: Any
    ) -> None:
        super().__init__(learn_rate, **settings)
        self.matrix_rate, self.adam_steps = matrix_rate, adam_steps
        self._momenta: dict[tuple[int, str], Tensor] = {}

    def takes(self, key: tuple[int, str], parameter: Tensor) -> bool:
        """Whether a matrix is of a size that suits Muon, and has had its first steps with Adam."""
        suits = parameter.dim() >= 2 and min(_matrix_shape(parameter)) in _SIDES
        return suits and self.nr_update[key] >= self.adam_steps

    def update_matrix(
        self, key: tuple[int, str], weights: Tensor, gradient: Tensor, lr_scale: float = 1.0
    ) -> None:
        """Move the weights, in place, along the orthogonalised Nesterov momentum."""
        if key not in self._momenta:
            self._momenta[key] = torch.zeros_like(weights)
        momentum = self._momenta[key].lerp_(gradient, 1 - _MOMENTUM)
        by_output = gradient.lerp(momentum, _MOMENTUM).movedim(-2, 0)
        update = orthogonalize(by_output.flatten(1)).reshape(by_output.shape).movedim(0, -2)
        size = self.matrix_rate * _ADAM_SIZE * max(_matrix_shape(weights)) ** 0.5
        rate = lr_scale * self.learn_rate
        weights.mul_(1 - rate * self.L2).sub_(update, alpha=rate * size)
        self.nr_update[key] += 1
        if self.averages is not None:
            flat: Any = torch2xp(weights.view(-1))
            # The first step is always Adam's, and has started the average.
            ops = get_array_ops(flat)  # type: ignore[no-untyped-call]
            ops.update_averages(self.averages[key], flat, self.nr_update[key])


def _matrix_shape(weights: Tensor) -> tuple[int, int]:
    """(outputs, inputs). A convolution's inputs are those of every place in its window."""
    return weights.shape[-2], weights.numel() // weights.shape[-2]


def orthogonalize(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1, by Newton-Schulz iteration."""
    from ..nn.matmul import has_bfloat16, matmul

    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.t()).t()
    linear, cubic, quintic = _QUINTIC
    result: Tensor = matrix / (matrix.norm() + 1e-12)
    if matrix.device.type == "cpu" and has_bfloat16():
        result = result.bfloat16()
    for _ in range(_ROUNDS):
        gram = matmul(result, result.t())
        factor = gram.addmm(gram, gram, beta=cubic, alpha=quintic)
        result = result.addmm(factor, result, beta=linear)
    return result.float()


def make_muon(
    learn_rate: Any,
    *,
    matrix_rate: float = 1.5,
    L2: float = 0.1,
    grad_clip: float = 5.0,
    use_averages: bool = True,
    total_steps: int | str = 0,
) -> Optimizer:
    """Make the optimiser.

    matrix_rate: the size of a matrix's update, as a multiple of Adam's.
    L2: the weight decay.
    total_steps: the length of the run, if known. It is a variable's name outside `spacy train`.
    """
    is_long = isinstance(total_steps, int) and total_steps >= _LONG_RUN
    return Muon(
        learn_rate,
        matrix_rate=matrix_rate,
        adam_steps=1 if is_long else _ADAM_STEPS,
        L2=L2,
        grad_clip=grad_clip,
        use_averages=use_averages,
    )


def make_warmup_linear(initial_rate: float, warmup_steps: int, total_steps: int | str) -> Any:
    """A rate that rises to `initial_rate`, and then falls in a straight line towards zero.

    It does not fall if `total_steps` is 0 or a variable's name. It is such a name in
    `nlp.initialize` and `nlp.resume_training`, which build the optimiser without filling in
    variables.
    """
    if not isinstance(total_steps, int) or total_steps <= 0:
        total_steps = sys.maxsize
    # A short run would otherwise end before it has reached its rate.
    rates = iter(warmup_linear(initial_rate, min(warmup_steps, total_steps // 5), total_steps))
    first, second = next(rates), next(rates)
    # Thinc's warm-up starts at zero, which wastes a step and looks like a fault in the log.
    return chain([first or second / 2, second], rates)
