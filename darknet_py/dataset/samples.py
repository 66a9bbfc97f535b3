"""From a .data file's names and lists to checked images with their boxes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import image_size, read_image
from darknet_py.errors import FileError
from darknet_py.formats.data import DataFile
from darknet_py.formats.labels import label_paths, read_labels
from darknet_py.formats.lists import CVAT_PREFIX, Listed, Locator, existing_file, read_list
from darknet_py.formats.names import read_names
from darknet_py.limits import MOST_CHANNELS
from darknet_py.threads import available_cores

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    boxes: np.ndarray  # float32 (n, 5), unfiltered: class, then centre and size as fractions of the image.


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
    findings: Findings | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> list[Sample]:
    """Every image of the list, in order, with its boxes. ``progress`` gets the count done and the total.

    Images are also sought from ``folders``, such as the .data file's. ``names`` are compared with any
    classes.txt among the labels. Warnings are logged and problems raised, unless ``findings`` is given.
    ``skip_bad`` is None for a command that has no such flag to suggest.
    """
    list_file = Path(list_file)
    found = Findings() if findings is None else findings
    entries = read_list(list_file, folders)
    images = _usable_images(list_file, entries, skip_bad, found, progress)
    problems_before = len(found.problems)
    samples = _with_labels(images, classes, names, found)
    if not entries:
        found.problems.append(
            FileError(list_file, "this list is empty. Write one image's path on each line.")
        )
    elif not images and skip_bad:
        found.problems.append(FileError(list_file, "none of the images in this list can be read."))
    elif images and len(found.problems) == problems_before and not any(len(each.boxes) for each in samples):
        sought = " or ".join(map(str, label_paths(images[0])))
        problem = f"no image in this list has a box. The labels of {images[0]} were sought in {sought}."
        found.problems.append(FileError(list_file, problem))
    if findings is None:
        found.report()
    return samples


def _usable_images(
    list_file: Path,
    entries: list[Listed],
    skip_bad: bool | None,
    findings: Findings,
    progress: Callable[[int, int], object] | None,
) -> list[Path]:
    images = []
    pool = ThreadPoolExecutor(min(available_cores(), 8))
    try:
        for done, (entry, fault) in enumerate(zip(entries, pool.map(_fault, entries), strict=True), 1):
            if entry.found and not fault:
                images.append(entry.found.path)
                if entry.found.without_prefix:
                    kind = (
                        f"Images found only without the {CVAT_PREFIX}/ that their paths start with, and used"
                    )
                    findings.warn(kind, f"{list_file}:{entry.line}")
            elif skip_bad:
                findings.warn("Bad images, left out", FileError(list_file, fault, entry.line))
            else:
                hint = "" if skip_bad is None else " Or use --skip-bad."
                findings.problems.append(FileError(list_file, fault + hint, entry.line))
            if progress:
                progress(done, len(entries))
    finally:
        pool.shutdown(cancel_futures=True)
    return images


def _fault(entry: Listed) -> str:
    """Why the listed image cannot be used; empty if it can."""
    if entry.found is None:
        fix = "Correct or remove the line."
        return f"{entry.text[:300]} is not a file in the current folder or beside this list. {fix}"
    try:
        # Decoding every photograph of a large set takes minutes, and a JPEG with its end is not cut.
        if _is_whole_jpeg(entry.found.path):
            image_size(entry.found.path)
        else:
            read_image(entry.found.path, 3)
    except FileError as error:
        return str(error)
    return ""


def _is_whole_jpeg(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(2)
        file.seek(-2, os.SEEK_END)
        return (start, file.read(2)) == (_JPEG_START, _JPEG_END)
    return False


def _with_labels(images: list[Path], classes: int, names: Sequence[str], findings: Findings) -> list[Sample]:
    locator = Locator()
    samples = []
    label_folders: dict[Path, None] = {}
    for image in images:
        boxes = np.zeros((0, 5), np.float32)
        if path := _label_file(image, locator):
            label_folders[path.parent] = None
            with findings.gathering():
                boxes, oddities, problems = read_labels(path, classes)
                findings.problems += problems
                for oddity, line in oddities:
                    findings.warn(oddity.value, f"{path}:{line}")
        else:
            findings.warn("Images with no label file, treated as background", image)
        samples.append(Sample(image, boxes))
    for folder in label_folders if names else ():
        _compare_class_list(folder / "classes.txt", names, findings)
    return samples


def _label_file(image: Path, locator: Locator) -> Path | None:
    # The parallel folder may be above the current one, where only the absolute path shows it.
    places = label_paths(image) + label_paths(image.absolute())
    found = (exists(place) for exists in (existing_file, locator.ignoring_case) for place in places)
    return next(filter(None, found), None)


def _compare_class_list(path: Path, names: Sequence[str], findings: Findings) -> None:
    """labelImg leaves the classes that its ids stand for beside the labels."""
    with suppress(FileError):
        theirs = read_names(path)
        if any(a.casefold() != b.casefold() for a, b in zip(theirs, names, strict=False)):
            kind = "Class lists among the labels whose order differs from the names file, which is used"
            findings.warn(kind, path)
