"""Scores a detector on a list of labelled images."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from darknet_py.dataset.difficult import with_difficult
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import (
    Sample,
    declared_classes,
    in_model_order,
    read_class_names,
    read_samples,
)
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.coco import CocoTally
from darknet_py.evaluation.curves import LOWEST_SCORE
from darknet_py.evaluation.metrics import Evaluation, Tally
from darknet_py.formats.data import read_data
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.inference.arguments import Size, as_fraction, load_detector_cfg
from darknet_py.inference.names import own_names
from darknet_py.inference.predictor import Predictor, load_model
from darknet_py.inference.results import Result
from darknet_py.runtime.model import Model
from darknet_py.system.progress import listening, tracked

log = logging.getLogger(__name__)

SCORING = "Scoring"  # The name of its progress.
_NMS = 0.45
_MOST_POINTS = 1_000_001


def evaluate(
    cfg: PathLike,
    data: PathLike,
    weights: PathLike,
    *,
    iou_thresh: float = 0.5,
    points: int = 0,
    thresh: float = 0.25,
    list_file: PathLike | None = None,
    coco: bool = False,
    out: PathLike | None = None,
    size: Size | None = None,
    device: str = "auto",
    precision: str = "auto",
    progress: Callable[[int, int], object] | None = None,
) -> Evaluation:
    """Darknet's mAP on the .data file's ``valid`` list, or on ``list_file``.

    ``points`` is the number of recall points: 101 for COCO's way, 11 for VOC 2007's, 0 for the whole
    curve. ``thresh`` changes the counts, never the AP. ``coco`` adds COCO's figures. ``out`` is a folder
    for tables, plots and the worst images.
    """
    if progress is not None and not callable(progress):
        raise DarknetError(f"progress must be a function of (done, total), not {progress!r}.")
    with listening(lambda step: progress and progress(step.done, step.total), SCORING):
        return score_files(
            cfg, data, weights, iou_thresh, points, thresh, list_file, coco, out, size, device, precision
        )


def score_files(
    cfg: PathLike,
    data: PathLike,
    weights: PathLike,
    iou_thresh: float = 0.5,
    points: int = 0,
    thresh: float = 0.25,
    list_file: PathLike | None = None,
    coco: bool = False,
    out: PathLike | None = None,
    size: Size | None = None,
    device: str = "auto",
    precision: str = "auto",
    as_darknet: bool = False,
) -> Evaluation:
    """``evaluate``. With ``as_darknet``, it finds files, reads labels and counts boxes as Darknet does."""
    iou_thresh, thresh = as_fraction("iou_thresh", iou_thresh), as_fraction("thresh", thresh)
    if not isinstance(points, Integral) or points == 1 or not 0 <= points <= _MOST_POINTS:
        choices = f"0 for the whole curve, or from 2 to {_MOST_POINTS:,} (COCO uses 101)"
        raise DarknetError(f"points must be {choices}, not {points!r}.")
    findings = Findings()
    architecture = own = None
    with findings.gathering():
        architecture = load_detector_cfg(cfg, size)
        model = load_model(architecture, as_path("weights", weights), device, precision)
        own = None if as_darknet else own_names(architecture, as_path("weights", weights))
    with findings.gathering():
        data_file, names = read_data(as_path("data", data), as_darknet), []
        classes = architecture.head.classes if architecture else declared_classes(data_file) or MOST_CHANNELS
        if architecture and data_file.has("names"):
            with findings.gathering():
                names = read_class_names(data_file, classes, architecture.path)
        elif data_file.integer("classes", classes) != classes:
            raise data_file.error(
                "classes", f"disagrees with the cfg's classes={classes}. Make them the same."
            )
        listed = data_file.path_of("valid") if list_file is None else as_path("list_file", list_file)
        folders = [data_file.path.parent]
        samples = read_samples(
            listed, classes, names=names, folders=folders, as_darknet=as_darknet, findings=findings
        )
    findings.report()
    if list_file is None:
        samples = with_difficult(samples, data_file, classes)
    if names:
        samples, names = in_model_order(samples, names, own, data_file.path_of("names"))
    names = names or own or [str(class_id) for class_id in range(classes)]
    tally, coco_tally, report = (
        Tally(names, iou_thresh, int(points), thresh, as_darknet),
        CocoTally(classes),
        None,
    )
    if out is not None:
        from darknet_py.evaluation.report import Report  # Late, because matplotlib is slow to import.

        report = Report(as_path("out", out), iou_thresh, thresh)
    for sample, found in _detected(model, samples, findings.problems.append):
        tally.add(found, sample.boxes, sample.difficult)
        if coco:
            coco_tally.add(found, sample.boxes, sample.difficult)
        if report:
            report.mistakes.add(sample, found, sample.difficult)
    findings.report()
    result = replace(tally.evaluation(), coco=coco_tally.scores() if coco else None)
    _warn_of_absent_classes(result, listed)
    if report:
        report.write(result, tally)
    return result


def tally_of(
    model: Model,
    samples: Sequence[Sample],
    names: Sequence[str],
    iou_thresh: float = 0.5,
    thresh: float = 0.25,
    as_darknet: bool = False,
) -> tuple[Tally, list[FileError]]:
    """The matches on these samples, and the errors of the images that could not be read."""
    tally, unreadable = Tally(names, iou_thresh, 0, thresh, as_darknet), list[FileError]()
    for sample, found in _detected(model, samples, unreadable.append):
        tally.add(found, sample.boxes, sample.difficult)
    return tally, unreadable


def _detected(
    model: Model, samples: Sequence[Sample], unreadable: Callable[[FileError], object]
) -> Iterator[tuple[Sample, Result]]:
    results = Predictor(model, LOWEST_SCORE, _NMS).try_all(sample.image for sample in samples)
    for sample, result in zip(tracked(SCORING, samples), results, strict=True):
        if isinstance(result, FileError):
            unreadable(result)
            result = Result.empty(model.architecture.head.classes)
        yield sample, result


def _warn_of_absent_classes(result: Evaluation, listed: Path) -> None:
    if absent := [each.name for each in result.classes if not each.truths]:
        log.warning(
            "%s has no label for %d of %d classes (%s). As in Darknet, they count as 0 in the mAP, "
            "which is %.4f without them.",
            listed,
            len(absent),
            len(result.classes),
            ", ".join(absent[:5] + ["..."] * (len(absent) > 5)),
            result.map_present,
        )
