"""Builds a detector's whole ONNX model: its graph, its outputs and its metadata."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from darknet_py import ops
from darknet_py._version import __version__
from darknet_py.conversion.activations import precise_logistic
from darknet_py.conversion.forms import FORMS
from darknet_py.conversion.graph import Graph
from darknet_py.conversion.values import TO_NHWC, Values, nchw
from darknet_py.errors import FileError
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.inference.exported.description import BOXES, INPUT, SCORES, Description
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.head import relative
from darknet_py.layers.nodes import Node
from darknet_py.layers.region import Region
from darknet_py.layers.yolo import GaussianYolo, Yolo
from darknet_py.plan.build import Passes, Request, build_plan
from darknet_py.runtime.model import Model

# From 2019, so that old runtimes and the converters of embedded chips read the file too.
OPSET, IR_VERSION = 11, 6
_LARGEST_CONSTANTS = 2**31 - 2**24  # Protocol Buffers stop at 2 GiB, and the nodes need some room.
_HEAD_OPTIONS = ("scale_x_y", "new_coords", "yolo_point", "softmax", "classfix")


def to_onnx(
    model: Model, names: Sequence[str], raw: bool = False, trained_on: Provenance = UNKNOWN
) -> ModelProto:
    """Convert a model on any device to ONNX. With ``raw``, the graph stops before the heads."""
    architecture, heads, net = model.architecture, model.architecture.heads, model.architecture.net
    request = Request(architecture.input_shape, results=tuple((node.index, "y") for node in heads))
    # Each tensor keeps a buffer of its own: the runtime places them.
    plan = build_plan(architecture, model.parameters, model.clock, request, Passes(views=False, arena=False))
    graph = Graph()
    values = Values(graph, model.backend)
    values.store(plan.images, INPUT)
    for op in plan.ops:
        graph.scope = f"layer_{op.layer}/"
        FORMS[type(op)](op, graph, values)
    tensors = [op.x for op in plan.ops if isinstance(op, ops.Decode)] if raw else plan.results
    ends = [(node, values[tensor]) for node, tensor in zip(heads, tensors, strict=True)]

    graph.scope = "decoding/"
    outputs: dict[str, tuple[str, Sequence[int]]]
    if raw:
        outputs = {raw_name(node): (value, nchw(node.shape)) for node, value in ends}
    else:
        boxes, scores = zip(
            *(boxes_and_scores(graph, *end, (net.width, net.height)) for end in ends), strict=True
        )
        slots = sum(map(slot_count, heads))
        outputs = {
            BOXES: (graph.joined(boxes, 1), (1, slots, 4)),
            SCORES: (graph.joined(scores, 1), (1, slots, architecture.head.classes)),
        }
    if graph.constant_bytes > _LARGEST_CONSTANTS:
        raise FileError(
            architecture.path, "this network's weights pass the 2 GiB that an ONNX file can hold."
        )
    result = helper.make_model(
        graph.finished("detector", {INPUT: nchw(architecture.input_shape)}, outputs),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="darknet-py",
        producer_version=__version__,
    )
    set_metadata(result, _metadata(architecture, names, raw, trained_on))
    return result


def metadata_of(model: ModelProto) -> dict[str, Any]:
    return {each.key: json.loads(each.value) for each in model.metadata_props}


def set_metadata(model: ModelProto, metadata: dict[str, Any]) -> None:
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})


def layer_of(name: str) -> int | None:
    """Return the index of the cfg's layer that a value belongs to."""
    return int(found[1]) if (found := re.match(r"layer_(\d+)/", name)) else None


def raw_name(head: Node) -> str:
    return f"head_{head.index}"


def _metadata(
    architecture: Architecture, names: Sequence[str], raw: bool, trained_on: Provenance
) -> dict[str, Any]:
    metadata = Description(architecture.signature, names, trained_on).metadata()
    if raw:
        metadata["heads"] = [
            {
                "output": raw_name(node),
                "section": node.name,
                "anchors": [
                    [float(str(side)) for side in node.head.anchor_sizes[slot]] for slot in node.head.slots
                ],
                **{key: getattr(node.head, key) for key in _HEAD_OPTIONS if hasattr(node.head, key)},
            }
            for node in architecture.heads
        ]
    return metadata


def slot_count(node: Node) -> int:
    return node.shape.size // node.head.entries


def boxes_and_scores(graph: Graph, node: Node, output: str, size: tuple[int, int]) -> tuple[str, str]:
    """Decode one head as ``Head.decoded`` does, but for every slot and with no threshold.

    ``size`` is the network's input, as width and height.
    """
    head, (_, height, width, _) = node.head, node.shape
    assert isinstance(head, Yolo | GaussianYolo | Region)
    slots = graph.reshaped(graph.transposed(output, TO_NHWC), (1, slot_count(node), head.entries))

    def entries(first: int, count: int = 1) -> str:
        return graph.sliced(slots, 2, first, first + count)

    if isinstance(head, GaussianYolo):  # Each coordinate is followed by its uncertainty.
        offsets, growth = (graph.joined([entries(first), entries(first + 2)], 2) for first in (0, 4))
    else:
        offsets, growth = entries(0, 2), entries(2, 2)
    weight = entries(head.box_entries)

    row, column, slot = np.indices((height, width, len(head.slots))).reshape(3, -1)
    anchors = head.anchor_sizes[list(head.slots)][slot]
    anchors = relative(anchors, *((width, height) if isinstance(head, Region) else size))[None]
    if isinstance(head, Yolo) and head.new_coords:
        sizes = graph.scaled(graph.node("Mul", growth, growth), 4 * anchors)
    else:
        sizes = graph.scaled(graph.node("Exp", growth), anchors)

    if isinstance(head, Region):
        offsets = precise_logistic(graph, offsets)
        if head.classfix == -1:  # An objectness below a half counts as none.
            weight = graph.node("Mul", weight, graph.node("Floor", graph.scaled(weight, shift=0.5)))
    cells = np.stack([column, row], 1)[None].astype(np.float32)
    centres = graph.scaled(graph.scaled(offsets, shift=cells), 1 / np.array([[[width, height]]]))

    if isinstance(head, GaussianYolo):
        if head.corner:
            centres = graph.node("Sub", centres, graph.scaled(sizes, head.corner))
        doubts = graph.joined([entries(entry) for entry in (1, 3, 5, 7)], 2)
        certainty = graph.scaled(graph.node("ReduceMean", doubts, axes=(2,), keepdims=1), -1.0, 1.0)
        weight = graph.node("Mul", weight, certainty)
    scores = graph.node("Mul", entries(head.box_entries + 1, head.classes), weight)
    return graph.joined([centres, sizes], 2), scores
