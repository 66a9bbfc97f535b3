"""A label that is probably wrong, and the place where it can be mended."""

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
            label=_named(label, dataset.classes.names),
            detection=_named(vote.detection, dataset.classes.names),
            file=dataset.as_typed(sample.label_file or sample.image),
            line=place if isinstance(place, int) else None,
            entry=place if isinstance(place, str) else None,
        )

    @property
    def description(self) -> str:
        label, found = self.label and self.label.name, self.detection and self.detection.name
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


def _named(row: np.ndarray | None, names: list[str]) -> NamedBox | None:
    if row is None:
        return None
    class_id, *numbers = (round(value, 6) for value in row.tolist())
    if len(numbers) == 4:
        return NamedBox(names[int(class_id)], numbers, None)
    x, y, width, height, confidence = numbers
    # Rounding must not push a suggested box past the image's edge.
    width, height = min(width, 2 * x, 2 * (1 - x)), min(height, 2 * y, 2 * (1 - y))
    return NamedBox(names[int(class_id)], [x, y, round(width, 6), round(height, 6)], confidence)
