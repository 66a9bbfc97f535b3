"""What an import gave, in forms that are easy to compare."""

import numpy as np

from darknet_py.project.importers.project import importing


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


def write_dataset(source, *arguments, **options):
    with importing(source if isinstance(source, list) else [source], *arguments, **options) as dataset:
        return dataset
