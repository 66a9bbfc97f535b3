"""Counts the tracks that cross a line, and those inside a zone. Each goes by the centre of a box."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from darknet_py.errors import ArgumentError
from darknet_py.inference.tracking.tracker import Tracked

Points = Sequence[float] | Sequence[Sequence[float]] | np.ndarray

_PAST = 0.2  # How far over a line a centre must be, in its box's extent across it. Jitter stays within that.


def as_line(given: Points) -> np.ndarray:
    points = _as_points(given)
    if len(points) != 2 or (points[0] == points[1]).all():
        raise ArgumentError(f"A line needs two different points, as X1,Y1,X2,Y2, not {given}.")
    return points


def as_zone(given: Points) -> np.ndarray:
    points = _as_points(given)
    if len(points) == 2:  # Two corners of a rectangle.
        points = points.ravel()[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
    if len(points) < 3 or np.linalg.matrix_rank(points - points[0]) < 2:
        raise ArgumentError(f"A zone needs corners that enclose an area, as X,Y,X,Y,..., not {given}.")
    return points


def _as_points(given: Points) -> np.ndarray:
    """Return the (n, 2) points, or none if they are not pairs of finite numbers."""
    try:
        return np.asarray_chkfinite(given, float).reshape(-1, 2)
    except (TypeError, ValueError):
        return np.zeros((0, 2))


class Line:
    """Counts crossings by class. Forward is to the right when going from the first point to the second."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.counts: dict[str, Counter[int]] = {"forward": Counter(), "backward": Counter()}
        along = points[1] - points[0]
        # From a point's offset to its distance on the right, and to its place along the line, from 0 to 1.
        self._axes = np.column_stack([along[::-1] * (-1, 1) / np.hypot(*along), along / (along @ along)])
        self._last: dict[
            int, list[float]
        ] = {}  # Of each track: those two, where it was last clear of the line.

    def add(self, tracked: Tracked) -> None:
        places = (tracked.boxes[:, :2] - self.points[0]) @ self._axes
        clear = np.abs(places[:, 0]) > _PAST * tracked.boxes[:, 2:] @ np.abs(self._axes[:, 0])
        columns = (each[clear].tolist() for each in (tracked.ids, tracked.classes, places))
        for number, kind, place in zip(*columns, strict=True):
            (before, start), (after, end) = self._last.get(number, place), place
            if before * after < 0 <= start + (end - start) * before / (before - after) <= 1:
                self.counts["forward" if after > 0 else "backward"][kind] += 1
            self._last[number] = place

    def keep_only(self, ids: set[int]) -> None:
        self._last = {number: place for number, place in self._last.items() if number in ids}

    def facts(self, names: Sequence[str]) -> dict[str, Any]:
        return {"line": self.points.ravel().tolist()} | {
            way: _named(each, names) for way, each in self.counts.items()
        }


class Zone:
    """Counts the tracks that are inside a polygon now, by class."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self._next = points, np.roll(points, 1, axis=0)
        self.counts: Counter[int] = Counter()

    def add(self, tracked: Tracked) -> None:
        """Count the centres inside: those from which a ray meets the outline an odd number of times."""
        (x, y), (x1, y1), (x2, y2) = tracked.boxes.T[:2, :, None], self.points.T, self._next.T
        met = ((y1 > y) != (y2 > y)) & (((x - x1) * (y2 - y1) < (y - y1) * (x2 - x1)) == (y2 > y1))
        self.counts = Counter(tracked.classes[met.sum(axis=1) % 2 == 1].tolist())

    def facts(self, names: Sequence[str]) -> dict[str, Any]:
        return {"zone": self.points.ravel().tolist(), "inside": _named(self.counts, names)}


def _named(counts: Counter[int], names: Sequence[str]) -> dict[str, int]:
    named: Counter[str] = Counter()
    for kind in sorted(counts):
        named[names[kind]] += counts[kind]
    return dict(named)
