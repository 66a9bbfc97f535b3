"""Anchors that suit a dataset: k-means on the sizes of its boxes, with 1 - IoU as the distance."""

from dataclasses import dataclass

import numpy as np

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.lists import read_data_file
from darknet_py.errors import DarknetError
from darknet_py.formats.data import DataFile

POOR_IOU = 0.3  # A box that matches its best anchor by less is hard to learn.
_STARTS, _ROUNDS = 5, 1000
_MOST_BOXES = 50_000  # A larger set is sampled, to keep the search to seconds.


@dataclass(frozen=True)
class Anchors:
    anchors: list[list[float]]  # Width and height, the smallest area first.
    average_iou: float  # Of each box with its best anchor.
    counters_per_class: list[int]


def dataset_anchors(data: DataFile, count: int, size: tuple[int, int]) -> Anchors:
    """Fit anchors to the .data file's ``train`` list, in pixels of an input of ``size``."""
    findings = Findings()
    dataset = read_data_file(data, ["train"], findings)
    findings.report()
    boxes = np.concatenate([sample.boxes for sample in dataset.samples])
    sizes = boxes[:, 3:] * size
    sizes = sizes[sizes.all(axis=1)]
    anchors = fit_anchors(sizes, count)
    counters = np.bincount(boxes[:, 0].astype(np.intp), minlength=len(dataset.classes))
    return Anchors(anchors.tolist(), average_iou(sizes, anchors), counters.tolist())


def fit_anchors(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 2) anchors sorted by area. The starts are seeded, so one dataset gets one answer."""
    rng = np.random.default_rng(0)
    if len(sizes) > _MOST_BOXES:
        sizes = rng.choice(sizes, _MOST_BOXES, replace=False)
    if (distinct := len(np.unique(sizes, axis=0))) < count:
        raise DarknetError(f"The boxes have only {distinct} different sizes, too few for {count} anchors.")
    fits = [_k_means(sizes, _spread_out(sizes, count, rng)) for _ in range(_STARTS)]
    best = max(fits, key=lambda anchors: average_iou(sizes, anchors))
    return best[best.prod(axis=1).argsort()]


def average_iou(sizes: np.ndarray, anchors: np.ndarray) -> float:
    return float(size_iou(sizes, anchors).max(axis=1).mean())


def size_iou(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    widths, heights = sizes[:, :1], sizes[:, 1:]
    shared = np.minimum(widths, anchors[:, 0]) * np.minimum(heights, anchors[:, 1])
    return shared / (widths * heights + anchors.prod(axis=1) - shared)


def _spread_out(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The k-means++ start: a box far from the centres so far is more likely to be the next."""
    centres = np.empty((count, 2))
    distance = np.ones(len(sizes))
    for index in range(count):
        centres[index] = rng.choice(sizes, p=distance / distance.sum())
        latest = np.square(1 - size_iou(sizes, centres[index : index + 1])[:, 0])
        distance = np.minimum(distance, latest + np.finfo(float).eps)
    return centres


def _k_means(sizes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    previous = None
    for _ in range(_ROUNDS):
        nearest = size_iou(sizes, centres).argmax(axis=1)
        if previous is not None and np.array_equal(nearest, previous):
            break
        previous = nearest
        members = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.stack([np.bincount(nearest, side, len(centres)) for side in sizes.T], axis=1)
        np.divide(sums, members, out=centres, where=members > 0)
    return centres
