"""One video's tracks, trails and counts, for ``detect --track``."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.inference.drawing import class_colour, draw_label
from darknet_py.inference.results import HIDDEN, Counts, Result
from darknet_py.inference.tracking.counting import Line, Zone
from darknet_py.inference.tracking.tracker import WEAKEST, Tracker

_TRAIL = 30  # Frames.
_TIDY_EVERY = 100
_PATIENCE = 1.5  # Seconds for which a hidden object is waited for.
_WHITE = (255, 255, 255)


class Tracking(NamedTuple):
    """The settings of tracking. A shape's points are pixels, or fractions if none is above 1."""

    thresh: float | tuple[float, ...]
    lines: Sequence[np.ndarray] = ()
    zones: Sequence[np.ndarray] = ()

    @property
    def weakest(self) -> float:
        """The threshold to detect with, since weak boxes carry a track on."""
        return min(WEAKEST, float(np.min(self.thresh)))


class Overlay(NamedTuple):
    """What is drawn on one frame, besides its boxes."""

    trails: dict[int, np.ndarray]
    counts: Counts

    def draw(self, canvas: np.ndarray) -> None:
        height, width = canvas.shape[:2]
        thickness, font_size = max((width + height) // 640, 1), max((width + height) // 80, 12)
        for number, trail in self.trails.items():
            cv2.polylines(canvas, [_pixels(trail)], False, class_colour(number), thickness, cv2.LINE_AA)
        top = 0
        for shapes in self.counts.values():
            for number, facts in enumerate(shapes, 1):
                points = np.reshape(facts.get("line") or facts["zone"], (-1, 2))
                cv2.polylines(canvas, [_pixels(points)], True, _WHITE, thickness + 1, cv2.LINE_AA)
                if "line" in facts:
                    forward = (points[1] - points[0])[::-1] * (-1, 1)
                    arrow = points.mean(axis=0) + np.outer((0, 2 * font_size), forward / np.hypot(*forward))
                    tail, tip = _pixels(arrow).tolist()
                    cv2.arrowedLine(canvas, tail, tip, _WHITE, thickness + 1, cv2.LINE_AA, tipLength=0.4)
                label = draw_label(in_words(number, facts), _WHITE, font_size)[: height - top, :width]
                canvas[top : top + len(label), : label.shape[1]] = label
                top += len(label)


def in_words(number: int, facts: dict[str, Any]) -> str:
    (shape, _), *counts = facts.items()
    parts = (f"{key} {', '.join(f'{n} {name}' for name, n in each.items()) or 0}" for key, each in counts)
    return f"{shape.title()} {number}: {'; '.join(parts)}"


class Scene:
    """Turns each frame's detections into tracks, and counts them."""

    def __init__(self, asked: Tracking, names: Sequence[str], rate: float, step: int) -> None:
        """``rate`` is the video's, and ``step`` how many of its frames there are to one that is used."""
        self._asked, self._names, self._step = asked, names, step
        self._thresh = np.broadcast_to(np.array(asked.thresh, np.float32), len(names))
        self._visible = np.array([not name.startswith(HIDDEN) for name in names])
        self._tracker = Tracker(0.5, patience=max(round(_PATIENCE * rate / step), 3))
        self._lines: list[Line] = []
        self._zones: list[Zone] = []
        self._trails: dict[int, deque[list[float]]] = defaultdict(partial(deque, maxlen=_TRAIL))
        self._number = self._frames = 0

    def add(self, number: int, result: Result) -> Result:
        """Track one frame, and return its result with only the tracks, which keep their detected boxes."""
        size = np.array([result.width, result.height] * 2)
        if not self._frames:
            self._lines = [Line(_placed(each, size[:2])) for each in self._asked.lines]
            self._zones = [Zone(_placed(each, size[:2])) for each in self._asked.zones]
        rows = np.flatnonzero(result.scores @ self._visible)
        scores = result.scores[rows] * self._visible
        classes, confidence = scores.argmax(axis=1), scores.max(axis=1)
        # A class's own threshold becomes the tracker's half.
        strength = confidence / np.maximum(confidence + self._thresh[classes], 1e-9)
        passed = (number - self._number) / self._step if self._frames else 1
        tracked = self._tracker.step(result.boxes[rows] * size, strength, classes, passed)
        counters: list[Line | Zone] = [*self._lines, *self._zones]
        for counter in counters:
            counter.add(tracked)
        self._number, self._frames = number, self._frames + 1
        if self._frames % _TIDY_EVERY == 0:
            self._forget_the_lost()
        scores = np.zeros((len(tracked.ids), len(self._names)), np.float32)
        scores[np.arange(len(scores)), tracked.classes] = confidence[tracked.rows]
        rows = rows[tracked.rows]
        boxes = {"boxes": result.boxes[rows], "objectness": result.objectness[rows], "scores": scores}
        return replace(result, **boxes, track_ids=tracked.ids.tolist())  # type: ignore[arg-type]

    @property
    def counts(self) -> Counts:
        shapes: dict[str, Sequence[Line | Zone]] = {"lines": self._lines, "zones": self._zones}
        return {key: [each.facts(self._names) for each in group] for key, group in shapes.items()}

    def overlay(self, tracked: Result) -> Overlay:
        ids = tracked.track_ids or []
        for number, centre in zip(
            ids, (tracked.boxes[:, :2] * (tracked.width, tracked.height)).tolist(), strict=True
        ):
            self._trails[number].append(centre)
        return Overlay({number: np.array(self._trails[number]) for number in ids}, self.counts)

    def _forget_the_lost(self) -> None:
        live = self._tracker.live_ids
        for line in self._lines:
            line.keep_only(live)
        for number in self._trails.keys() - live:
            del self._trails[number]


def _placed(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    points = points * size if np.abs(points).max() <= 1 else points
    if (points.min(axis=0) > size).any() or (points.max(axis=0) < 0).any():
        shown = ",".join(f"{value:g}" for value in points.ravel())
        raise DarknetError(f"{shown} lies outside the video, which is {size[0]}x{size[1]}. Give its pixels.")
    return points


def _pixels(points: np.ndarray) -> np.ndarray:
    return points.clip(-(2**20), 2**20).round().astype(np.int32)
