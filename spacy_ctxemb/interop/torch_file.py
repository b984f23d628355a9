"""Reading `torch.save` files as plain data, without running anything that they name.

torch's own `weights_only` loader cannot read pickle protocol 4, in which Flair writes.
"""

import io
import math
import pickle
import pickletools
import struct
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
# These become stand-ins too. `getattr` is how a pickle keeps a bound method.
_BUILTINS = ("int", "long", "set", "frozenset", "object", "list", "dict", "bytes", "getattr")
_MOST_COPIES = 4


class StandIn:
    """Takes the place of an object of another library, and only holds what it was given."""

    kind = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        """Drop the items of a pickled list subclass, as `__setitem__` drops those of a dict."""


class _PlainDict(dict[Any, Any]):
    """Takes the place of an OrderedDict or a defaultdict, and keeps only the items."""

    def __init__(self, items: Any = None) -> None:
        super().__init__(items if isinstance(items, list | tuple | dict) else ())

    def __setstate__(self, state: Any) -> None:
        pass


@dataclass
class _Storage:
    dtype: torch.dtype
    content: bytearray | None = None
    values_copied: int = 0


class StoredTensor(NamedTuple):
    """A tensor as the file describes it. Its values are not read until `load`."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def load(self) -> Tensor:
        """A float32 copy. Whatever the file declares, all copies stay in proportion to it."""
        flat = torch.frombuffer(self.storage.content, dtype=self.storage.dtype)
        self.storage.values_copied += (size := math.prod(self.shape))
        if not 0 < size <= len(flat) or self.storage.values_copied > _MOST_COPIES * len(flat):
            raise ValueError("a tensor is empty, or larger than its data")
        view = flat.as_strided(self.shape, self.strides, self.offset)
        return finite(view.to(torch.float32, copy=True).contiguous())


def finite(tensor: Tensor) -> Tensor:
    """Return the tensor, or refuse it if it holds a NaN or an infinity."""
    if not tensor.isfinite().all():
        raise ValueError("some weights are not finite")
    return tensor


def as_text(value: Any) -> str:
    """Return a saved value that must be a string, or refuse it."""
    if not isinstance(value, str):
        raise ValueError(f"a {type(value).__name__} stands where a string is needed")
    return value


def load_tensors(state_dict: Mapping[str, StoredTensor]) -> dict[str, Tensor]:
    """Load every tensor as float32."""
    return {name: stored.load() for name, stored in state_dict.items()}


def load_array(array: StandIn) -> Tensor:
    """Load a pickled NumPy array of floats as float32."""
    _, shape, dtype, is_fortran, content = array.state
    if (code := dtype.arguments[0]) not in ("f2", "f4", "f8"):
        raise ValueError(f"an array holds {code}, not floats")
    values = np.frombuffer(content, dtype.state[1] + code)
    return finite(
        torch.from_numpy(values.reshape(shape, order="F" if is_fortran else "C").astype("f4", "C"))
    )


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, stream: IO[bytes], stand_ins: Sequence[str], storages: dict[str, _Storage]
    ) -> None:
        _check_declared_sizes(stream)
        super().__init__(stream, encoding="utf-8")
        self._stand_ins, self._storages = tuple(stand_ins), storages

    def find_class(self, module: str, name: str) -> Any:
        # Each answer is made anew, because a pickle can set attributes on what it is given.
        full_name = f"{module}.{name}"
        if module in ("torch", "torch.cuda") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if full_name in ("collections.OrderedDict", "collections.defaultdict"):
            return type(name, (_PlainDict,), {})
        if full_name in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor"):
            return lambda *arguments: StoredTensor(*arguments[:4])
        if full_name.startswith("torch._utils._rebuild_parameter"):
            return lambda tensor, *_: tensor
        if full_name == "_codecs.encode":  # How protocol 2 writes bytes.
            return lambda text, _: text.encode("latin-1")
        is_plain = module in ("builtins", "__builtin__") and name in _BUILTINS
        if is_plain or full_name.startswith(self._stand_ins):
            return type("StandIn", (StandIn,), {"kind": full_name})
        raise pickle.UnpicklingError(f"it refers to {full_name}, which is not allowed")

    def persistent_load(self, pid: Any) -> Any:
        role, kind, key, *_ = pid
        # The old container keeps a module's class with its source code.
        return kind if role == "module" else self._storages.setdefault(key, _Storage(kind))


def _check_declared_sizes(stream: IO[bytes]) -> None:
    """The unpickler would allocate whatever a length, or an index into its memo, asks for."""
    start = stream.tell()
    size = stream.seek(0, io.SEEK_END)
    stream.seek(start)
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and int(argument or 0) > size:
            raise ValueError("it declares more than it holds")
    stream.seek(start)


def read_torch_file(path: Path, stand_ins: Sequence[str] = ()) -> Any:
    """The saved object, with `StoredTensor`s for tensors.

    stand_ins: the prefixes of the classes that become a `StandIn`. Any other class is refused.
    A damaged file can raise almost anything.
    """
    stream = io.BytesIO(content := path.read_bytes())
    read = _read_zip if content.startswith(b"PK") else _read_legacy
    return read(stream, stand_ins, len(content))


def _read_zip(stream: IO[bytes], stand_ins: Sequence[str], size: int) -> Any:
    storages: dict[str, _Storage] = {}
    with zipfile.ZipFile(stream) as archive:
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise ValueError("it is a compressed archive, which torch does not write")
        if sum(entry.compress_size for entry in archive.infolist()) > size:
            raise ValueError("it declares more than it holds")
        root = archive.namelist()[0].split("/")[0]
        saved = _Unpickler(io.BytesIO(archive.read(f"{root}/data.pkl")), stand_ins, storages).load()
        for key, storage in storages.items():
            storage.content = bytearray(archive.read(f"{root}/data/{key}"))
    return saved


def _read_legacy(stream: IO[bytes], stand_ins: Sequence[str], size: int) -> Any:
    """Read torch's older container.

    It is five pickles: a magic number, a version, facts of the system, the object, and the keys
    of its storages. The storages' bytes follow.
    """
    if stream.read(1) != pickle.PROTO or stream.seek(0):
        raise ValueError("torch.save did not write it")
    storages: dict[str, _Storage] = {}
    pickles = (_Unpickler(stream, stand_ins, storages).load() for _ in range(5))
    if next(pickles) != _LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _, _, saved, keys = pickles
    for key in keys:
        declared = struct.unpack("<q", stream.read(8))[0] * storages[key].dtype.itemsize
        if not 0 <= declared <= size - stream.tell():
            raise ValueError("it is cut short")
        storages[key].content = bytearray(stream.read(declared))
    return saved
