"""Darknet's mean average precision, and the counts that it prints beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.results import Result


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    name: str
    ap: float
    truths: int
    tp: int
    fp: int
    fn: int


@dataclass(frozen=True)
class Evaluation:
    """The counts, and what follows from them, cover detections above ``thresh``. AP covers all."""

    map: float  # A class with no labels counts as 0, as in Darknet.
    map_present: float  # The mean over the classes that have labels.
    iou_thresh: float
    points: int
    thresh: float
    images: int
    detections: int
    truths: int
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    average_iou: float
    classes: tuple[ClassScore, ...]


class Tally:
    """Takes the images one by one, and keeps only what the scores need."""

    def __init__(self, names: Sequence[str], iou_thresh: float, points: int, thresh: float) -> None:
        self.names, self.iou_thresh, self.points, self.thresh = names, iou_thresh, points, thresh
        self.images, self.iou_sum = 0, 0.0
        self.truths, self.tp, self.fp = np.zeros((3, len(names)), np.int64)
        # For each image: the class and score of each detection, and whether it is a true positive.
        self.ranked = [(np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, bool))]

    def add(self, result: Result, truth: np.ndarray, difficult: np.ndarray | None = None) -> None:
        """``truth`` and ``difficult`` are (n, 5): class, then the box."""
        rows, classes = result.scores.nonzero()
        boxes, scores = result.boxes[rows], result.scores[rows, classes]
        claimed, iou = self._match(boxes, classes, truth)

        # Darknet counts in the order of its list, where even a box below thresh can take a truth first.
        confident = scores > self.thresh
        counted = _first_claims(claimed, np.arange(len(claimed))) & confident
        self.tp += self._count(classes[counted])
        self.fp += self._count(classes[confident & ~counted])
        self.iou_sum += float(iou[counted].sum())
        self.truths += self._count(truth[:, 0].astype(np.intp))
        self.images += 1

        hits = _first_claims(claimed, np.argsort(-scores, kind="stable"))
        kept = np.ones(len(scores), bool)
        if difficult is not None:
            kept = (claimed >= 0) | (self._match(boxes, classes, difficult)[0] < 0)
        self.ranked.append((classes[kept].astype(np.int32), scores[kept], hits[kept]))

    def evaluation(self) -> Evaluation:
        classes, scores, hits = (np.concatenate(column) for column in zip(*self.ranked, strict=True))
        by_class = np.split(hits[np.lexsort((-scores, classes))], self._count(classes).cumsum()[:-1])
        counts = zip(
            self.names, by_class, self.truths.tolist(), self.tp.tolist(), self.fp.tolist(), strict=True
        )
        per_class = tuple(
            ClassScore(
                class_id, name, average_precision(ranks, truths, self.points), truths, tp, fp, truths - tp
            )
            for class_id, (name, ranks, truths, tp, fp) in enumerate(counts)
        )
        truths, tp, fp = int(self.truths.sum()), int(self.tp.sum()), int(self.fp.sum())
        return Evaluation(
            map=fmean(each.ap for each in per_class),
            map_present=fmean([each.ap for each in per_class if each.truths] or [0]),
            iou_thresh=self.iou_thresh,
            points=self.points,
            thresh=self.thresh,
            images=self.images,
            detections=len(scores),
            truths=truths,
            tp=tp,
            fp=fp,
            fn=truths - tp,
            precision=tp / max(tp + fp, 1),
            recall=tp / max(truths, 1),
            f1=2 * tp / max(tp + fp + truths, 1),
            average_iou=self.iou_sum / max(tp + fp, 1),
            classes=per_class,
        )

    def _count(self, classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(self.names))

    def _match(self, boxes: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each box, the truth of its class that it overlaps most (-1 if too little), and that IoU."""
        if not len(truth):
            return np.full(len(boxes), -1), np.zeros(len(boxes))
        iou = pairwise_iou(boxes, truth[:, 1:]) * (classes[:, None] == truth[:, 0])
        best = iou.max(axis=1)
        return np.where(best > self.iou_thresh, iou.argmax(axis=1), -1), best


def _first_claims(claimed: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Which detections are the first, in ``order``, to claim their truth. Nobody gets a second choice."""
    first = np.zeros(len(claimed), bool)
    first[order[np.unique(claimed[order], return_index=True)[1]]] = True
    return first & (claimed >= 0)


def average_precision(hits: np.ndarray, truths: int, points: int = 0) -> float:
    """``hits`` says which of a class's detections, best first, are true. 0 points means the whole curve."""
    if not truths:
        return 0.0
    found = hits.cumsum()
    precision = found / np.arange(1, len(hits) + 1)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    if not points:
        return float(best_from_here[hits].sum() / truths)
    # Darknet as compiled multiplies by the step, so a recall of exactly 0.35 misses the point 35 * 0.01.
    ranks = np.searchsorted(found / truths, np.arange(points) * (1 / (points - 1)))
    return float(np.append(best_from_here, 0)[ranks].mean())
