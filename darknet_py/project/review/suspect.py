"""A label that is probably wrong, and the place where it can be mended."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from darknet_py.dataset.dataset import Dataset
from darknet_py.evaluation.votes import Kind, Vote


@dataclass(frozen=True)
class NamedBox:
    """A label, or a model's box with its confidence."""

    name: str
    box: list[float]  # Centre and size, as fractions of the image.
    confidence: float | None
    class_id: int | None = None  # In the dataset's own labels.


@dataclass(frozen=True)
class Suspect:
    """A label that is probably wrong or missing. Its paths are spelt as the user gave the dataset."""

    image: str
    kind: Kind
    score: float
    label: NamedBox | None
    detection: NamedBox | None
    file: str  # The file with the image's labels, or the image itself if there is none.
    line: int | None  # The label's line in that file.
    entry: str | None = None  # The label's place in a file that has no lines to go by, as in "annotation 17".

    @classmethod
    def of(cls, vote: Vote, dataset: Dataset) -> "Suspect":
        sample = dataset.samples[vote.image]
        label, place = None, None
        if vote.label is not None:
            label, place = sample.boxes[vote.label], sample.places[vote.label]
        return cls(
            image=dataset.as_typed(sample.image),
            kind=vote.kind,
            score=round(vote.score, 4),
            label=_named(label, dataset),
            detection=_named(vote.detection, dataset),
            file=dataset.as_typed(sample.label_file or sample.image),
            line=place if isinstance(place, int) else None,
            entry=place if isinstance(place, str) else None,
        )

    @property
    def subject(self) -> NamedBox:
        """The label that is in doubt, or the model's box if the label is missing."""
        subject = self.label or self.detection
        assert subject
        return subject

    @property
    def description(self) -> str:
        return self.described(str)

    def described(self, spelt: Callable[[str], str]) -> str:
        """Say what is wrong, with each class's name passed through ``spelt``."""
        label, found = (each and spelt(each.name) for each in (self.label, self.detection))
        return {
            "missing": f"{found} has no label",
            "wrong_class": f"{label} looks like {found}",
            "off": f"the box of {label} is off",
            "nothing": f"no {label} is seen there",
        }[self.kind]

    @property
    def place(self) -> str:
        """The file to mend, with the label's line or entry."""
        if self.line is not None:
            return f"{self.file}:{self.line}"
        return f"{self.file}, {self.entry}" if self.entry else self.file


def _named(row: np.ndarray | None, dataset: Dataset) -> NamedBox | None:
    if row is None:
        return None
    class_id, *numbers = (round(value, 6) for value in row.tolist())
    name = dataset.classes.names[int(class_id)]
    own_id = dataset.own_ids[int(class_id)] if dataset.own_ids else int(class_id)
    if len(numbers) == 4:
        return NamedBox(name, numbers, None, own_id)
    x, y, width, height, confidence = numbers
    # Rounding must not push a suggested box past the image's edge.
    width, height = min(width, 2 * x, 2 * (1 - x)), min(height, 2 * y, 2 * (1 - y))
    return NamedBox(name, [x, y, round(width, 6), round(height, 6)], confidence, own_id)
