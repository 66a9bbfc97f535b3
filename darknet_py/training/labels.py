"""Reads a .data file's lists for a run, and keeps what it has read even if there are problems."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.lists import read_data_file, read_split
from darknet_py.errors import FileError
from darknet_py.formats.data import DataFile
from darknet_py.formats.names import read_names
from darknet_py.formats.project import Project
from darknet_py.formats.unchecked import first_unchecked_lines
from darknet_py.layers.architecture import Architecture
from darknet_py.system.commands import command_line
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)

TEST_FAULTS = "Faults in the test list, which training does not read"


def read_for_training(
    data: DataFile, architecture: Architecture | None, settings: Settings, findings: Findings, with_test: bool
) -> Dataset:
    """Read the lists in the .data file's own ids. ``architecture`` is None if the cfg is at fault."""
    model = ClassList.numbered(architecture.head.classes, architecture.path) if architecture else None
    splits = ["train", "valid"] if settings.map and data.has("valid") else ["train"]
    added = _added_classes(data, architecture) if architecture else []
    dataset = read_data_file(data, splits, findings, None if added else model, bool(settings.skip_bad))
    every_class = dataset.classes
    if added:
        log.warning("%s", how_to_learn(Project(data.path.parent), added))
        dataset = dataset.in_classes(replace(every_class, names=every_class.names[: -len(added)]))
    _tell_of_unchecked(dataset)
    if settings.map and data.as_darknet and not data.has("valid"):
        log.warning("%s has no line valid = PATH, so the mAP is that of the training images.", data.path)
        for sample in dataset.samples:
            sample.splits.add("valid")
    if architecture and (data.as_darknet or architecture.states_max):
        _warn_of_crowded_images(dataset, architecture.head.max, findings)
    if not (findings.problems or settings.labelled_only):
        _warn_of_absent_classes(dataset, findings)
    if with_test and data.has("test"):
        # Training never opens this list, so nothing in it is a problem that would stop a run.
        apart = Findings(warnings=findings.warnings)
        with apart.gathering():
            dataset.samples += (
                replace(dataset, classes=every_class, samples=read_split(data, "test", every_class, apart))
                .in_classes(dataset.classes)
                .samples
            )
        for line in apart.lines():
            findings.warn(TEST_FAULTS, line)
    return dataset


def how_to_learn(project: Project, added: list[str]) -> str:
    """Say what becomes of classes that were added to a project, and which command makes room for them."""
    folder = project.folder.resolve()
    folder = Path(folder.name) if folder.parent == Path.cwd() else folder
    earlier: list[str | Path] = []
    with suppress(FileError):
        project.trained_weights()
        earlier = ["--from", folder]
    command = command_line("init", folder, *earlier, "--out", folder.with_name(f"{folder.name}-2"))
    problem = f"This project's network has no room for {some_of(added)}, so train leaves those boxes out."
    return f"{problem} For a project that learns them, run:\n{command}"


def _added_classes(data: DataFile, architecture: Architecture) -> list[str]:
    """Return the classes that a project's dataset has gained since its network was made."""
    project, own = Project.owning(data.path), architecture.path.with_suffix(".names")
    if not (project and project.made_by_init and own.is_file() and data.has("names")):
        return []
    names, count = read_names(data.path_of("names")), architecture.head.classes
    return names[count:] if names[:count] == read_names(own, count) else []


def _tell_of_unchecked(dataset: Dataset) -> None:
    files = {sample.label_file for sample in dataset.samples if sample.label_file}
    if count := len(first_unchecked_lines(files)):
        total = len({sample.image for sample in dataset.samples})
        log.info("Images with a model's boxes that nobody has checked: %d of %d.", count, total)


def in_model_ids(dataset: Dataset, architecture: Architecture) -> tuple[Dataset, Dataset]:
    """Return the dataset as the network learns it, and as it is scored.

    Detection takes the names in the file beside the cfg, so the network must learn that file's ids. A class
    that the file lacks is learnt under its own id, but is not scored, just as ``map`` does not score it.
    """
    path, ours = architecture.path.with_suffix(".names"), dataset.classes
    model = ClassList(read_names(path, len(ours)) if path.is_file() else [], [path])
    model.kept = architecture.net.kept_classes
    if len(model) != len(ours) or not (ours.named and model.named and (shared := ours.ids_in(model))):
        return dataset, dataset
    ids = {class_id: shared.get(class_id, class_id) for class_id in range(len(ours))}
    if len(set(ids.values())) < len(ids):
        problem = f"only some of these names are the model's ({some_of(model)}), and in another order."
        raise FileError(ours.files[0], f"{problem} Give each class the name that the model has for it.")
    scored = replace(dataset, samples=dataset.split("valid"))
    if ours.reorders(model):
        dataset = replace(dataset, classes=model, samples=[each.renumbered(ids) for each in dataset.samples])
    return dataset, scored.for_model(model) if scored.samples else dataset


def _warn_of_crowded_images(dataset: Dataset, most: int, findings: Findings) -> None:
    kind = f"Images with more boxes than max={most}, of which only {most} are used at a time"
    for sample in dataset.split("train"):
        if len(sample.boxes) > most:
            place = f"{sample.image} has {len(sample.boxes)}"
            findings.warn(f"{kind}; raise max= in every detection layer", place)


def _warn_of_absent_classes(dataset: Dataset, findings: Findings) -> None:
    valid = dataset.split("valid")
    present = {int(class_id) for sample in valid for class_id in sample.boxes[:, 0]}
    for class_id, name in enumerate(dataset.classes):
        if valid and class_id not in present:
            findings.warn("Classes with no label in the validation list, each counted as 0 in the mAP", name)
