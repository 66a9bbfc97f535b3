"""A model's boxes for an image, which become labels only when a person accepts them."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from darknet_py.inference.model_files import ModelFiles
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.records import label_rows
from darknet_py.inference.results import Result
from darknet_py.inference.tiled_predictor import make_predictor
from darknet_py.project.review.suspect import NamedBox

_LOWEST_CONFIDENCE, _MOST_PROPOSALS = 0.05, 1000


class Proposer:
    """Runs a model, which is loaded at its first use. ``classes`` are the ids of those to propose."""

    def __init__(
        self, files: ModelFiles, names: Sequence[str], classes: Sequence[int], device: str, precision: str
    ) -> None:
        self.files, self.names, self._classes = files, names, tuple(classes)
        self.device, self.precision = device, precision
        self._predictor: Predictor | None = None
        self._loading = threading.Lock()

    def predictor(self) -> Predictor:
        with self._loading:
            if not self._predictor:
                model = self.files.load(self.device, self.precision)
                self._predictor = make_predictor(
                    model, thresh=_LOWEST_CONFIDENCE, classes=self._classes, agnostic=True
                )
            return self._predictor

    def propose(self, image: Path) -> list[NamedBox]:
        """Return the boxes, clipped to the image and surest first."""
        result = self.predictor().find(image)
        confidences = result.scores.max(axis=1, initial=0)
        found = []
        for row in np.argsort(-confidences)[: min(np.count_nonzero(confidences), _MOST_PROPOSALS)]:
            one = Result(1, 1, result.boxes[[row]], result.objectness[[row]], result.scores[[row]])
            for class_id, *box in label_rows(one, clipped=True).tolist():
                found.append(NamedBox(self.names[int(class_id)], box, float(confidences[row])))
        return found

    def doubt(self, image: Path) -> float:
        """Return how unsure the model is of an image: most of all if a box has a confidence of one half."""
        confidences = self.predictor().find(image).scores.max(axis=1, initial=0)
        doubts = 1 - np.abs(2 * confidences - 1)
        return float(doubts.max(initial=0) + 0.1 * np.tanh(doubts.sum() / 4))  # The sum breaks ties.
