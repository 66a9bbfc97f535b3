"""Darknet's way to match detections with labels."""

import numpy as np

from darknet_py.inference.boxes import pairwise_iou


def claims(
    boxes: np.ndarray, classes: np.ndarray, truth: np.ndarray, iou_thresh: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the truth of its class that it overlaps most (-1 if too little), and that IoU."""
    if not len(truth):
        return np.full(len(boxes), -1), np.zeros(len(boxes))
    iou = pairwise_iou(boxes, truth[:, 1:]) * (classes[:, None] == truth[:, 0])
    best = iou.max(axis=1)
    return np.where(best > iou_thresh, iou.argmax(axis=1), -1), best


def first_claims(claimed: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Which detections are the first, in ``order``, to claim their truth. Nobody gets a second choice."""
    first = np.zeros(len(claimed), bool)
    first[order[np.unique(claimed[order], return_index=True)[1]]] = True
    return first & (claimed >= 0)
