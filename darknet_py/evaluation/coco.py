"""COCO's twelve figures for boxes. Its matching is not Darknet's: a detection gets a second choice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from darknet_py.evaluation.bootstrap import Detections
from darknet_py.evaluation.curves import Curve, by_class
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result

_IOUS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_AT_50, _AT_75 = 0, 5
_AREAS = np.array([(0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10)])  # In pixels, both ends included.
_ANY, _SMALL, _MEDIUM, _LARGE = range(4)
_MOST_DETECTIONS = (1, 10, 100)  # Of one class in one image.
_CASES = len(_AREAS), len(_IOUS)


@dataclass(frozen=True)
class CocoScores:
    """COCO's AP and AR. Each is the mean over the classes that have labels of that size, or None."""

    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar1: float | None
    ar10: float | None
    ar100: float | None
    ar_small: float | None
    ar_medium: float | None
    ar_large: float | None


class CocoTally:
    """Accumulates COCO's matches image by image, in 19 bytes for each detection."""

    def __init__(self, classes: int) -> None:
        self._truths = np.zeros((classes, len(_AREAS)), np.int64)
        self._images: list[tuple[np.ndarray, ...]] = []
        self.add(Result.empty(classes), np.zeros((0, 5)))

    def add(self, result: Result, truth: np.ndarray, difficult: np.ndarray | None = None) -> None:
        """Add an image. A detection of a ``difficult`` box does not count, like one of another size."""
        rows, classes, ranks = _best_of_each_class(result.scores)
        pixels = np.array([result.width, result.height] * 2, np.float64)
        labels = truth if difficult is None else np.concatenate([truth, difficult])
        boxes, label_boxes = result.boxes[rows] * pixels, labels[:, 1:] * pixels
        wanted = _in_range(label_boxes)
        wanted[len(truth) :] = False
        np.add.at(self._truths, labels[:, 0].astype(np.intp), wanted)

        hits, matched = _match(pairwise_iou(boxes, label_boxes) * (classes[:, None] == labels[:, 0]), wanted)
        counted = hits | (~matched & _in_range(boxes)[..., None])
        outcomes = np.packbits(np.stack([hits, counted], axis=1).reshape(-1, 2 * np.prod(_CASES)), axis=1)
        self._images.append((classes.astype(np.int32), result.scores[rows, classes], ranks, outcomes))

    def extend(self, other: "CocoTally") -> None:
        self._truths += other._truths
        self._images += other._images

    def at_each_iou(self) -> Iterator[Detections]:
        """Yield the detections that count at each IoU from 0.5 to 0.95, for objects of any size."""
        added = self._images[1:]  # The first only gives the columns their types.
        classes, scores, _, outcomes = map(np.concatenate, zip(*added, strict=True))
        images = np.repeat(np.arange(len(added)), [len(each[0]) for each in added])
        hits, counted = np.unpackbits(outcomes.T, axis=0).view(bool).reshape(2, *_CASES, len(images))
        for found, kept in zip(hits[_ANY], counted[_ANY], strict=True):
            yield Detections(images[kept], classes[kept], scores[kept], found[kept])

    def scores(self) -> CocoScores:
        classes, scores, ranks, outcomes = map(np.concatenate, zip(*self._images, strict=True))
        precision = np.zeros((len(self._truths), *_CASES))
        recall = np.zeros((*precision.shape, len(_MOST_DETECTIONS)))
        for kind, places in enumerate(by_class(classes, scores, len(self._truths))):
            hits, counted = np.unpackbits(outcomes[places].T, axis=0).view(bool).reshape(2, *_CASES, -1)
            own_scores, own_ranks = scores[places], ranks[places]
            for area, iou in np.ndindex(_CASES):
                if truths := self._truths[kind, area]:
                    found, kept = hits[area, iou], counted[area, iou]
                    curve = Curve(own_scores[kept], found[kept], truths)
                    precision[kind, area, iou] = curve.precision_at(_RECALLS).mean()
                    recall[kind, area, iou] = (own_ranks[found, None] < _MOST_DETECTIONS).sum(axis=0) / truths

        def mean(values: np.ndarray, area: int = _ANY) -> float | None:
            present = values[self._truths[:, area] > 0, area]
            return float(present.mean()) if present.size else None

        sizes = _SMALL, _MEDIUM, _LARGE
        return CocoScores(
            *(mean(precision[..., ious]) for ious in (slice(None), _AT_50, _AT_75)),
            *(mean(precision, area) for area in sizes),
            *(mean(recall[..., most]) for most in range(len(_MOST_DETECTIONS))),
            *(mean(recall[..., -1], area) for area in sizes),
        )


def _best_of_each_class(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, class and rank in its class of each detection, sorted by class and then by score."""
    rows, classes = scores.nonzero()
    order = np.lexsort((-scores[rows, classes], classes))
    rows, classes = rows[order], classes[order]
    ranks = np.arange(len(rows)) - np.searchsorted(classes, classes)
    kept = ranks < _MOST_DETECTIONS[-1]
    return rows[kept], classes[kept], ranks[kept].astype(np.uint8)


def _in_range(boxes: np.ndarray) -> np.ndarray:
    area = (boxes[:, 2] * boxes[:, 3])[:, None]
    return (area >= _AREAS[:, 0]) & (area <= _AREAS[:, 1])


def _match(iou: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each detection took a wanted label, and whether it took any, by size range and IoU."""
    hits, matched = np.zeros((2, len(iou), *_CASES), bool)
    free = np.ones((len(wanted), *_CASES), bool)
    near = iou >= _IOUS[0]
    for row in np.flatnonzero(near.any(axis=1)):
        labels = np.flatnonzero(near[row])
        labels = labels[np.argsort(iou[row, labels], kind="stable")][::-1]  # Of equals, COCO takes the last.
        possible = free[labels] & (iou[row, labels, None, None] >= _IOUS)
        preferred = possible & wanted[labels, :, None]
        hits[row], matched[row] = preferred.any(axis=0), possible.any(axis=0)
        taken = labels[np.where(hits[row], preferred, possible).argmax(axis=0)]
        free[taken[matched[row]], *matched[row].nonzero()] = False
    return hits, matched
