"""Non-maximum suppression, with the order in which Darknet leaves the boxes."""

import numpy as np

from darknet_py.inference.boxes import centre_distance, pairwise_iou

_GREEDY_POWER = 0.6
_PAIRS_AT_ONCE = 1 << 15  # Small enough to stay in the cache.


def suppress(
    boxes: np.ndarray, scores: np.ndarray, thresh: float, kind: str = "default", beta: float = 0.6
) -> tuple[np.ndarray, np.ndarray]:
    """Within each class, zero the score of every box that a better one overlaps by more than ``thresh``.

    ``scores`` is (boxes, classes). Returns the order of the boxes, and their new scores in that order.
    Darknet sorts its one list again for each class; the result decides JSON order and map's counts.
    """
    scored = np.flatnonzero(scores.any(axis=1))
    power = {"greedynms": _GREEDY_POWER, "diounms": beta}.get(kind)
    neighbours = _neighbours(boxes[scored], thresh, power)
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


def _neighbours(boxes: np.ndarray, thresh: float, power: float | None) -> list[int]:
    """For each box, those that it would suppress, as the bits of an integer. All classes share this."""
    neighbours: list[int] = []
    rows = max(_PAIRS_AT_ONCE // max(len(boxes), 1), 16)
    for start in range(0, len(boxes), rows):
        block = boxes[start : start + rows]
        iou = pairwise_iou(block, boxes)
        close = iou > thresh
        if power is not None:  # The penalty only lowers the measure, so other pairs need none.
            i, j = np.divmod(np.flatnonzero(close), len(boxes))
            close[i, j] = iou[i, j] - centre_distance(block[i], boxes[j]) ** power > thresh
        packed = np.packbits(close, axis=1, bitorder="little")
        neighbours += [int.from_bytes(row.tobytes(), "little") for row in packed]
    return neighbours


def _survivors(best_first: list[int], neighbours: list[int]) -> list[int]:
    survivors, chosen = [], 0
    for box in best_first:
        if not neighbours[box] & chosen:
            survivors.append(box)
            chosen |= 1 << box
    return survivors
