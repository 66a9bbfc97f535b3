"""Precision and recall as the confidence threshold falls, and the threshold that balances them best."""

from typing import NamedTuple

import numpy as np

LOWEST_SCORE = 0.005  # Darknet's mAP sees no box below this.


class Curve(NamedTuple):
    """A precision-recall curve, kept as its detections in order of confidence."""

    scores: np.ndarray
    hits: np.ndarray
    truths: int

    @property
    def precision(self) -> np.ndarray:
        return self.hits.cumsum() / np.arange(1, len(self.hits) + 1)

    @property
    def envelope(self) -> np.ndarray:
        """The best precision at each recall or beyond it. AP is the area under this."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    @property
    def recall(self) -> np.ndarray:
        return self.hits.cumsum() / max(self.truths, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.truths)

    def precision_at(self, recalls: np.ndarray) -> np.ndarray:
        return np.append(self.envelope, 0)[np.searchsorted(self.recall, recalls)]

    def best_f1(self) -> tuple[float | None, float]:
        """Return the best threshold and its F1. The threshold is None if no detection is right."""
        if not self.hits.any():
            return None, 0.0
        f1 = self.f1
        f1[:-1][self.scores[1:] == self.scores[:-1]] = 0  # No threshold separates equal scores.
        last = int(f1.argmax())
        below = self.scores[last + 1] if last + 1 < len(f1) else LOWEST_SCORE
        return _short_number(float(below), float(self.scores[last])), float(f1[last])


def average_precision(curve: Curve, points: int = 0) -> float:
    """Return the mean precision at this many recall points, or with 0 the area under the whole curve."""
    if not curve.truths:
        return 0.0
    if not points:
        return float(curve.envelope[curve.hits].sum() / curve.truths)
    # Darknet as compiled multiplies by the step, so a recall of exactly 0.35 misses the point 35 * 0.01.
    return float(curve.precision_at(np.arange(points) * (1 / (points - 1))).mean())


def by_class(classes: np.ndarray, scores: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the indices of each class's detections: best first, and equals in the order given."""
    return np.split(np.lexsort((-scores, classes)), np.bincount(classes, minlength=count).cumsum()[:-1])


def _short_number(low: float, high: float) -> float:
    """Return a number with few digits that lies between two float32 scores."""
    for digits in range(2, 10):
        if low < np.float32(number := round((low + high) / 2, digits)) < high:
            return number
    return low
