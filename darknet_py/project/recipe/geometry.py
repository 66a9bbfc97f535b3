"""The input size and the anchors that suit a dataset."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.anchors import POOR_IOU, average_iou, fit_anchors, size_iou
from darknet_py.dataset.window import Size
from darknet_py.errors import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.region import Region
from darknet_py.project.importers.project import Picture

_SMALLEST_STEP = 32
_WIDEST = 3  # The aspect ratio past which the short side would be left with too few cells.
_CELLS_ACROSS = 2  # Of the finest grid, that a typical box of the smallest class should span.
_MOST_GROWTH = 1.5  # In pixels, and so in time.
_TINY = 8  # Pixels of the input. Boxes below this are seldom found.
# Fitted anchors crowd round the commonest class and starve the others, so fair ones are kept.
_FAIR_IOU, _MOST_POOR = 0.5, 0.05
_WORTHWHILE = 0.05  # The least gain in mean IoU.


class HeadAnchors(NamedTuple):
    """The anchors chosen for one head."""

    sizes: np.ndarray  # (n, 2), in the heads' units.
    masks: dict[int, list[int]]  # By the head's number. Empty for [region], which uses all.


def choose_size(base: Architecture, pictures: Sequence[Picture]) -> tuple[Size, str]:
    """The model's own number of pixels, or more for small objects, in the shape of the images."""
    own = base.net.width, base.net.height
    strides = [round(own[0] / node.shape.width) for node in base.heads]
    boxes = np.concatenate([each.boxes for each in pictures])
    smallest = min(np.median(boxes[boxes[:, 0] == each, 3:].prod(axis=1)) for each in np.unique(boxes[:, 0]))
    wanted = (_CELLS_ACROSS * min(strides)) ** 2 / max(float(smallest), 1e-9)
    native = float(np.median([each.width * each.height for each in pictures]))
    pixels = max(min(wanted, native, _MOST_GROWTH * math.prod(own)), math.prod(own))

    aspect = float(np.clip(np.median([each.width / each.height for each in pictures]), 1 / _WIDEST, _WIDEST))
    step, height = max(_SMALLEST_STEP, *strides), math.sqrt(pixels / aspect)
    size = max(round(height * aspect / step), 1) * step, max(round(height / step), 1) * step
    try:
        base.resized(*size)
    except DarknetError:
        return own, "the model takes no other size"
    if pixels > math.prod(own):
        return size, f"the images' shape, and larger than the model's {own[0]}x{own[1]} for the small objects"
    return size, f"the images' shape, with about as many pixels as the model's {own[0]}x{own[1]}"


def size_warning(pictures: Sequence[Picture], size: Size) -> str | None:
    share = (_box_sizes(pictures, size).prod(axis=1) < _TINY**2).mean()
    if share < 0.1:
        return None
    return (
        f"{share:.0%} of the boxes are under {_TINY} pixels across at this size. A larger --size finds more."
    )


def choose_anchors(sized: Architecture, pictures: Sequence[Picture]) -> tuple[HeadAnchors | None, str]:
    """None keeps the model's."""
    net, heads = sized.net, sorted(sized.heads, key=lambda node: -node.shape.width)  # The finest first.
    in_cells = isinstance(sized.head, Region)
    if in_cells and len(heads) > 1:
        return None, "those of several [region] heads are not fitted"
    boxes = _box_sizes(
        pictures, (heads[0].shape.width, heads[0].shape.height) if in_cells else (net.width, net.height)
    )
    own = np.concatenate([node.head.anchor_sizes[list(node.head.slots)] for node in heads])
    matches = size_iou(boxes, own).max(axis=1)
    before = matches.mean()
    if before >= _FAIR_IOU and (matches < POOR_IOU).mean() <= _MOST_POOR:
        return None, f"they match the boxes well enough, with a mean IoU of {before:.2f}"
    if len(np.unique(boxes, axis=0)) < len(own):
        return None, "the boxes have too few different sizes to fit others"
    fitted = fit_anchors(boxes, len(own))
    fitted = fitted.round(2).clip(0.01) if in_cells else fitted.round().clip(1)
    after = average_iou(boxes, fitted)
    if after < before + _WORTHWHILE:
        return None, f"they match the boxes with a mean IoU of {before:.2f}, and fitted ones only {after:.2f}"
    places = iter(range(len(own)))
    masks = {} if in_cells else {node.index: [next(places) for _ in node.head.slots] for node in heads}
    reason = f"fitted: they match the boxes with a mean IoU of {after:.2f}, and the model's with {before:.2f}"
    return HeadAnchors(fitted, masks), reason


def _box_sizes(pictures: Sequence[Picture], size: Size) -> np.ndarray:
    sizes = np.concatenate([each.boxes[:, 3:] for each in pictures]).astype(float) * size
    return sizes[sizes.all(axis=1)]
