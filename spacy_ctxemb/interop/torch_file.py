"""Reading `torch.save` files as plain data, without running anything that they name.

torch's own `weights_only` loader cannot read pickle protocol 4, in which Flair writes.
"""

import io
import math
import pickle
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

from ..errors import CtxembError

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


class StandIn:
    """Takes the place of an object of another library, and only holds its state."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PlainDict(dict[Any, Any]):
    """For OrderedDict and defaultdict. It drops the attributes and the default's factory."""

    def __init__(self, items: Any = None) -> None:
        super().__init__(items if isinstance(items, list | tuple | dict) else ())

    def __setstate__(self, state: Any) -> None:
        pass


@dataclass
class _Storage:
    dtype: torch.dtype
    content: bytearray | None = None


class StoredTensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def load(self) -> Tensor:
        """A float32 copy. It is never larger than its storage, whatever the file declares."""
        flat = torch.frombuffer(self.storage.content, dtype=self.storage.dtype)
        if math.prod(self.shape) > len(flat):
            raise ValueError("a tensor is larger than its data")
        view = flat.as_strided(self.shape, self.strides, self.offset)
        return view.to(torch.float32, copy=True).contiguous()


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, stream: IO[bytes], stand_ins: frozenset[str], storages: dict[str, _Storage]
    ) -> None:
        super().__init__(stream, encoding="utf-8")
        self._stand_ins, self._storages = stand_ins, storages

    def find_class(self, module: str, name: str) -> Any:
        # Each answer is made anew, because a pickle can set attributes on what it is given.
        full_name = f"{module}.{name}"
        if module in ("torch", "torch.cuda") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if full_name in ("collections.OrderedDict", "collections.defaultdict"):
            return type(name, (_PlainDict,), {})
        if full_name in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor"):
            return lambda *arguments: StoredTensor(*arguments[:4])
        if full_name == "torch._utils._rebuild_parameter":
            return lambda tensor, *_: tensor
        if full_name == "_codecs.encode":  # How protocol 2 writes bytes.
            return lambda text, _: text.encode("latin-1")
        if full_name in {"builtins.int", "__builtin__.int", "__builtin__.long"} | self._stand_ins:
            return type(name, (StandIn,), {})
        raise pickle.UnpicklingError(f"it refers to {full_name}, which is not allowed")

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, *_ = pid
        return self._storages.setdefault(key, _Storage(dtype))


def read_torch_file(path: Path, *, stand_ins: frozenset[str], expected: str) -> Any:
    """The saved object, with `StoredTensor`s for tensors and `StandIn`s for those classes."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CtxembError(f"Cannot read {path}: {error.strerror}") from error
    try:
        read = _read_zip if content.startswith(b"PK") else _read_legacy
        return read(io.BytesIO(content), stand_ins)
    except Exception as error:  # A damaged pickle can raise almost anything.
        cause = str(error)[:200] or type(error).__name__
        raise CtxembError(f"{path} is not {expected}, or it is damaged: {cause}") from error


def _read_zip(stream: IO[bytes], stand_ins: frozenset[str]) -> Any:
    storages: dict[str, _Storage] = {}
    with zipfile.ZipFile(stream) as archive:
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise ValueError("it is a compressed archive, which torch does not write")
        root = archive.namelist()[0].split("/")[0]
        saved = _Unpickler(io.BytesIO(archive.read(f"{root}/data.pkl")), stand_ins, storages).load()
        for key, storage in storages.items():
            storage.content = bytearray(archive.read(f"{root}/data/{key}"))
    return saved


def _read_legacy(stream: IO[bytes], stand_ins: frozenset[str]) -> Any:
    """Five pickles: magic, version, system, the object and its storages' keys; then their data."""
    storages: dict[str, _Storage] = {}
    pickles = (_Unpickler(stream, stand_ins, storages).load() for _ in range(5))
    if next(pickles) != _LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _, _, saved, keys = pickles
    for key in keys:
        size = struct.unpack("<q", stream.read(8))[0] * storages[key].dtype.itemsize
        storages[key].content = content = bytearray(stream.read(size))
        if len(content) != size:
            raise ValueError("it is cut short")
    return saved


def load_tensors(state_dict: Mapping[str, StoredTensor]) -> dict[str, Tensor]:
    return {name: stored.load() for name, stored in state_dict.items()}
