"""Builds an ONNX graph. A value is known by its name, and the first axis of any shape is the batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

Operand = str | float | np.ndarray  # A value, or a constant.

_SHARED_VALUES = 16  # Equal constants up to this size are stored once.


class _Node(NamedTuple):
    """One ONNX node."""

    kind: str
    inputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...]

    def outputs(self, value: str) -> list[str]:
        """Name the node's outputs. Of a TopK, only the indices are used."""
        return [f"{value}_sorted", value] if self.kind == "TopK" else [value]


class Graph:
    """The nodes and constants of an ONNX graph."""

    def __init__(self) -> None:
        self.scope = ""  # Starts the name of each new value, so that a viewer shows the cfg's layers.
        self._nodes: dict[str, _Node] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._names: dict[object, str] = {}

    @property
    def constant_bytes(self) -> int:
        return sum(values.nbytes for values in self._constants.values())

    def node(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add an operator and return its output. An identical node is reused."""
        inputs = tuple(each if isinstance(each, str) else self._constant(each) for each in operands)
        node = _Node(kind, inputs, tuple(attributes.items()))
        name = self._names.setdefault(node, f"{self.scope}{kind}_{len(self._nodes)}")
        self._nodes[name] = node
        return name

    def scaled(self, x: str, factor: float | np.ndarray = 1.0, shift: float | np.ndarray = 0.0) -> str:
        if np.any(factor != 1):
            x = self.node("Mul", x, factor)
        return self.node("Add", x, shift) if np.any(shift != 0) else x

    def sliced(self, x: str, axis: int, first: int, end: int) -> str:
        return self.node("Slice", x, integers(first), integers(end), integers(axis))

    def joined(self, parts: Sequence[str], axis: int) -> str:
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=axis)

    def padded(self, x: str, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> str:
        return self.node("Pad", x, integers(*before, *after), value) if any((*before, *after)) else x

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        if (earlier := self._nodes.get(x)) and earlier.kind == "Reshape":
            x = earlier.inputs[0]
        return self.node("Reshape", x, integers(-1, *shape[1:]))

    def transposed(self, x: str, axes: Sequence[int]) -> str:
        if (earlier := self._nodes.get(x)) and earlier.kind == "Transpose":
            x, axes = earlier.inputs[0], [dict(earlier.attributes)["perm"][axis] for axis in axes]
        return x if list(axes) == sorted(axes) else self.node("Transpose", x, perm=tuple(axes))

    def finished(
        self, name: str, inputs: Mapping[str, Sequence[int]], outputs: Mapping[str, tuple[str, Sequence[int]]]
    ) -> GraphProto:
        """Return the graph without unused nodes. ``inputs`` has shapes, and ``outputs`` values and shapes."""
        nodes = self._nodes | {key: _Node("Identity", (value,), ()) for key, (value, _) in outputs.items()}
        needed = set(outputs)
        for value in reversed(nodes):
            if value in needed:
                needed.update(nodes[value].inputs)
        graph = helper.make_graph(
            [
                helper.make_node(node.kind, node.inputs, node.outputs(value), value, **dict(node.attributes))
                for value, node in nodes.items()
                if value in needed
            ],
            name,
            [_described(key, shape) for key, shape in inputs.items()],
            [_described(key, shape) for key, (_, shape) in outputs.items()],
        )
        graph.initializer.extend(
            numpy_helper.from_array(values, key) for key, values in self._constants.items() if key in needed
        )
        return graph

    def _constant(self, operand: float | np.ndarray) -> str:
        whole = isinstance(operand, np.ndarray) and operand.dtype == np.int64
        values = np.asarray(operand, np.int64 if whole else np.float32, order="C")
        name = f"{self.scope}constant_{len(self._constants)}"
        if values.size <= _SHARED_VALUES:
            name = self._names.setdefault((whole, values.shape, values.tobytes()), name)
        self._constants[name] = values
        return name


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _described(name: str, shape: Sequence[int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape[1:]])
