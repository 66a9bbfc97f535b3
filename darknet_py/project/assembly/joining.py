"""Joins datasets by the names of their classes, and merges the labels of an image that several have."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.inference.boxes import pairwise_iou

_SAME_OBJECT = 0.5  # An IoU.
_IN_TWO = "Images in two datasets, used once"


def join(datasets: Sequence[Dataset], first_classes: ClassList, findings: Findings) -> Dataset:
    """Return one dataset of all the samples, which are renumbered in place."""
    joined = Dataset(
        Path(),
        "joined",
        first_classes,
        roots={root: typed for each in datasets for root, typed in each.roots.items()},
    )
    known: dict[str, Sample] = {}
    for dataset in datasets:
        ids, earlier = add_classes(joined, dataset.classes), dict(known)
        for sample in dataset.samples:
            sample.boxes[:, 0] = ids[sample.boxes[:, 0].astype(int)]
            if first := earlier.get(sample.digest):
                _merge(first, sample, ids, findings)
            else:
                joined.samples.append(sample)
                known[sample.digest] = sample
        joined.notes += [
            f"Read {dataset.source} as {dataset.kind}." if len(datasets) > 1 else f"Read as {dataset.kind}.",
            *dataset.notes,
        ]
    joined.notes += _unlabelled_classes(joined.classes, datasets)
    return joined


def add_classes(dataset: Dataset, classes: ClassList) -> np.ndarray:
    """Give the dataset those of ``classes`` that it lacks, and return its id for each of them."""
    ids, names = classes.ids_in(dataset.classes), list(dataset.classes.names)
    for index, name in enumerate(classes.names):
        if index not in ids:
            ids[index] = len(names)
            names.append(name)
    dataset.classes = ClassList(names)
    return np.array([ids[index] for index in range(len(classes))], int)


def filled_in(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return ``boxes``, and those of ``others`` that lie where none of them does."""
    taken = (pairwise_iou(others[:, 1:], boxes[:, 1:]) > _SAME_OBJECT).any(axis=1)
    return np.vstack([boxes, others[~taken]])


def _merge(first: Sample, later: Sample, classes: np.ndarray, findings: Findings) -> None:
    """The later labels replace those of their classes, unless that would put a model's over a person's."""
    if not later.label_file:
        findings.warn(f"{_IN_TWO}, with the labels of the one that has any", later.image)
        return
    if later.checked:
        findings.warn(f"{_IN_TWO}, with the later one's labels for its classes", later.image)
        kept = first.boxes[~np.isin(first.boxes[:, 0], classes)]
        first.boxes, first.checked = np.vstack([kept, later.boxes]), first.checked or not len(kept)
    else:
        findings.warn(f"{_IN_TWO}, with a model's boxes added only where no label stands", later.image)
        own = sum(isinstance(place, int) and place < later.first_unchecked_line for place in later.places)
        by_people = filled_in(later.boxes[:own], first.boxes)
        boxes = filled_in(by_people, later.boxes[own:])
        first.checked &= bool(first.label_file) and len(boxes) == len(by_people)
        first.boxes = boxes
    first.label_file = later.label_file


def _unlabelled_classes(classes: ClassList, datasets: Sequence[Dataset]) -> Iterator[str]:
    images = [{sample.digest for sample in dataset.samples} for dataset in datasets]
    for dataset, own in zip(datasets, images, strict=True):
        if classes.named and len(dataset.classes) and not dataset.classes.named:
            problem = "its classes have no names to join it to the others by. Name them in a classes.txt."
            raise FileError(dataset.source, problem)
        covering = [other for other, theirs in zip(datasets, images, strict=True) if own <= theirs]
        known = {index for other in covering for index in classes.ids_in(other.classes)}
        if absent := [name for index, name in enumerate(classes.names) if index not in known]:
            yield (
                f"{dataset.source} has no labels for {some_of(absent)}. Any that its images show will teach "
                "the network that they are background. "
                "A model can add them, with detect --save-labels --append."
            )
