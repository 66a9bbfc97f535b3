"""What was found in an image, as arrays for the library and as objects for its users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

HIDDEN = "dont_show"  # A class whose name starts with this is found, but never shown.


class Box(NamedTuple):
    """A box by its top left corner and size, in pixels of the source image and not clipped to it."""

    left: float
    top: float
    width: float
    height: float


class Detection(NamedTuple):
    """One object that was found."""

    class_id: int
    name: str
    confidence: float
    box: Box


class Entry(NamedTuple):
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

    @classmethod
    def empty(cls, classes: int) -> "Result":
        return cls(
            1, 1, np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros((0, classes), np.float32)
        )

    def entries(self, names: Sequence[str] | None = None) -> Iterator[Entry]:
        """Every score that is not zero. With ``names``, hidden classes are left out."""
        rows, classes = self.scores.nonzero()
        columns = rows, classes, self.scores[rows, classes], self.boxes[rows]
        for entry in map(Entry, *(column.tolist() for column in columns)):
            if names is None or not names[entry.class_id].startswith(HIDDEN):
                yield entry

    def in_pixels(self, box: Sequence[float]) -> Box:
        x, y, width, height = box
        left, top = (x - width / 2) * self.width, (y - height / 2) * self.height
        return Box(left, top, width * self.width, height * self.height)

    def detections(self, names: Sequence[str]) -> list[Detection]:
        """Best first."""
        return [
            Detection(entry.class_id, names[entry.class_id], entry.confidence, self.in_pixels(entry.box))
            for entry in sorted(self.entries(names), key=lambda entry: -entry.confidence)
        ]
