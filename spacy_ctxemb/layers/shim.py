"""A torch module inside a Thinc model: its updates, averages, device and saved form."""

import copy
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import safetensors.torch
import srsly
import torch
from safetensors import SafetensorError
from thinc.api import CupyOps, Model, MPSOps, Optimizer, Shim
from thinc.util import torch2xp
from torch import nn
from torch.utils.dlpack import from_dlpack

from ..errors import CtxembError, warn
from ..io.checkpoint import FORMAT_VERSION, assign_weights, tensors_to_bytes
from ..io.files import check_not_lfs_pointer
from .fused_adam import is_adamw, update_with_adamw

Derived = TypeVar("Derived")
Module = TypeVar("Module", bound=nn.Module)
_moving = threading.Lock()


@runtime_checkable
class MatrixOptimizer(Protocol):
    """An optimiser, such as `Muon`, that has its own rule for whole matrices."""

    def takes(self, key: tuple[int, str], parameter: nn.Parameter) -> bool:
        """Whether its own rule is to update this matrix now."""

    def update_matrix(
        self, key: tuple[int, str], weights: torch.Tensor, gradient: torch.Tensor, lr_scale: float
    ) -> None:
        """Update the weights in place."""


@runtime_checkable
class HasHiddenMatrices(Protocol):
    """A module that offers some of its weights to a `MatrixOptimizer`.

    Those should map features to features. Tables of embeddings and output layers do not.
    Each is (outputs, inputs), or a convolution's (width, outputs, inputs).
    """

    def hidden_matrices(self) -> Iterable[torch.Tensor]:
        """The weights that it offers."""


