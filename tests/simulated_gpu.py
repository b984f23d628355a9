"""A stand-in for CUDA and CuPy, so that a CPU can run the code that is written for a GPU.

It computes real values in the host's memory, and keeps track of which arrays would be on the GPU.
Like the real thing, it refuses to mix those with the host's. It also counts the copies between the
two, each of which would wait for the GPU. It knows nothing of CUDA's own kernels, and does not
watch the inside of a backward pass or other threads.
"""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from thinc.api import CupyOps, Ops, use_ops
from thinc.backends import context_pools
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from spacy_ctxemb.nn import devices
from spacy_ctxemb.predict import gpu_memory

CUDA = torch.device("cuda", 0)


@dataclass
class Meter:
    """What the simulated GPU has done, and its memory.

    downloads: the copies to the host, and all else that must wait for a value. uploads: to the GPU.
    free: the bytes that it reports. largest: the bytes of the largest tensor that it can make.
    """

    downloads: int = 0
    uploads: int = 0
    free: int = 16 * 2**30
    largest: float = np.inf


meter = Meter()


def _leaves(kind, *values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, kind)]


# CuPy


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """CuPy's array. It is none of NumPy's, and does not turn into one unasked."""

    def __init__(self, values):
        self.values = np.asarray(values)

    def get(self):
        meter.downloads += 1
        return self.values.copy()

    def __getattr__(self, name):
        if name.startswith("__") or name == "values":
            raise AttributeError(name)
        if name in ("item", "tolist", "tobytes"):
            return getattr(self.get(), name)
        found = getattr(self.values, name)
        return partial(_on_arrays, found) if callable(found) else _to_device(found)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return _on_arrays(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return _on_arrays(function, *args, **kwargs)

    def __getitem__(self, index):
        return DeviceArray(self.values[_index(index)])

    def __setitem__(self, index, values):
        _on_arrays(partial(self.values.__setitem__, _index(index)), values)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


def _to_device(value):
    return DeviceArray(value) if isinstance(value, np.ndarray | np.generic) else value


def _unwrap(value):
    if isinstance(value, list):  # `tree_map` does not look into a subclass of list.
        return list(map(_unwrap, value))
    if isinstance(value, tuple):
        return tuple(map(_unwrap, value))
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("An array of NumPy was given to CuPy.")
    return value.values if isinstance(value, DeviceArray) else value


def _on_arrays(function, *args, **kwargs):
    result = function(*_unwrap(args), **{key: _unwrap(value) for key, value in kwargs.items()})
    return tree_map(_to_device, result)


def _index(index):
    """An index may come from the host."""
    parts = index if isinstance(index, tuple) else (index,)
    meter.uploads += sum(isinstance(part, list | np.ndarray) for part in parts)
    return tuple(part.values if isinstance(part, DeviceArray) else part for part in parts)


def _array(data, dtype=None, copy=True, **_):
    if torch.is_tensor(data) and is_on_device(data):
        data = _from_tensor(data)
    if isinstance(data, DeviceArray):
        return DeviceArray(np.array(data.values, dtype, copy=copy or None))
    meter.uploads += 1
    return DeviceArray(np.array(data, dtype))


def _from_tensor(tensor):
    if not is_on_device(tensor):
        raise TypeError("CuPy cannot share the memory of a tensor on the host.")
    with torch._C.DisableTorchFunction():
        return DeviceArray(tensor.numpy())


class _Library(ModuleType):
    """NumPy, or one of its modules, on `DeviceArray`s."""

    def __init__(self, original, **own):
        super().__init__("cupy")
        self.__dict__.update(own, _original=original)

    def __getattr__(self, name):
        found = getattr(self._original, name)
        if isinstance(found, ModuleType):
            return _Library(found)
        is_function = callable(found) and not isinstance(found, type)
        return partial(_on_arrays, found) if is_function else found


def _nothing(*args, **kwargs):
    pass


_POOL = SimpleNamespace(malloc=None, free_all_blocks=_nothing)
_DEVICE = SimpleNamespace(id=0, use=_nothing)
cupy = _Library(
    np,
    ndarray=DeviceArray,
    array=_array,
    asarray=partial(_array, copy=False),
    from_dlpack=_from_tensor,
    save=np.save,  # spaCy gives it an array of the host, which CuPy takes too.
    get_default_memory_pool=lambda: _POOL,
    cuda=SimpleNamespace(
        Device=lambda: _DEVICE,
        device=SimpleNamespace(Device=lambda number: _DEVICE),
        MemoryPool=lambda allocator: _POOL,
        set_allocator=_nothing,
    ),
)


# torch

_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_READ_VALUES = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal"}
_READ_VALUES |= {"nonzero", "unique", "masked_select", "bincount"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "view_as", "expand_as"}


def is_on_device(tensor):
    """The mark is on a tensor's memory, so that its views have it too."""
    with torch._C.DisableTorchFunction():
        has_memory = tensor.layout == torch.strided
        return has_memory and hasattr(tensor.untyped_storage(), "is_on_device")


def _mark(result):
    with torch._C.DisableTorchFunction():
        for tensor in _leaves(torch.Tensor, result):
            if tensor.nbytes > meter.largest and not is_on_device(tensor):
                raise torch.OutOfMemoryError("The simulated GPU is out of memory.")
            tensor.untyped_storage().is_on_device = True
    return result


def _to_tensor(array):
    return _mark(torch.from_numpy(array.values)) if isinstance(array, DeviceArray) else array


def _move(tensor, device):
    if device is None or (to_device := torch.device(device).type == "cuda") == is_on_device(tensor):
        return tensor
    if to_device:
        meter.uploads += 1
        return _mark(tensor.clone())
    meter.downloads += 1
    return tensor.clone()


def _check_one_device(name, tensors):
    """torch lets a single number come from the host."""
    if any(map(is_on_device, tensors)) and any(t.dim() and not is_on_device(t) for t in tensors):
        raise RuntimeError(f"{name}: expected all tensors to be on the same device.")


class _Cuda(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("as_tensor", "tensor", "asarray"):
            args = _to_tensor(args[0]), *args[1:]
        tensors = _leaves(torch.Tensor, args, kwargs)
        device, has_device_input = kwargs.get("device"), any(map(is_on_device, tensors))

        if name in ("to", "cpu", "cuda"):
            return self._to(name, *args, **kwargs)
        if device is not None and name != "_parse_to":
            return self._make(function, args, kwargs, has_device_input)
        if not has_device_input:
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("numpy", "__array__", "__dlpack__"):
            if not kwargs.get("force"):
                raise TypeError("Cannot convert a cuda:0 tensor to NumPy. Use Tensor.cpu() first.")
            return _move(args[0], "cpu").numpy(force=True)
        if name == "copy_":
            return args[0].copy_(_move(args[1], CUDA if is_on_device(args[0]) else "cpu"))
        if name in _MAY_MIX:
            return function(*args, **kwargs)

        if name in _INDEXING:
            tensors = self._indexed(*args)
        elif name in ("lstm", "gru"):
            del tensors[1]  # The sizes of the steps stay on the host.
        _check_one_device(name, tensors)
        meter.downloads += name in _READ_VALUES
        meter.uploads += name == "new_tensor"
        return _mark(function(*args, **kwargs))

    def _to(self, name, tensor, *args, copy=False, **kwargs):
        if name != "to":
            return _move(tensor, name)
        device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and torch.is_tensor(args[0]) and is_on_device(args[0]):
            device = CUDA
        if device is not None and device.type == "meta":
            return tensor.to(*args, **kwargs)
        moved = _move(tensor, device)
        cast = moved.to(dtype or moved.dtype, copy=copy)
        return _mark(cast) if is_on_device(moved) else cast

    def _make(self, function, args, kwargs, has_device_input):
        """Call a function that is told on which device to put its result."""
        if torch.device(kwargs["device"]).type != "cuda":
            if has_device_input and function in (torch.as_tensor, torch.tensor):
                args = _move(args[0], "cpu"), *args[1:]
            return function(*args, **kwargs)
        result = function(*args, **kwargs | {"device": "cpu"})
        if function in (torch.as_tensor, torch.tensor) and not has_device_input:
            return _move(result, CUDA)
        return _mark(result)

    def _indexed(self, tensor, index, *values):
        """Returns the tensors that must be on one device. An index may come from the host."""
        indices = _leaves(torch.Tensor, index)
        if not is_on_device(tensor):
            for own in (value for value in _leaves(torch.Tensor, values) if is_on_device(value)):
                _move(own, "cpu")
            return [tensor, *indices]
        meter.uploads += len(_leaves(np.ndarray, index)) + sum(not is_on_device(i) for i in indices)
        # The size of what a mask selects is known only on the device.
        meter.downloads += sum(i.dtype == torch.bool and is_on_device(i) for i in indices)
        return [tensor, *_leaves(torch.Tensor, values)]


def _patch_torch(patch):
    backward, from_dlpack, autocast = torch.autograd.backward, torch.from_dlpack, torch.autocast

    def unwatched_backward(*args, **kwargs):
        with torch._C.DisableTorchFunction():
            _check_one_device("backward", _leaves(torch.Tensor, args))
            backward(*args, **kwargs)

    def from_either(array):
        return _to_tensor(array) if isinstance(array, DeviceArray) else from_dlpack(array)

    patch.setattr(torch.autograd, "backward", unwatched_backward)
    for module in (torch, torch.utils.dlpack):
        patch.setattr(module, "from_dlpack", from_either)
    patch.setattr(torch.utils.dlpack, "to_dlpack", lambda tensor: tensor)
    # The CPU's autocast stands in, so that a narrow type goes wherever it would on a GPU.
    patch.setattr(torch, "autocast", lambda device_type, *a, **k: autocast("cpu", *a, **k))
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        patch.setattr(torch, name, partial(lambda ask, *_: ask("cpu"), getattr(torch, name)))
    patch.setattr(torch.cuda, "device_count", lambda: 1)
    patch.setattr(torch.cuda, "mem_get_info", lambda device: (meter.free, 16 * 2**30))
    for name in ("current_device", "memory_reserved", "memory_allocated"):
        patch.setattr(torch.cuda, name, lambda *_: 0)
    for name in ("get_rng_state", "set_rng_state"):
        patch.setattr(torch.cuda, name, _nothing)


def _patch_thinc(patch):
    names = dict.fromkeys(["has_cupy", "has_cupy_gpu", "has_gpu"], True)
    names |= {"cupy": cupy, "cupy_from_dlpack": _from_tensor}
    of_thinc = [module for name, module in sys.modules.items() if name.startswith("thinc.")]
    for module in (*of_thinc, devices, gpu_memory):
        for name in names.keys() & vars(module).keys():
            patch.setattr(module, name, names[name])
    patch.setattr(CupyOps, "xp", cupy)
    # Thinc's plain methods take the place of its CUDA kernels.
    for name in vars(CupyOps).keys() & vars(Ops).keys() - {"name", "xp", "asarray", "to_numpy"}:
        if not name.startswith("_"):
            patch.setattr(CupyOps, name, vars(Ops)[name])


@contextmanager
def simulated_gpu():
    """In this block the machine has one GPU, which `--gpu-id 0` selects. Yields its `Meter`."""
    meter.__init__()
    pools = context_pools.set({})
    with pytest.MonkeyPatch.context() as patch, use_ops("cpu"), _Cuda():
        _patch_torch(patch)
        _patch_thinc(patch)
        try:
            yield meter
        finally:
            context_pools.reset(pools)
