"""Non-maximum suppression, with the order in which Darknet leaves the boxes."""

import numpy as np

from darknet_py.inference.boxes import centre_distance, pairwise_iou

_GREEDY_POWER = 0.6
_BLOCK = 64  # Boxes compared at a time.


def distance_power(kind: str, beta: float) -> float | None:
    """Return the power of the centres' distance that this kind of NMS takes off an overlap, if it does."""
    return {"greedynms": _GREEDY_POWER, "diounms": beta}.get(kind)


def suppress(
    boxes: np.ndarray, scores: np.ndarray, thresh: float, kind: str = "default", beta: float = 0.6
) -> tuple[np.ndarray, np.ndarray]:
    """Within each class, zero the score of every box that a better one overlaps by more than ``thresh``.

    ``scores`` is (boxes, classes). Returns the order of the boxes, and their new scores in that order.
    Darknet sorts its one list again for each class; the result decides JSON order and map's counts.
    """
    scored = np.flatnonzero(scores.any(axis=1))
    with np.errstate(all="ignore"):
        areas = boxes[:, 2] * boxes[:, 3]
    scored = scored[areas[scored].argsort()]
    neighbours = _neighbours(boxes[scored], areas[scored], thresh, distance_power(kind, beta))
    by_class = np.ascontiguousarray(scores[scored].T)
    kept = np.zeros_like(scores)
    place, front = np.arange(len(boxes)), 0
    for class_id in np.flatnonzero(by_class.any(axis=1)):
        members = by_class[class_id].nonzero()[0]
        members = members[np.lexsort((place[scored[members]], -by_class[class_id, members]))]
        # A stable sort by this class moves its members to the front, and leaves the rest as they were.
        front -= len(members)
        place[scored[members]] = np.arange(front, front + len(members))
        survivors = scored[_survivors(members.tolist(), neighbours)]
        kept[survivors, class_id] = scores[survivors, class_id]
    order = place.argsort()
    return order, kept[order]


def suppress_across_classes(
    boxes: np.ndarray, scores: np.ndarray, thresh: float, kind: str, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """As ``suppress``, but each box has only its best class, and meets the boxes of all others."""
    order, best = suppress(boxes, scores.max(axis=1, keepdims=True), thresh, kind, beta)
    return order, best * (np.arange(scores.shape[1]) == scores[order].argmax(axis=1, keepdims=True))


def _neighbours(boxes: np.ndarray, areas: np.ndarray, thresh: float, power: float | None) -> list[int]:
    """Find the boxes that each box would suppress, as the bits of an integer. All classes share this.

    The boxes are in order of area. An IoU is at most the ratio of the areas, so only a band need be tried.
    """
    neighbours: list[int] = []
    ratio = max(0.99 * thresh, 1e-9)
    firsts, ends = (areas.searchsorted(areas * np.float64(factor)) for factor in (ratio, 1 / ratio))
    for start in range(0, len(boxes), _BLOCK):
        block, first = boxes[start : start + _BLOCK], int(firsts[start])
        band = boxes[first : ends[start + len(block) - 1]]
        iou = pairwise_iou(block, band)
        close = iou > thresh
        if power is not None:  # The penalty only lowers the measure, so other pairs need none.
            i, j = np.divmod(np.flatnonzero(close), len(band))
            close[i, j] = iou[i, j] - centre_distance(block[i], band[j]) ** power > thresh
        packed = np.packbits(close, axis=1, bitorder="little")
        neighbours += [int.from_bytes(row.tobytes(), "little") << first for row in packed]
    return neighbours


def _survivors(best_first: list[int], neighbours: list[int]) -> list[int]:
    survivors, chosen = [], 0
    for box in best_first:
        if not neighbours[box] & chosen:
            survivors.append(box)
            chosen |= 1 << box
    return survivors
