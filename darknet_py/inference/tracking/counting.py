"""The lines and the zones at which tracks are counted. Each goes by the centre of a box."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from darknet_py.errors import ArgumentError, DarknetError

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


def placed(points: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """Return a shape's points in pixels of a frame. They are fractions of it if none is above 1."""
    fractions = np.abs(points).max() <= 1
    if size is None:
        if fractions:
            raise DarknetError("Points that are fractions need the frames' size. Give size=(width, height).")
        return points
    points = points * size if fractions else points
    if (points.min(axis=0) > size).any() or (points.max(axis=0) < 0).any():
        shown = ",".join(f"{value:g}" for value in points.ravel())
        raise DarknetError(f"{shown} lies outside the video, which is {size[0]}x{size[1]}. Give its pixels.")
    return points


def _as_points(given: Points) -> np.ndarray:
    """Return the (n, 2) points, or none if they are not pairs of finite numbers."""
    try:
        return np.asarray_chkfinite(given, float).reshape(-1, 2)
    except (TypeError, ValueError):
        return np.zeros((0, 2))


class Line:
    """Counts crossings by class. Forward is to the right when going from the first point to the second.

    A place is a point's distance to the right of the line, and its position along it from 0 to 1.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.counts: dict[str, Counter[str]] = {"forward": Counter(), "backward": Counter()}
        along = points[1] - points[0]
        self._axes = np.column_stack([along[::-1] * (-1, 1) / np.hypot(*along), along / (along @ along)])
        # Each track's first and last place that was clear of the line.
        self._first: dict[int, list[float]] = {}
        self._last: dict[int, list[float]] = {}
        self._foreseen: dict[int, str] = {}  # The way that a track was counted in when it vanished.

    def add(self, ids: Sequence[int], names: Sequence[str], boxes: np.ndarray) -> None:
        places = self._places(boxes[:, :2])
        clear = np.abs(places[:, 0]) > _PAST * boxes[:, 2:] @ np.abs(self._axes[:, 0])
        for number, name, place in compress(zip(ids, names, places.tolist(), strict=True), clear):
            way = _way(self._last.get(number, place), place)
            if way and self._foreseen.pop(number, None) != way:
                self.counts[way][name] += 1
            self._first.setdefault(number, place)
            self._last[number] = place

    def came_from(self, number: int, name: str, point: tuple[float, float]) -> None:
        """Count the part of a track's path that lies before its first box."""
        place = self._places(np.array(point)).tolist()
        self._last.setdefault(number, place)
        if way := _way(place, self._first.get(number, place)):
            self.counts[way][name] += 1

    def went_to(self, number: int, name: str, point: tuple[float, float]) -> None:
        """Count the part of a track's path that lies after its last box."""
        place = self._places(np.array(point)).tolist()
        if (way := _way(self._last.get(number, place), place)) and self._foreseen.get(number) != way:
            self.counts[way][name] += 1
            self._foreseen[number] = way

    def forget(self, number: int) -> None:
        for known in self._first, self._last, self._foreseen:
            known.pop(number, None)

    def facts(self) -> dict[str, Any]:
        return {"line": self.points.ravel().tolist()} | {way: dict(each) for way, each in self.counts.items()}

    def _places(self, points: np.ndarray) -> np.ndarray:
        return (points - self.points[0]) @ self._axes


def _way(first: list[float], second: list[float]) -> str | None:
    """Name the way in which a step between two places crosses the line, if it does."""
    (before, start), (after, end) = first, second
    if before * after < 0 <= start + (end - start) * before / (before - after) <= 1:
        return "forward" if after > 0 else "backward"
    return None


class Zone:
    """Counts by class the tracks that are inside a polygon and those that have been, and times each."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self._next = points, np.roll(points, 1, axis=0)
        self._inside: dict[int, str] = {}
        self._entered: Counter[str] = Counter()
        self._seconds: dict[int, float] = {}
        self._seen: dict[int, float] = {}  # When each track was last seen, if that was inside.

    def add(self, ids: Sequence[int], names: Sequence[str], boxes: np.ndarray, now: float) -> None:
        """A centre is inside if a ray from it meets the outline an odd number of times."""
        (x, y), (x1, y1), (x2, y2) = boxes.T[:2, :, None], self.points.T, self._next.T
        met = ((y1 > y) != (y2 > y)) & (((x - x1) * (y2 - y1) < (y - y1) * (x2 - x1)) == (y2 > y1))
        self._inside = dict(compress(zip(ids, names, strict=True), met.sum(axis=1) % 2))
        for number in ids:
            before = self._seen.pop(number, now)
            if number in self._inside:
                if number not in self._seconds:
                    self._entered[self._inside[number]] += 1
                self._seconds[number] = self._seconds.get(number, 0.0) + now - before
                self._seen[number] = now

    def forget(self, number: int) -> None:
        self._seen.pop(number, None)

    def facts(self, every_track: bool) -> dict[str, Any]:
        timed = self._seconds if every_track else self._inside
        return {
            "zone": self.points.ravel().tolist(),
            "inside": dict(Counter(self._inside.values())),
            "entered": dict(self._entered),
            "seconds": {number: round(self._seconds[number], 3) for number in timed},
        }
