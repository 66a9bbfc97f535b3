"""From a .data file's names and lists to checked images with their boxes."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import check_image
from darknet_py.errors import FileError
from darknet_py.formats.data import DataFile
from darknet_py.formats.labels import LabelReader, label_paths
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.lists import WITHOUT_PREFIX, Found, ImageList, Locator, existing_file
from darknet_py.formats.names import read_names
from darknet_py.formats.text import Line, read_bytes
from darknet_py.system.progress import tracked
from darknet_py.system.threads import available_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_Checked = tuple[Found, tuple[int, int]] | FileError

CHECKING = "Checking"  # The name of its progress.
_AT_A_TIME = 256
_NO_BOXES = np.zeros((0, 5), np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """One image of a list, with its boxes."""

    image: Path
    size: tuple[int, int]  # Width and height, upright.
    boxes: np.ndarray  # float32 (n, 5), unfiltered: class, then centre and size as fractions of the image.
    difficult: np.ndarray | None = None  # Likewise. They count neither for nor against a detector.


def declared_classes(data: DataFile) -> int:
    """The number of classes where there is no cfg to ask; 0 if the .data file does not tell."""
    classes = data.integer("classes", 0)
    if classes > MOST_CHANNELS:
        raise data.error("classes", f"is past the limit of {MOST_CHANNELS:,}.")
    return classes or (len(read_names(data.path_of("names"))) if data.has("names") else 0)


def read_class_names(data: DataFile, classes: int, cfg_path: Path) -> list[str]:
    """The names, once their count agrees with the cfg's ``classes`` and the .data file's."""
    names_path = data.path_of("names")
    names = read_names(names_path)
    declared = data.integer("classes", classes)
    if not len(names) == declared == classes:
        counts = [f"{names_path} has {len(names)} names", f"{cfg_path} has classes={classes}"]
        if data.has("classes"):
            counts.append(f"{data.path} has classes = {declared}")
        raise FileError(names_path, f"the class counts disagree: {', '.join(counts)}. Make them the same.")
    return names


def read_samples(
    list_file: str | Path,
    classes: int,
    *,
    names: Sequence[str] = (),
    folders: Sequence[Path] = (),
    skip_bad: bool | None = None,
    as_darknet: bool = False,
    findings: Findings | None = None,
) -> list[Sample]:
    """Every image of the list, in order, with its boxes.

    Images are also sought from ``folders``, such as the .data file's. ``names`` are compared with any
    classes.txt among the labels. Warnings are logged and problems raised, unless ``findings`` is given.
    ``skip_bad`` is None for a command that has no such flag to suggest.
    """
    listed = ImageList(Path(list_file), folders, as_darknet)
    found = Findings() if findings is None else findings
    labels, samples = _LabelFinder(classes, found, as_darknet), []
    for line, image in tracked(CHECKING, _checked(listed), len(listed.lines)):
        if not isinstance(image, FileError):
            file, size = image
            samples.append(Sample(file.path, size, labels.boxes_of(file.path)))
            if file.without_prefix:
                found.warn(WITHOUT_PREFIX, f"{listed.path}:{line.number}")
        elif skip_bad:
            found.warn("Bad images, left out", image)
        else:
            hint = "" if skip_bad is None else " Or use --skip-bad."
            found.problems.append(FileError(image.path, image.problem + hint, image.line))
    found.problems += labels.problems + labels.reader.doubts()
    for folder in labels.folders if names else ():
        _compare_class_list(folder / "classes.txt", names, found, as_darknet)
    if not samples and skip_bad:
        found.problems.append(FileError(listed.path, "none of the images in this list can be read."))
    elif samples and not labels.problems and not any(len(each.boxes) for each in samples):
        found.problems.append(_no_boxes(listed.path, samples[0].image))
    if findings is None:
        found.report()
    return samples


def _checked(listed: ImageList) -> Iterator[tuple[Line, _Checked]]:
    """Each line with its image and its size, or with why that cannot be used."""

    def check(line: Line) -> tuple[Line, _Checked]:
        try:
            found = listed.find(line)
        except FileError as error:
            return line, error.with_traceback(None)
        try:
            return line, (found, check_image(found.path))
        except FileError as error:
            return line, FileError(listed.path, str(error), line.number)

    return on_threads(check, listed.lines)


def on_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """As ``map``, a few hundred at a time, since a future for each of a million items takes gigabytes."""
    pool = ThreadPoolExecutor(min(available_cores(), 8))
    try:
        for start in range(0, len(items), _AT_A_TIME):
            yield from pool.map(function, items[start : start + _AT_A_TIME])
    finally:
        pool.shutdown(cancel_futures=True)


class _LabelFinder:
    """Finds and reads each image's label file, and notes what is wrong."""

    def __init__(self, classes: int, findings: Findings, as_darknet: bool) -> None:
        self.problems: list[FileError] = []
        self.folders: dict[Path, None] = {}
        self.reader, self._as_darknet = LabelReader(classes, as_darknet), as_darknet
        self._findings, self._locator = findings, Locator()
        self._owners: dict[Path, str] = {}  # The name of the first image that each label file was read for.

    def boxes_of(self, image: Path) -> np.ndarray:
        if not (path := label_file(image, self._locator)):
            self._findings.warn("Images with no label file, treated as background", image)
            return _NO_BOXES
        self.folders[path.parent] = None
        if self._owners.setdefault(path, image.name) != image.name:
            self._findings.warn(
                "Label files that serve two images, as for a.jpg and a.png, used for both", path
            )
        try:
            boxes, oddities, problems = self.reader.read(path)
        except FileError as error:
            self.problems.append(error)
            return _NO_BOXES
        self.problems += problems
        for oddity, line in oddities:
            self._findings.warn(oddity.describe(self._as_darknet), f"{path}:{line}")
        return boxes


