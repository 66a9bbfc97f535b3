"""Everything that is read and checked before the first iteration. Nothing here writes a file."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np

from darknet_py.architecture import Architecture
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample, read_class_names, read_samples
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.evaluate import read_difficult
from darknet_py.formats.data import DataFile, read_data
from darknet_py.model import Model
from darknet_py.net_options import NetOptions
from darknet_py.training.backup import Backup
from darknet_py.training.events import Callback, Progress
from darknet_py.training.timetable import Timetable, read_timetable

log = logging.getLogger(__name__)

_LARGEST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What was asked for. See ``train``; the last three are Darknet's flags for the mAP."""

    cfg: Path
    data: Path
    weights: Path | None = None
    seed: int = 0
    clear: bool = False
    map: bool = False
    save_every: int | None = None
    backup: Path | None = None
    iterations: int | None = None
    skip_bad: bool = False
    device: str = "auto"
    precision: str = "auto"
    map_epochs: int = 4
    iou_thresh: float = 0.5
    thresh: float = 0.25

    def __post_init__(self) -> None:
        for name, least in ("seed", 0), ("save_every", 1), ("iterations", 1), ("map_epochs", 0):
            value = getattr(self, name)
            optional = value is None and name in ("save_every", "iterations")
            if not optional and not (isinstance(value, Integral) and least <= int(value) <= _LARGEST):
                raise DarknetError(
                    f"{name} must be a whole number from {least} to {_LARGEST}, not {value!r}."
                )


@dataclass(frozen=True)
class Job:
    settings: Settings
    model: Model
    names: list[str]
    train: list[Sample]
    valid: list[Sample]  # Empty unless the mAP is wanted.
    difficult: list[np.ndarray] | None
    scales: MultiScale
    timetable: Timetable
    backup: Backup
    resumed: bool  # It starts from a checkpoint in its own backup folder.


def prepare(settings: Settings, notify: Callback) -> Job:
    """Raises all the problems that it can find as one error."""
    findings = Findings()
    architecture = data = None
    with findings.gathering():
        architecture = _load_architecture(settings)
    with findings.gathering():
        data = read_data(settings.data)
    if architecture is None or data is None:
        raise findings.error()

    scales = MultiScale(architecture.net, architecture.head.random, settings.seed)
    _check_cfg(architecture, scales, findings)
    names = _class_names(architecture, data, findings)
    train, valid = _read_lists(settings, architecture, data, names, findings, notify)
    difficult = None
    if valid and not findings.problems:
        _warn_of_absent_classes(valid, names, findings)
        with findings.gathering():
            difficult = read_difficult(data, len(valid), architecture.head.classes)
    with findings.gathering():
        map_images = settings.map_epochs * len(train) if settings.map else None
        timetable = read_timetable(architecture.net, data, settings.save_every, map_images)
    folder = data.folder_of("backup", "backup") if settings.backup is None else settings.backup
    backup = Backup.for_cfg(folder, architecture.path)
    resumed = False
    with findings.gathering():
        backup.check()
        resumed = settings.weights is not None and not settings.clear and backup.holds(settings.weights)
    with findings.gathering():
        model = _load_model(settings, architecture, resumed)
    findings.report()
    return Job(settings, model, names, train, valid, difficult, scales, timetable, backup, resumed)


def _rescheduled(net: NetOptions, iterations: int) -> NetOptions:
    """The same schedule over another number of iterations."""
    factor = iterations / net.max_batches if net.max_batches else 1
    steps = tuple(round(step * factor) for step in net.steps)
    return replace(net, max_batches=iterations, burn_in=round(net.burn_in * factor), steps=steps)


def _load_architecture(settings: Settings) -> Architecture:
    architecture = Architecture.load(settings.cfg)
    _ = architecture.head  # Refuses a network that detects nothing.
    if settings.iterations is None:
        return architecture
    return replace(architecture, net=_rescheduled(architecture.net, settings.iterations))


