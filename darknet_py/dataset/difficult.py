"""Darknet's ``difficult`` list: boxes that count neither for nor against a detector."""

import logging
from dataclasses import replace

import numpy as np

from darknet_py.dataset.samples import Sample
from darknet_py.errors import raise_all
from darknet_py.formats.data import DataFile
from darknet_py.formats.labels import label_paths, read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.lists import Locator
from darknet_py.formats.lists import as_path as typed_path
from darknet_py.formats.text import read_lines

log = logging.getLogger(__name__)


def with_difficult(samples: list[Sample], data: DataFile, classes: int) -> list[Sample]:
    """The valid list's samples, with the boxes of any ``difficult`` list. Only its label files need exist."""
    if not data.has("difficult"):
        return samples
    path = data.path_of("difficult")
    lines = read_lines(path, LARGEST_LIST_FILE)
    if len(lines) != len(samples):
        counts = f"has {len(lines)} lines, but the valid list has {len(samples)}."
        raise data.error("difficult", f"{counts} They must match line for line.")
    locator = Locator([path.parent, data.path.parent], data.as_darknet)
    boxes, problems, missing = [], [], []
    for number, text in lines:
        places = label_paths(image) if (image := typed_path(text)).name else []
        if found := next(filter(None, (locator.find(str(place)) for place in places)), None):
            labels = read_labels(found.path, classes)
            boxes.append(labels.boxes)
            problems += labels.problems
        else:
            boxes.append(np.zeros((0, 5), np.float32))
            missing.append(number)
    raise_all(problems)
    if missing:
        message = "Lines with no label file, taken to have no difficult box (%d): the first is %s:%d."
        log.warning(message, len(missing), path, missing[0])
    return [replace(sample, difficult=each) for sample, each in zip(samples, boxes, strict=True)]
