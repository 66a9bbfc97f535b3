"""Runs training's check without training, and goes on to decode every image and measure the boxes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import looks_whole, read_image, write_image
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.samples import on_threads
from darknet_py.errors import DarknetError, FileError
from darknet_py.layers.architecture import Architecture
from darknet_py.project.checks.sheet import draw_sheet
from darknet_py.project.checks.statistics import (
    BoxSizes,
    ClassCount,
    count_classes,
    measure_boxes,
    warn_of_doubts,
)
from darknet_py.system.progress import tracked
from darknet_py.training.job import Preflight, prepare
from darknet_py.training.labels import TEST_FAULTS
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audit:
    """What ``check`` found.

    Its fields are those of the JSON. Only images that can be used are counted.
    """

    images: int  # Distinct, over all lists.
    boxes: int  # In those images.
    train_images: int
    valid_images: int
    test_images: int
    background_images: int
    in_both_lists: list[str]  # Training and validation.
    in_train_and_test: list[str]
    classes: list[ClassCount]
    box_sizes: BoxSizes | None  # None without a cfg that can be read, or without a box.
    sheet: str | None
    warnings: list[str]
    problems: list[str]


def audit(settings: Settings, sheet: Path) -> tuple[Audit, DarknetError | None]:
    """The report, and its problems as one error. ``sheet`` is where the augmented samples go."""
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
        warn_of_doubts(classes, sizes, findings)
        findings.log_warnings()
        drawn = _save_sheet(preflight.architecture, dataset, settings.seed, sheet)
    distinct = (train | valid | test).values()
    report = Audit(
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
        sheet=str(sheet) if drawn else None,
        warnings=warnings,
        problems=findings.lines(),
    )
    return report, findings.error() if findings.problems else None


def _decode_all(dataset: Dataset, files: dict[Path, Path], skip_bad: bool, findings: Findings) -> set[Path]:
    """The damaged files among those that training's check only glanced at."""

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


def _save_sheet(architecture: Architecture | None, dataset: Dataset, seed: int, path: Path) -> bool:
    """Whether it was saved. Training needs no sheet, so a failure is only a warning."""
    if not architecture or not (train := dataset.split("train")):
        return False
    try:
        write_image(path, draw_sheet(architecture, train, dataset.classes.names, seed))
    except DarknetError as error:
        log.warning("No sheet of samples was saved. %s", error)
        return False
    return True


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
