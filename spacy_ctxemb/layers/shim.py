"""A network inside a Thinc model: its weights, updates, averages, device and saved form."""

import copy
import importlib
import os
import threading
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import srsly
from numpy.typing import NDArray
from thinc.api import CupyOps, Model, MPSOps, Optimizer, Shim

from ..errors import CtxembError, warn
from ..io.checkpoint import FORMAT_VERSION, as_array, assign_weights, tensors_to_bytes
from ..io.extras import torch
from ..io.model_file import Region, StoredArrays, unpack
from ..predict.threads import thread_count
from ..predict.weights import Weights

Arrays = Mapping[str, NDArray[Any]]
Derived = TypeVar("Derived")
Module = TypeVar("Module", bound="torch.nn.Module")
_building = threading.RLock()


class TorchShim(Shim):
    """Takes the place of Thinc's `PyTorchShim`, which saves a pickle and ignores averages.

    It holds its weights as the NumPy arrays that were loaded, and builds its torch module only to
    train or to use a GPU. The spec is saved with the weights, so loading needs no `init` or source.

    build: gives the module, as `build(**spec)`. A string names a class below `spacy_ctxemb.nn`.
    predict: gives the same network for a CPU without torch, as `predict(weights, spec)`.
    pack: gives arrays that are costly to derive from `(weights, spec)`, and are saved with them.
        If they are among the weights already, it gives those, and if they are of no use, none.
        An array that is named as a weight with ".int8" added stands in for it. Such a weight
        stays on disk until it is needed.
    lr_scale: this module's learning rate, as a multiple of the optimiser's. It is not saved.
    """

    def __init__(
        self,
        build: str | Callable[..., "torch.nn.Module"] | None,
        *,
        predict: Callable[..., Any] | None = None,
        pack: Callable[[Weights, dict[str, Any]], Arrays] | None = None,
        trainable: bool = True,
        lr_scale: float = 1.0,
    ) -> None:
        super().__init__(None)
        self._build, self._predict, self._pack = build, predict, pack
        self.trainable, self.lr_scale = trainable, lr_scale
        self.spec: dict[str, Any] = {}
        self._arrays: Arrays | None = None
        self._packed: Arrays = {}
        self._device = "cpu"
        self._expects_gradient = False
        self._waiting_optimizer: Optimizer | None = None
        self._forget_derived()

    @property
    def is_built(self) -> bool:
        """Whether it has weights yet."""
        return self._arrays is not None or self._model is not None

    @property
    def needs_torch(self) -> bool:
        """Whether it has a network that only torch can run."""
        return self._build is not None and self._predict is None

    def build(self, **spec: Any) -> "torch.nn.Module":
        """A new module of this shim's kind, with fresh weights."""
        build: Any = self._build
        if isinstance(build, str):
            path, _, name = build.rpartition(".")
            build = getattr(importlib.import_module(f"spacy_ctxemb.nn.{path}"), name)
        module: torch.nn.Module = build(**spec)
        return module

    def create(self, **spec: Any) -> None:
        """Build a module with fresh weights."""
        self.adopt(self.build(**spec), spec)

    def adopt(self, module: "torch.nn.Module", spec: dict[str, Any]) -> None:
        """Take a module that has its weights. `build(**spec)` must give one of the same shape."""
        self._model, self.spec = module.requires_grad_(self.trainable).to(self._device), spec
        self._arrays, self._packed = None, {}
        self._forget_derived()

    def adopt_arrays(self, arrays: Arrays, spec: dict[str, Any]) -> None:
        """Take the float32 weights of `build(**spec)`, by their names in it, without torch."""
        self._model, self.spec = None, spec
        self._arrays, self._packed = arrays, {}
        self._forget_derived()

    def replace(self, module: "torch.nn.Module", spec: dict[str, Any]) -> None:
        """Adopt a module of another shape. A new id leaves the old one's optimiser state behind."""
        Shim.__init__(self, None)
        self.adopt(module, spec)

    @property
    def module(self) -> "torch.nn.Module":
        """The torch module, which is built from the loaded arrays at the first call."""
        with _building:
            if self._arrays is not None:
                with torch.device("meta"):
                    module = self.build(**self.spec)
                assign_weights(module, self._arrays)
                self.adopt(module, self.spec)
        built: torch.nn.Module = self._model
        return built

    def module_for(self, owner: Model[Any, Any], *, may_change: bool = True) -> "torch.nn.Module":
        """The module, on the device of the layer that owns it.

        may_change: whether the caller may change its weights, which outdates the CPU's network.
        """
        self.require_weights(owner)
        self._move_to(device_name(owner))
        if may_change:
            self._derived.pop("cpu_network", None)
        return self.module

    def require_weights(self, owner: Model[Any, Any]) -> None:
        """Raise an error that says what to do, if the layer has been neither trained nor loaded."""
        if not self.is_built:
            raise CtxembError(
                f"The layer {owner.name} has no weights yet. Train the pipeline, load a trained "
                "one, or call nlp.initialize()."
            )

    @property
    def weights(self) -> Weights:
        """The present weights as NumPy arrays, with what `pack` gave if that was loaded too."""
        return Weights(ChainMap[str, Any](dict(self._packed), self._own_arrays()))

    def _own_arrays(self) -> Any:
        if (arrays := self._arrays) is not None:
            return arrays
        return {name: as_array(tensor) for name, tensor in self._model.state_dict().items()}

    def cpu_network(self, owner: Model[Any, Any], **settings: Hashable) -> Any:
        """`predict(weights, spec, **settings)`, kept until the weights or the settings change."""
        self.require_weights(owner)
        predict: Any = self._predict
        key = thread_count(), *settings.items()
        return self.derived(
            "cpu_network", key, lambda: predict(self.weights, self.spec, **settings)
        )

    def derived(self, name: str, settings: Hashable, make: Callable[[], Derived]) -> Derived:
        """Something that `make` computes from the weights, kept until they or `settings` change.

        It is not saved, and a forked process makes its own.
        """
        if self._pid != os.getpid():
            self._forget_derived()
        derived = self._derived
        with self._lock:
            entry = derived.get(name)
            if entry is None or entry[0] != settings:
                entry = derived[name] = None  # The old one goes first, since both may be large.
                entry = derived[name] = settings, make()
            value: Derived = entry[1]
            return value

    def has_derived(self, name: str) -> bool:
        """Whether `derived` holds something under this name."""
        return self._derived.get(name) is not None

    def _forget_derived(self) -> None:
        self._derived: dict[str, tuple[Hashable, Any] | None] = {}
        self._lock, self._pid = threading.RLock(), os.getpid()

    def _parameters(self) -> dict[tuple[int, str], "torch.nn.Parameter"]:
        """The trainable parameters, by their keys in a Thinc optimiser."""
        if not self.trainable or self._model is None:
            return {}
        return {(self.id, f"ctxemb.{name}"): each for name, each in self._model.named_parameters()}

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
        if changed := {key: p for key, p in self._parameters().items() if p.grad is not None}:
            from ..nn.updates import update

            update(optimizer, self._model, changed, self.lr_scale)
            self._forget_derived()

    @contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        """Use other weights for a while, such as the optimiser's averages."""
        swapped = [(key, p, p.data) for key, p in self._parameters().items() if key in params]
        for key, parameter, own in swapped:
            parameter.data = torch.utils.dlpack.from_dlpack(params[key]).view_as(own)
            self._forget_derived()
        try:
            yield
        finally:
            for _, parameter, own in swapped:
                parameter.data = own
                self._forget_derived()

    def to_device(self, device_type: str, device_id: int) -> None:
        """Move the module to the "cpu" or to a "gpu"."""
        self._move_to(f"cuda:{device_id}" if device_type == "gpu" else "cpu")

    def _move_to(self, device: str) -> None:
        if device != self._device:
            with _building:
                if device != self._device and self._model is not None:
                    self._model.to(device)
                    self._forget_derived()
                # This comes last, or another thread could use a half-moved module.
                self._device = device

    def to_bytes(self) -> bytes:
        """The spec and the weights, in msgpack and safetensors. There is no pickle in it."""
        saved = {"format_version": FORMAT_VERSION, "spec": self.spec, "weights": None}
        if self.is_built:
            saved["weights"] = tensors_to_bytes(self._own_arrays())
            if self._pack and (packed := self._pack(self.weights, self.spec)):
                saved["packed"] = tensors_to_bytes(packed)
        return bytes(srsly.msgpack_dumps(saved))

    def from_bytes(self, data: bytes | Region) -> "TorchShim":
        """Take a saved spec and its weights."""
        region = data if isinstance(data, Region) else Region.of_bytes(data)
        saved = unpack(region, unread=["weights", "packed"])
        if saved["format_version"] > FORMAT_VERSION:
            raise CtxembError("A newer spacy-ctxemb saved this pipeline. Upgrade to load it.")
        self._forget_derived()
        if saved["weights"] is None:
            return self
        stored = StoredArrays(saved["weights"])
        packed: Arrays = {}
        if self._pack and "packed" in saved:
            packed = self._pack(Weights(StoredArrays(saved["packed"])), saved["spec"])
        if packed and isinstance(data, Region):
            read = {name: stored[name] for name in stored if f"{name}.int8" not in packed}
            self.adopt_arrays(ChainMap[str, Any](read, stored), saved["spec"])  # type: ignore[arg-type]
        else:
            self.adopt_arrays(dict(stored), saved["spec"])
        self._packed = packed
        return self

    def copy(self) -> "TorchShim":
        """A shim with its own copy of the weights."""
        return copy.deepcopy(self)

    def __getstate__(self) -> tuple[Any, dict[str, Any], bytes]:
        settings: dict[str, Any] = {"predict": self._predict, "pack": self._pack}
        settings |= {"trainable": self.trainable, "lr_scale": self.lr_scale}
        return self._build, settings, self.to_bytes()

    def __setstate__(self, state: tuple[Any, dict[str, Any], bytes]) -> None:
        # The copy needs a new id, or it would share the original's optimiser state.
        build, settings, saved = state
        TorchShim.__init__(self, build, **settings)
        self.from_bytes(saved)


