"""A dataset's boxes in figures: by class, and by size as the network will see them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from darknet_py.dataset.anchors import POOR_IOU, size_iou
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import image_size
from darknet_py.dataset.resize import letterbox_size
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.layers.architecture import Architecture

log = logging.getLogger(__name__)

PERCENTILES = (0, 5, 50, 95, 100)
_OVERHANG = 0.05  # Of the image's side. Careless drawing stays within this.
_NOTABLE_SHARE, _NOTABLE_COUNT = 0.2, 5
_BOXES_AT_A_TIME = 8192


@dataclass(frozen=True)
class ClassCount:
    """The number of one class's boxes in each list."""

    class_id: int
    name: str
    train: int
    valid: int
    test: int


@dataclass(frozen=True)
class AnchorCount:
    """One anchor, and the number of boxes that fit it best."""

    width: float
    height: float
    layer: int
    boxes: int  # Those that fit no other anchor better.


@dataclass(frozen=True)
class BoxSizes:
    """The sizes of the training boxes that have an area, in pixels of the network's input."""

    input: tuple[int, int]
    boxes: int
    widths: list[float]  # At each of PERCENTILES.
    heights: list[float]
    finest_stride: int
    below_stride: int  # Boxes whose longer side is less than a cell of the finest grid.
    over_the_edge: int
    anchors: list[AnchorCount]
    average_iou: float  # Of each box with its best anchor.
    poorly_matched: int


def count_classes(names: Sequence[str], *lists: Sequence[Sample]) -> list[ClassCount]:
    """Count each class's boxes in ``lists``, which are those for training, validation and test."""
    ids = [np.concatenate([[], *(sample.boxes[:, 0] for sample in each)]).astype(int) for each in lists]
    classes = len(names) or max(int(each.max(initial=-1)) for each in ids) + 1
    counts = zip(*(np.bincount(each, minlength=classes).tolist() for each in ids), strict=True)
    return [
        ClassCount(index, names[index] if names else str(index), *row) for index, row in enumerate(counts)
    ]


def measure_boxes(architecture: Architecture | None, samples: Sequence[Sample]) -> BoxSizes | None:
    if not architecture or not samples:
        return None
    net = architecture.net
    boxes = np.concatenate([sample.boxes for sample in samples])
    sizes = np.concatenate([sample.boxes[:, 3:] * _size_in_input(architecture, sample) for sample in samples])
    boxes, sizes = (each[sizes.all(axis=1)] for each in (boxes, sizes))
    anchors = _anchors(architecture)
    if not len(sizes) or not anchors:
        return None
    shapes = np.array([anchor[:2] for anchor in anchors])
    nearest, fit = np.empty(len(sizes), int), np.empty(len(sizes))
    for start in range(0, len(sizes), _BOXES_AT_A_TIME):
        part = slice(start, start + _BOXES_AT_A_TIME)
        iou = size_iou(sizes[part], shapes)
        nearest[part], fit[part] = iou.argmax(axis=1), iou.max(axis=1)
    counts = np.bincount(nearest, minlength=len(anchors)).tolist()
    stride = min(max(net.width // node.shape.width, 1) for node in architecture.heads)
    widths, heights = np.percentile(sizes, PERCENTILES, axis=0).T.round(1).tolist()
    reach = np.abs(boxes[:, 1:3] - 0.5) + boxes[:, 3:] / 2
    return BoxSizes(
        input=(net.width, net.height),
        boxes=len(sizes),
        widths=widths,
        heights=heights,
        finest_stride=stride,
        below_stride=int((sizes.max(axis=1) < stride).sum()),
        over_the_edge=int((reach > 0.5 + _OVERHANG).any(axis=1).sum()),
        anchors=[AnchorCount(*anchor, count) for anchor, count in zip(anchors, counts, strict=True)],
        average_iou=float(fit.mean()),
        poorly_matched=int((fit < POOR_IOU).sum()),
    )


def warn_of_weak_labels(classes: Sequence[ClassCount], sizes: BoxSizes | None, findings: Findings) -> None:
    """Warn of labels that can be trained on, but that will probably disappoint."""
    if not findings.problems:  # Rows that were refused are not in the counts.
        for each in classes:
            if not each.train:
                findings.warn("Classes with no box in the training list, which cannot be learnt", each.name)
    if not sizes:
        return
    small = f"are smaller than a cell of the finest grid, {sizes.finest_stride} pixels."
    for count, weakness, fix in (
        (sizes.below_stride, small, "Raise width and height, or cut the images up."),
        (sizes.poorly_matched, "are far from every anchor.", "Fit others with darknet-py anchors."),
        (sizes.over_the_edge, "reach well past the edge.", "Labels give the centre and size, not corners."),
    ):
        if count > max(_NOTABLE_SHARE * sizes.boxes, _NOTABLE_COUNT):
            log.warning("%d of the %d training boxes %s %s", count, sizes.boxes, weakness, fix)


def _size_in_input(architecture: Architecture, sample: Sample) -> tuple[int, int]:
    net = architecture.net
    if net.letter_box and len(sample.boxes):
        with suppress(FileError):  # It was read a moment ago.
            return letterbox_size(*image_size(sample.image), net.width, net.height)
    return net.width, net.height


def _anchors(architecture: Architecture) -> list[tuple[float, float, int]]:
    """Return the width and height in pixels, and the layer, of each anchor in use."""
    net, anchors = architecture.net, []
    for node in architecture.heads:
        sizes = node.head.anchor_sizes.astype(float)
        if node.name == "region":  # Its anchors are given in cells.
            sizes *= net.width / node.shape.width, net.height / node.shape.height
        used = [slot for slot in node.head.slots if slot < len(sizes)]
        anchors += [(width, height, node.index) for width, height in sizes[used].round(1).tolist()]
    return sorted(anchors, key=lambda anchor: anchor[0] * anchor[1])
