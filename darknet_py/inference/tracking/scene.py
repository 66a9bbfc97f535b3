"""One video's tracks, trails and counts, for ``detect --track``."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from darknet_py.inference.drawing import class_colour, draw_label
from darknet_py.inference.results import HIDDEN, Counts, Result
from darknet_py.inference.tracking.counter import Counter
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

    def draw(self, canvas: np.ndarray, stretch: float) -> None:
        """Draw on a frame that has been made ``stretch`` times as wide."""
        height, width = canvas.shape[:2]
        thickness, font_size = max((width + height) // 640, 1), max((width + height) // 80, 12)
        for number, trail in self.trails.items():
            cv2.polylines(
                canvas, [_pixels(trail * (stretch, 1))], False, class_colour(number), thickness, cv2.LINE_AA
            )
        top = 0
        for shapes in self.counts.values():
            for number, facts in enumerate(shapes, 1):
                points = np.reshape(facts.get("line") or facts["zone"], (-1, 2)) * (stretch, 1)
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
    (shape, _), *counts = ((key, each) for key, each in facts.items() if key != "seconds")
    parts = (f"{key} {', '.join(f'{n} {name}' for name, n in each.items()) or 0}" for key, each in counts)
    return f"{shape.title()} {number}: {'; '.join(parts)}"


class Scene:
    """Turns each frame's detections into tracks, and counts them."""

    def __init__(self, asked: Tracking, names: Sequence[str], rate: float, step: int) -> None:
        """``rate`` is the video's, and ``step`` how many of its frames there are to one that is used."""
        self._asked, self._names, self._rate, self._step = asked, names, rate, step
        self._thresh = np.broadcast_to(np.array(asked.thresh, np.float32), len(names))
        self._visible = np.array([not name.startswith(HIDDEN) for name in names])
        self._patience = max(round(_PATIENCE * rate / step), 3)
        self._tracker, self._counter = Tracker(0.5, patience=self._patience), Counter()
        self.counts: Counts = self._counter.counts
        self._trails: dict[int, deque[list[float]]] = defaultdict(partial(deque, maxlen=_TRAIL))
        self._number = self._frames = 0

    def add(self, number: int, result: Result) -> Result:
        """Track one frame, and return its result with only the tracks, which keep their detected boxes."""
        size = np.array([result.width, result.height] * 2)
        if not self._frames:
            shapes = self._asked.lines, self._asked.zones
            self._counter = Counter(*shapes, (result.width, result.height), patience=self._patience + 1)
        rows = np.flatnonzero(result.scores @ self._visible)
        scores = result.scores[rows] * self._visible
        classes, confidence = scores.argmax(axis=1), scores.max(axis=1)
        # A class's own threshold becomes the tracker's half.
        strength = confidence / np.maximum(confidence + self._thresh[classes], 1e-9)
        passed = (number - self._number) / self._step if self._frames else 1
        tracked = self._tracker.step(result.boxes[rows] * size, strength, classes, passed)
        if self._asked.lines or self._asked.zones:
            names = [self._names[kind] for kind in tracked.classes]
            seconds = (number - 1) / self._rate if result.seconds is None else result.seconds
            self.counts = self._counter.step(tracked.ids.tolist(), names, tracked.boxes, seconds)
        self._number, self._frames = number, self._frames + 1
        if self._frames % _TIDY_EVERY == 0:
            self._forget_the_lost()
        scores = np.zeros((len(tracked.ids), len(self._names)), np.float32)
        scores[np.arange(len(scores)), tracked.classes] = confidence[tracked.rows]
        rows = rows[tracked.rows]
        boxes = {"boxes": result.boxes[rows], "objectness": result.objectness[rows], "scores": scores}
        return replace(result, **boxes, track_ids=tracked.ids.tolist())  # type: ignore[arg-type]

    def overlay(self, tracked: Result) -> Overlay:
        ids = tracked.track_ids or []
        for number, centre in zip(
            ids, (tracked.boxes[:, :2] * (tracked.width, tracked.height)).tolist(), strict=True
        ):
            self._trails[number].append(centre)
        return Overlay({number: np.array(self._trails[number]) for number in ids}, self.counts)

    def _forget_the_lost(self) -> None:
        for number in self._trails.keys() - self._tracker.live_ids:
            del self._trails[number]


def _pixels(points: np.ndarray) -> np.ndarray:
    return points.clip(-(2**20), 2**20).round().astype(np.int32)
