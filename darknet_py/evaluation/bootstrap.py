"""How far chance could move an mAP: the same detections, on sets of images drawn with replacement."""

from collections.abc import Sequence

import numpy as np

from darknet_py.evaluation.curves import by_class
from darknet_py.evaluation.matching import claims, first_claims
from darknet_py.inference.results import Result

_DRAWS, _AT_A_TIME = 2000, 50


class Matches:
    """One model's detections on a list of images, and which of them are right."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._truths: list[np.ndarray] = []
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, result: Result, truth: np.ndarray) -> None:
        rows, classes = result.scores.nonzero()
        scores, claimed = result.scores[rows, classes], claims(result.boxes[rows], classes, truth, 0.5)[0]
        hits = first_claims(claimed, np.argsort(-scores, kind="stable"))
        self._parts.append((np.full(len(rows), len(self._truths)), classes, scores, hits))
        self._truths.append(np.bincount(truth[:, 0].astype(np.intp), minlength=self._classes))

    def resampled_maps(self) -> np.ndarray:
        """Every model gets the same draws, so that an easy set of images is easy for all."""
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
    """Under the envelope of the precision, in labels, for each row of ``weights``."""
    found = weights[:, hits]
    precision = found.cumsum(axis=1) / weights.cumsum(axis=1)[:, hits].clip(1)
    return (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * found).sum(axis=1)


def interval(differences: Sequence[float] | np.ndarray, comparisons: int) -> tuple[float, float]:
    """Wide enough that all the intervals of one comparison hold together 19 times in 20."""
    low, high = np.quantile(differences, [0.025 / comparisons, 1 - 0.025 / comparisons])
    return float(low), float(high)
