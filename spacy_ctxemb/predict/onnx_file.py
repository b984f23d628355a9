"""The few messages of ONNX's file format that our graphs need. The numbers are from `onnx.proto`.

The `onnx` package writes the same bytes, but importing it would add a third to each cold start.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_IR_VERSION = 8
_OPSETS = {"": 18, "com.microsoft": 1}
_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
# For each kind of attribute: the field that holds its value, and the number of its type.
_ATTRIBUTES = {float: (2, 1), int: (3, 2), str: (4, 3), bytes: (6, 5), list: (8, 7)}


def _varint(number: int) -> bytes:
    number, groups = number % 2**64, bytearray()
    while number >= 128:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])


def _message(fields: Mapping[int, Any]) -> bytes:
    """A protobuf message, from its fields by their numbers. A list is a repeated field."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
            else:
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def value(name: str, dtype: type, rank: int | None) -> bytes:
    """An input or output of a graph, with `rank` axes of any sizes, or with any shape."""
    shape = [] if rank is None else _message({1: [b""] * rank})
    return _message(
        {1: name, 2: _message({1: _message({1: _TYPES[np.dtype(dtype).name], 2: shape})})}
    )


def constant(name: str, array: NDArray[Any], is_inline: bool) -> bytes:
    """A constant. One that is not inline must be given to ONNX Runtime beside the file."""
    fields = {1: list(array.shape), 2: _TYPES[array.dtype.name], 8: name}
    if is_inline:
        return _message(fields | {9: array.tobytes()})
    return _message(fields | {13: _message({1: "location", 2: "memory"}), 14: 1})


def node(
    operator: str, inputs: list[str], outputs: list[str], domain: str = "", **attributes: Any
) -> bytes:
    """A use of an operator. An attribute is a number, a string, a list of integers or a graph."""
    written = []
    for name, setting in attributes.items():
        field, kind = _ATTRIBUTES[type(setting)]
        written.append(_message({1: name, field: setting, 20: kind}))
    return _message({1: inputs, 2: outputs, 4: operator, 5: written, 7: domain})


def graph(
    name: str,
    nodes: list[bytes],
    inputs: list[bytes],
    outputs: list[bytes],
    constants: Sequence[bytes],
) -> bytes:
    """A graph, from the results of the functions above."""
    return _message({1: nodes, 2: name, 5: list(constants), 11: inputs, 12: outputs})


def model(main_graph: bytes) -> bytes:
    """The content of a file."""
    opsets = [_message({1: domain, 2: version}) for domain, version in _OPSETS.items()]
    return _message({1: _IR_VERSION, 7: main_graph, 8: opsets})
