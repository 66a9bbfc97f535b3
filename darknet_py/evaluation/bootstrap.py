"""How far chance could move a score: the same detections, on sets of images drawn with replacement."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from darknet_py.evaluation.curves import LOWEST_SCORE, by_class
from darknet_py.evaluation.matching import Matching

_DRAWS, _AT_A_TIME = 400, 20
_RISK = 0.05  # The intervals are meant to miss one time in 20.
_THRESHOLDS = np.maximum(np.arange(100) / 100, LOWEST_SCORE)


class Detections(NamedTuple):
    """The detections that count towards an mAP, as columns."""

    images: np.ndarray  # Each one's image, by its place in the order of scoring.
    classes: np.ndarray
    scores: np.ndarray
    hits: np.ndarray


class Bootstrap:
    """Collects one model's hits image by image, so that its scores can be taken on resampled sets of images.

    All models get the same draws, so an easy one is easy for all.
    """

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._labels: list[np.ndarray] = []  # The classes of each image's labels.
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, matching: Matching) -> None:
        images = np.full(len(matching.hits), len(self._labels), np.int32)
        columns = images, matching.classes.astype(np.int32), matching.scores, matching.hits
        self._parts.append(tuple(each[matching.counted] for each in columns))
        self._labels.append(matching.label_classes)

    def resampled_maps(self, detections: Detections | None = None) -> np.ndarray:
        """Return each draw's mAP over the classes that it has labels of, less that of the images as they are.

        ``detections`` are those of another way of matching, on the same images.
        """
        images, classes, scores, hits = detections or self._detections()
        # What comes after a class's last hit changes nothing.
        ranked = [
            each[: np.flatnonzero(hits[each]).max(initial=-1) + 1]
            for each in by_class(classes, scores, self._classes)
        ]
        label_classes = np.concatenate(self._labels)
        label_images = np.repeat(np.arange(len(self._labels)), list(map(len, self._labels)))
        labelled = by_class(label_classes, np.zeros(len(label_classes)), self._classes)
        present = [
            (images[own], hits[own], label_images[labels])
            for own, labels in zip(ranked, labelled, strict=True)
            if len(labels)
        ]

        def maps(weights: np.ndarray) -> np.ndarray:
            total, count = np.zeros((2, len(weights)))
            for own_images, own_hits, own_labels in present:
                truths = weights[:, own_labels].sum(axis=1)
                total += _area(weights[:, own_images], own_hits) / truths.clip(1)
                count += truths > 0
            return np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0)

        drawn = np.concatenate([maps(weights) for weights in self._draws()])
        return np.nan_to_num(drawn - maps(np.ones((1, len(self._labels)), np.float32)))

    def map_interval(self, value: float) -> tuple[float, float]:
        """Return a 95% interval around ``value``, the mAP over the classes that have labels.

        The draws' own quantiles are too narrow for few images, and have no width at 0 or 1. So this is
        Wilson's interval for a proportion, with as many trials as would give the draws' variance.
        """
        images, labels = sum(len(each) > 0 for each in self._labels), sum(map(len, self._labels))
        if images < 2:
            return 0.0, 1.0
        moves = self.resampled_maps()
        variance = moves.var() * images / (images - 1)
        trials = min(value * (1 - value) / variance, labels) if variance > 1e-12 else images
        # A class with few labels gets too high an AP, and the draws, with their repeats, show by how much.
        bias = max(float(moves.mean()), 0.0)
        deviations = _t_quantile(_RISK, images - 1)
        low, _ = _wilson(max(value - 2 * bias, 0.0), max(trials, 1), deviations)
        return low, _wilson(value, max(trials, 1), deviations)[1]

    def thresh_interval(self, best: float) -> tuple[float, float]:
        """Return the thresholds, in hundredths, between which 95% of the draws have their highest F1."""
        images, _, scores, hits = self._detections()
        shown, right = np.zeros((2, len(self._labels), len(_THRESHOLDS)), np.float32)
        highest_passed = (np.searchsorted(_THRESHOLDS, scores) - 1).clip(0)
        np.add.at(shown, (images, highest_passed), 1)
        np.add.at(right, (images, highest_passed), hits)
        labels, lows, highs = np.array(list(map(len, self._labels)), np.float32), [], []
        for weights in self._draws():
            tp, count = ((weights @ each)[:, ::-1].cumsum(axis=1)[:, ::-1] for each in (right, shown))
            f1 = 2 * tp / (count + (weights @ labels)[:, None]).clip(1)
            tops = f1 == f1.max(axis=1, keepdims=True)  # With few images, a whole stretch is equally good.
            lows.append(_THRESHOLDS[tops.argmax(axis=1)])
            highs.append(_THRESHOLDS[::-1][tops[:, ::-1].argmax(axis=1)])
        low = np.quantile(np.concatenate(lows), _RISK / 2, method="lower")
        high = np.quantile(np.concatenate(highs), 1 - _RISK / 2, method="higher")
        return min(float(low), best), max(float(high), best)

    def _detections(self) -> Detections:
        return Detections(*map(np.concatenate, zip(*self._parts, strict=True)))

    def _draws(self) -> Iterator[np.ndarray]:
        """Yield some draws at a time. A row says how often each image is in one draw."""
        rng, count = np.random.default_rng(0), len(self._labels)
        for _ in range(_DRAWS // _AT_A_TIME):
            yield rng.multinomial(count, np.full(count, 1 / count), _AT_A_TIME).astype(np.float32)


def difference_interval(
    difference: float, moves: np.ndarray, images: int, labels: int, comparisons: int
) -> tuple[float, float]:
    """Return an interval so wide that all ``comparisons`` of them hold together 19 times in 20.

    ``moves`` says how far each draw moves the difference between two mAPs.
    """
    if images < 2:
        return -1.0, 1.0
    margin = _t_quantile(_RISK / comparisons, images - 1) * math.sqrt(moves.var() * images / (images - 1))
    # Two models that agree on every label so far may yet differ on one of the next few.
    margin = max(margin, 2 / max(labels, 1))
    return max(difference - margin, -1.0), min(difference + margin, 1.0)


def _area(weights: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return AP times the number of labels, for each row of ``weights``, which counts each detection."""
    found = weights[:, hits]
    precision = found.cumsum(axis=1) / weights.cumsum(axis=1)[:, hits].clip(1)
    return (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * found).sum(axis=1)


def _wilson(share: float, trials: float, deviations: float) -> tuple[float, float]:
    added = deviations**2
    centre = (share * trials + added / 2) / (trials + added)
    margin = deviations * math.sqrt(max(share * (1 - share), 0) * trials + added / 4) / (trials + added)
    return min(max(centre - margin, 0.0), share), max(min(centre + margin, 1.0), share)


def _t_quantile(risk: float, freedom: int) -> float:
    """Return the size that Student's t exceeds with this probability, by Fisher's series."""
    z = NormalDist().inv_cdf(1 - risk / 2)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
