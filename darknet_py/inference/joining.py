"""Joins what overlapping tiles have found into one box for each object.

Several tiles see an object, or a piece of it. Two boxes are of one object if they agree where their tiles
overlap, which those of neighbours do not.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from darknet_py.inference.boxes import corners
from darknet_py.inference.results import Result
from darknet_py.inference.tiles import SEAM

_SAME = 0.45  # The IoU above which two boxes are of one object.
_DOUBTFUL = 0.3  # The IoU above which the tiles vote on that.
_INSIDE = 0.7  # The share of a piece that must lie in an object's box to be part of it.
_WHOLE = 0.85  # The share of an object that a tile must hold to give its box.

# Rectangles are left, top, right and bottom along the last axis, in pixels of the image.


class _Grid:
    """Indexes rectangles by the cells that they touch, so that neighbours are found in constant time."""

    def __init__(self, boxes: np.ndarray, windows: np.ndarray) -> None:
        self._side = _sides(windows[0]) / 2
        self._last = np.tile(windows[-1, 2:], 2) // self._side
        self._members: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index, box in enumerate(boxes):
            for cell in self._cells(box):
                self._members[cell].append(index)

    def later(self, box: np.ndarray, start: int) -> np.ndarray:
        """Return the sorted indices, from ``start`` on, of the rectangles that may overlap ``box``."""
        near = {index for cell in self._cells(box) for index in self._members.get(cell, ()) if index >= start}
        return np.array(sorted(near), np.intp)

    def _cells(self, box: np.ndarray) -> Iterator[tuple[int, int]]:
        left, top, right, bottom = np.nan_to_num(box // self._side).clip(0, self._last).astype(int).tolist()
        return product(range(left, right + 1), range(top, bottom + 1))


class _TileBoxes:
    """Every class of every box of every tile, in order of tile."""

    def __init__(self, windows: np.ndarray, results: Sequence[Result]) -> None:
        parts = []
        for index, (window, result) in enumerate(zip(windows, results, strict=True)):
            rows, classes = result.scores.nonzero()
            boxes = corners(result.boxes[rows].astype(np.float64)).T * _sides(window) + np.tile(window[:2], 2)
            scores = result.scores[rows, classes]
            parts.append((np.full(len(rows), index), classes, scores, result.objectness[rows], boxes))
        self.tile, self.class_id, self.score, self.objectness, self.box = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self.window, self.windows = windows[self.tile], windows
        gaps = (self.box - self.window) * (1, 1, -1, -1)
        at_seam = (self.window != [0, 0, *windows[-1, 2:]]) & (gaps < SEAM * _sides(self.window))
        self.piece = at_seam.any(axis=1)
        self.box = np.where(at_seam, _clipped(self.box, self.window), self.box)

    def links(self) -> list[tuple[int, int]]:
        """Find the pairs of boxes from different tiles that seem to show one object, the likeliest first."""
        found = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
        starts = np.flatnonzero(np.diff(self.tile, prepend=-1, append=-1))
        grid = _Grid(self.box, self.windows)
        for start, end in pairwise(starts.tolist()):
            for first in range(start, end):
                near = grid.later(self.box[first], end)
                others = near[self.class_id[near] == self.class_id[first]]
                shared = _clipped(self.window[others], self.window[first])
                ious = _iou(_clipped(self.box[first], shared), _clipped(self.box[others], shared))
                same = ious > _SAME
                found.append((ious[same], np.full(same.sum(), first), others[same]))
        ious, firsts, seconds = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-ious, kind="stable")
        return list(zip(firsts[order].tolist(), seconds[order].tolist(), strict=True))

    def objects(self) -> list[list[int]]:
        """Group the boxes by object. Two that one tile has told apart stay apart."""
        groups = {index: [index] for index in range(len(self.tile))}
        owner = list(groups)
        for first, second in self.links():
            a, b = owner[first], owner[second]
            if a != b and set(self.tile[groups[a]].tolist()).isdisjoint(self.tile[groups[b]].tolist()):
                for member in groups[b]:
                    owner[member] = a
                groups[a] += groups.pop(b)
        return list(groups.values())

    def outline(self, members: list[int]) -> np.ndarray:
        """Choose an object's most typical whole box, or if there is none, the union of its pieces."""
        whole = [member for member in members if not self.piece[member]]
        if not whole:
            return np.concatenate([self.box[members, :2].min(axis=0), self.box[members, 2:].max(axis=0)])
        # A piece's box may stop short of the seam. Then another tile's reaches well past it.
        seen = _share_inside(self.box[whole], self.window[whole, None]).min(axis=1)
        support = _iou(self.box[whole, None], self.box[whole]) @ self.score[whole]
        return self.box[whole[np.lexsort((support, seen > _WHOLE))[-1]]]

    def mostly_as_one(self, a: list[int], b: list[int]) -> bool:
        """Whether more tiles see one whole object here than see two."""
        both = set(self.tile[a].tolist()) & set(self.tile[b].tolist())
        return sum(not self.piece[each] and self.tile[each] not in both for each in a + b) > len(both)