class TorchShim(Shim):
    """Takes the place of Thinc's `PyTorchShim`, which saves a pickle and ignores averages.

    The module is built late, as `build(**spec)`. The spec is saved with the weights, so that
    loading needs neither `init` nor a source.

    lr_scale: this module's learning rate, as a multiple of the optimiser's. It is not saved.
    """

    def __init__(
        self, build: Callable[..., nn.Module], *, trainable: bool = True, lr_scale: float = 1.0
    ) -> None:
        super().__init__(None)
        self.build, self.trainable, self.lr_scale = build, trainable, lr_scale
        self.spec: dict[str, Any] = {}
        self._device = torch.device("cpu")
        self._expects_gradient = False
        self._waiting_optimizer: Optimizer | None = None
        self._forget_derived()

    @property
    def is_built(self) -> bool:
        """Whether it has a module yet."""
        return self._model is not None

    def create(self, **spec: Any) -> None:
        """Build a module with fresh weights."""
        self.adopt(self.build(**spec), spec)

    def adopt(self, module: nn.Module, spec: dict[str, Any]) -> None:
        """Take a module that has its weights. `build(**spec)` must give one of the same shape."""
        self._model, self.spec = module.requires_grad_(self.trainable).to(self._device), spec
        self._forget_derived()

    def replace(self, module: nn.Module, spec: dict[str, Any]) -> None:
        """Adopt a module of another shape. A new id leaves the old one's optimiser state behind."""
        Shim.__init__(self, None)
        self.adopt(module, spec)

    def module_for(self, owner: Model[Any, Any]) -> nn.Module:
        """The module, on the device of the layer that owns it."""
        if self._model is None:
            raise CtxembError(
                f"The layer {owner.name} has no weights yet. Train the pipeline, load a trained "
                "one, or call nlp.initialize()."
            )
        self._move_to(device_of(owner))
        module: nn.Module = self._model
        return module

    def derived(self, name: str, settings: Hashable, make: Callable[[], Derived]) -> Derived:
        """Something that `make` computes from the weights, kept until they or `settings` change.

        It is not saved, and a forked process makes its own.
        """
        if self._pid != os.getpid():
            self._forget_derived()
        with self._lock:
            if name not in self._derived or self._derived[name][0] != settings:
                self._derived.pop(name, None)
                self._derived[name] = settings, make()
            value: Derived = self._derived[name][1]
            return value

    def has_derived(self, name: str) -> bool:
        """Whether `derived` holds something under this name."""
        return name in self._derived

    def _forget_derived(self) -> None:
        self._derived: dict[str, tuple[Hashable, Any]] = {}
        self._lock, self._pid = threading.Lock(), os.getpid()

    def _parameters(self) -> Iterator[tuple[tuple[int, str], nn.Parameter]]:
        """The trainable parameters, each with its key in a Thinc optimiser."""
        if self.trainable and self._model is not None:
            for name, parameter in self._model.named_parameters():
                yield (self.id, f"ctxemb.{name}"), parameter

    def expect_gradient(self) -> None:
        """Note that a forward pass in training has been made, and its backward pass has not."""
        self._expects_gradient, self._waiting_optimizer = True, None

    def receive_gradient(self) -> None:
        """Note that the backward pass is done, and make the update if one has waited for it."""
        optimizer = self._waiting_optimizer
        self._expects_gradient, self._waiting_optimizer = False, None
        if optimizer is not None:
            self.finish_update(optimizer)

    def finish_update(self, optimizer: Optimizer) -> None:
        """Apply the gradients, and clear them.

        `nlp.update` asks this of a shared `tok2vec` before its listeners have sent their gradient.
        The update then waits for that gradient, so that it is not made a whole batch late.
        """
        if self._expects_gradient:
            self._waiting_optimizer = optimizer
        has_matrices = isinstance(self._model, HasHiddenMatrices)
        matrices = set(self._model.hidden_matrices() if has_matrices else ())
        for key, parameter in self._parameters():
            if parameter.grad is None:
                continue
            if (
                parameter in matrices
                and isinstance(optimizer, MatrixOptimizer)
                and optimizer.takes(key, parameter)
            ):
                optimizer.update_matrix(key, parameter.data, parameter.grad, self.lr_scale)
            elif parameter.is_cpu and is_adamw(optimizer):
                update_with_adamw(optimizer, key, parameter.data, parameter.grad, self.lr_scale)
            else:
                weights, gradient = parameter.data.view(-1), parameter.grad.reshape(-1)
                arrays: list[Any] = [torch2xp(weights), torch2xp(gradient)]
                updated, _ = optimizer(key, *arrays, lr_scale=self.lr_scale)
                weights.copy_(from_dlpack(updated))
            parameter.grad = None
            self._forget_derived()

    @contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        """Use other weights for a while, such as the optimiser's averages."""
        swapped = [(key, p, p.data) for key, p in self._parameters() if key in params]
        for key, parameter, own in swapped:
            parameter.data = from_dlpack(params[key]).view_as(own)
            self._forget_derived()
        try:
            yield
        finally:
            for _, parameter, own in swapped:
                parameter.data = own
                self._forget_derived()

    def to_device(self, device_type: str, device_id: int) -> None:
        """Move the module to the "cpu" or to a "gpu"."""
        self._move_to(torch.device(f"cuda:{device_id}" if device_type == "gpu" else "cpu"))

    def _move_to(self, device: torch.device) -> None:
        if device != self._device:
            with _moving:
                if device != self._device and self._model is not None:
                    self._model.to(device)
                    self._forget_derived()
                # This comes last, or another thread could use a half-moved module.
                self._device = device

    def to_bytes(self) -> bytes:
        """The spec and the weights, in msgpack and safetensors. There is no pickle in it."""
        weights = None if self._model is None else tensors_to_bytes(self._model.state_dict())
        saved = {"format_version": FORMAT_VERSION, "spec": self.spec, "weights": weights}
        return bytes(srsly.msgpack_dumps(saved))

    def from_bytes(self, data: bytes) -> "TorchShim":
        """Build the module from a saved spec, and give it the saved weights."""
        saved = srsly.msgpack_loads(data)
        if saved["format_version"] > FORMAT_VERSION:
            raise CtxembError("A newer spacy-ctxemb saved this pipeline. Upgrade to load it.")
        if saved["weights"] is not None:
            with torch.device("meta"):
                module = self.build(**saved["spec"])
            assign_weights(module, safetensors.torch.load(saved["weights"]))
            self.adopt(module, saved["spec"])
        return self

    def copy(self) -> "TorchShim":
        """A shim with its own copy of the weights."""
        return copy.deepcopy(self)

    def __getstate__(self) -> tuple[Callable[..., nn.Module], bool, float, bytes]:
        return self.build, self.trainable, self.lr_scale, self.to_bytes()

    def __setstate__(self, state: tuple[Callable[..., nn.Module], bool, float, bytes]) -> None:
        # The copy needs a new id, or it would share the original's optimiser state.
        build, trainable, lr_scale, saved = state
        TorchShim.__init__(self, build, trainable=trainable, lr_scale=lr_scale)
        self.from_bytes(saved)


def device_of(model: Model[Any, Any]) -> torch.device:
    """The device that a layer computes on.

    `ops.device_id` is of no use here: it stays 0 when `require_gpu` selects another GPU.
    """
    if isinstance(model.ops, CupyOps):
        return torch.device("cuda", model.ops.xp.cuda.Device().id)
    if isinstance(model.ops, MPSOps):
        warn("spacy-ctxemb does not use Apple's GPU (MPS), so its layers run on the CPU.")
    return torch.device("cpu")


def load_model_file(model: Model[Any, Any], path: Path) -> None:
    """As `model.from_disk`, but the file's bytes are freed before the weights are built."""
    check_not_lfs_pointer(path)
    try:
        model.from_dict(srsly.msgpack_loads(path.read_bytes()))
    except CtxembError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CtxembError(
            f"{path} is damaged or cut short, or the config has other layers ({cause})."
        ) from error


def shim_of(model: Model[Any, Any], index: int = 0) -> TorchShim:
    """One of a layer's shims, which must be a `TorchShim`."""
    shim = model.shims[index]
    assert isinstance(shim, TorchShim)
    return shim


def module_of(model: Model[Any, Any], kind: type[Module], index: int = 0) -> Module:
    """A layer's torch module, on that layer's device. kind: its class. index: which shim has it."""
    module = shim_of(model, index).module_for(model)
    assert isinstance(module, kind)
    return module


def require_weights(model: Model[Any, Any]) -> None:
    """Raise an error that says what to do, if the layer has been neither trained nor loaded."""
    shim_of(model).module_for(model)
