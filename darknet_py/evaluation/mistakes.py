"""What a detector takes for what, and the images on which it does worst."""

import heapq
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.evaluation.matching import claims, first_claims
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result

BACKGROUND = -1
_WORST_KEPT, _WORST_OF_A_CLASS = 20, 3


class Marked(NamedTuple):
    """An image's boxes. A row is a class, a box in fractions of the image and, if detected, a confidence."""

    image: Path
    found: np.ndarray
    missed: np.ndarray
    false: np.ndarray


class Mistakes:
    """The confusion matrix and the worst images, from the detections above ``thresh``."""

    def __init__(self, iou_thresh: float, thresh: float) -> None:
        self._iou_thresh, self._thresh = iou_thresh, thresh
        self.confusion: Counter[tuple[int, int]] = Counter()  # By the label's class, then the detection's.
        # Heaps, whose first is the next to go: for each class, and under None for all.
        self._worst: dict[int | None, list[tuple[int, int, Marked]]] = defaultdict(list)
        self._images = 0

    def worst(self, class_id: int | None = None) -> list[Marked]:
        """Most mistakes first, and equals in the order of the list."""
        return [marked for _, _, marked in sorted(self._worst[class_id], reverse=True)]

    def add(self, sample: Sample, result: Result, difficult: np.ndarray | None = None) -> None:
        rows, classes = (result.scores > self._thresh).nonzero()
        scores, boxes = result.scores[rows, classes], result.boxes[rows]
        order = np.argsort(-scores, kind="stable")
        claimed, _ = claims(boxes, classes, sample.boxes, self._iou_thresh)
        hits = first_claims(claimed, order)
        wrong = ~hits
        if difficult is not None:
            wrong &= (claimed >= 0) | (claims(boxes, classes, difficult, self._iou_thresh)[0] < 0)
        detections = np.column_stack([classes, boxes, scores])[order]
        missed = np.delete(sample.boxes, claimed[hits], axis=0)
        marked = Marked(sample.image, detections[hits[order]], missed, detections[wrong[order]])

        self.confusion.update((kind, kind) for kind in classes[hits].tolist())
        self._count_confusions(marked.missed, marked.false)
        self._images += 1
        self._rank(None, marked, _WORST_KEPT)
        for kind in np.union1d(marked.missed[:, 0], marked.false[:, 0]).tolist():
            own = (boxes[boxes[:, 0] == kind] for boxes in marked[1:])
            self._rank(int(kind), Marked(marked.image, *own), _WORST_OF_A_CLASS)

    def _rank(self, key: int | None, marked: Marked, most: int) -> None:
        if count := len(marked.missed) + len(marked.false):
            push = heapq.heappush if len(self._worst[key]) < most else heapq.heappushpop
            push(self._worst[key], (count, -self._images, marked))

    def _count_confusions(self, missed: np.ndarray, false: np.ndarray) -> None:
        """A false box on a missed label of another class is one mistake, not two."""
        iou = pairwise_iou(false[:, 1:5], missed[:, 1:]) * (false[:, :1] != missed[:, 0])
        labels = missed[:, 0].astype(int).tolist()
        left = np.ones(len(labels), bool)
        for kind, overlaps in zip(false[:, 0].astype(int).tolist(), iou, strict=True):
            label = BACKGROUND
            if (overlaps := overlaps * left).max(initial=0) > self._iou_thresh:
                label, left[overlaps.argmax()] = labels[overlaps.argmax()], False
            self.confusion[label, kind] += 1
        self.confusion.update((labels[index], BACKGROUND) for index in np.flatnonzero(left))
