"""Several projects' models, scored on the validation images that none of them was trained on."""

import csv
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import NamedTuple

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import read_image
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import Sample, trained_on
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.bootstrap import Bootstrap, interval
from darknet_py.evaluation.curves import Curve
from darknet_py.evaluation.metrics import Tally
from darknet_py.evaluation.scoring import Scoring, detected
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.project import Project
from darknet_py.formats.text import read_lines
from darknet_py.inference.model_files import ModelFiles
from darknet_py.inference.predictor import Predictor

log = logging.getLogger(__name__)

_TIMED = 9  # Images.
_FEWEST = 5  # Images. Drawing from fewer shows too little of chance.


@dataclass(frozen=True)
class Run:
    """One project's figures."""

    project: str
    weights: str
    map: float
    tight_map: float  # COCO's, over IoUs from 0.5 to 0.95.
    classes: dict[str, float | None]  # Each one's AP.
    milliseconds: float  # To detect in one decoded image.
    weights_bytes: int
    width: int
    height: int


@dataclass(frozen=True)
class Difference:
    """The second project's mAP less the first's."""

    first: str
    second: str
    difference: float
    low: float
    high: float
    sure: bool


class Curves(NamedTuple):
    """What a chart shows of a run."""

    training: dict[int, float]  # Its own mAP, by iteration.
    overall: Curve


class Comparison(NamedTuple):
    """The result of ``compare``."""

    images: int
    runs: list[Run]
    differences: list[Difference]
    curves: list[Curves]


def compare_projects(folders: Sequence[Path], device: str, precision: str) -> Comparison:
    projects = [Project.at(folder) for folder in folders]
    models = [ModelFiles.read(folder) for folder in folders]
    names = _shared_names([files.names() for files in models])
    samples = _unseen(projects, names)
    runs, draws, curves = [], [], []
    for project, files in zip(projects, models, strict=True):
        predictor = Scoring().predictor(files.load(device, precision))
        columns, findings = list(ClassList(names).ids_in(files.names()).values()), Findings()
        tally, bootstrap = Tally(names, 0.5, 0, 0.25, coco=True), Bootstrap(len(names))
        for sample, found in detected(predictor, samples, findings.problems.append):
            found = replace(found, scores=found.scores[:, columns])
            bootstrap.add(tally.add(found, sample.boxes))
        findings.report()
        result = tally.evaluation()
        scores = result.map_present, result.coco.ap or 0.0 if result.coco else 0.0
        each_class = {each.name: each.ap if each.truths else None for each in result.classes}
        costs = _milliseconds(predictor, samples), files.weights.stat().st_size, *files.signature.size
        runs.append(Run(str(project.folder), str(files.weights), scores[0], scores[1], each_class, *costs))
        draws.append(bootstrap.resampled_maps())
        curves.append(Curves(_training_curve(project), tally.overall()))
    pairs, differences = list(combinations(range(len(runs)), 2)), []
    for a, b in pairs:
        low, high = interval(draws[b] - draws[a], len(pairs))
        sure = (low > 0 or high < 0) and len(samples) >= _FEWEST
        differences.append(
            Difference(runs[a].project, runs[b].project, runs[b].map - runs[a].map, low, high, sure)
        )
    return Comparison(len(samples), runs, differences, curves)


def _shared_names(lists: list[list[str]]) -> list[str]:
    names = lists[0]
    for others in lists[1:]:
        names = [names[index] for index in ClassList(names).ids_in(others)]
    if not names:
        raise DarknetError(
            "No class name is in all of these projects, so there is nothing to compare them on."
        )
    if left := {name for each in lists for name in ClassList(each).missing_from(names)}:
        log.info("Not every project has %s, so those are left out.", ", ".join(sorted(left)[:8]))
    return names


def _unseen(projects: Sequence[Project], names: list[str]) -> list[Sample]:
    """An image that several projects validate on has the labels of the last."""
    valid: list[Sample] = []
    trained: list[Sample] = []
    for project in reversed(projects):
        with open_dataset(project.data, splits=["train", "valid"]) as dataset:
            trained += dataset.split("train")
            listed = dataset.in_classes(ClassList(names)).split("valid")
        valid += [each for each, known in zip(listed, trained_on(listed, valid), strict=True) if not known]
    unseen = [each for each, known in zip(valid, trained_on(valid, trained), strict=True) if not known]
    if not any(len(each.boxes) for each in unseen):
        raise DarknetError(
            "Every labelled validation image of these projects was trained on by one of them. "
            "Make them with the same --seed, or the later ones with --from."
        )
    if len(unseen) < len(valid):
        log.info(
            "%d validation images are left out, since a project trained on them.", len(valid) - len(unseen)
        )
    return unseen


def _milliseconds(predictor: Predictor, samples: Sequence[Sample]) -> float:
    usual, times = replace(predictor, thresh=Predictor.thresh), []
    for sample in samples[0], *samples[:_TIMED]:
        pixels, began = read_image(sample.image, predictor.model.signature.channels), time.perf_counter()
        usual.find(pixels)
        times.append(time.perf_counter() - began)
    return 1000 * median(times[1:])


def _training_curve(project: Project) -> dict[int, float]:
    """Empty if the history is gone or spoilt, which no score depends on."""
    with suppress(FileError, KeyError, ValueError, TypeError, csv.Error):
        rows = csv.DictReader(
            text for _, text in read_lines(project.run_file("history.csv"), LARGEST_LIST_FILE)
        )
        return {int(row["iteration"]): float(row["map"]) for row in rows if row["map"]}
    return {}
