"""The public ``Counter``, which follows tracks over lines and through zones."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.inference.arguments import Size, as_count, as_rate, as_size
from darknet_py.inference.results import Counts, Track
from darknet_py.inference.tracking.counting import Line, Points, Zone, as_line, as_zone, placed

_MOVED = 0.5  # Of its own size. A box that has moved this far has a heading, which jitter does not give.
_GONE = 5  # Frames unseen, after which an object that was heading out of the picture has left it.


@dataclass
class _Course:
    """Where a track was last seen, and which way it is going."""

    name: str
    box: list[float]  # Centre and size.
    frame: int
    start: list[float] | None  # Its first box, until it is known whether it came over the picture's edge.
    turn: list[float]  # The box from which its next heading is measured.
    heading: tuple[float, float] | None = None


class Counter:
    """Counts the tracks that cross each line, and those that enter each zone and their time in it.

    ``size`` is the frames' (width, height), which points given as fractions and lines near the right or the
    bottom edge need. ``fps`` gives the time where ``update`` is not told it. A track is forgotten once it has
    been unseen for ``patience`` frames.
    """

    def __init__(
        self,
        lines: Iterable[Points] = (),
        zones: Iterable[Points] = (),
        size: Size | None = None,
        fps: float = 25,
        patience: int = 300,
    ) -> None:
        if not isinstance(lines, Iterable) or not isinstance(zones, Iterable):
            raise DarknetError("lines and zones each take a list, such as lines=[(0, 300, 768, 300)].")
        known = None if size is None else as_size(size)
        self._lines = [Line(placed(as_line(each), known)) for each in lines]
        self._zones = [Zone(placed(as_zone(each), known)) for each in zones]
        self._size = known or (math.inf, math.inf)
        self._fps, self._patience = as_rate(fps), max(as_count("patience", patience), _GONE)
        self._courses: dict[int, _Course] = {}
        self._frame, self._seconds = 0, -math.inf

    @property
    def counts(self) -> Counts:
        """The counts so far. A zone's ``seconds`` has every track that has been in it."""
        return self._counts(every_track=True)

    def update(self, tracks: Iterable[Track], seconds: float | None = None) -> Counts:
        """Count the next frame's tracks, and return the counts as that frame's JSON has them."""
        now = self._frame / self._fps if seconds is None else seconds
        if not isinstance(now, Real) or not math.isfinite(now) or now < self._seconds:
            raise DarknetError(f"seconds must be the frame's time, which never goes back, not {now!r}.")
        found = list(tracks) if isinstance(tracks, Iterable) else [None]
        if not all(isinstance(each, Track) for each in found):
            raise DarknetError(
                "A Counter's update takes one frame's tracks, as a Tracker's update gives them."
            )
        boxes = np.array([each.box for each in found], float).reshape(-1, 4)
        boxes[:, :2] += boxes[:, 2:] / 2
        return self.step([each.track_id for each in found], [each.name for each in found], boxes, float(now))

    def step(self, ids: Sequence[int], names: Sequence[str], boxes: np.ndarray, seconds: float) -> Counts:
        """Do ``update``'s work on an array of centres and sizes."""
        self._frame, self._seconds = self._frame + 1, seconds
        for line in self._lines:
            line.add(ids, names, boxes)
        for zone in self._zones:
            zone.add(ids, names, boxes, seconds)
        for number, name, box in zip(ids, names, boxes.tolist(), strict=True):
            self._follow(number, name, box)
        for number, course in list(self._courses.items()):
            if self._frame - course.frame == _GONE:
                self._see_off(number, course)
            elif self._frame - course.frame > self._patience:
                del self._courses[number]
                shapes: list[Line | Zone] = [*self._lines, *self._zones]
                for shape in shapes:
                    shape.forget(number)
        return self._counts(every_track=False)

    def _follow(self, number: int, name: str, box: list[float]) -> None:
        """Keep a track's course. One that heads away from the picture's edge has come over that edge."""
        if not (course := self._courses.get(number)):
            start = box if self._frame > 1 else None  # What the first frame shows was there already.
            self._courses[number] = _Course(name, box, self._frame, start, box)
            return
        course.name, course.box, course.frame = name, box, self._frame
        across, down = box[0] - course.turn[0], box[1] - course.turn[1]
        if abs(across) <= _MOVED * box[2] and abs(down) <= _MOVED * box[3]:
            return
        course.heading, course.turn = (across, down), box
        if course.start and (origin := self._outside(course.start, -across, -down)):
            for line in self._lines:
                line.came_from(number, name, origin)
        course.start = None

    def _see_off(self, number: int, course: _Course) -> None:
        if course.heading and (end := self._outside(course.box, *course.heading)):
            for line in self._lines:
                line.went_to(number, course.name, end)
            course.heading, course.turn = None, course.box

    def _outside(self, box: list[float], across: float, down: float) -> tuple[float, float] | None:
        """Move a box's centre one box further in a direction, and return it if it has left the picture."""
        x, y, width, height = box
        steps = min(side / abs(step) for side, step in ((width, across), (height, down)) if step)
        x, y = x + steps * across, y + steps * down
        return None if 0 <= x <= self._size[0] and 0 <= y <= self._size[1] else (x, y)

    def _counts(self, every_track: bool) -> Counts:
        return {
            "lines": [line.facts() for line in self._lines],
            "zones": [zone.facts(every_track) for zone in self._zones],
        }
