"""Geometry on float32 arrays of boxes, whose last axis is centre x, centre y, width, height."""

import numpy as np

from darknet_py.dataset.resize import letterbox_size


def corners(boxes: np.ndarray) -> np.ndarray:
    """Return the left, top, right and bottom edges, stacked along the first axis."""
    rows = np.ascontiguousarray(boxes.T)
    centre, half = rows[:2], rows[2:] / 2
    return np.concatenate([centre - half, centre + half])


@np.errstate(all="ignore")
def pairwise_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the IoU of each box in ``a`` with each in ``b``. A box with no area overlaps nothing."""
    edges_a, edges_b = corners(a)[:, :, None], corners(b)[:, None]
    sides = np.minimum(edges_a[2:], edges_b[2:])
    sides -= np.maximum(edges_a[:2], edges_b[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    union = (a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3]
    union -= shared
    shared /= union
    return np.fmax(shared, 0, out=shared)  # fmax turns the NaN of 0 / 0 into 0.


@np.errstate(all="ignore")
def centre_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return DIoU's penalty for each pair: the squared distance over the squared enclosing diagonal."""
    edges_a, edges_b = corners(a), corners(b)
    enclosing = np.maximum(edges_a[2:], edges_b[2:]) - np.minimum(edges_a[:2], edges_b[:2])
    return np.square(a[:, :2] - b[:, :2]).sum(axis=1) / np.square(enclosing).sum(axis=0)


@np.errstate(over="ignore")
def undo_letterbox(boxes: np.ndarray, image: tuple[int, int], network: tuple[int, int]) -> np.ndarray:
    """Convert fractions of the letterboxed input to those of the image. Sizes are (width, height)."""
    canvas, content = np.array(network), np.array(letterbox_size(*image, *network))
    # As in Darknet, an odd margin is halved exactly, though the image was pasted on a whole pixel.
    centres = (boxes[:, :2] - (canvas - content) / 2 / canvas) * canvas / content
    return np.hstack([centres, boxes[:, 2:] * canvas / content]).astype(np.float32)
