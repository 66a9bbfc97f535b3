"""A cfg's layers as OpenCV 4 listed them, and a head's output as its Region layer gave it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from cv2.dnn import NMSBoxes

from darknet_py.layers.head import Head
from darknet_py.layers.nodes import Node
from darknet_py.layers.route import Route

# A section's name and type there. Those that OpenCV could not read keep the section's name for both.
_SECTIONS = {
    "avgpool": ("avgpool", "Pooling"),
    "connected": ("fullyConnected", "InnerProduct"),
    "convolutional": ("conv", "Convolution"),
    "dropout": ("identity", "Identity"),
    "maxpool": ("pool", "Pooling"),
    "reorg": ("reorg", "Reorg"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "shortcut": ("shortcut", "Eltwise"),
    "upsample": ("upsample", "Resize"),
}
_ACTIVATIONS = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}
# OpenCV's own keys of a head, with their defaults.
_CUTS = {"thresh": 0.2, "nms_threshold": 0.0}
_REGION_CUTS = {"thresh": 0.001, "nms_threshold": 0.4}
OWN_KEYS = tuple(_CUTS)


class Layer(NamedTuple):
    """``cv2.dnn.Layer``: a name and a type."""

    name: str
    type: str
    node: int  # The section that it is a step of.

    def outputNameToIndex(self, outputName: str) -> int:
        """Return an output's index. Only the input has a named output, and any other layer has just one."""
        return 0 if self.node >= 0 or outputName == "data" else -1


def list_layers(nodes: Sequence[Node]) -> list[Layer]:
    """List the layers as OpenCV did. A layer's place in the list is its id."""
    layers, regions = [Layer("_input", "", -1)], [node for node in nodes if node.name == "region"]
    for node in nodes:
        layers += [Layer(name, kind, node.index) for name, kind in _steps(node)]
        if node.name == "region" and node is regions[-1]:
            layers[-1] = layers[-1]._replace(name="detection_out")
    return layers


def _steps(node: Node) -> Iterator[tuple[str, str]]:
    layer, index = node.layer, node.index
    if isinstance(layer, Head):
        yield f"permute_{index}", "Permute"
        name, kind = "yolo", "Region"
    elif isinstance(layer, Route):
        name = "concat" if len(layer.layers) > 1 else "slice" if layer.groups > 1 else "identity"
        kind = name.title()
    else:
        name, kind = _SECTIONS.get(node.name, (node.name, node.name))
    yield f"{name}_{index}", kind
    if getattr(layer, "batch_normalize", False):
        yield f"bn_{index}", "BatchNorm"
    if (activation := getattr(layer, "activation", "linear")) != "linear":
        # OpenCV had counted the section by the time that it named the activation.
        yield f"{activation}_{index + 1}", _ACTIVATIONS.get(activation, activation.title())


def unread_nodes(nodes: Sequence[Node]) -> list[int]:
    # Not ``node.sources``, which pass over the layer before a dropout to the dropout itself.
    read = {at + node.index * (at < 0) for node in nodes for at in node.layer.sources()}
    return [node.index for node in nodes if node.index not in read]


class RegionLayer:
    """A detection head, which OpenCV calls a Region layer."""

    def __init__(self, node: Node) -> None:
        self.head = node.head
        defaults = _REGION_CUTS if node.name == "region" else _CUTS
        self.thresh, self.nms_threshold = (_setting(node, *each) for each in defaults.items())

    @np.errstate(over="ignore", invalid="ignore")
    def rows(self, output: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Turn one image's (H, W, C) output into a row for each slot: box, objectness and scores."""
        output = np.where(np.isnan(output), 0, output)  # Or these slots would have no row.
        boxes, _, scores = self.head.candidates(output, size, -math.inf)
        objectness = output.reshape(len(boxes), -1)[:, self.head.box_entries, None]
        scores = np.where(scores > np.float32(self.thresh), scores, 0)
        if self.nms_threshold > 0:
            scores = self._suppressed(boxes, scores)
        return np.hstack([boxes, objectness, scores], dtype=np.float32)

    def _suppressed(self, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        rectangles, kept = boxes.astype(float), np.zeros_like(scores)
        rectangles[:, :2] -= rectangles[:, 2:] / 2
        for class_id in np.flatnonzero(scores.any(0)):
            members = np.flatnonzero(scores[:, class_id])
            best = members[survivors(rectangles[members], scores[members, class_id], 0, self.nms_threshold)]
            kept[best, class_id] = scores[best, class_id]
        return kept


def survivors(rectangles: np.ndarray, scores: np.ndarray, thresh: float, nms: float) -> np.ndarray:
    """The indices that OpenCV's own suppression keeps, best first."""
    return np.array(NMSBoxes(rectangles.tolist(), scores.tolist(), thresh, nms), int).ravel()


def _setting(node: Node, key: str, default: float) -> float:
    if key not in node.section.entries or (key, node.name) == ("nms_threshold", "region"):
        return default
    try:
        value = float(node.section.entries[key].value)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise node.section.error(key, "must be a number from 0 to 1, such as 0.25.")
    return value