def _check_cfg(architecture: Architecture, scales: MultiScale, findings: Findings) -> None:
    net, error = architecture.net, architecture.net_section.error
    with findings.gathering():
        architecture.check_trainable()
    if net.channels not in (1, 3, 4):
        findings.problems.append(error("channels", "does not fit images, which have 1, 3 or 4 channels."))
    if net.batch == 1:
        fix = "In [net], set batch=64 and subdivisions=16, or others that suit the memory."
        findings.problems.append(error("batch", f"is 1, as in a cfg left in its form for testing. {fix}"))
    elif net.images_per_iteration < net.batch:
        used = f"so each iteration uses {net.images_per_iteration} images"
        log.warning("%s", error("batch", f"does not divide by subdivisions={net.subdivisions}, {used}."))
    if net.max_batches == 0:
        fix = "Set it to the number of iterations, such as 2000 for each class, or use --iterations."
        findings.problems.append(error("max_batches", f"leaves nothing to train. {fix}"))
    elif net.burn_in >= net.max_batches:
        effect = "so the learning rate never reaches its value. Lower it to a tenth of the run or less"
        log.warning("%s", error("burn_in", f"lasts all {net.max_batches} iterations, {effect}."))
    if net.cutmix or net.mixup in (2, 4):
        key = "cutmix" if net.cutmix else "mixup"
        log.warning(
            "%s", error(key, "asks for CutMix, which is for classifiers. As in Darknet, it is not used.")
        )
    for width, height, _ in scales.all_shapes() if scales.random else ():
        try:
            architecture.resized(width, height)
        except DarknetError:
            problem = f"lets random= pick {width}x{height}, a size that this network cannot take."
            fix = "Set resize_step to the network's largest stride, such as 64."
            findings.problems.append(error("resize_step", f"{problem} {fix}"))
            break


def _class_names(architecture: Architecture, data: DataFile, findings: Findings) -> list[str]:
    """Training needs no names, so the ids stand in if the .data file gives none."""
    classes = architecture.head.classes
    with findings.gathering():
        if data.has("names"):
            return read_class_names(data, classes, architecture.path)
        if data.integer("classes", classes) != classes:
            raise data.error(
                "classes", f"disagrees with classes={classes} in {architecture.path}. Make them the same."
            )
    return [str(class_id) for class_id in range(classes)]


def _read_lists(
    settings: Settings,
    architecture: Architecture,
    data: DataFile,
    names: list[str],
    findings: Findings,
    notify: Callback,
) -> tuple[list[Sample], list[Sample]]:
    read = partial(
        read_samples,
        classes=architecture.head.classes,
        names=names if data.has("names") and not findings.problems else (),
        folders=[data.path.parent],
        skip_bad=bool(settings.skip_bad),
        findings=findings,
        progress=lambda done, total: notify(Progress("Checking", done, total)),
    )
    train: list[Sample] = []
    valid: list[Sample] = []
    with findings.gathering():
        train = read(data.path_of("train"))
    most = architecture.head.max
    for sample in train:
        if len(sample.boxes) > most:
            kind = f"Images with more boxes than max={most}, of which only {most} are used at a time"
            findings.warn(
                f"{kind}; raise max= in every detection layer", f"{sample.image} has {len(sample.boxes)}"
            )
    if settings.map and data.has("valid"):
        with findings.gathering():
            valid = read(data.path_of("valid"))
    elif settings.map:
        log.warning("%s has no line valid = PATH, so the mAP is that of the training images.", data.path)
        valid = train
    return train, valid


def _warn_of_absent_classes(valid: list[Sample], names: list[str], findings: Findings) -> None:
    present = {int(class_id) for sample in valid for class_id in sample.boxes[:, 0]}
    for class_id, name in enumerate(names):
        if class_id not in present:
            findings.warn("Classes with no label in the validation list, each counted as 0 in the mAP", name)


def _load_model(settings: Settings, architecture: Architecture, resumed: bool) -> Model:
    model = Model(architecture, settings.device, settings.precision, settings.seed)
    if (weights := settings.weights) is None:
        return model
    loaded = model.load(weights, partial=True, fresh=not resumed)
    if loaded < len(architecture.nodes):
        # Only these are counted, since a file cannot show how many weightless layers its cut took in.
        filled = [node.index < loaded for node in architecture.nodes if node.parameters]
        log.info("Loaded %d of the %d layers that have weights from %s.", sum(filled), len(filled), weights)
    if settings.clear:
        model.seen = 0
    if model.iteration >= (limit := architecture.net.max_batches) > 0:
        found = f"these weights are at iteration {model.iteration}, and the run ends at {limit}."
        raise FileError(weights, f"{found} Add --clear to count from 0, or raise max_batches.")
    return model