def is_on_gpu(model: Model[Any, Any]) -> bool:
    """Whether a layer computes on a GPU."""
    if isinstance(model.ops, MPSOps):
        warn("spacy-ctxemb does not use Apple's GPU (MPS), so its layers run on the CPU.")
    return isinstance(model.ops, CupyOps)


def device_name(model: Model[Any, Any]) -> str:
    """torch's name for a layer's device. `ops.device_id` stays 0 when another GPU is selected."""
    return f"cuda:{model.ops.xp.cuda.Device().id}" if is_on_gpu(model) else "cpu"


def device_of(model: Model[Any, Any]) -> "torch.device":
    """The device that a layer computes on."""
    return torch.device(device_name(model))


def uses_torch(model: Model[Any, Any], is_train: bool) -> bool:
    """Whether a layer computes on torch's tensors now. Otherwise it does so on NumPy's arrays."""
    return is_train or is_on_gpu(model) or needs_torch(model)


def needs_torch(model: Model[Any, Any]) -> bool:
    """Whether this layer, apart from its children, has a network that only torch can run."""
    return any(not isinstance(shim, TorchShim) or shim.needs_torch for shim in model.shims)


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


def network_of(model: Model[Any, Any], is_train: bool, index: int = 0) -> Any:
    """A layer's network: its torch module if it `uses_torch`, and else its CPU's network."""
    shim = shim_of(model, index)
    if uses_torch(model, is_train):
        return shim.module_for(model, may_change=is_train)
    return shim.cpu_network(model)


def require_weights(model: Model[Any, Any]) -> None:
    """Raise an error that says what to do, if the layer has been neither trained nor loaded."""
    shim_of(model).require_weights(model)
