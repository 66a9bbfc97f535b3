"""Decodes a head's output in ONNX, as ``Head.decoded`` does, for every slot and with no threshold."""

import numpy as np

from darknet_py.conversion.activations import precise_logistic
from darknet_py.conversion.graph import Graph
from darknet_py.conversion.values import TO_NHWC
from darknet_py.layers.head import relative
from darknet_py.layers.nodes import Node
from darknet_py.layers.region import Region
from darknet_py.layers.yolo import GaussianYolo, Yolo


def slot_count(node: Node) -> int:
    return node.shape.size // node.head.entries


def boxes_and_scores(graph: Graph, node: Node, output: str, size: tuple[int, int]) -> tuple[str, str]:
    """Decode one head. ``size`` is the network's input, as width and height."""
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
