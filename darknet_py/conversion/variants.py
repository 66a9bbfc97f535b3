"""Converts a finished ONNX model to another opset or to float16, or adds NMS to it."""

import numpy as np
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper, version_converter

from darknet_py.conversion.build import OPSET, layer_of, metadata_of, set_metadata
from darknet_py.conversion.graph import Graph, integers
from darknet_py.errors import DarknetError
from darknet_py.inference.exported.description import BOXES, DETECTIONS, SCORES
from darknet_py.layers.architecture import Architecture

_FIELDS = 7


def at_opset(model: ModelProto, opset: int) -> ModelProto:
    if not OPSET <= opset <= defs.onnx_opset_version():
        raise DarknetError(f"--opset must be from {OPSET} to {defs.onnx_opset_version()}, not {opset}.")
    if opset == model.opset_import[0].version:
        return model
    converted = version_converter.convert_version(model, opset)
    converted.ir_version = helper.find_min_ir_version_for(converted.opset_import)
    del converted.graph.value_info[:]
    graph = converted.graph  # It has turned some attributes into nodes without a name.
    for node in [each for each in graph.node if each.op_type == "Constant"]:
        graph.initializer.append(
            numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t), node.output[0])
        )
        graph.node.remove(node)
    return converted


def decoding_nodes(model: ModelProto, architecture: Architecture) -> list[str]:
    """Name the nodes from the heads onwards, whose small scores and large exponents need float32."""
    heads = {None, *(node.index for node in architecture.heads)}
    return [node.name for node in model.graph.node if layer_of(node.name) in heads]


def in_float16(model: ModelProto, architecture: Architecture) -> ModelProto:
    """Convert a model to float16, except for its input, its decoding and its outputs."""
    result, kept = ModelProto(), set(decoding_nodes(model, architecture))
    result.CopyFrom(model)
    graph, nodes = result.graph, list(model.graph.node)
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    narrow, made = {node.output[0] for node in nodes if node.name not in kept}, set[str]()
    del graph.node[:], graph.initializer[:]

    def converted(name: str, half: bool) -> str:
        if name not in constants and (name in narrow) == half:
            return name
        half = half and (name not in constants or constants[name].dtype == np.float32)
        if (new := f"{name}_float{16 if half else 32}") not in made and name in constants:
            graph.initializer.append(
                numpy_helper.from_array(_halved(constants[name]) if half else constants[name], new)
            )
        elif new not in made:
            graph.node.append(
                helper.make_node(
                    "Cast", [name], [new], new, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT
                )
            )
        made.add(new)
        return new

    for node in nodes:
        data = 1 if node.op_type == "Resize" else len(node.input)  # Its scales are always float32.
        inputs = [
            name and converted(name, node.name not in kept and index < data)
            for index, name in enumerate(node.input)
        ]
        graph.node.append(node)
        graph.node[-1].input[:] = inputs
    return result


def _halved(values: np.ndarray) -> np.ndarray:
    largest = float(np.finfo(np.float16).max)
    return values.clip(-largest, largest).astype(np.float16)


def with_nms(
    model: ModelProto, size: tuple[int, int], thresh: float, iou: float, max_objects: int | None
) -> ModelProto:
    """Add NMS. The one output has a row for each box, best first: image, corners, confidence and class."""
    graph, slots = Graph(), model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    graph.scope = "nms/"
    by_class = graph.transposed(SCORES, (0, 2, 1))
    limits = integers(min(slots, max_objects or slots)), np.array([iou or 1.0]), np.array([thresh])
    chosen = graph.node("NonMaxSuppression", BOXES, by_class, *limits, center_point_box=1)
    chosen = graph.node("Gather", chosen, graph.best_first(graph.node("GatherND", by_class, chosen)))
    if max_objects:
        chosen = _first_of_each_image(graph, chosen, max_objects)
    boxes = graph.node("GatherND", BOXES, graph.node("Gather", chosen, integers(0, 2), axis=1))
    centres, sides = (
        graph.scaled(graph.sliced(boxes, 1, at, at + 2), np.array(size, float)) for at in (0, 2)
    )
    corners = [graph.node(kind, centres, graph.scaled(sides, 0.5)) for kind in ("Sub", "Add")]
    confidence = graph.reshaped(graph.node("GatherND", by_class, chosen), (1, 1))
    numbers = graph.node("Cast", chosen, to=TensorProto.FLOAT)
    rows = graph.joined(
        [graph.sliced(numbers, 1, 0, 1), *corners, confidence, graph.sliced(numbers, 1, 1, 2)], 1
    )
    tail, result = graph.finished("nms", {}, {DETECTIONS: (rows, (1, _FIELDS))}), ModelProto()
    tail.output[0].type.tensor_type.shape.dim[0].dim_param = "found"
    result.CopyFrom(model)
    del result.graph.output[:]
    for field in "node", "initializer", "output":
        getattr(result.graph, field).extend(getattr(tail, field))
    metadata = metadata_of(model)
    metadata["nms"] |= {"kind": "default", "thresh": thresh, "iou": iou, "max_objects": max_objects}
    set_metadata(result, metadata)
    return result


def _first_of_each_image(graph: Graph, rows: str, count: int) -> str:
    """Keep the first ``count`` rows of each image in the batch. A row starts with its image's index."""
    zero, one = np.array(0, np.int64), np.array(1, np.int64)
    images = graph.node("Range", zero, graph.node("Gather", graph.node("Shape", BOXES), zero), one)
    own = graph.sliced(rows, 1, 0, 1)
    belongs = graph.node("Cast", graph.node("Equal", own, images), to=TensorProto.FLOAT)
    places = graph.node("GatherElements", graph.node("CumSum", belongs, zero), own, axis=1)
    kept = graph.node("NonZero", graph.node("Less", places, count + 0.5))
    return graph.node("Gather", rows, graph.node("Gather", kept, zero))
