"""Overlap measures, and Darknet's push on a box. Boxes are arrays whose last axis is x, y, w, h."""

import numpy as np

from darknet_py.ops.heads import CIOU, DIOU, GIOU, IOU


def _edges(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a box's (left, top) and (right, bottom)."""
    return box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2


def _common_and_enclosing_sides(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sides of the intersection, negative where boxes are apart, and of the enclosing box."""
    (a_low, a_high), (b_low, b_high) = _edges(a), _edges(b)
    common = np.minimum(a_high, b_high) - np.maximum(a_low, b_low)
    return common, np.maximum(a_high, b_high) - np.minimum(a_low, b_low)


def _aspect(box: np.ndarray, truth: np.ndarray, iou: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CIoU's angle between the two shapes, its penalty, and that penalty's weight."""
    angle = np.arctan(truth[..., 2] / truth[..., 3]) - np.arctan(box[..., 2] / box[..., 3])
    penalty = 4 * angle**2 / np.pi**2
    return angle, penalty, penalty / (1 - iou + penalty + 1e-6)


def at_origin(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(sizes), sizes], axis=-1)


def overlap(box: np.ndarray, truth: np.ndarray, kind: int = IOU) -> np.ndarray:
    common, enclosing = _common_and_enclosing_sides(box, truth)
    intersection = np.maximum(common, 0).prod(-1)
    union = box[..., 2:].prod(-1) + truth[..., 2:].prod(-1) - intersection
    iou = np.where((intersection == 0) | (union == 0), 0, intersection / union)
    if kind == GIOU:
        area = enclosing.prod(-1)
        return np.where(area == 0, iou, iou - (area - union) / area)
    if kind in (DIOU, CIOU):
        diagonal = (enclosing**2).sum(-1)
        distance = ((box[..., :2] - truth[..., :2]) ** 2).sum(-1) / diagonal
        _, penalty, weight = _aspect(box, truth, iou)
        return np.where(
            diagonal == 0, iou, iou - (distance**0.6 if kind == DIOU else distance + weight * penalty)
        )
    return iou


def overlap_push(box: np.ndarray, truth: np.ndarray, kind: int) -> np.ndarray:
    """Darknet's step on one box's x, y, w, h. It differs from the measure's gradient on purpose."""
    box = np.concatenate([box[:2], np.where(box[2:] == 0, 1, box[2:])])
    common, enclosing = _common_and_enclosing_sides(box, truth)
    intersection = common.prod()  # Not held at zero, even where the boxes are apart.
    union = box[2:].prod() + truth[2:].prod() - intersection

    # Derivatives by the box's edges, laid out as [[left, top], [right, bottom]].
    outward = np.array([[-1], [1]])
    beyond_truth = outward * (np.array(_edges(box)) - np.array(_edges(truth)))
    sticks_out = (beyond_truth > 0).astype(float)
    dintersection = outward * common[::-1] * (beyond_truth < 0)
    dunion = outward * box[2:][::-1] - dintersection
    dedges = np.zeros((2, 2))
    if union > 0 and (kind == IOU or (common > 0).all()):
        dedges += (union * dintersection - intersection * dunion) / union**2
    area, diagonal = enclosing.prod(), (enclosing**2).sum()
    if kind == GIOU and area > 0:
        dedges += (area * dunion - union * outward * enclosing[::-1] * sticks_out) / area**2

    dcenter, dsize = dedges[1] + dedges[0], dedges[1] - dedges[0]
    if kind in (DIOU, CIOU) and diagonal > 0:
        gap = truth[:2] - box[:2]
        stretch = enclosing * (gap**2).sum() / diagonal**2
        dcenter += 2 * gap / diagonal - 2 * stretch * (sticks_out[1] - sticks_out[0])
        dsize += stretch * sticks_out.sum(axis=0)
        if kind == CIOU:
            angle, _, weight = _aspect(box, truth, intersection / union)
            dsize += 8 * weight * angle / np.pi**2 * np.array([box[3], -box[2]])
    return np.concatenate([dcenter, dsize])
