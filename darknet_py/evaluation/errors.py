"""Why a detector loses AP, by the method of TIDE (Bolya et al., 2020): mend one cause, and see the gain."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from enum import IntEnum
from statistics import fmean

import numpy as np

from darknet_py.evaluation.curves import Curve, average_precision, by_class
from darknet_py.evaluation.matching import Matching

SIZES = "small", "medium", "large"
_SIDES = 32, 96  # The sides at which one size ends and the next begins, in pixels of the input.
_NEAR = 0.1  # The IoU below which a box is on no object.
_HIT = -1

# A row for each detection. ``label`` is the class of the label that mending it would find, or -1 for none.
_DETECTION = np.dtype([("class", "i4"), ("score", "f4"), ("cause", "i1"), ("size", "i1"), ("label", "i4")])


class Cause(IntEnum):
    """The kinds of mistake, in the order of the fields of ``Errors``."""

    MISSED = 0
    LOOSE_BOX = 1
    WRONG_CLASS = 2
    DUPLICATE = 3
    BACKGROUND = 4


@dataclass(frozen=True)
class Errors:
    """The AP that would be gained if each cause alone were mended."""

    missed: float
    loose_box: float
    wrong_class: float
    duplicate: float
    background: float


class ErrorTally:
    """Accumulates the cause of each mistake, image by image."""

    def __init__(self, classes: int, points: int) -> None:
        self._points = points
        self._truths = np.zeros(classes, np.int64)
        self._missed = np.zeros((classes, len(SIZES)), np.int64)
        self._rows = [np.zeros(0, _DETECTION)]

    def add(self, matching: Matching, scale: Sequence[int]) -> None:
        """Add an image. ``scale`` is its width and height as the network sees it."""
        labels, hits = matching.label_classes, matching.hits
        rows = np.zeros(len(hits), _DETECTION)
        rows["class"], rows["score"] = matching.classes, matching.scores
        rows["size"] = _size(matching.boxes, scale)
        rows["cause"], target = _causes(matching)
        rows["cause"][hits], rows["label"] = _HIT, -1
        label_sizes, unfound = _size(matching.labels[:, 1:], scale), np.ones(len(labels), bool)
        unfound[matching.claimed[hits]] = False
        aimed = np.flatnonzero(target >= 0)
        rows["size"][aimed] = label_sizes[target[aimed]]
        # The best mistake that is aimed at an unfound label would find it. The others would only go away.
        best = aimed[np.unique(target[aimed], return_index=True)[1]]
        best = best[unfound[target[best]]]
        rows["label"][best], unfound[target[best]] = labels[target[best]], False
        np.add.at(self._truths, labels, 1)
        np.add.at(self._missed, (labels[unfound], label_sizes[unfound]), 1)
        self._rows.append(rows[matching.counted])

    def by_class(self, size: int | None = None) -> list[Errors]:
        """Return each class's errors. With ``size``, only mistakes about objects of that size count."""
        self._rows = [np.concatenate(self._rows)]
        rows = self._rows[0]
        before = list(self._average_precisions(rows, self._truths))
        chosen = np.ones(len(rows), bool) if size is None else rows["size"] == size
        missed = self._missed.sum(axis=1) if size is None else self._missed[:, size]
        gains = []
        for cause in Cause:
            mended = chosen & (rows["cause"] == cause)
            finds, after = mended & (rows["label"] >= 0), rows.copy()
            after["class"][finds], after["cause"][finds] = rows["label"][finds], _HIT
            truths = self._truths - missed * (cause is Cause.MISSED)
            gains.append(np.subtract(list(self._average_precisions(after[finds | ~mended], truths)), before))
        return [Errors(*each) for each in np.maximum(gains, 0).T.tolist()]

    def _average_precisions(self, rows: np.ndarray, truths: np.ndarray) -> Iterator[float]:
        for kind, places in enumerate(by_class(rows["class"], rows["score"], len(truths))):
            curve = Curve(rows["score"][places], rows["cause"][places] == _HIT, int(truths[kind]))
            # A class whose every label was missed has lost all of its AP to that.
            yield average_precision(curve, self._points) if truths[kind] else float(self._truths[kind] > 0)


def mean_errors(errors: Sequence[Errors]) -> Errors:
    return Errors(*map(fmean, zip(*map(astuple, errors), strict=True)))


def _causes(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """Return what is wrong with each detection if it is no hit, and the label that it aimed at, or -1."""
    iou, same = matching.iou, matching.same_class
    if not iou.size:
        return np.full(len(iou), Cause.BACKGROUND), np.full(len(iou), -1)
    own, other = iou * same, iou * ~same
    cases = [matching.claimed >= 0, other.max(axis=1) > matching.iou_thresh, matching.best_iou >= _NEAR]
    causes = np.select(cases, [Cause.DUPLICATE, Cause.WRONG_CLASS, Cause.LOOSE_BOX], Cause.BACKGROUND)
    return causes, np.select(cases, [-1, other.argmax(axis=1), own.argmax(axis=1)], -1)


def _size(boxes: np.ndarray, scale: Sequence[int]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.searchsorted(np.square(_SIDES), (boxes[:, 2:] * scale).prod(axis=1))
