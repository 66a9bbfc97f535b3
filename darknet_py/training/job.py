"""Everything that is read and checked before the first iteration. Nothing here writes a file."""

import logging
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np

from darknet_py.architecture import Architecture
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.inspection import Inspection
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.evaluate import read_difficult
from darknet_py.formats.data import read_data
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


def prepare(settings: Settings, notify: Callback, inspection: Inspection | None = None) -> Job:
    """Raises all the problems that it can find as one error. ``inspection`` keeps what was read."""
    inspection = inspection or Inspection()
    findings = inspection.findings
    architecture = data = None
    with findings.gathering():
        architecture = inspection.architecture = _load_architecture(settings)
    if architecture:
        scales = MultiScale(architecture.net, architecture.head.random, settings.seed)
        _check_cfg(architecture, scales, findings)
    with findings.gathering():
        data = read_data(settings.data)
        inspection.read_dataset(
            data, settings.map, settings.skip_bad, lambda *count: notify(Progress("Checking", *count))
        )
    if architecture is None or data is None:
        findings.report()
    assert architecture and data

    names, train, valid = inspection.names, inspection.train, inspection.valid
    difficult = None
    if valid and not findings.problems:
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
