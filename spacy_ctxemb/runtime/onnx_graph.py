"""Building small ONNX graphs in memory, and running them with ONNX Runtime."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# Read at import. The telemetry would report on users, and its thread hangs a forked child's exit.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
_IR_VERSION = 8
_LARGEST_INLINE_CONSTANT = 4096


@dataclass(frozen=True)
class Symbol:
    """A value in a graph, with the few tensor methods that `cells` uses."""

    graph: "Graph"
    name: str

    def __add__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Add", self, other)

    def __sub__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Sub", self, other)

    def __mul__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Mul", self, other)

    def sigmoid(self) -> "Symbol":
        return self.graph.apply("Sigmoid", self)

    def tanh(self) -> "Symbol":
        return self.graph.apply("Tanh", self)

    def clamp(self, least: float, most: float) -> "Symbol":
        return self.graph.apply("Clip", self, self.graph.constant(least), self.graph.constant(most))

    def chunk(self, parts: int, axis: int) -> list["Symbol"]:
        return self.graph.apply_many("Split", [self], parts, axis=axis, num_outputs=parts)


class Graph:
    """A graph under construction. A loop's body shares names and constants with its `outer`."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._numbers: count[int] = outer._numbers if outer else count()
        self.constants: dict[str, np.ndarray] = outer.constants if outer else {}
        self.inputs: list[Any] = []
        self._nodes: list[Any] = []

    def input(self, rank: int, dtype: type = np.float32) -> Symbol:
        symbol, kind = self._symbol(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(symbol.name, kind, [None] * rank))
        return symbol

    def constant(self, value: Any, dtype: type = np.float32) -> Symbol:
        symbol = self._symbol()
        self.constants[symbol.name] = np.asarray(value, dtype=dtype, order="C")
        return symbol

    def apply(self, operator: str, *inputs: Symbol, **attributes: Any) -> Symbol:
        return self.apply_many(operator, inputs, 1, **attributes)[0]

    def apply_many(
        self, operator: str, inputs: Sequence[Symbol], outputs: int, **attributes: Any
    ) -> list[Symbol]:
        results = [self._symbol() for _ in range(outputs)]
        names = [symbol.name for symbol in inputs], [symbol.name for symbol in results]
        self._nodes.append(helper.make_node(operator, *names, **attributes))
        return results

    def finish(self, outputs: Sequence[Symbol]) -> Any:
        results = [helper.make_tensor_value_info(s.name, TensorProto.FLOAT, None) for s in outputs]
        return helper.make_graph(self._nodes, self._symbol().name, self.inputs, results)

    def _symbol(self) -> Symbol:
        return Symbol(self, f"v{next(self._numbers)}")


class Session:
    """A finished graph with its weights packed. Many threads may call it at once."""

    def __init__(self, graph: Graph, outputs: Sequence[Symbol], threads: int) -> None:
        self._pid = os.getpid()
        self._handle: Any = ctypes.py_object(None)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Shapes change from call to call, so a memory plan for each would only pile up.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        proto = graph.finish(outputs)
        large = _declare_constants(proto, graph.constants)
        if large:
            options.add_external_initializers(list(large), list(large.values()))
        model = helper.make_model(proto, opset_imports=_OPSETS, ir_version=_IR_VERSION)
        self._input_names = [value.name for value in graph.inputs]
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self._handle = ctypes.py_object(self._session)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, dict(zip(self._input_names, inputs, strict=True))))

    def __del__(self, getpid: Any = os.getpid, leak: Any = ctypes.pythonapi.Py_IncRef) -> None:
        # A forked child must never destroy its parent's session: it would wait for absent threads.
        if self._pid != getpid():
            leak(self._handle)


def _declare_constants(proto: Any, constants: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Large constants stay outside the protobuf, which would copy them three times over."""
    large = {}
    for name, array in constants.items():
        if array.size <= _LARGEST_INLINE_CONSTANT:
            proto.initializer.append(numpy_helper.from_array(array, name))
            continue
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = proto.initializer.add(name=name, data_type=kind, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="memory")
        large[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return large
