"""Adds the threshold and NMS to a finished ONNX model."""

from typing import NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto

from darknet_py.conversion.build import metadata_of, set_metadata
from darknet_py.conversion.graph import Graph, integers
from darknet_py.inference.exported.description import BOXES, DETECTIONS, SCORES
from darknet_py.inference.nms import distance_power
from darknet_py.layers.signature import Signature

MOST_STEPS = 100  # Each is some fifty nodes.
_MOST_CANDIDATES = 3072  # Pairs of a box and a class. TensorRT's TopK takes under 3,840.
_FIELDS = 7
_ZERO, _ONE = np.array(0, np.int64), np.array(1, np.int64)


class Suppression(NamedTuple):
    """The NMS that a file is to apply."""

    thresh: float
    iou: float
    max_objects: int | None
    kind: str
    beta: float

    @classmethod
    def nearest(cls, net: Signature, thresh: float, iou: float, max_objects: int | None) -> "Suppression":
        """Choose the network's own kind if a file can have it, and otherwise overlap alone."""
        stepped = (
            distance_power(net.nms_kind, net.beta_nms) is not None and 0 < (max_objects or 0) <= MOST_STEPS
        )
        return cls(thresh, iou, max_objects, net.nms_kind if stepped else "default", net.beta_nms)


def with_nms(model: ModelProto, net: Signature, how: Suppression) -> ModelProto:
    """Add NMS. The one output has a row for each box, best first: image, corners, confidence and class."""
    graph, slots = Graph(), model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    graph.scope = "nms/"
    by_class = graph.transposed(SCORES, (0, 2, 1))
    if how.kind == "default":
        limits = (
            integers(min(slots, how.max_objects or slots)),
            np.array([how.iou or 1.0]),
            np.array([how.thresh]),
        )
        chosen = graph.node("NonMaxSuppression", BOXES, by_class, *limits, center_point_box=1)
    else:
        chosen = _chosen_in_steps(graph, slots, net.classes, how)
    scores = graph.node("GatherND", by_class, chosen)  # A row of ``chosen`` is an image, a class and a slot.
    chosen = graph.node("Gather", chosen, graph.node("TopK", scores, graph.node("Shape", scores), axis=0))
    if how.max_objects:
        chosen = _first_of_each_image(graph, chosen, how.max_objects)
    boxes = graph.node("GatherND", BOXES, graph.node("Gather", chosen, integers(0, 2), axis=1))
    centres, sides = (
        graph.scaled(graph.sliced(boxes, 1, at, at + 2), np.array(net.size, float)) for at in (0, 2)
    )
    confidence = graph.reshaped(graph.node("GatherND", by_class, chosen), (1, 1))
    numbers = graph.node("Cast", chosen, to=TensorProto.FLOAT)
    image, class_id = (graph.sliced(numbers, 1, at, at + 1) for at in (0, 1))
    rows = graph.joined([image, *_corners(graph, centres, sides), confidence, class_id], 1)
    tail, result = graph.finished("nms", {}, {DETECTIONS: (rows, (1, _FIELDS))}), ModelProto()
    tail.output[0].type.tensor_type.shape.dim[0].dim_param = "found"
    result.CopyFrom(model)
    del result.graph.output[:]
    for field in "node", "initializer", "output":
        getattr(result.graph, field).extend(getattr(tail, field))
    set_metadata(result, metadata_of(model) | {"nms": how._asdict()})
    return result


def _chosen_in_steps(graph: Graph, slots: int, classes: int, how: Suppression) -> str:
    """Spell out an NMS that ONNX lacks: each step takes the best box that is left, and drops its like."""
    count, scores = min(slots * classes, _MOST_CANDIDATES), graph.reshaped(SCORES, (1, slots * classes))
    best = graph.node("TopK", scores, integers(count), axis=1)
    slot = graph.node("Div", best, integers(classes))
    class_id = graph.node("Sub", best, graph.node("Mul", slot, integers(classes)))
    sides = (graph.node("Gather", BOXES, np.array(at, np.int64), axis=2) for at in range(4))
    boxes = [graph.node("GatherElements", each, slot, axis=1) for each in sides]
    left, places = graph.node("GatherElements", scores, best, axis=1), np.arange(count, dtype=np.int64)
    images, rows, confidences = graph.reshaped(_images(graph), (1, 1)), [], []
    for _ in range(how.max_objects or 0):
        place = graph.node("ArgMax", left, axis=1)
        confidence, own_class, own_slot, *box = (
            graph.node("GatherElements", each, place, axis=1) for each in (left, class_id, slot, *boxes)
        )
        close = graph.node("Greater", _likeness(graph, box, boxes, how), how.iou or 2.0)
        like = graph.node("And", close, graph.node("Equal", class_id, own_class))
        left = graph.node("Where", graph.node("Or", like, graph.node("Equal", places, place)), 0.0, left)
        rows.append(graph.joined([images, own_class, own_slot], 1))
        confidences.append(confidence)
    return _rows_where(
        graph, graph.joined(rows, 0), graph.node("Greater", graph.joined(confidences, 0), how.thresh)
    )


def _likeness(graph: Graph, first: list[str], second: list[str], how: Suppression) -> str:
    """Measure the IoU of boxes, less the penalty for the distance between their centres."""
    shared, distances, diagonals = [], [], []
    for axis in 0, 1:
        starts, ends = zip(
            *(_corners(graph, each[axis], each[axis + 2]) for each in (first, second)), strict=True
        )
        shared.append(
            graph.node("Relu", graph.node("Sub", graph.node("Min", *ends), graph.node("Max", *starts)))
        )
        across = graph.node("Sub", graph.node("Max", *ends), graph.node("Min", *starts))
        apart = graph.node("Sub", first[axis], second[axis])
        diagonals.append(graph.node("Mul", across, across))
        distances.append(graph.node("Mul", apart, apart))
    overlap, areas = graph.node("Mul", *shared), (graph.node("Mul", *each[2:]) for each in (first, second))
    iou = graph.node("Div", overlap, graph.node("Sub", graph.node("Add", *areas), overlap))
    distance = graph.node("Div", graph.node("Add", *distances), graph.node("Add", *diagonals))
    return graph.node("Sub", iou, graph.node("Pow", distance, distance_power(how.kind, how.beta) or 0.0))


def _corners(graph: Graph, centres: str, sides: str) -> list[str]:
    return [graph.node(kind, centres, graph.scaled(sides, 0.5)) for kind in ("Sub", "Add")]


def _images(graph: Graph) -> str:
    """Number the images of the batch."""
    return graph.node("Range", _ZERO, graph.node("Gather", graph.node("Shape", BOXES), _ZERO), _ONE)


def _first_of_each_image(graph: Graph, rows: str, count: int) -> str:
    """Keep the first ``count`` rows of each image. A row starts with its image's index."""
    own = graph.sliced(rows, 1, 0, 1)
    belongs = graph.node("Cast", graph.node("Equal", own, _images(graph)), to=TensorProto.FLOAT)
    places = graph.node("GatherElements", graph.node("CumSum", belongs, _ZERO), own, axis=1)
    return _rows_where(graph, rows, graph.node("Less", places, count + 0.5))


def _rows_where(graph: Graph, rows: str, wanted: str) -> str:
    return graph.node("Gather", rows, graph.node("Gather", graph.node("NonZero", wanted), _ZERO))
