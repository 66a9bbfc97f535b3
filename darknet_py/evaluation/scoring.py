"""Runs a detector over labelled samples, and tallies what it finds."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from statistics import fmean

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.advice import about_default_thresh, advice_for
from darknet_py.evaluation.bootstrap import Bootstrap
from darknet_py.evaluation.curves import LOWEST_SCORE, Curve
from darknet_py.evaluation.errors import SIZES, Errors, ErrorTally, mean_errors
from darknet_py.evaluation.metrics import Evaluation, Gap, Tally
from darknet_py.evaluation.mistakes import Mistakes
from darknet_py.inference.arguments import as_fraction
from darknet_py.inference.predictor import Detecting, Predictor
from darknet_py.inference.results import Result
from darknet_py.inference.tiled_predictor import TiledPredictor, make_predictor
from darknet_py.system.display import Picture
from darknet_py.system.progress import tracked

log = logging.getLogger(__name__)

SCORING = "Scoring"  # The name of its progress.
_MOST_POINTS = 1_000_001


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a detector is scored. These are keywords of ``evaluate``."""

    iou_thresh: float = 0.5
    points: int = 0
    thresh: float | tuple[float, ...] = 0.25  # One, or one for each class that is scored.
    include_seen: bool = False
    coco: bool = False
    out: Path | None = None
    nms: float | None = None
    tile: bool | None = None
    letterbox: bool | None = None
    as_darknet: bool = False  # Files are found, labels read and boxes counted as Darknet does it.
    labelled_only: bool = False  # The mAP is the mean over the classes that have labels, as for a project.

    def __post_init__(self) -> None:
        single = ["thresh"] * (not isinstance(self.thresh, tuple)) + ["nms"] * (self.nms is not None)
        for name in "iou_thresh", *single:
            object.__setattr__(self, name, as_fraction(name, getattr(self, name)))
        if not isinstance(self.points, Integral) or self.points == 1 or not 0 <= self.points <= _MOST_POINTS:
            choices = f"0 for the whole curve, or from 2 to {_MOST_POINTS:,} (COCO uses 101)"
            raise DarknetError(f"points must be {choices}, not {self.points!r}.")

    def predictor(self, model: Detecting) -> Predictor:
        return make_predictor(
            model,
            self.tile,
            thresh=LOWEST_SCORE,
            nms=self.nms,
            letterbox=self.letterbox,
            as_darknet=self.as_darknet,
        )


def detected(
    predictor: Predictor,
    samples: Sequence[Sample],
    unreadable: Callable[[FileError], object],
    columns: Sequence[int] | None = None,
    task: str = SCORING,
) -> Iterator[tuple[Sample, Result]]:
    """Yield each sample with its result. An unreadable image goes to ``unreadable``, and has no boxes.

    With ``columns``, the results have only these classes of the model, in this order. ``task`` names
    the progress.
    """
    results = predictor.try_all(sample.image for sample in samples)
    for sample, result in zip(tracked(task, samples), results, strict=True):
        if isinstance(result, FileError):
            unreadable(result)
            result = Result.empty(predictor.model.signature.classes)
        yield sample, result if columns is None else replace(result, scores=result.scores[:, columns])


def tally_of(
    model: Detecting,
    samples: Sequence[Sample],
    names: Sequence[str],
    iou_thresh: float = 0.5,
    thresh: float = 0.25,
    as_darknet: bool = False,
    coco: bool = False,
    labelled_only: bool = False,
    columns: Sequence[int] | None = None,
) -> tuple[Tally, list[FileError]]:
    """Return the tally of these samples, and the errors of the images that could not be read."""
    tally, unreadable = (
        Tally(names, iou_thresh, 0, thresh, as_darknet, coco, labelled_only),
        list[FileError](),
    )
    for sample, found in detected(
        Scoring(as_darknet=as_darknet).predictor(model), samples, unreadable.append
    ):
        found = found if columns is None else replace(found, scores=found.scores[:, columns])
        tally.add(found, sample.boxes, sample.difficult)
    return tally, unreadable


