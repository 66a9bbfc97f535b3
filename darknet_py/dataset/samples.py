"""A labelled image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import TypeVar

import numpy as np

from darknet_py.dataset.images import image_digest
from darknet_py.system.threads import available_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Place = int | str  # A line's number in a text file, or words such as "annotation 17".

CHECKING = "Checking"  # The name under which the check of a list reports its progress.
_AT_A_TIME = 256


@dataclass(eq=False)
class Sample:
    """One image with its boxes, and where each box is written."""

    image: Path
    size: tuple[int, int] = (0, 0)  # Width and height, upright.
    # float32 (n, 5): the class, then the centre and size as fractions of the image.
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), np.float32))
    difficult: np.ndarray | None = None  # Boxes that count neither for nor against a detector.
    splits: set[str] = field(default_factory=set)
    label_file: Path | None = None
    places: Sequence[Place] = ()  # One for each box, in ``label_file``.
    checked: bool = True  # False if a model wrote the labels and no person has looked at them.
    first_unchecked_line: int = 1  # If so, the boxes on the lines above this one are still a person's.
    known_digest: str | None = field(default=None, repr=False)

    @property
    def digest(self) -> str:
        """The digest of the image's content, which is read on first use."""
        if self.known_digest is None:
            self.known_digest = image_digest(self.image)
        return self.known_digest

    def keep(self, chosen: np.ndarray) -> None:
        """Drop the boxes for which ``chosen`` is false, and their places."""
        self.boxes, self.places = self.boxes[chosen], list(compress(self.places, chosen))

    def renumbered(self, ids: Mapping[int, int]) -> "Sample":
        """Return a copy whose classes have these new ids. Boxes of other classes are left out."""

        def with_new_ids(boxes: np.ndarray) -> np.ndarray:
            boxes = boxes.copy()
            boxes[:, 0] = [ids.get(int(old), -1) for old in boxes[:, 0]]
            return boxes

        sample = copy(self)
        sample.boxes, sample.splits = with_new_ids(self.boxes), set(self.splits)
        sample.keep(sample.boxes[:, 0] >= 0)
        if self.difficult is not None:
            difficult = with_new_ids(self.difficult)
            sample.difficult = difficult[difficult[:, 0] >= 0]
        return sample


def digests_of(samples: Sequence[Sample]) -> list[str]:
    """Return each sample's digest, reading the files on several threads."""
    return list(on_threads(lambda sample: sample.digest, samples))


def on_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Map over the items a few hundred at a time, since a million futures would take gigabytes."""
    pool = ThreadPoolExecutor(min(available_cores(), 8))
    try:
        for start in range(0, len(items), _AT_A_TIME):
            yield from pool.map(function, items[start : start + _AT_A_TIME])
    finally:
        pool.shutdown(cancel_futures=True)
