"""Building small ONNX graphs in memory, and running them with ONNX Runtime."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import onnx_file

# ONNX Runtime reads this when it starts up. Its telemetry would report on our users, and its
# thread would hang the exit of a forked child.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

MICROSOFT = "com.microsoft"  # The domain of ONNX Runtime's own operators.
# ONNX Runtime gets larger ones directly. Inside the file, they would be copied three times.
_LARGEST_INLINE_CONSTANT = 4096


@dataclass(frozen=True)
class Symbol:
    """A value in a graph. It has the few methods of a tensor that the formulas in `cells` use."""

    graph: "Graph"
    name: str

    def __add__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Add", self, other)

    def __sub__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Sub", self, other)

    def __mul__(self, other: "Symbol") -> "Symbol":
        return self.graph.apply("Mul", self, other)

    def sigmoid(self) -> "Symbol":
        """The logistic function of each element."""
        return self.graph.apply("Sigmoid", self)

    def tanh(self) -> "Symbol":
        """The hyperbolic tangent of each element."""
        return self.graph.apply("Tanh", self)

    def clamp(self, least: float, most: float) -> "Symbol":
        """Each element, kept between the two bounds."""
        return self.graph.apply("Clip", self, self.graph.constant(least), self.graph.constant(most))

    def chunk(self, parts: int, axis: int) -> list["Symbol"]:
        """Split into equal parts along an axis."""
        return self.graph.apply_many("Split", [self], parts, axis=axis, num_outputs=parts)


class Graph:
    """A graph under construction.

    outer: for the body of a loop, the graph that holds the loop. Both share their constants.
    """

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._numbers: count[int] = outer._numbers if outer else count()
        self.constants: dict[str, NDArray[Any]] = outer.constants if outer else {}
        self.inputs: dict[str, bytes] = {}
        self._nodes: list[bytes] = []

    def input(self, rank: int, dtype: type = np.float32) -> Symbol:
        """Add an input with `rank` axes of any sizes. A session takes its inputs in this order."""
        symbol = self._symbol()
        self.inputs[symbol.name] = onnx_file.value(symbol.name, dtype, rank)
        return symbol

    def constant(self, value: Any, dtype: type = np.float32) -> Symbol:
        """Add a constant, such as a weight matrix."""
        symbol = self._symbol()
        self.constants[symbol.name] = np.asarray(value, dtype=dtype, order="C")
        return symbol

    def apply(self, operator: str, *inputs: Symbol, **attributes: Any) -> Symbol:
        """Add a node for an ONNX operator that has one output."""
        return self.apply_many(operator, inputs, 1, **attributes)[0]

    def apply_many(
        self, operator: str, inputs: Sequence[Symbol], outputs: int, **attributes: Any
    ) -> list[Symbol]:
        """Add a node for an ONNX operator that has several outputs."""
        results = [self._symbol() for _ in range(outputs)]
        names = [symbol.name for symbol in inputs], [symbol.name for symbol in results]
        self._nodes.append(onnx_file.node(operator, *names, **attributes))
        return results

    def finish(self, outputs: Sequence[Symbol], constants: Sequence[bytes] = ()) -> bytes:
        """The graph in ONNX's format, with these float32 outputs."""
        results = [onnx_file.value(symbol.name, np.float32, None) for symbol in outputs]
        inputs = list(self.inputs.values())
        return onnx_file.graph(self._symbol().name, self._nodes, inputs, results, constants)

    def _symbol(self) -> Symbol:
        return Symbol(self, f"v{next(self._numbers)}")


class Session:
    """A finished graph with its weights packed, ready to run. Many threads may call it at once.

    threads: how many cores one call uses.
    """

    def __init__(self, graph: Graph, outputs: Sequence[Symbol], threads: int) -> None:
        self._pid = os.getpid()
        self._handle: Any = ctypes.py_object(None)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Shapes change from call to call, so a memory plan for each would only pile up.
        options.enable_mem_pattern = False
        # Its idle threads would otherwise spin, and take the cores from torch's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        large = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array)
            for name, array in graph.constants.items()
            if array.size > _LARGEST_INLINE_CONSTANT
        }
        if large:
            options.add_external_initializers(list(large), list(large.values()))
        constants = [
            onnx_file.constant(name, array, is_inline=name not in large)
            for name, array in graph.constants.items()
        ]
        self._input_names = list(graph.inputs)
        self._session = onnxruntime.InferenceSession(
            onnx_file.model(graph.finish(outputs, constants)), options, ["CPUExecutionProvider"]
        )
        self._handle = ctypes.py_object(self._session)

    def __call__(self, *inputs: NDArray[Any], is_rare: bool = False) -> list[NDArray[Any]]:
        """Run the graph on one array for each input, and return one for each output.

        is_rare: the call is unusually large, so the memory that it took is not kept for the next.
        """
        options = onnxruntime.RunOptions() if is_rare else None
        if options is not None:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        named = dict(zip(self._input_names, inputs, strict=True))
        return list(self._session.run(None, named, options))

    def __del__(self, getpid: Any = os.getpid, leak: Any = ctypes.pythonapi.Py_IncRef) -> None:
        # A forked child must never destroy its parent's session, which would wait for threads that
        # the child does not have. The two functions are bound early, to survive Python's exit.
        if self._pid != getpid():
            leak(self._handle)
