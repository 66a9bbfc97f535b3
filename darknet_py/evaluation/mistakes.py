"""What a detector takes for what, and the images on which it does worst."""

import heapq
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.evaluation.matching import Matching

BACKGROUND = -1
_WORST_KEPT, _WORST_OF_A_CLASS = 20, 3


class Marked(NamedTuple):
    """An image's boxes. A row is a class, a box in fractions of the image and, if detected, a confidence."""

    image: Path
    found: np.ndarray
    missed: np.ndarray
    false: np.ndarray


class Mistakes:
    """Collects the confusion matrix and the worst images, from the detections above ``thresh``."""

    def __init__(self, thresh: float | tuple[float, ...]) -> None:
        self._thresh = thresh
        self.confusion: Counter[tuple[int, int]] = Counter()  # By the label's class, then the detection's.
        # A heap for each class, and under None for all classes. The least bad image is on top.
        self._worst: dict[int | None, list[tuple[int, int, Marked]]] = defaultdict(list)
        self._images = 0

    def worst(self, class_id: int | None = None) -> list[Marked]:
        """Return the images with most mistakes first, and equals in the order in which they came."""
        return [marked for _, _, marked in sorted(self._worst[class_id], reverse=True)]

    def add(self, image: Path, matching: Matching) -> None:
        confident = matching.above(self._thresh)
        hits, false = confident & matching.hits, confident & ~matching.hits & matching.counted
        missed = np.delete(np.arange(len(matching.labels)), matching.claimed[hits])
        detections = np.column_stack([matching.classes, matching.boxes, matching.scores])
        marked = Marked(image, detections[hits], matching.labels[missed], detections[false])

        self.confusion.update((kind, kind) for kind in matching.classes[hits].tolist())
        self._count_confusions(matching, missed, false)
        self._images += 1
        self._rank(None, marked, _WORST_KEPT)
        for kind in np.union1d(marked.missed[:, 0], marked.false[:, 0]).tolist():
            own = (boxes[boxes[:, 0] == kind] for boxes in marked[1:])
            self._rank(int(kind), Marked(marked.image, *own), _WORST_OF_A_CLASS)

    def _rank(self, key: int | None, marked: Marked, most: int) -> None:
        if count := len(marked.missed) + len(marked.false):
            push = heapq.heappush if len(self._worst[key]) < most else heapq.heappushpop
            push(self._worst[key], (count, -self._images, marked))

    def _count_confusions(self, matching: Matching, missed: np.ndarray, false: np.ndarray) -> None:
        """A false box on a missed label of another class is one mistake, not two."""
        iou = (matching.iou[false] * ~matching.same_class[false])[:, missed]
        labels = matching.label_classes[missed].tolist()
        left = np.ones(len(labels), bool)
        for kind, overlaps in zip(matching.classes[false].tolist(), iou, strict=True):
            label = BACKGROUND
            if (overlaps := overlaps * left).max(initial=0) > matching.iou_thresh:
                label, left[overlaps.argmax()] = labels[overlaps.argmax()], False
            self.confusion[label, kind] += 1
        self.confusion.update((labels[index], BACKGROUND) for index in np.flatnonzero(left))
