"""Darknet's mean average precision, and the counts that it prints beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from darknet_py.evaluation.coco import CocoScores, CocoTally
from darknet_py.evaluation.curves import Curve, average_precision, by_class
from darknet_py.evaluation.errors import Errors
from darknet_py.evaluation.matching import Matching
from darknet_py.evaluation.tables import evaluation_blocks
from darknet_py.inference.results import Result
from darknet_py.system.display import Block, Displayed


@dataclass(frozen=True)
class ClassScore:
    """One class's AP and counts."""

    class_id: int
    name: str
    ap: float
    truths: int
    tp: int
    fp: int
    fn: int
    best_thresh: float | None = None
    errors: Errors | None = None
    worst: tuple[str, ...] = ()  # The images with most mistakes about it.


@dataclass(frozen=True)
class Gap:
    """The mAP on a sample of the training images and on the scored ones, over the classes that both have."""

    images: int  # In the sample.
    training_map: float
    validation_map: float
    would_help: tuple[str, ...]  # "images", "time", both or neither.


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """A detector's scores on a list of images.

    The counts, and what follows from them, cover detections above ``thresh``. AP covers all.
    """

    map: float  # A class with no labels counts as 0, as in Darknet, unless ``labelled_only``.
    map_present: float  # The mean over the classes that have labels.
    iou_thresh: float
    points: int
    thresh: float | dict[str, float]  # One, or one for each class.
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
    best_thresh: float | None  # The confidence with the best F1, or None if no detection is right.
    best_f1: float
    classes: tuple[ClassScore, ...]
    coco: CocoScores | None = None
    errors: Errors | None = None  # Training's scorings leave these three out.
    errors_by_size: dict[str, Errors] | None = None
    advice: tuple[str, ...] = ()
    labelled_only: bool = False  # Whether ``map`` and the errors are means over the classes that have labels.
    left_out: int = 0  # The images that were not scored, because the model was trained on them.
    low: float | None = (
        None  # The ends of the 95% intervals of ``map`` and ``best_thresh``, but not in training.
    )
    high: float | None = None
    best_thresh_low: float | None = None
    best_thresh_high: float | None = None
    gap: Gap | None = None

    @property
    def confidence(self) -> str:
        """``thresh``, in words."""
        return "each class's confidence" if isinstance(self.thresh, dict) else f"confidence {self.thresh:g}"

    def weakest(self) -> list[ClassScore]:
        """Return the classes that have labels, lowest AP first."""
        return sorted((each for each in self.classes if each.truths), key=lambda each: each.ap)

    def _brief(self) -> str:
        return f"mAP@{self.iou_thresh:g} {self.map:.4f} on {self.images} images"

    def _blocks(self) -> Iterator[Block]:
        return evaluation_blocks(self)


class Tally:
    """Accumulates matches image by image, and keeps only what the scores need."""

    def __init__(
        self,
        names: Sequence[str],
        iou_thresh: float,
        points: int,
        thresh: float | tuple[float, ...],
        as_darknet: bool = False,
        coco: bool = False,
        labelled_only: bool = False,
    ) -> None:
        self.coco = CocoTally(len(names)) if coco else None
        self._as_darknet, self._labelled_only = as_darknet, labelled_only
        self.names, self.iou_thresh, self.points, self.thresh = names, iou_thresh, points, thresh
        self.images, self.iou_sum = 0, 0.0
        self.truths, self.tp, self.fp = np.zeros((3, len(names)), np.int64)
        # For each image: the class and score of each detection, and whether it is a true positive.
        self._ranked: list[tuple[np.ndarray, ...]] = [
            (np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, bool))
        ]

    def add(self, result: Result, labels: np.ndarray, difficult: np.ndarray | None = None) -> Matching:
        """Match one image and count it. The matching is returned for whatever else counts that image."""
        matching = Matching(result, labels, difficult, self.iou_thresh)
        classes, order = matching.classes.astype(np.int32), matching.darknet_order
        confident = matching.above(self.thresh)
        # Darknet counts in the order of its list, where even a box below thresh can take a label first.
        right = (matching.first_claims(order) if self._as_darknet else matching.hits) & confident
        self.tp += self._count(classes[right])
        self.fp += self._count(classes[confident & ~right])
        self.iou_sum += float(matching.best_iou[order[right[order]]].sum())
        self.truths += self._count(matching.label_classes)
        self.images += 1
        if self.coco:
            self.coco.add(result, labels, difficult)
        self._ranked.append(
            tuple(each[matching.counted] for each in (classes, matching.scores, matching.hits))
        )
        return matching

    def extend(self, other: "Tally") -> None:
        """Take in the images of another tally, as if they had been added here."""
        self.images, self.iou_sum = self.images + other.images, self.iou_sum + other.iou_sum
        self.truths, self.tp, self.fp = self.truths + other.truths, self.tp + other.tp, self.fp + other.fp
        self._ranked += other._ranked
        if self.coco and other.coco:
            self.coco.extend(other.coco)

    def curves(self) -> list[Curve]:
        """Return each class's precision-recall curve."""
        classes, scores, hits = self._joined()
        places = zip(by_class(classes, scores, len(self.names)), self.truths.tolist(), strict=True)
        return [Curve(scores[each], hits[each], truths) for each, truths in places]

    def overall(self) -> Curve:
        """Return the curve of all classes together."""
        _, scores, hits = self._joined()
        order = np.argsort(-scores, kind="stable")
        return Curve(scores[order], hits[order], int(self.truths.sum()))

    def evaluation(self) -> Evaluation:
        best_thresh, best_f1 = self.overall().best_f1()
        curves, thresh = self.curves(), self.thresh
        counts = zip(self.names, curves, self.tp.tolist(), self.fp.tolist(), strict=True)
        per_class = tuple(
            ClassScore(
                class_id,
                name,
                average_precision(curve, self.points),
                curve.truths,
                tp,
                fp,
                curve.truths - tp,
                curve.best_f1()[0],
            )
            for class_id, (name, curve, tp, fp) in enumerate(counts)
        )
        truths, tp, fp = int(self.truths.sum()), int(self.tp.sum()), int(self.fp.sum())
        map_present = fmean([each.ap for each in per_class if each.truths] or [0])
        return Evaluation(
            map=map_present if self._labelled_only else fmean(each.ap for each in per_class),
            map_present=map_present,
            iou_thresh=self.iou_thresh,
            points=self.points,
            thresh=dict(zip(self.names, thresh, strict=True)) if isinstance(thresh, tuple) else thresh,
            images=self.images,
            detections=sum(len(curve.hits) for curve in curves),
            truths=truths,
            tp=tp,
            fp=fp,
            fn=truths - tp,
            precision=tp / max(tp + fp, 1),
            recall=tp / max(truths, 1),
            f1=2 * tp / max(tp + fp + truths, 1),
            average_iou=self.iou_sum / max(tp + fp, 1),
            best_thresh=best_thresh,
            best_f1=best_f1,
            classes=per_class,
            coco=self.coco.scores() if self.coco else None,
            labelled_only=self._labelled_only,
        )

    def _count(self, classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(self.names))

    def _joined(self) -> tuple[np.ndarray, ...]:
        self._ranked = [tuple(map(np.concatenate, zip(*self._ranked, strict=True)))]
        return self._ranked[0]
