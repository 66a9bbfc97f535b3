"""Matches an image's detections with its labels in Darknet's way, once for everything that counts them."""

import numpy as np

from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result


class Matching:
    """One image's detections, most confident first, and the label that each one claims.

    A detection claims the label of its class that it overlaps most, if that IoU is above ``iou_thresh``. The
    first to claim a label is a hit, and the others get no second choice. Each row of ``labels`` and of
    ``difficult`` is a class and a box.
    """

    def __init__(
        self, result: Result, labels: np.ndarray, difficult: np.ndarray | None = None, iou_thresh: float = 0.5
    ) -> None:
        self.result, self.labels, self.difficult, self.iou_thresh = result, labels, difficult, iou_thresh
        self.label_classes = labels[:, 0].astype(np.intp)
        rows, classes = result.scores.nonzero()
        order = np.argsort(-result.scores[rows, classes], kind="stable")
        self.darknet_order = np.argsort(order)  # Indexing by this gives the order of Darknet's list.
        rows, self.classes = rows[order], classes[order]
        self.boxes, self.scores = result.boxes[rows], result.scores[rows, self.classes]

        # Both have a row for each detection and a column for each label.
        self.iou = pairwise_iou(self.boxes, labels[:, 1:])
        self.same_class = self.classes[:, None] == self.label_classes

        own = self.iou * self.same_class
        self.best_iou = own.max(axis=1, initial=0)
        nearest = own.argmax(axis=1) if len(labels) else -1
        self.claimed = np.where(self.best_iou > iou_thresh, nearest, -1)  # A label's row, or -1.
        self.hits = self.first_claims(np.arange(len(rows)))
        self.counted = np.ones(len(rows), bool)  # False for a detection that only fits a difficult box.
        if difficult is not None:
            excuses = pairwise_iou(self.boxes, difficult[:, 1:]) * (self.classes[:, None] == difficult[:, 0])
            self.counted = (self.claimed >= 0) | (excuses.max(axis=1, initial=0) <= iou_thresh)

    def above(self, thresh: float | tuple[float, ...]) -> np.ndarray:
        """Which detections are above a threshold, or above their class's."""
        return self.scores > (
            np.array(thresh, np.float32)[self.classes] if isinstance(thresh, tuple) else thresh
        )

    def first_claims(self, order: np.ndarray) -> np.ndarray:
        """Which detections are the first, in ``order``, to claim their label."""
        first = np.zeros(len(order), bool)
        first[order[np.unique(self.claimed[order], return_index=True)[1]]] = True
        return first & (self.claimed >= 0)