def _no_boxes(list_file: Path, image: Path) -> FileError:
    places = label_paths(image)
    problem = f"no image in this list has a box. The labels of {image} were sought in "
    problem += f"{' or '.join(map(str, places))}."
    others = (existing_file(place.with_suffix(suffix)) for place in places for suffix in (".xml", ".json"))
    if other := next(filter(None, others), None):
        problem += f" {other} is in another format: export the labels as YOLO text files."
    return FileError(list_file, problem)


def label_file(image: Path, locator: Locator) -> Path | None:
    # The parallel folder may be above the current one, where only the absolute path shows it.
    places = label_paths(image) + label_paths(image.absolute())
    found = (exists(place) for exists in (existing_file, locator.ignoring_case) for place in places)
    return next(filter(None, found), None)


def _compare_class_list(path: Path, names: Sequence[str], findings: Findings, as_darknet: bool) -> None:
    """labelImg leaves the classes that its ids stand for beside the labels."""
    with suppress(FileError):
        theirs = read_names(path)
        ours = [name.casefold() for name in names]
        moved = [name for name, own in zip(theirs, ours, strict=False) if name.casefold() != own]
        if not as_darknet and any(name.casefold() in set(ours) for name in moved[:100]):
            problem = "this list of the labels' classes has the names file's in another order."
            findings.problems.append(FileError(path, f"{problem} Make them the same, or remove this one."))
        elif moved:
            findings.warn("Class lists among the labels that differ from the names file, which is used", path)


def renumbered(sample: Sample, table: Sequence[int]) -> Sample:
    """``table`` has each class's new id, or -1 to leave its boxes out."""

    def changed(boxes: np.ndarray) -> np.ndarray:
        ids = np.array(table, np.float32)[boxes[:, 0].astype(int)]
        return np.column_stack([ids, boxes[:, 1:]])[ids >= 0]

    difficult = None if sample.difficult is None else changed(sample.difficult)
    return Sample(sample.image, sample.size, changed(sample.boxes), difficult)


def in_model_order(
    samples: list[Sample], names: list[str], own: list[str] | None, where: Path
) -> tuple[list[Sample], list[str]]:
    """The samples and the names, renumbered to the ids of a model whose names are ``own``.

    A name that the model lacks is taken for another word for the class with the same id.
    """
    ids = {name.casefold(): class_id for class_id, name in enumerate(own or ())}
    table = [
        class_id
        if own and own[class_id].casefold() == name.casefold()
        else ids.get(name.casefold(), class_id)
        for class_id, name in enumerate(names)
    ]
    if own is None or table == list(range(len(names))):
        return samples, names
    if len(set(table)) < len(table):
        problem = f"only some of these names are the model's ({', '.join(own[:10])}), and in another order."
        raise FileError(where, f"{problem} Give each class the name that the model has for it.")
    return [renumbered(sample, table) for sample in samples], own


def trained_on(samples: Sequence[Sample], train: Sequence[Sample]) -> list[bool]:
    """Whether each sample's image is a training image, or an exact copy of one."""
    by_length = defaultdict(set)
    for each in train:
        by_length[each.size, each.image.stat().st_size].add(each.image)

    @cache
    def digests(key: tuple) -> set[bytes]:
        return {_digest(image) for image in by_length[key]}

    keys = ((each.image, (each.size, each.image.stat().st_size)) for each in samples)
    return [
        key in by_length and (image in by_length[key] or _digest(image) in digests(key))
        for image, key in keys
    ]


def _digest(image: Path) -> bytes:
    return hashlib.sha256(read_bytes(image)).digest()