@np.errstate(all="ignore")
def joined(windows: np.ndarray, results: Sequence[Result], nms: float) -> Result:
    """Join the results of the tiles of ``tile_windows`` into the whole image's result."""
    width, height = windows[-1, 2:].tolist()
    if len(results) == 1 or not any(result.scores.any() for result in results):
        return replace(results[0], width=width, height=height)
    seen = _TileBoxes(windows, results)
    objects = seen.objects()
    best = np.array([members[seen.score[members].argmax()] for members in objects])
    outlines = np.array([seen.outline(members) for members in objects])
    pieces = np.array([seen.piece[members].all() for members in objects])
    order = np.lexsort((-seen.score[best], pieces))
    kept = order[_distinct(seen, [objects[index] for index in order], outlines[order], pieces[order], nms)]
    best, outlines = best[kept], outlines[kept] / (width, height, width, height)
    boxes = np.hstack([(outlines[:, :2] + outlines[:, 2:]) / 2, outlines[:, 2:] - outlines[:, :2]])
    # A box with several classes is one row, as it is without tiles.
    boxes, rows = np.unique(np.nan_to_num(boxes.astype(np.float32)), axis=0, return_inverse=True)
    objectness = np.zeros(len(boxes), np.float32)
    scores = np.zeros((len(boxes), results[0].scores.shape[1]), np.float32)
    objectness[rows.ravel()] = seen.objectness[best]
    np.maximum.at(scores, (rows.ravel(), seen.class_id[best]), seen.score[best])
    return Result(width, height, boxes, objectness, scores)


def _distinct(
    seen: _TileBoxes, objects: list[list[int]], boxes: np.ndarray, pieces: np.ndarray, nms: float
) -> np.ndarray:
    """Tell which boxes are neither a repeat nor a stray piece of an earlier one of their class."""
    kept, classes = np.ones(len(boxes), bool), seen.class_id[[members[0] for members in objects]]
    grid = _Grid(boxes, seen.windows)
    for index, box in enumerate(boxes):
        if kept[index]:
            near = grid.later(box, index + 1)
            left, top, right, bottom = boxes[near].T
            touching = (left < box[2]) & (top < box[3]) & (right > box[0]) & (bottom > box[1])
            near = near[touching & (classes[near] == classes[index])]
            stray = pieces[near] & (_share_inside(boxes[near], box) > _INSIDE)
            ious = _iou(boxes[near], box)
            kept[near[stray | (ious > (nms or 1))]] = False
            for other in near[ious > _DOUBTFUL]:
                kept[other] &= not seen.mostly_as_one(objects[index], objects[other])
    return kept


def _sides(rectangles: np.ndarray) -> np.ndarray:
    """Return each rectangle's width and height twice over, to line up with its four edges."""
    return np.tile(rectangles[..., 2:] - rectangles[..., :2], 2)


def _clipped(boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(boxes, limits[..., [0, 1, 0, 1]]), limits[..., [2, 3, 2, 3]])


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def _share_inside(boxes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return _area(_clipped(boxes, limits)) / _area(boxes)


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = _area(_clipped(a, b))
    return shared / (_area(a) + _area(b) - shared)
