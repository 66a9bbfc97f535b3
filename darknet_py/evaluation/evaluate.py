"""Scores a detector on a list of labelled images."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample, declared_classes, read_class_names, read_samples
from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.evaluation.coco import CocoTally
from darknet_py.evaluation.curves import LOWEST_SCORE
from darknet_py.evaluation.metrics import Evaluation, Tally
from darknet_py.formats.data import DataFile, read_data
from darknet_py.formats.labels import label_paths, read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE, MOST_CHANNELS
from darknet_py.formats.lists import Locator
from darknet_py.formats.lists import as_path as typed_path
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.text import read_lines
from darknet_py.inference.arguments import Size, as_fraction, load_detector_cfg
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
    iou_thresh, thresh = as_fraction("iou_thresh", iou_thresh), as_fraction("thresh", thresh)
    if not isinstance(points, Integral) or points == 1 or not 0 <= points <= _MOST_POINTS:
        choices = f"0 for the whole curve, or from 2 to {_MOST_POINTS:,} (COCO uses 101)"
        raise DarknetError(f"points must be {choices}, not {points!r}.")
    if progress is not None and not callable(progress):
        raise DarknetError(f"progress must be a function of (done, total), not {progress!r}.")
    findings = Findings()
    architecture = None
    with findings.gathering():
        architecture = load_detector_cfg(cfg, size)
        model = load_model(architecture, as_path("weights", weights), device, precision)
    with findings.gathering():
        data_file, names = read_data(as_path("data", data)), []
        classes = architecture.head.classes if architecture else declared_classes(data_file) or MOST_CHANNELS
        if architecture:
            with findings.gathering():
                names = read_class_names(data_file, classes, architecture.path)
        listed = data_file.path_of("valid") if list_file is None else as_path("list_file", list_file)
        samples = read_samples(
            listed, classes, names=names, folders=[data_file.path.parent], findings=findings
        )
    findings.report()
    difficult = read_difficult(data_file, len(samples), classes) if list_file is None else None
    tally, coco_tally, report = Tally(names, iou_thresh, int(points), thresh), CocoTally(classes), None
    if out is not None:
        from darknet_py.evaluation.report import Report  # Late, because matplotlib is slow to import.

        report = Report(as_path("out", out), iou_thresh, thresh)
    with listening(lambda step: progress and progress(step.done, step.total), SCORING):
        for sample, found, hard in _detected(model, samples, difficult, findings.problems.append):
            tally.add(found, sample.boxes, hard)
            if coco:
                coco_tally.add(found, sample.boxes, hard)
            if report:
                report.mistakes.add(sample, found, hard)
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
    difficult: Sequence[np.ndarray] | None = None,
) -> tuple[Tally, list[FileError]]:
    """The matches on these samples, and the errors of the images that could not be read.

    ``difficult`` holds, for each sample, boxes that count neither for nor against the detector.
    """
    tally, unreadable = Tally(names, iou_thresh, 0, thresh), list[FileError]()
    for sample, found, hard in _detected(model, samples, difficult, unreadable.append):
        tally.add(found, sample.boxes, hard)
    return tally, unreadable


def _detected(
    model: Model,
    samples: Sequence[Sample],
    difficult: Sequence[np.ndarray] | None,
    unreadable: Callable[[FileError], object],
) -> Iterator[tuple[Sample, Result, np.ndarray | None]]:
    results = Predictor(model, LOWEST_SCORE, _NMS).try_all(sample.image for sample in samples)
    for index, (sample, result) in enumerate(zip(tracked(SCORING, samples), results, strict=True)):
        if isinstance(result, FileError):
            unreadable(result)
            result = Result.empty(model.architecture.head.classes)
        yield sample, result, difficult[index] if difficult else None


def read_difficult(data: DataFile, images: int, classes: int) -> list[np.ndarray] | None:
    """The boxes of the ``difficult`` list, if there is one. Only its label files need exist."""
    if not data.has("difficult"):
        return None
    path = data.path_of("difficult")
    lines = read_lines(path, LARGEST_LIST_FILE)
    if len(lines) != images:
        counts = f"has {len(lines)} lines, but the valid list has {images}."
        raise data.error("difficult", f"{counts} They must match line for line.")
    locator = Locator([path.parent, data.path.parent])
    boxes, problems, missing = [], [], []
    for number, text in lines:
        places = label_paths(image) if (image := typed_path(text)).name else []
        if found := next(filter(None, (locator.find(str(place)) for place in places)), None):
            labels = read_labels(found.path, classes)
            boxes.append(labels.boxes)
            problems += labels.problems
        else:
            boxes.append(np.zeros((0, 5), np.float32))
            missing.append(number)
    raise_all(problems)
    if missing:
        message = "Lines with no label file, taken to have no difficult box (%d): the first is %s:%d."
        log.warning(message, len(missing), path, missing[0])
    return boxes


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
