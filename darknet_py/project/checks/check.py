"""The public ``check``, which makes training's checks, decodes every image and measures the boxes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from darknet_py.dataset.augment import Augmenter, truth_rows
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import looks_whole, read_image, write_image
from darknet_py.dataset.loader import Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import ArgumentError, DarknetError, FileError
from darknet_py.evaluation.marking import as_jpeg
from darknet_py.formats.outputs import DRAWING, check_replaceable
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.inference.drawing import draw_detections
from darknet_py.inference.results import Box, Detection
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.budget import Need
from darknet_py.project.checks.result import CheckResult
from darknet_py.project.checks.statistics import (
    count_classes,
    measure_boxes,
    warn_of_weak_labels,
)
from darknet_py.runtime.devices import open_backend
from darknet_py.system.display import Picture
from darknet_py.system.progress import tracked
from darknet_py.training.job import Preflight, prepare
from darknet_py.training.labels import TEST_FAULTS
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)
_COLUMNS, _ROWS = 4, 3
_LONGER_SIDE = 480  # Of each image, whatever the input's size: names stay legible, and the sheet small.
_GAP = 6


def check(
    cfg: PathLike,
    data: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    clear: bool = False,
    skip_bad: bool = False,
    backup: PathLike | None = None,
    iterations: int | None = None,
    sheet: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> CheckResult:
    """Find everything that would stop ``train`` with these arguments, and describe the boxes.

    What is wrong with the files is returned in ``problems``, and not raised. ``sheet`` is a .jpg or .png
    file for twelve augmented samples.
    """
    if path := optional_path("sheet", sheet):
        if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise ArgumentError(f"--sheet takes a .jpg or .png file, not {sheet}.")
        check_replaceable(path, DRAWING, "Move it, or give --sheet another file.")
    try:
        settings = Settings.of(
            cfg=as_path("cfg", cfg),
            data=optional_path("data", data),
            weights=optional_path("weights", weights),
            clear=clear,
            skip_bad=skip_bad,
            backup=optional_path("backup", backup),
            iterations=iterations,
            device=device,
            precision=precision,
        )
    except FileError as error:  # A project that is too damaged to tell its files.
        return CheckResult(problems=[str(error)])
    return _checked(replace(settings, map=True, given=frozenset()), path)


def _checked(settings: Settings, sheet: Path | None) -> CheckResult:
    preflight = Preflight(with_test=True)
    findings = preflight.findings
    with _logged_warnings() as warnings:
        try:
            prepare(settings, preflight)
        except DarknetError as error:
            findings.problems = findings.problems or [error]
        # Lists may reach one file by different paths.
        dataset = preflight.dataset or Dataset(settings.data, "")
        files = {each.image: each.image.resolve() for each in dataset.samples}
        damaged = _decode_all(dataset, files, settings.skip_bad, findings)
        dataset.samples = [each for each in dataset.samples if files[each.image] not in damaged]
        train, valid, test = ({files[each.image]: each for each in dataset.split(name)} for name in SPLITS)
        in_both, tested = (
            [str(s.image) for file, s in each.items() if file in train] for each in (valid, test)
        )
        for name, effect, images in (
            ("validation", "train --map does not score", in_both),
            ("test", "flatter the mAP", tested),
        ):
            for image in images:
                findings.warn(f"Images in both the training and the {name} list, which {effect}", image)
        if train and not valid and not findings.problems:
            log.warning("%s has no valid list, so train --map has nothing to score.", settings.data)
        classes = count_classes(
            dataset.classes.names, *(list(each.values()) for each in (train, valid, test))
        )
        sizes = measure_boxes(preflight.architecture, list(train.values()))
        kept = preflight.architecture.net.kept_classes if preflight.architecture else ()
        learnt = [each for class_id, each in enumerate(classes) if class_id not in kept]
        warn_of_weak_labels(learnt, sizes, findings)
        findings.log_warnings()
        pictures = _sheet(preflight.architecture, dataset, settings.seed, sheet)
    distinct = (train | valid | test).values()
    result = CheckResult(
        images=len(distinct),
        boxes=sum(len(sample.boxes) for sample in distinct),
        train_images=len(train),
        valid_images=len(valid),
        test_images=len(test),
        background_images=sum(not len(sample.boxes) for sample in distinct),
        in_both_lists=in_both,
        in_train_and_test=tested,
        classes=classes,
        box_sizes=sizes,
        sheet=str(sheet) if sheet and pictures else None,
        warnings=warnings,
        problems=findings.lines(),
    )
    return result.illustrated(partial(list, pictures))


def _decode_all(dataset: Dataset, files: dict[Path, Path], skip_bad: bool, findings: Findings) -> set[Path]:
    """Return the damaged image files. Training's own check reads only the start and the end of each."""

    def fault(image: Path) -> str | None:
        try:
            if looks_whole(image):
                read_image(image)
        except FileError as error:
            return error.problem
        return None

    images = list({file: image for image, file in files.items()}.values())
    damaged, needed = set(), {files[each.image] for each in dataset.samples if each.splits != {"test"}}
    for image, problem in zip(tracked("Decoding", images), on_threads(fault, images), strict=True):
        if problem:
            damaged.add(files[image])
            if files[image] not in needed:
                findings.warn(TEST_FAULTS, FileError(image, problem))
            elif skip_bad:
                findings.warn("Images that are damaged inside, which training passes over", image)
            else:
                findings.problems.append(FileError(image, problem))
    return damaged


