"""Why a detector loses AP, by the method of TIDE (Bolya et al., 2020): mend one cause, and see the gain."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from enum import IntEnum
from statistics import fmean

import numpy as np

from darknet_py.evaluation.curves import Curve, average_precision, by_class
from darknet_py.evaluation.matching import claims, first_claims
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result

SIZES = "small", "medium", "large"
_SIDES = 32, 96  # Where those part, in pixels of the network's input.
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

    def __init__(self, classes: int, iou_thresh: float, points: int) -> None:
        self._iou_thresh, self._points = iou_thresh, points
        self._truths = np.zeros(classes, np.int64)
        self._missed = np.zeros((classes, len(SIZES)), np.int64)
        self._rows = [np.zeros(0, _DETECTION)]

    def add(
        self, result: Result, truth: np.ndarray, difficult: np.ndarray | None, scale: Sequence[int]
    ) -> None:
        """``scale`` is the width and height of the image as the network sees it."""
        places, classes = result.scores.nonzero()
        order = np.argsort(-result.scores[places, classes], kind="stable")
        places, classes = places[order], classes[order]
        boxes, labels = result.boxes[places], truth[:, 0].astype(np.intp)
        claimed, _ = claims(boxes, classes, truth, self._iou_thresh)
        hits = first_claims(claimed, np.arange(len(claimed)))
        rows = np.zeros(len(boxes), _DETECTION)
        rows["class"], rows["score"], rows["size"] = (
            classes,
            result.scores[places, classes],
            _size(boxes, scale),
        )
        rows["cause"], target = self._causes(
            pairwise_iou(boxes, truth[:, 1:]), classes[:, None] == labels, claimed
        )
        rows["cause"][hits], rows["label"] = _HIT, -1
        label_sizes, unfound = _size(truth[:, 1:], scale), np.ones(len(truth), bool)
        unfound[claimed[hits]] = False
        aimed = np.flatnonzero(target >= 0)
        rows["size"][aimed] = label_sizes[target[aimed]]
        # The best mistake that is aimed at an unfound label would find it. The others would only go away.
        best = aimed[np.unique(target[aimed], return_index=True)[1]]
        best = best[unfound[target[best]]]
        rows["label"][best], unfound[target[best]] = labels[target[best]], False
        np.add.at(self._truths, labels, 1)
        np.add.at(self._missed, (labels[unfound], label_sizes[unfound]), 1)
        if difficult is not None:
            rows = rows[(claimed >= 0) | (claims(boxes, classes, difficult, self._iou_thresh)[0] < 0)]
        self._rows.append(rows)

    def _causes(
        self, iou: np.ndarray, same: np.ndarray, claimed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of each box if it is no hit, and the label that it was aimed at, or -1."""
        if not iou.size:
            return np.full(len(iou), Cause.BACKGROUND), np.full(len(iou), -1)
        own, other = iou * same, iou * ~same
        cases = [claimed >= 0, other.max(axis=1) > self._iou_thresh, own.max(axis=1) >= _NEAR]
        causes = np.select(cases, [Cause.DUPLICATE, Cause.WRONG_CLASS, Cause.LOOSE_BOX], Cause.BACKGROUND)
        return causes, np.select(cases, [-1, other.argmax(axis=1), own.argmax(axis=1)], -1)

    def by_class(self, size: int | None = None) -> list[Errors]:
        """With ``size``, only the mistakes about objects of that size are mended."""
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


def _size(boxes: np.ndarray, scale: Sequence[int]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.searchsorted(np.square(_SIDES), (boxes[:, 2:] * scale).prod(axis=1))
