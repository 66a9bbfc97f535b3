"""The input size, the tiles and the anchors that suit a dataset."""

import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.anchors import POOR_IOU, average_iou, fit_anchors, size_iou
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.window import Size
from darknet_py.errors import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.region import Region

USUAL_GROWTH = 1.5  # The most pixels, and so time, in those of the model's own input.
CELLS_ACROSS = 2  # Of the finest grid, that a typical box of the smallest class should span.

# A YOLOX was trained at many sizes. It needs few pixels for large objects, and many for small ones.
_YOLOX_CELLS_ACROSS, _YOLOX_LEAST_GROWTH = 4, 0.6
_SMALLEST_STEP = 32
_WIDEST = 3  # The aspect ratio past which the short side would be left with too few cells.
_TINY = 8  # Pixels of the input. Boxes below this are seldom found.
_TILED_BELOW = 12  # The side of a typical box, in an input that shows the whole image.
_TILED_FROM = 2  # Times that such an input shrinks the image.
# Fitted anchors crowd round the commonest class and starve the others, so fair ones are kept.
_FAIR_IOU, _MOST_POOR = 0.5, 0.05
_WORTHWHILE = 0.05  # The least gain in mean IoU.


class View(NamedTuple):
    """How the network sees an image: whole and resized to ``size``, or in tiles of that size."""

    size: Size
    tile: bool

    def boxes(self, samples: Sequence[Sample]) -> np.ndarray:
        """Return a row for each box: its class, and its width and height in pixels of the input."""
        rows = []
        for each in samples:
            scale = np.maximum(each.size, self.size) if self.tile else self.size
            rows.append(np.column_stack([each.boxes[:, 0], each.boxes[:, 3:] * np.array(scale, float)]))
        boxes = np.concatenate(rows)
        return boxes[boxes[:, 1:].all(axis=1)]

    def examples(self, samples: Sequence[Sample]) -> int:
        """How many inputs it takes to show every object once."""
        if not self.tile:
            return len(samples)
        tiles = (math.prod(each.size) // math.prod(self.size) for each in samples)
        return sum(max(min(len(each.boxes), most), 1) for each, most in zip(samples, tiles, strict=True))


class HeadAnchors(NamedTuple):
    """The anchors that all heads list, and each head's share of them."""

    sizes: np.ndarray  # (n, 2), in the heads' units.
    masks: dict[int, list[int]]  # By the head's number. Empty for [region], which uses all.


def finest_stride(model: Architecture) -> int:
    return min(round(model.net.width / node.shape.width) for node in model.heads)


def smallest_side(boxes: np.ndarray) -> float:
    """Return the side of a typical box of the smallest class. ``boxes`` come from ``View.boxes``."""
    sides = np.sqrt(boxes[:, 1:].prod(axis=1))
    return float(min(np.median(sides[boxes[:, 0] == each]) for each in np.unique(boxes[:, 0])))


def needs_tiles(samples: Sequence[Sample], size: Size) -> bool:
    """Whether shrinking the images to ``size`` is what makes most objects too small to find."""
    shrunk, native = (
        np.median(np.sqrt(View(size, tile).boxes(samples)[:, 1:].prod(axis=1))) for tile in (False, True)
    )
    return bool(shrunk < _TILED_BELOW and native >= _TILED_FROM * shrunk)


def choose_size(
    base: Architecture, samples: Sequence[Sample], growth: float, yolox: bool
) -> tuple[Size, str]:
    """Choose a size in the images' shape, with at most ``growth`` times the model's own number of pixels."""
    own = base.net.width, base.net.height
    smallest = smallest_side(View(own, tile=False).boxes(samples))
    native = float(np.median([math.prod(each.size) for each in samples])) / math.prod(own)
    cells, least = (_YOLOX_CELLS_ACROSS, _YOLOX_LEAST_GROWTH) if yolox else (CELLS_ACROSS, 1)
    wanted = (cells * finest_stride(base) / smallest) ** 2
    factor = min(max(min(wanted, max(native, 1)), least), growth)
    # A mean, unlike a median, gives a mix of upright and wide images a square that distorts both little.
    aspect = geometric_mean(np.clip([each.size[0] / each.size[1] for each in samples], 1 / _WIDEST, _WIDEST))
    step = max(_SMALLEST_STEP, *(round(own[0] / node.shape.width) for node in base.heads))
    height = math.sqrt(factor * math.prod(own) / aspect)
    size = max(round(height * aspect / step), 1) * step, max(round(height / step), 1) * step
    try:
        base.resized(*size)
    except DarknetError:
        return own, "the model takes no other size"
    usual = f"the model's {own[0]}x{own[1]}"
    if factor == 1:
        return size, f"the images' shape, with about as many pixels as {usual}"
    change = (
        f"larger than {usual} for the small objects" if factor > 1 else f"smaller than {usual} to save time"
    )
    return size, f"the images' shape, and {change}"


def size_warning(boxes: np.ndarray) -> str | None:
    share = (boxes[:, 1:].prod(axis=1) < _TINY**2).mean()
    if share < 0.1:
        return None
    return (
        f"{share:.0%} of the boxes are under {_TINY} pixels across at this size. "
        "A larger --size, or --tile for large images, finds more."
    )


def choose_anchors(sized: Architecture, boxes: np.ndarray) -> tuple[HeadAnchors | None, str]:
    """Return anchors fitted to the boxes, or None to keep the model's, with the reason."""
    heads = sorted(sized.trained_heads, key=lambda node: -node.shape.width)  # The finest first.
    in_cells = isinstance(sized.head, Region)
    if in_cells and len(heads) > 1:
        return None, "those of several [region] heads are not fitted"
    sizes = boxes[:, 1:] / (sized.net.width / heads[0].shape.width if in_cells else 1)
    own = np.concatenate([node.head.anchor_sizes[list(node.head.slots)] for node in heads])
    matches = size_iou(sizes, own).max(axis=1)
    before = matches.mean()
    if before >= _FAIR_IOU and (matches < POOR_IOU).mean() <= _MOST_POOR:
        return None, f"they match the boxes well enough, with a mean IoU of {before:.2f}"
    if len(np.unique(sizes, axis=0)) < len(own):
        return None, "the boxes have too few different sizes to fit others"
    fitted = fit_anchors(sizes, len(own))
    fitted = fitted.round(2).clip(0.01) if in_cells else fitted.round().clip(1)
    after = average_iou(sizes, fitted)
    if after < before + _WORTHWHILE:
        return None, f"they match the boxes with a mean IoU of {before:.2f}, and fitted ones only {after:.2f}"
    places = iter(range(len(own)))
    masks = {} if in_cells else {node.index: [next(places) for _ in node.head.slots] for node in heads}
    reason = f"fitted: they match the boxes with a mean IoU of {after:.2f}, and the model's with {before:.2f}"
    return HeadAnchors(fitted, masks), reason
