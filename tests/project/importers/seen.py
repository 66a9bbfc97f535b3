"""What an import gave, in forms that are easy to compare."""

import logging
from dataclasses import replace
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import numpy as np

from darknet_py.dataset.migration import record_of
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.formats.project import Project
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.record import Start, relative_to
from darknet_py.project.assembly import assemble
from darknet_py.project.assembly.folder import check_way, move_in, staging


def in_pixels(boxes, size):
    centres, halves = boxes[:, 1:3] * size, boxes[:, 3:] * size / 2
    return np.hstack([centres - halves, centres + halves])


def boxes_of(result, stem):
    """Each as its name and corners."""
    (found,) = {
        each.image: each for split in result.splits.values() for each in split if each.image.stem == stem
    }.values()
    corners = in_pixels(found.boxes.astype(float), np.array(found.size)).round(2).tolist()
    return [(result.names[int(row[0])], *box) for row, box in zip(found.boxes, corners, strict=True)]


def stems(result):
    return {split: [each.image.stem for each in pictures] for split, pictures in result.splits.items()}


def noted(result, words):
    (note,) = (note for note in result.notes[1:] if words in note.partition(": ")[0])
    return note


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_dataset(source, out, earlier=None, **options):
    """What ``init`` does with datasets, without a model. ``notes`` has all that it says."""
    project, said, level = Project(out), BufferingHandler(10**6), assemble.log.level
    start = Start(None, earlier and relative_to(out, earlier), Provenance())
    assemble.log.addHandler(said)
    assemble.log.setLevel(logging.INFO)
    try:
        with staging(project) as stage:
            sources, old = source if isinstance(source, list) else [source], record_of(project)
            dataset, record = assemble.assemble(
                sources, project, old, stage, start, earlier=earlier and Project(earlier), **options
            )
            check_way(project, old, record)
            move_in(project, old, record)
    finally:
        assemble.log.removeHandler(said)
        assemble.log.setLevel(level)
    copies = [
        replace(sample, image=out / image.file, boxes=sample.boxes.astype(float).round(7).astype(np.float32))
        for sample, image in zip(dataset.samples, record.images, strict=True)
    ]
    splits = {split: [each for each in copies if split in each.splits] for split in SPLITS}
    return SimpleNamespace(
        data=project.data,
        names=dataset.classes.names,
        splits={split: samples for split, samples in splits.items() if samples},
        notes=[each.getMessage() for each in said.buffer],
    )
