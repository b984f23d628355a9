"""The optimiser for language models."""

import torch
from torch import Tensor, nn

from ..nn.matmul import matmul
from .distributed import Worker

_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-8
_STEPS_PER_BASIS = 40
_STEPS_PER_COVARIANCE = 2


class RotatedAdam:
    """AdamW that treats each matrix in the eigenbasis of its gradients' input covariance.

    This is the one-sided form of SOAP (Vyas et al. 2024). The units of an LSTM's state are
    strongly correlated, which Adam's scale per weight cannot undo; in this basis it can.
    All state is tensors in one flat mapping, so that it is saved without a pickle.
    """

    def __init__(self, module: nn.Module, weight_decay: float, worker: Worker) -> None:
        self.module, self._weight_decay, self._worker = module, weight_decay, worker
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.module.named_parameters():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            self.state[f"{name}.square"] = torch.zeros_like(parameter)
            if parameter.dim() == 2:
                identity = torch.eye(parameter.shape[1], device=parameter.device)
                self.state[f"{name}.basis"] = identity
                self.state[f"{name}.covariance"] = torch.zeros_like(identity)

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        """Apply and clear the gradients. `number` counts steps from 1."""
        for name, parameter in self.module.named_parameters():
            gradient, parameter.grad = parameter.grad, None
            gradient = torch.zeros_like(parameter) if gradient is None else gradient
            basis = self.state.get(f"{name}.basis")
            if basis is not None:
                self._track_basis(name, gradient, number)
                gradient = matmul(gradient, basis)
                parameter.mul_(1 - rate * self._weight_decay)
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - _BETA1)
            square = self.state[f"{name}.square"].lerp_(gradient.square_(), 1 - _BETA2)
            update = square.add(_EPSILON**2).rsqrt_().mul_(mean)
            size = rate * (1 - _BETA2**number) ** 0.5 / (1 - _BETA1**number)
            if basis is None:
                parameter.sub_(update, alpha=size)
            else:
                parameter.sub_(matmul(update, basis.t()), alpha=size)

    def _track_basis(self, name: str, gradient: Tensor, number: int) -> None:
        covariance, basis = self.state[f"{name}.covariance"], self.state[f"{name}.basis"]
        if (number - 1) % _STEPS_PER_COVARIANCE == 0:
            covariance.lerp_(matmul(gradient.t(), gradient), 0.03)
        # The basis changes quickly at first, so it is also renewed at each power of two.
        if number % _STEPS_PER_BASIS == 0 or number.bit_count() == 1:
            renewed = torch.linalg.eigh(covariance.double()).eigenvectors.float()
            # Machines round differently here, which would lead their weights apart.
            renewed = self._worker.broadcast(renewed)
            turn = matmul(basis.t(), renewed)
            mean, square = self.state[f"{name}.mean"], self.state[f"{name}.square"]
            mean.copy_(matmul(mean, turn))
            square.copy_(matmul(square, turn.square()))
            basis.copy_(renewed)
