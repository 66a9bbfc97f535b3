"""The public ``compare``, which scores projects on the validation images that none of them trained on."""

import csv
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from operator import or_
from statistics import median

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import read_image
from darknet_py.dataset.opening import open_dataset
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.dataset.seen import scorable
from darknet_py.errors import ArgumentError, DarknetError, FileError
from darknet_py.evaluation.bootstrap import Bootstrap, difference_interval
from darknet_py.evaluation.curves import Curve
from darknet_py.evaluation.metrics import Tally
from darknet_py.evaluation.scoring import Scoring, detected
from darknet_py.formats.data import read_data
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.outputs import DRAWING, marked_image, result_in
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.formats.project import Project
from darknet_py.formats.text import read_lines
from darknet_py.inference.model_files import ModelFiles
from darknet_py.inference.predictor import Predictor
from darknet_py.system.atomic import write_bytes
from darknet_py.system.display import Block, Displayed, Picture, Table, figure

log = logging.getLogger(__name__)

CHART = "compare.png"
_TIMED_IMAGES = 9
_FEWEST_IMAGES = 5  # With fewer, resampling shows too little of chance for a difference to be sure.


@dataclass(frozen=True)
class Run:
    """One project's figures."""

    project: str
    weights: str
    map: float
    tight_map: float  # COCO's, over IoUs from 0.5 to 0.95.
    classes: dict[str, float | None]  # Each class's AP, or None if it has no label.
    milliseconds: float  # The time to detect in one decoded image.
    weights_bytes: int
    width: int
    height: int


@dataclass(frozen=True)
class Difference:
    """The second project's mAP less the first's, at IoU 0.5 and over IoUs from 0.5 to 0.95."""

    first: str
    second: str
    difference: float
    low: float
    high: float
    sure: bool
    tight_difference: float
    tight_low: float
    tight_high: float
    tight_sure: bool

    def __str__(self) -> str:
        loose = self._judged(self.difference, self.low, self.high, self.sure)
        tight = self._judged(self.tight_difference, self.tight_low, self.tight_high, self.tight_sure)
        return f"{self.second} less {self.first}: {loose}.\n  In mAP@0.5:0.95: {tight}."

    def _judged(self, difference: float, low: float, high: float, sure: bool) -> str:
        verdict = f"{self.second if low > 0 else self.first} is better" if sure else "no sure difference"
        return f"{difference:+.3f}, between {low:+.3f} and {high:+.3f}: {verdict}"


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """Each project's figures on the same images, and the difference within each pair."""

    images: int
    runs: list[Run]
    differences: list[Difference]
    left_out: int = 0  # The validation images that were not scored, because a model was trained on them.

    def _brief(self) -> str:
        return f"{', '.join(f'{run.project} {run.map:.3f}' for run in self.runs)} on {self.images} images"

    def _blocks(self) -> Iterator[Block]:
        runs = self.runs
        rows = [
            [f"{self.images} images", *(run.project for run in runs)],
            ["mAP@0.5", *(f"{run.map:.3f}" for run in runs)],
            ["mAP@0.5:0.95", *(f"{run.tight_map:.3f}" for run in runs)],
            *([f"  {name}", *(figure(run.classes[name], 3) for run in runs)] for name in runs[0].classes),
            ["Input", *(f"{run.width}x{run.height}" for run in runs)],
            ["ms an image", *(f"{run.milliseconds:.1f}" for run in runs)],
            ["MB of weights", *(f"{run.weights_bytes / 1e6:.1f}" for run in runs)],
        ]
        yield Table(rows, "<" + ">" * len(runs))
        yield from ("", *(line for each in self.differences for line in str(each).split("\n")))


