"""Carries the labels that were mended in a project's own copies into a new project.

The record has a key for each box that ``init`` wrote. So a mend is known box by box, and is applied on top
of whatever the source dataset says by now.
"""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.formats.data import read_data
from darknet_py.formats.labels import read_labels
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
    """For each box, its class and a checksum of its outline, as in ``2:9f3c01aa``."""
    outlines = boxes[:, 1:].astype(float).round(DECIMALS).round(4) + 0.0
    return [
        f"{box[0]:.0f}:{zlib.crc32(each.tobytes()):08x}" for box, each in zip(boxes, outlines, strict=True)
    ]


def _is_changed(project: Project, image: RecordedImage) -> bool:
    """Whether the image's label file has been edited or deleted since ``init`` wrote it."""
    if (path := project / image.label_file).is_file():
        return digest_of(read_bytes(path)) != image.labels
    return (project / image.file).is_file()


def carry_mends(
    dataset: Dataset,
    project: Project,
    record: Record,
    choice: ClassChoice,
    mended: Mended,
    findings: Findings,
) -> None:
    """Apply the project's mends to the dataset's samples of the same images, and note them in ``mended``."""
    images = [
        image
        for image in record.images
        if _is_changed(project, image) or (image.mended and (project / image.file).is_file())
    ]
    if not images:
        return
    classes = ClassList(read_names(read_data(project.data).path_of("names")))
    unchecked = first_unchecked_lines(filter(Path.is_file, (project / image.label_file for image in images)))
    samples = defaultdict(list)
    for sample in dataset.samples:
        samples[sample.digest].append(sample)
    for image in images:
        path = project / image.label_file
        if image.digest not in samples:
            findings.warn("Mended labels of images that are not in the new project, not carried over", path)
            continue
        boxes = _read(path, dataset, classes, choice, findings)
        for sample in samples[image.digest]:
            mended.setdefault(image.digest, set()).update(_apply(sample, image, *boxes))
            sample.checked = path not in unchecked
        findings.warn("Labels that were mended in a project's own copies, carried over", path)


def _read(
    path: Path, dataset: Dataset, classes: ClassList, choice: ClassChoice, findings: Findings
) -> tuple[np.ndarray, list[str]]:
    """A mended file's boxes in the dataset's ids, and their keys in the ids of its own project."""
    boxes = np.zeros((0, 5), np.float32)
    if path.is_file():
        labels = read_labels(path, len(classes))
        boxes = labels.boxes
        findings.problems += labels.problems
    chosen, ids = choice.applied(classes)
    boxes = boxes[np.isin(boxes[:, 0], list(ids))]
    keys, (used, places) = box_keys(boxes), np.unique(boxes[:, 0].astype(int), return_inverse=True)
    names = [chosen.names[ids[each]] for each in used]
    distinct = list(dict.fromkeys(names))
    boxes[:, 0] = add_classes(dataset, ClassList(distinct))[[distinct.index(names[each]) for each in places]]
    return boxes, keys


def _apply(sample: Sample, image: RecordedImage, boxes: np.ndarray, keys: list[str]) -> set[str]:
    """Replace the sample's boxes, and return the outlines that the mend has touched."""
    source = _outlines(box_keys(sample.boxes))
    if image.boxes is None:  # An earlier release kept no keys, so the mended file stands as it is.
        written, touched = source, {*source, *_outlines(keys)}
    else:
        written = _outlines(image.boxes)
        touched = {*_outlines(sorted(set(keys) ^ set(image.boxes))), *image.mended}
    standing, old = ~np.isin(source, list(touched)), np.isin(source, written)
    drawn = boxes[np.isin(_outlines(keys), list(touched))]
    # Where the source has since got a box of its own in the same place, the mend's is taken.
    sample.boxes = np.vstack([sample.boxes[standing & old], filled_in(drawn, sample.boxes[standing & ~old])])
    return touched


def _outlines(keys: list[str]) -> list[str]:
    return [key.partition(":")[2] for key in keys]