def score(
    model: Detecting,
    samples: Sequence[Sample],
    names: Sequence[str],
    how: Scoring,
    columns: Sequence[int] | None = None,
    left_out: int = 0,
    as_typed: Callable[[Path], str] = str,
    gap_of: Callable[[Evaluation], Gap | None] | None = None,
) -> Evaluation:
    """Score a model, and find the causes of lost AP.

    ``columns`` has the model's class for each name, unless they are its own. ``left_out`` is only reported.
    ``as_typed`` spells an image's path as the user knows it. ``gap_of`` measures the result's ``gap``.
    """
    findings, predictor, points = Findings(), how.predictor(model), int(how.points)
    tally = Tally(names, how.iou_thresh, points, how.thresh, how.as_darknet, how.coco, how.labelled_only)
    errors, mistakes, bootstrap = ErrorTally(len(names), points), Mistakes(how.thresh), Bootstrap(len(names))
    tiled, report = isinstance(predictor, TiledPredictor), None
    if how.out is not None:
        from darknet_py.evaluation.report import Report  # Late, because matplotlib is slow to import.

        report = Report(how.out)
    for sample, found in detected(predictor, samples, findings.problems.append, columns):
        matching = tally.add(found, sample.boxes, sample.difficult)
        errors.add(matching, sample.size if tiled else model.signature.size)
        mistakes.add(sample.image, matching)
        bootstrap.add(matching)
    findings.report()
    result, curves = _explained(tally.evaluation(), errors, mistakes, as_typed), tally.curves()
    advice = about_default_thresh(result, curves) + advice_for(result, mistakes.confusion, tiled)
    result = replace(_with_intervals(result, bootstrap), advice=advice, left_out=left_out)
    if gap_of:
        result = replace(result, gap=gap_of(result))
    if report:
        report.write(result, tally, mistakes, as_typed)
    return result.illustrated(partial(_plots, replace(result), curves, mistakes.confusion))


def _with_intervals(result: Evaluation, bootstrap: Bootstrap) -> Evaluation:
    low, high = bootstrap.map_interval(result.map_present)
    if not result.labelled_only and result.truths:  # The classes that have no label stay at 0.
        share = fmean(each.truths > 0 for each in result.classes)
        low, high = min(low * share, result.map), max(high * share, result.map)
    best = result.best_thresh
    least, most = (None, None) if best is None else bootstrap.thresh_interval(best)
    return replace(result, low=low, high=high, best_thresh_low=least, best_thresh_high=most)


def _plots(
    result: Evaluation, curves: list[Curve], confusion: Mapping[tuple[int, int], int]
) -> list[Picture]:
    from darknet_py.evaluation import plots

    return [Picture(plots.precision_recall(result, curves)), Picture(plots.confusion(result, confusion))]


def _explained(
    result: Evaluation, errors: ErrorTally, mistakes: Mistakes, as_typed: Callable[[Path], str]
) -> Evaluation:
    each_class = errors.by_class()
    classes = tuple(
        replace(
            each, errors=lost, worst=tuple(as_typed(marked.image) for marked in mistakes.worst(each.class_id))
        )
        for each, lost in zip(result.classes, each_class, strict=True)
    )
    labelled = [each.class_id for each in classes if each.truths] if result.labelled_only else []

    def mean(lost: list[Errors]) -> Errors:
        return mean_errors([lost[class_id] for class_id in labelled] or lost)

    by_size = {name: mean(errors.by_class(size)) for size, name in enumerate(SIZES)}
    return replace(result, classes=classes, errors=mean(each_class), errors_by_size=by_size)


def warn_of_absent_classes(result: Evaluation, listed: Path) -> None:
    if not (absent := [each.name for each in result.classes if not each.truths]):
        return
    some = ", ".join(absent[:5] + ["..."] * (len(absent) > 5))
    effect = f"As in Darknet, they count as 0 in the mAP, which is {result.map_present:.4f} without them"
    if result.labelled_only:
        effect = "The mAP leaves them out"
    log.warning(
        "%s has no label for %d of %d classes (%s). %s.",
        listed,
        len(absent),
        len(result.classes),
        some,
        effect,
    )
