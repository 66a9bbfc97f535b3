"""Follows an ONNX graph from its image to its outputs, and makes a Darknet layer of each step.

Feature maps are followed by their shapes alone. All else is run: constants and shapes, Focus on an image of
numbered pixels, and the end of the graph on random predictions. So it does not matter how an exporter spells
those parts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto

from darknet_py.conversion.importing import stem, steps
from darknet_py.conversion.importing.evaluator import LEFT_OUT, check_size, run_node
from darknet_py.conversion.importing.heads import Layout, Level, find_layout
from darknet_py.conversion.importing.maps import Convolution, Map, in_order
from darknet_py.conversion.importing.onnx_file import AGAIN, OnnxFile
from darknet_py.conversion.importing.operations import Misfit, attribute, naming
from darknet_py.errors import FileError
from darknet_py.formats.limits import MOST_ONNX_VALUES

_MOVING = {"Identity", "Slice", "Concat", "Reshape", "Transpose", "Gather", "Split", "SpaceToDepth"}
_MOVING |= {"Flatten", "Squeeze", "Unsqueeze"}
_DECODING = _MOVING | {"Add", "Mul", "Exp", "Expand", "ScatterND", "Cast"}
_ON_CONSTANTS = _DECODING | {"Constant", "ConstantOfShape", "Shape", "Range", "Tile", "CastLike"}
_ON_CONSTANTS |= {"Sub", "Div", "Mod", "Neg", "Floor", "Ceil", "Sqrt", "Min", "Max", "Equal", "Where"}
_FLOATS = TensorProto.FLOAT, TensorProto.FLOAT16
_MOST_RESULTS = 4 * MOST_ONNX_VALUES  # Values that are held while the graph is followed.


class Translation(NamedTuple):
    """A graph's layers in the order of a cfg, with what goes into the file and what comes out of it."""

    maps: list[Map]
    pixels: stem.Pixels
    layout: Layout


def translate(file: OnnxFile, pixels: stem.Pixels | None) -> Translation:
    """Without ``pixels``, the size of the first weights decides what the file takes."""
    walk = _Walk(file)
    for index in range(len(file.nodes)):
        with naming(file, index) as node:
            walk.visit(node)
    layout = walk.layout()
    maps = in_order([level.head(layout.levels) for level in layout.levels])
    first, *others = (each for each in maps if not each.sources)
    if others:
        raise FileError(file.path, "this is not a YOLOX model: several convolutions read its image.")
    assert isinstance(first, Convolution)
    pixels = pixels or stem.likely_pixels(first)
    remade: dict[Map, Map] = {first: stem.for_darknet(first, pixels, file.input_shape)}
    for each in maps[1:]:
        remade[each] = replace(each, sources=tuple(remade[source] for source in each.sources))
    return Translation(in_order([remade[each] for each in maps if each.section == "yolo"]), pixels, layout)


class _Walk:
    """What is known of each of a graph's values so far."""

    def __init__(self, file: OnnxFile) -> None:
        self.file, self.results = file, 0
        self.arrays = {"": LEFT_OUT, **file.constants, file.input: stem.numbered_pixels(file.input_shape)}
        self.maps: dict[str, Map] = {}
        self.moved_pixels, self.predictions = {file.input}, set[str]()
        self.samples: dict[Level, np.ndarray] = {}

    def visit(self, node: NodeProto) -> None:
        if unknown := [name for name in node.input if name not in self.arrays]:
            raise ValueError(f"nothing before it gives {unknown[0]!r}")
        if any(name in self.arrays for name in node.output if name):
            raise ValueError("its output's name is taken")
        if node.op_type == "Shape":
            self._run(node)
        elif self.predictions.intersection(node.input):
            self._visit_predictions(node)
        elif self.moved_pixels.intersection(node.input):
            self._visit_pixels(node)
        elif any(name in self.maps for name in node.input):
            self._visit_maps(node)
        elif node.op_type in _ON_CONSTANTS:
            self._run(node)
        else:
            raise Misfit("is not one of YOLOX's")

    def layout(self) -> Layout:
        path, outputs = self.file.path, self.file.outputs
        if not outputs or any(name not in self.arrays for name in outputs):
            raise FileError(path, f"this is damaged: no operation gives its outputs. {AGAIN}")
        for index, node in enumerate(self.file.nodes):
            if set(node.output).intersection(outputs) - self.predictions:
                with naming(self.file, index):
                    raise Misfit("gives an output that is not from YOLOX's box, objectness and class layers")
        if layout := find_layout(self.samples, [self.arrays[name] for name in outputs]):
            return layout
        with naming(self.file, len(self.file.nodes) - 1):
            raise Misfit("does not give YOLOX's rows of a centre, a size, the objectness and the classes")

    def _visit_pixels(self, node: NodeProto) -> None:
        if node.op_type == "Conv":
            moved, *parameters = (self.arrays[name] for name in node.input)
            self._keep(node, steps.first_conv(node, moved, self.file.input_shape, *parameters))
            return
        if _changes_nothing(node):
            self.arrays[node.output[0]] = self.arrays[node.input[0]]
        elif node.op_type in _MOVING:
            self._run(node)
        else:
            raise Misfit("changes the image before the first convolution")
        self.moved_pixels.update(node.output)

    def _visit_maps(self, node: NodeProto) -> None:
        inputs = [self.maps.get(name, self.arrays[name]) for name in node.input]
        layer = self.maps[node.input[0]] if _changes_nothing(node) else steps.layer_of(node, inputs)
        if node.op_type == "Concat" and (level := Level.of(layer.sources, self.file.input_shape)):
            self._count(self._batched(layer.shape))
            sample = np.random.default_rng(len(self.samples)).random(layer.shape, np.float32)
            self.samples[level] = self.arrays[node.output[0]] = np.broadcast_to(
                sample, self._batched(sample.shape)
            )
            self.predictions.add(node.output[0])
        else:
            self._keep(node, layer)

    def _visit_predictions(self, node: NodeProto) -> None:
        if node.op_type not in _DECODING or any(name in self.maps for name in node.input):
            raise Misfit("is not part of YOLOX's decoding")
        self._run(node)
        self.predictions.update(node.output)

    def _keep(self, node: NodeProto, layer: Map) -> None:
        if isinstance(layer, Convolution):
            self._count(layer.weights.shape)  # Folding anything into them makes a copy.
        self.maps[node.output[0]] = layer
        self.arrays[node.output[0]] = np.broadcast_to(np.float32(0), self._batched(layer.shape))

    def _batched(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        check_size(batched := (self.file.input_shape[0], *shape))
        return batched

    def _run(self, node: NodeProto) -> None:
        results = run_node(node, [self.arrays[name] for name in node.input], self.file.opset)
        for name, array in zip(node.output, results, strict=True):
            self._count(array.shape)
            self.arrays[name] = array

    def _count(self, shape: tuple[int, ...]) -> None:
        self.results += int(np.prod(shape))
        if self.results > _MOST_RESULTS:
            raise Misfit(f"takes the weights and constants past the limit of {_MOST_RESULTS:,} values")


def _changes_nothing(node: NodeProto) -> bool:
    return node.op_type == "Identity" or (node.op_type == "Cast" and attribute(node, "to") in _FLOATS)