def compare(
    projects: Iterable[PathLike],
    *,
    out: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Comparison:
    """Score projects on images that none of them trained on, and say which differences are sure.

    ``out`` is a folder for compare.png, which has their curves.
    """
    given = list(projects) if isinstance(projects, Iterable) and not isinstance(projects, str) else []
    if len(given) < 2:
        raise ArgumentError("Give two projects or more. For one, use darknet-py map or evaluate.")
    chart = result_in(optional_path("out", out), CHART, DRAWING)
    opened = [Project.at(as_path("each project", each)) for each in given]
    models = [ModelFiles.read(project.folder) for project in opened]
    names = _shared_names([files.names() for files in models])
    samples, left_out = _unseen(opened, models, names)
    runs, draws, curves = zip(
        *(_scored(*each, samples, names, device, precision) for each in zip(opened, models, strict=True)),
        strict=True,
    )
    pairs, differences = list(combinations(zip(runs, draws, strict=True), 2)), []
    for (first, first_moves), (second, second_moves) in pairs:
        moves = second_moves - first_moves
        loose = _judged(second.map - first.map, moves[0], samples, len(pairs))
        tight = _judged(second.tight_map - first.tight_map, moves[1], samples, len(pairs))
        differences.append(Difference(first.project, second.project, *loose, *tight))
    draw = partial(_chart, [run.project for run in runs], list(map(_training_curve, opened)), curves)
    if chart:
        write_bytes(chart, marked_image(draw()[0].data))
    return Comparison(len(samples), list(runs), differences, left_out).illustrated(draw)


def _judged(
    difference: float, moves: np.ndarray, samples: list[Sample], comparisons: int
) -> tuple[float, float, float, bool]:
    """Return a difference, the ends of its interval, and whether it is sure."""
    labels = sum(len(each.boxes) for each in samples)
    low, high = difference_interval(difference, moves, len(samples), labels, comparisons)
    return difference, low, high, (low > 0 or high < 0) and len(samples) >= _FEWEST_IMAGES


def _scored(
    project: Project, files: ModelFiles, samples: list[Sample], names: list[str], device: str, precision: str
) -> tuple[Run, np.ndarray, Curve]:
    """Return a project's figures, how each draw of images moves its two mAPs, and its curve."""
    predictor = Scoring().predictor(files.load(device, precision))
    columns, findings = list(ClassList(names).ids_in(files.names()).values()), Findings()
    tally, bootstrap = Tally(names, 0.5, 0, 0.25, coco=True, labelled_only=True), Bootstrap(len(names))
    for sample, found in detected(predictor, samples, findings.problems.append, columns):
        bootstrap.add(tally.add(found, sample.boxes, sample.difficult))
    findings.report()
    result = tally.evaluation()
    assert result.coco and tally.coco
    tight = np.mean([bootstrap.resampled_maps(each) for each in tally.coco.at_each_iou()], axis=0)
    run = Run(
        project=str(project.folder),
        weights=str(files.weights),
        map=result.map,
        tight_map=result.coco.ap or 0.0,
        classes={each.name: each.ap if each.truths else None for each in result.classes},
        milliseconds=_milliseconds(predictor, samples),
        weights_bytes=files.weights.stat().st_size,
        width=files.signature.size[0],
        height=files.signature.size[1],
    )
    return run, np.stack([bootstrap.resampled_maps(), tight]), tally.overall()


def _chart(names: list[str], histories: list[dict[int, float]], curves: Sequence[Curve]) -> list[Picture]:
    from darknet_py.evaluation import plots  # Late, because matplotlib is slow to import.

    return [Picture(plots.runs(names, histories, curves))]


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


def _unseen(
    projects: Sequence[Project], models: Sequence[ModelFiles], names: list[str]
) -> tuple[list[Sample], int]:
    """Return the images to score, and how many were left out. The last project's labels are used."""
    valid: dict[str, Sample] = {}
    for project in projects:
        if read_data(project.data).has("valid"):
            with open_dataset(project.data, splits=["valid"]) as dataset:
                listed = dataset.in_classes(ClassList(names)).samples
            valid |= zip(digests_of(listed), listed, strict=True)
    if not valid:
        raise DarknetError("None of these projects has validation images. Make them from more images.")
    trained_on = reduce(or_, (files.provenance() for files in models))
    fix = "Make the projects with the same --seed, or the later ones with --from."
    samples = scorable(list(valid.values()), trained_on, projects[-1].folder, fix)
    return samples, len(valid) - len(samples)


def _milliseconds(predictor: Predictor, samples: Sequence[Sample]) -> float:
    usual, times = replace(predictor, thresh=Predictor.thresh), []
    for sample in samples[0], *samples[:_TIMED_IMAGES]:
        pixels, began = read_image(sample.image, predictor.model.signature.channels), time.perf_counter()
        usual.find(pixels)
        times.append(time.perf_counter() - began)
    return 1000 * median(times[1:])


def _training_curve(project: Project) -> dict[int, float]:
    """Return the mAP in training by iteration, or nothing if the history is gone or spoilt."""
    with suppress(FileError, KeyError, ValueError, TypeError, csv.Error):
        rows = csv.DictReader(
            text for _, text in read_lines(project.run_file("history.csv"), LARGEST_LIST_FILE)
        )
        return {int(row["iteration"]): float(row["map"]) for row in rows if row["map"]}
    return {}
