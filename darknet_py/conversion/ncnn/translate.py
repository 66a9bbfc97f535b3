"""Translates each ONNX operator of our graphs to an NCNN layer. The numbers are NCNN's keys for settings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper, shape_inference

from darknet_py.conversion.build import layer_of
from darknet_py.conversion.ncnn.network import Network, Setting
from darknet_py.errors import FileError
from darknet_py.inference.exported.description import INPUT
from darknet_py.layers.architecture import Architecture

_UNARY = {"Abs": 0, "Neg": 1, "Floor": 2, "Exp": 7, "Reciprocal": 15, "Tanh": 16}
_BINARY = {"Add": 0, "Sub": 1, "Mul": 2, "Div": 3}
_REDUCTIONS = {"ReduceSum": 0, "ReduceMean": 3, "ReduceMax": 4}
_POOLS = {"MaxPool": 0, "AveragePool": 1}
# Those whose attributes are NCNN's settings, in order.
_PLAIN = {
    "Relu": "ReLU",
    "LeakyRelu": "ReLU",
    "Elu": "ELU",
    "Sigmoid": "Sigmoid",
    "Softplus": "Softplus",
    "HardSigmoid": "HardSigmoid",
    "Identity": "Noop",
}
_FUSED = {("Relu",): 1, ("LeakyRelu",): 2, ("Softplus", "Tanh", "Mul"): 5}
_SIDES = {1: (0,), 2: (1, 0), 3: (2, 1, 0), 4: (2, 11, 1, 0)}  # The keys of a shape's axes.


class _NoForm(Exception):
    """NCNN cannot express a node, for the reason given."""


def to_ncnn(model: ModelProto, architecture: Architecture, half: bool = False) -> Network:
    translation = _Translation(model, Network(half))
    for node in model.graph.node:
        try:
            translation.add(node)
        except _NoForm as cause:
            layer = architecture.nodes[layer_of(node.name) or 0]
            problem = f"layer {layer.index}, [{layer.name}], has no form in NCNN, as {cause}."
            raise FileError(architecture.path, f"{problem} Export to .onnx instead.") from None
    return translation.network


class _Translation:
    """An ONNX graph, and the NCNN network that grows from it."""

    def __init__(self, model: ModelProto, network: Network) -> None:
        graph = shape_inference.infer_shapes(model).graph
        self.network, self._merged = network, set[str]()
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._shapes = {
            each.name: [side.dim_value for side in each.type.tensor_type.shape.dim[1:]]
            for each in (*graph.input, *graph.value_info, *graph.output)
        }
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        network.add("Input", [], INPUT, dict(sorted(_shape(self._shapes[INPUT]).items())))

    def add(self, node: NodeProto) -> None:
        kind, (x, *others), (y,) = node.op_type, node.input, node.output
        if y in self._merged:
            return
        if kind == "Conv":
            self._convolution(node)
        elif kind in _BINARY:
            scalar = (b := self._constants.get(others[0])) is not None and b.size == 1
            settings: dict[int, Setting] = {0: _BINARY[kind]} | ({1: 1, 2: float(b.item())} if scalar else {})  # type: ignore[union-attr]
            self.network.add("BinaryOp", [x] if scalar else [x, self._blob(others[0], y)], y, settings)
        elif kind == "GlobalAveragePool":
            means = self.network.add("Pooling", [x], f"{y}_flat", {0: 1, 4: 1})
            self.network.add("Reshape", [means], y, _shape(self._shapes[y]))
        elif kind == "Concat":
            self.network.add("Concat", node.input, y, {0: _attributes(node)["axis"] - 1})
        else:
            name, fixed = self._of_one_input(
                node, [self._constants.get(each, np.zeros(0)).tolist() for each in others]
            )
            self.network.add(name, [x], y, fixed)

    def _of_one_input(self, node: NodeProto, constants: list[Any]) -> tuple[str, Mapping[int, Setting]]:
        kind, given = node.op_type, _attributes(node)
        if kind in _PLAIN:
            return _PLAIN[kind], dict(enumerate(given.values()))
        if kind in _UNARY:
            return "UnaryOp", {0: _UNARY[kind]}
        if kind in _REDUCTIONS:
            return "Reduction", {
                0: _REDUCTIONS[kind],
                1: 0,
                3: [axis - 1 for axis in given["axes"]],
                4: 1,
                5: 1,
            }
        if kind in _POOLS:
            (height, width), (down, across), (top, left, bottom, right) = _window(given)
            return "Pooling", {
                0: _POOLS[kind],
                1: width,
                11: height,
                2: across,
                12: down,
                3: left,
                13: top,
                14: right,
                15: bottom,
                5: 1,
            }
        match kind, constants:
            case "Clip", [low, high]:
                return "Clip", {0: low, 1: high}
            case "Resize", [_, [_, _, down, across]]:
                return "Interp", {0: 1, 1: down, 2: across}
            case "Slice", [starts, ends, [axis]]:
                return "Crop", {9: starts, 10: ends, 11: [axis - 1]}
            case "Pad", [[_, front, top, left, _, behind, bottom, right], value]:
                return "Padding", {0: top, 1: bottom, 2: left, 3: right, 5: value, 7: front, 8: behind}
            case "Reshape", [[_, *sides]]:
                if math.prod(sides) != math.prod(self._shapes[node.input[0]]):
                    raise _NoForm("it pools across channels")
                return "Reshape", _shape(sides)
            case "Transpose", _:
                return "Permute", {
                    0: list(permutations(sorted(given["perm"][1:]))).index(tuple(given["perm"][1:]))
                }
        raise _NoForm(
            "try_fix_nan needs a test for NaN" if kind in ("Less", "Where") else f"it needs ONNX's {kind}"
        )

    def _convolution(self, node: NodeProto) -> None:
        given, (weights, bias) = _attributes(node), (self._constants[name] for name in node.input[1:])
        (height, width), (down, across), (top, left, bottom, right) = _window(given)
        settings: dict[int, Setting] = {
            0: len(weights),
            1: width,
            11: height,
            2: given["dilations"][0],
            3: across,
            13: down,
        }
        settings |= {4: left, 14: top, 15: right, 16: bottom, 5: 1, 6: weights.size}
        (y,), grouped = node.output, given["group"] > 1
        if activation := self._activation_after(y):
            self._merged |= {each.output[0] for each in activation}
            settings[9], y = _FUSED[tuple(each.op_type for each in activation)], activation[-1].output[0]
            settings |= {10: slopes} if (slopes := list(_attributes(activation[0]).values())) else {}
        kind = "ConvolutionDepthWise" if grouped else "Convolution"
        self.network.add(kind, node.input[:1], y, settings | ({7: given["group"]} if grouped else {}))
        self.network.store(weights, tagged=True)
        self.network.store(bias)

    def _activation_after(self, value: str) -> list[NodeProto]:
        """Find the activation nodes after a convolution that NCNN can fuse into it."""
        for kinds in _FUSED:
            chain = self._readers[value][:1]
            while (
                chain
                and len(chain) < len(kinds)
                and len(following := self._readers[chain[-1].output[0]]) == 1
            ):
                chain += following
            if tuple(each.op_type for each in chain) == kinds and all(
                each in chain for each in self._readers[value]
            ):
                return chain
        return []

    def _blob(self, name: str, reader: str) -> str:
        if name not in self._constants:
            return name
        values, rank = self._constants[name], len(self._shapes[reader])
        self.network.store(values)
        return self.network.add(
            "MemoryData", [], f"{reader}_constant", _shape([*[1] * rank, *values.shape][-rank:])
        )


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _window(given: Mapping[str, Any]) -> tuple[Sequence[int], ...]:
    return given["kernel_shape"], given["strides"], given.get("pads", [0] * 4)


def _shape(sides: Sequence[int]) -> dict[int, Setting]:
    if len(sides) not in _SIDES:
        raise _NoForm(f"it needs a tensor of {len(sides)} axes")
    return dict(zip(_SIDES[len(sides)], sides, strict=True))
