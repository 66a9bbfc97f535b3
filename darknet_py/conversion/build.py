"""Builds a detector's whole ONNX model: its graph, its outputs and its metadata."""

import json
import re
from collections.abc import Sequence
from typing import Any

from onnx import ModelProto, helper

from darknet_py import ops
from darknet_py._version import __version__
from darknet_py.conversion.forms import FORMS
from darknet_py.conversion.graph import Graph
from darknet_py.conversion.heads import boxes_and_scores, slot_count
from darknet_py.conversion.values import Values, nchw
from darknet_py.errors import FileError
from darknet_py.formats.provenance import UNKNOWN, Provenance
from darknet_py.inference.exported.description import BOXES, INPUT, SCORES, Description
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.nodes import Node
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
