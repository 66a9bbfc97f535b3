"""The interface that a ``Predictor`` uses to run an exported file."""

import logging
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from darknet_py.errors import FileError
from darknet_py.inference.exported.description import AGAIN, DETECTIONS, Description
from darknet_py.layers.head import Candidates

log = logging.getLogger(__name__)


class ExportedModel(ABC):
    """Turns an exported file's outputs into candidate boxes, whichever runtime it is in."""

    def __init__(self, path: Path, description: Description) -> None:
        self.path, self.description, self.signature = path, description, description.signature
        self._lowest = self.signature.thresh_inside

    @abstractmethod
    def run(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Run the file on float32 NCHW images, and return its outputs by name."""

    def candidates(self, pixels: np.ndarray, thresh: float) -> list[Candidates]:
        outputs = self.run(np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)))
        if thresh < self._lowest:
            self._lowest = 0
            problem = f"drops boxes up to confidence {self.signature.thresh_inside:g} by itself"
            log.warning(
                "%s %s, so those above %g are missing. Export it with a lower --thresh for them.",
                self.path,
                problem,
                thresh,
            )
        if (rows := outputs.get(DETECTIONS)) is not None:
            found = [self._listed(rows[rows[:, 0] == index]) for index in range(len(pixels))]
        else:
            found = list(zip(*outputs.values(), strict=True))
        return [self._above(*each, thresh) for each in found]

    def _listed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start, end = np.split(rows[:, 1:5] / np.array(2 * self.signature.size, np.float32), 2, axis=1)
        if rows[:, 6].max(initial=0) >= self.signature.classes:
            raise self.mismatch()
        scores = rows[:, 5:6] * (rows[:, 6:] == np.arange(self.signature.classes))
        return np.hstack([(start + end) / 2, end - start]), scores

    def _above(self, boxes: np.ndarray, scores: np.ndarray, thresh: float) -> Candidates:
        if scores.shape != (len(boxes), self.signature.classes):
            raise self.mismatch()
        kept = (scores > thresh).any(axis=1)
        scores = np.where(scores[kept] > thresh, scores[kept], 0)
        return Candidates(boxes[kept], scores.max(axis=1), scores)

    def mismatch(self) -> FileError:
        return FileError(
            self.path, f"its network does not have the size or the classes that its metadata says. {AGAIN}"
        )