def _sheet(
    architecture: Architecture | None, dataset: Dataset, seed: int, path: Path | None
) -> list[Picture]:
    """Draw the sheet, and save it if there is a path. Training needs none, so a failure is only a warning."""
    if not architecture or not (train := dataset.split("train")):
        return []
    try:
        pixels = draw_sheet(architecture, train, dataset.classes.names, seed)
        if path:
            write_image(path, pixels)
    except DarknetError as error:
        log.warning("No sheet of samples was saved. %s", error)
        return []
    return [Picture(as_jpeg(pixels), "Samples as training sees them")]


@contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    messages: list[str] = []

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger, keeper = logging.getLogger("darknet_py"), Keeper(logging.WARNING)
    logger.addHandler(keeper)
    try:
        yield messages
    finally:
        logger.removeHandler(keeper)


def draw_sheet(
    architecture: Architecture, samples: Sequence[Sample], names: Sequence[str], seed: int
) -> np.ndarray:
    """Return an RGB sheet of images with their boxes, from the loader that training uses."""
    net = architecture.net
    scale = _LONGER_SIDE / max(net.width, net.height)
    width, height = (max(round(side * scale), 32) for side in (net.width, net.height))
    net = replace(net, width=width, height=height, batch=_ROWS * _COLUMNS, subdivisions=1)
    rows = 0 if architecture.states_max else truth_rows(samples, net)
    augmenter = Augmenter(samples, architecture.head, MultiScale(net, 0, seed), rows)
    backend = open_backend("cpu")
    (batch,) = Loader(augmenter, backend, Need()).batches([1])
    sheet = np.full((_ROWS * (height + _GAP) + _GAP, _COLUMNS * (width + _GAP) + _GAP, 3), 255, np.uint8)
    for index, (pixels, truth) in enumerate(zip(backend.render(batch.images), batch.truth, strict=True)):
        boxes = truth[truth.any(1)]
        labels = [
            Detection(int(kind), names[int(kind)], 1.0, Box(x - w / 2, y - h / 2, w, h))
            for kind, x, y, w, h in (boxes * (1, width, height, width, height)).tolist()
        ]
        row, column = divmod(index, _COLUMNS)
        top, left = _GAP + row * (height + _GAP), _GAP + column * (width + _GAP)
        sheet[top : top + height, left : left + width] = draw_detections(pixels, labels, scores=False)
    return sheet
