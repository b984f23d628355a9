"""Reading a saved Thinc model piece by piece, so that no weights are ever in memory twice.

The file is msgpack. In it, each shim is a run of bytes that is msgpack again, and that holds its
weights as the content of a safetensors file. The libraries for both formats would copy all of it.
"""

import json
import os
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from srsly.msgpack import Unpacker

from ..errors import CtxembError

# For msgpack's three kinds of bytes: how many bytes give their length.
_LENGTH_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4}
_NONE = 0xC0
_DTYPES = {"F32": np.float32, "F16": np.float16, "F64": np.float64, "I8": np.int8, "I64": np.int64}


class _OpenFile:
    """It can be read even after it was moved, deleted or replaced, but not once it is rewritten."""

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size, self._written = self._state()

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def read(self, start: int, size: int) -> bytes:
        data = b""
        while len(data) < size:  # One call reads 2 GB at most.
            data += os.pread(self._descriptor, size - len(data), start + len(data))
            if self._state() != (self.size, self._written):
                raise CtxembError(
                    f"{self._path} was overwritten after it was loaded. Load it again."
                )
        return data


@dataclass(frozen=True)
class Region:
    """A run of bytes, in a file or in memory, which is read only when asked."""

    read_at: Callable[[int, int], bytes]
    start: int
    size: int

    @classmethod
    def of_bytes(cls, data: bytes) -> "Region":
        """All of these bytes."""
        return cls(lambda start, size: data[start : start + size], 0, len(data))

    @classmethod
    def of_file(cls, path: Path) -> "Region":
        """All of a file, which stays open for as long as a part of it is kept."""
        if not hasattr(os, "pread"):  # On Windows, an open file could not be moved or deleted.
            return cls.of_bytes(path.read_bytes())
        file = _OpenFile(path)
        return cls(file.read, 0, file.size)

    def part(self, start: int, size: int) -> "Region":
        """A part of this region, counted from its start."""
        if start + size > self.size:
            raise ValueError("the data ends too soon")
        return replace(self, start=self.start + start, size=size)

    def read(self) -> bytes:
        """The bytes."""
        return self.read_at(self.start, self.size)


class _Unpacker:
    """Reads msgpack from a region, and can step over a run of bytes without reading it."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._begin_at(0)

    def _begin_at(self, place: int) -> None:
        self._start = self._read_to = place
        # srsly 2.4 would refuse a string of over a megabyte, such as a transformer's tokenizer.
        limits = {f"max_{kind}_len": self._region.size for kind in ("str", "bin", "array", "map")}
        self.values = Unpacker(
            self, read_size=2**16, raw=False, max_buffer_size=2**31 - 1, **limits
        )

    def read(self, size: int) -> bytes:
        """The next bytes, as a file would give them to msgpack, which reads ahead."""
        part = self._region.part(self._read_to, min(size, self._region.size - self._read_to))
        self._read_to += part.size
        return part.read()

    def regions(self) -> Any:
        """The next value, which is None, bytes or a list of such. Bytes become a `Region`."""
        place = self._start + self.values.tell()
        kind = self._region.part(place, 1).read()[0]
        if kind == _NONE:
            return self.values.unpack()
        if kind not in _LENGTH_BYTES:
            return [self.regions() for _ in range(self.values.read_array_header())]
        size = int.from_bytes(self._region.part(place + 1, _LENGTH_BYTES[kind]).read(), "big")
        start = place + 1 + _LENGTH_BYTES[kind]
        self._begin_at(start + size)
        return self._region.part(start, size)


def unpack(region: Region, unread: Collection[str]) -> dict[str, Any]:
    """A dict in msgpack. Under the keys in `unread`, it has a `Region` for each run of bytes."""
    unpacker, values = _Unpacker(region), {}
    for _ in range(unpacker.values.read_map_header()):
        key = unpacker.values.unpack()
        values[key] = unpacker.regions() if key in unread else unpacker.values.unpack()
    return values


class StoredArrays(Mapping[str, NDArray[Any]]):
    """The arrays of a safetensors file. Each is read when it is asked for, and is read-only."""

    def __init__(self, region: Region) -> None:
        size = int.from_bytes(region.part(0, 8).read(), "little")
        self._entries = {}
        for name, entry in json.loads(region.part(8, size).read()).items():
            start, end = entry["data_offsets"]
            data = region.part(8 + size + start, end - start)
            self._entries[name] = data, _DTYPES[entry["dtype"]], entry["shape"]

    def __getitem__(self, name: str) -> NDArray[Any]:
        data, dtype, shape = self._entries[name]
        return np.frombuffer(data.read(), dtype).reshape(shape)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
