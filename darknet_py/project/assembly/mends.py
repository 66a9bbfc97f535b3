"""Carries the labels that were mended in a project's own copies into a new project.

The record has a key for each box that ``init`` wrote. So a mend is known box by box, and is applied on top
of whatever the source dataset says by now.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES, image_digest
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.labels import read_labels
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.names import read_names
from darknet_py.formats.project import Project
from darknet_py.formats.record import Record, RecordedImage, digest_of
from darknet_py.formats.text import read_bytes
from darknet_py.formats.unchecked import first_unchecked_lines
from darknet_py.project.assembly.choosing import ClassChoice
from darknet_py.project.assembly.joining import add_classes, filled_in

DECIMALS = 7  # All that a float32 holds of a fraction.

Mended = dict[str, set[str]]  # For an image's digest, the outlines that have been drawn, changed or deleted.


def box_keys(boxes: np.ndarray) -> list[str]:
    """Return a key for each box, made of its class and a checksum of its outline, as in ``2:9f3c01aa``."""
    outlines = boxes[:, 1:].astype(float).round(DECIMALS).round(4) + 0.0
    return [
        f"{box[0]:.0f}:{zlib.crc32(each.tobytes()):08x}" for box, each in zip(boxes, outlines, strict=True)
    ]


def carry_mends(
    dataset: Dataset, records: Mapping[Project, Record], choice: ClassChoice, findings: Findings
) -> Mended:
    """Apply the projects' mends to the dataset's samples of the same images, in the order they were saved."""
    for project, record in records.items():
        _carry_checks(dataset, project, record)
    samples, mended = defaultdict(list), Mended()
    for sample in dataset.samples:
        samples[sample.digest].append(sample)
    mends = [(project, image) for project in records for image in records[project].images]
    mends = sorted((each for each in mends if _is_mended(*each)), key=lambda each: _saved_at(*each))
    paths = [project / image.label_file for project, image in mends]
    unchecked, classes_in = first_unchecked_lines(filter(Path.is_file, paths)), cache(_classes_in)
    for (project, image), path in zip(mends, paths, strict=True):
        if image.digest not in samples:
            findings.warn("Mended labels of images that are not in the new project, not carried over", path)
            continue
        classes = classes_in(project, path.parent)
        boxes, touched = _read(path, image, dataset, classes, choice, findings)
        for sample in samples[image.digest]:
            outlines = _apply(sample, image, boxes, touched, checked=path not in unchecked)
            mended.setdefault(image.digest, set()).update(outlines)
        findings.warn("Labels that were mended in a project's own copies, carried over", path)
    for path in (path for project in records for path in _added_images(project, records[project])):
        with suppress(FileError):
            if image_digest(path) not in samples:
                findings.warn(
                    "Images added to a project's own copies, but in no dataset here, left out", path
                )
    return mended


def _added_images(project: Project, record: Record) -> list[Path]:
    """The images among the project's copies that ``init`` did not put there."""
    own = {project / image.file for image in record.images}
    files = (path for folder in {path.parent for path in own} for path in folder.glob("*"))
    return sorted(path for path in files if path.suffix.lower() in SUFFIXES and path not in own)


def _is_mended(project: Project, image: RecordedImage) -> bool:
    """Whether the image's labels were edited or deleted, in this project or in one that it came from."""
    if (path := project / image.label_file).is_file():
        return bool(image.mended) or digest_of(read_bytes(path)) != image.labels
    return (project / image.file).is_file()


def _saved_at(project: Project, image: RecordedImage) -> float:
    """When the label file was written. For one that was deleted, only its folder can tell."""
    path = project / image.label_file
    return (path if path.is_file() else path.parent).stat().st_mtime


def _classes_in(project: Project, folder: Path) -> ClassList:
    """The project's classes, and any that a labelling program has added in a list of its own."""
    names = read_data(project.data).path_of("names")
    classes = ClassList(read_names(names))
    if not (path := folder / "classes.txt").is_file() or not path.stat().st_size:
        return classes
    if not (theirs := ClassList(read_names(path))).agrees_with(classes):
        problem = f"its classes differ from those in {names}, so the mended labels' ids have no one meaning."
        raise FileError(path, f"{problem} Give those labels the project's ids, and remove this list.")
    return ClassList(classes.names + theirs.names[len(classes) :])


def _carry_checks(dataset: Dataset, project: Project, record: Record) -> None:
    """A model's boxes stay checked if a person has found these very boxes right in the project."""
    copies = {image.digest: project / image.label_file for image in record.images}
    waiting = [
        (sample, path)
        for sample in dataset.samples
        if not sample.checked and (path := copies.get(sample.digest)) and path.is_file()
    ]
    unchecked = first_unchecked_lines(path for _, path in waiting)
    for sample, path in waiting:
        if path not in unchecked:
            theirs = box_keys(read_labels(path, MOST_CHANNELS).boxes)
            sample.checked = sorted(_outlines(theirs)) == sorted(_outlines(box_keys(sample.boxes)))


def _read(
    path: Path,
    image: RecordedImage,
    dataset: Dataset,
    classes: ClassList,
    choice: ClassChoice,
    findings: Findings,
) -> tuple[np.ndarray, set[str]]:
    """Return a mended file's boxes in the dataset's ids, and the outlines that mends have touched.

    Classes that the new project does not keep are in neither, since a later project may want them again.
    """
    boxes = np.zeros((0, 5), np.float32)
    if path.is_file():
        labels = read_labels(path, len(classes))
        boxes = labels.boxes
        findings.problems += labels.problems
    chosen, ids = choice.applied(classes)
    boxes = boxes[np.isin(boxes[:, 0], list(ids))]
    written = {key for key in image.boxes or () if int(key.partition(":")[0]) in ids}
    touched = {*_outlines(written ^ set(box_keys(boxes))), *image.mended}
    names = [chosen.names[ids[int(each)]] for each in boxes[:, 0]]
    used = list(dict.fromkeys(names))
    boxes[:, 0] = add_classes(dataset, ClassList(used))[[used.index(name) for name in names]]
    return boxes, touched


def _apply(
    sample: Sample, image: RecordedImage, boxes: np.ndarray, touched: set[str], checked: bool
) -> set[str]:
    """Replace the sample's boxes, and return the outlines that the mend has touched."""
    source = _outlines(box_keys(sample.boxes))
    if image.boxes is None:  # An earlier release kept no keys, so the mended file stands as it is.
        touched = touched | set(source)
    standing, old = ~np.isin(source, list(touched)), np.isin(source, _outlines(image.boxes or ()))
    drawn, newer = boxes[np.isin(_outlines(box_keys(boxes)), list(touched))], sample.boxes[standing & ~old]
    # Where the source has since got a box in the same place, the mend's is taken, unless it is a model's.
    merged = filled_in(drawn, newer) if checked or not sample.checked else filled_in(newer, drawn)
    sample.boxes = np.vstack([sample.boxes[standing & old], merged])
    sample.checked = checked and (sample.checked or len(merged) == len(drawn))
    return touched


def _outlines(keys: Iterable[str]) -> list[str]:
    return [key.partition(":")[2] for key in keys]
