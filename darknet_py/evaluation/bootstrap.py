"""How far chance could move an mAP: the same detections, on sets of images drawn with replacement."""

from collections.abc import Sequence

import numpy as np

from darknet_py.evaluation.curves import by_class
from darknet_py.evaluation.matching import Matching

_DRAWS, _AT_A_TIME = 2000, 50


class Bootstrap:
    """Collects one model's hits image by image, so that its mAP can be taken on resampled sets of images."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._truths: list[np.ndarray] = []
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, matching: Matching) -> None:
        images = np.full(len(matching.hits), len(self._truths))
        columns = images, matching.classes, matching.scores, matching.hits
        self._parts.append(tuple(each[matching.counted] for each in columns))
        self._truths.append(np.bincount(matching.label_classes, minlength=self._classes))

    def resampled_maps(self) -> np.ndarray:
        """Return the mAP of each draw. All models get the same draws, so an easy one is easy for all."""
        images, classes, scores, hits = map(np.concatenate, zip(*self._parts, strict=True))
        rng, count, maps = np.random.default_rng(0), len(self._truths), []
        # What comes after a class's last hit changes nothing.
        ranked = [
            each[: np.flatnonzero(hits[each]).max(initial=-1) + 1]
            for each in by_class(classes, scores, self._classes)
        ]
        for _ in range(_DRAWS // _AT_A_TIME):
            weights = rng.multinomial(count, np.full(count, 1 / count), _AT_A_TIME).astype(np.float32)
            truths = weights @ np.array(self._truths, np.float32)
            areas = np.column_stack([_area(weights[:, images[each]], hits[each]) for each in ranked])
            maps.append((areas / truths.clip(1)).sum(axis=1) / (truths > 0).sum(axis=1).clip(1))
        return np.concatenate(maps)


def _area(weights: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return AP times the number of labels, for each row of ``weights``, which counts each detection."""
    found = weights[:, hits]
    precision = found.cumsum(axis=1) / weights.cumsum(axis=1)[:, hits].clip(1)
    return (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * found).sum(axis=1)


def interval(differences: Sequence[float] | np.ndarray, comparisons: int) -> tuple[float, float]:
    """Return an interval so wide that all ``comparisons`` of them hold together 19 times in 20."""
    low, high = np.quantile(differences, [0.025 / comparisons, 1 - 0.025 / comparisons])
    return float(low), float(high)
