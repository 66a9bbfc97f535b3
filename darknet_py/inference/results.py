"""What was found in an image, as arrays for the library and as objects for its users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from darknet_py.inference.feeds import Input, Stills

Counts = dict[str, list[dict[str, Any]]]  # The lines and the zones, as the JSON has them.
HIDDEN = "dont_show"  # A class whose name starts with this is found, but never shown.


class Box(NamedTuple):
    """A box by its top left corner and size, in pixels of the source image and not clipped to it."""

    left: float
    top: float
    width: float
    height: float

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom edges."""
        return self.left, self.top, self.left + self.width, self.top + self.height

    def clipped(self, width: float, height: float) -> "Box":
        """Return the part of the box that lies in an image of this size."""
        limits = zip(self.xyxy, (width, height) * 2, strict=True)
        left, top, right, bottom = (min(max(edge, 0.0), float(limit)) for edge, limit in limits)
        return Box(left, top, right - left, bottom - top)

    def crop(self, image: Any) -> Any:
        """Copy the box's pixels. A PIL image gives a PIL image, and any other gives a BGR array."""
        from darknet_py.inference.pictures import cropped

        return cropped(image, self.xyxy)


class Detection(NamedTuple):
    """One object that was found."""

    class_id: int
    name: str
    confidence: float
    box: Box

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as a flat dict, for JSON or for a row of a table."""
        return _flat(self._asdict())


class Track(NamedTuple):
    """One object in a frame, with a number that it keeps from frame to frame."""

    track_id: int
    class_id: int
    name: str
    confidence: float
    box: Box

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as a flat dict, for JSON or for a row of a table."""
        return _flat(self._asdict())


class Frame(NamedTuple):
    """One frame of a video, with what was found in it."""

    index: int  # type: ignore[assignment]  # From 0. Frames that a live source drops leave gaps.
    seconds: float
    image: np.ndarray  # BGR.
    detections: list[Detection]


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    box = fields.pop("box")
    return fields | box._asdict()


class ClassScore(NamedTuple):
    """One class of one box."""

    row: int
    class_id: int
    confidence: float
    box: list[float]  # Centre and size, as fractions of the image.


@dataclass(frozen=True, eq=False)
class Result:
    """The boxes in one image after suppression, in Darknet's order."""

    width: int
    height: int
    boxes: np.ndarray  # float32 (n, 4): centre and size, as fractions of the image.
    objectness: np.ndarray  # float32 (n,)
    scores: np.ndarray  # float32 (n, classes); zero where suppressed or not above the threshold.
    pixels: np.ndarray | None = None  # The source image, if it was asked for.
    seconds: float | None = None  # Its place in a video.
    track_ids: list[int] | None = None  # For each box.
    pixel_aspect: float = 1.0  # A pixel's width over its height, which some videos state.

    @classmethod
    def empty(cls, classes: int) -> "Result":
        return cls(
            1, 1, np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros((0, classes), np.float32)
        )

    def entries(self, names: Sequence[str] | None = None) -> Iterator[ClassScore]:
        """Give every score that is not zero. With ``names``, hidden classes are left out."""
        rows, classes = self.scores.nonzero()
        columns = rows, classes, self.scores[rows, classes], self.boxes[rows]
        for entry in map(ClassScore, *(column.tolist() for column in columns)):
            if names is None or not names[entry.class_id].startswith(HIDDEN):
                yield entry

    def above(self, thresh: float | tuple[float, ...]) -> "Result":
        return replace(self, scores=self.scores * (self.scores > np.array(thresh, np.float32)))

    def best(self, count: int | None) -> "Result":
        """Keep only this many of the highest scores, or with None all of them."""
        if count is None:
            return self
        found = np.flatnonzero(self.scores)
        scores = self.scores.copy()
        scores.flat[found[np.argsort(-scores.flat[found], kind="stable")[count:]]] = 0
        return replace(self, scores=scores)

    def in_true_shape(self) -> "Result":
        """Return the result with square pixels, as a player shows a video. The new width is even."""
        if self.pixel_aspect == 1 or self.pixels is None:
            return self
        width = max(2 * round(self.width * self.pixel_aspect / 2), 2)
        pixels = np.atleast_3d(cv2.resize(self.pixels, (width, self.height)))
        return replace(self, width=width, pixels=pixels, pixel_aspect=1.0)

    def in_pixels(self, box: Sequence[float]) -> Box:
        x, y, width, height = box
        left, top = (x - width / 2) * self.width, (y - height / 2) * self.height
        return Box(left, top, width * self.width, height * self.height)

    def tracks(self, names: Sequence[str]) -> list[Track]:
        ids = self.track_ids or ()
        return [
            Track(ids[row], kind, names[kind], score, self.in_pixels(box))
            for row, kind, score, box in self.entries(names)
        ]

    def detections(self, names: Sequence[str]) -> list[Detection]:
        """Return the detections in pixels, best first."""
        return [
            Detection(entry.class_id, names[entry.class_id], entry.confidence, self.in_pixels(entry.box))
            for entry in sorted(self.entries(names), key=lambda entry: -entry.confidence)
        ]


@dataclass(frozen=True, eq=False)
class FrameResult:
    """What ``detect`` found in one image, or in one frame of a video."""

    source: Input | str
    frame_id: int  # From 1: an image's place among the inputs, or a frame's in its video.
    result: Result = field(repr=False)
    names: Sequence[str] = field(repr=False)
    counts: Counts | None = field(default=None, repr=False)
    status: str = field(default="", repr=False)  # For a video, a line that gives the place and the rate.

    @property
    def filename(self) -> str:
        """The source's name, or for a folder of frames the frame's own file."""
        return str(self.source.files[self.frame_id - 1] if isinstance(self.source, Stills) else self.source)

    @property
    def seconds(self) -> float | None:
        return self.result.seconds

    @property
    def detections(self) -> list[Detection]:
        return self.result.detections(self.names)

    @property
    def tracks(self) -> list[Track]:
        return self.result.tracks(self.names) if self.result.track_ids else []
