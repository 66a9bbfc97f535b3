"""``review``'s suspects among the labels that the page edits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.samples import Sample
from darknet_py.errors import DarknetError, FileError
from darknet_py.evaluation.votes import SAME_OBJECT
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.model_files import ModelFiles
from darknet_py.project.editor.store import Store
from darknet_py.project.review.dismissals import Dismissals
from darknet_py.project.review.review import find_votes
from darknet_py.project.review.suspect import Suspect

_UNMOVED = 0.999  # An IoU.


class Suspects:
    """The suspects of the last search, each known by its rank."""

    def __init__(self, store: Store, models: Sequence[ModelFiles], device: str, precision: str) -> None:
        self._store, self._models, self._machine = store, models, (device, precision)
        self._found: list[tuple[int, Sample, Suspect]] = []
        self._dismissals: Dismissals | None = None
        self.searches = 0  # Those that have ended.

    def search(self) -> None:
        collection, indices = self._store.collection, {}
        with self._store.lock:
            labelled, count = list(self._store.known.items()), len(self._store.box_counts)
        for index, known in labelled:
            if known.has_file:
                with suppress(FileError):
                    sample = Sample(
                        collection.image(index), boxes=known.boxes, places=[""] * len(known.boxes)
                    )
                    indices[sample] = index
        names = [*collection.classes, *ClassList.numbered(count).names[len(collection.classes) :]]
        dataset = Dataset(collection.folder, "", ClassList(names), list(indices))
        found = []
        try:
            if not count:
                raise DarknetError("There are no labels to look for suspects in. Label some images first.")
            dataset = dataset.for_model(self._models[0].classes())
            self._dismissals = Dismissals(collection.folder, self._models[0].path)
            order = list(indices.values())
            for vote in find_votes(self._models, dataset, self._dismissals, *self._machine):
                found.append((order[vote.image], dataset.samples[vote.image], Suspect.of(vote, dataset)))
        finally:
            self._found = found
            self.searches += 1

    def remaining(self) -> list[dict[str, Any]]:
        """Return those that are neither mended nor dismissed, for the page."""
        return [
            asdict(suspect) | {"index": index, "rank": rank}
            for rank, (index, sample, suspect) in enumerate(self._found)
            if self._dismissals and not self._dismissals.has(sample, suspect) and self._stands(index, suspect)
        ]

    def dismiss(self, search: int, rank: int, dismissed: bool) -> None:
        if search != self.searches or not self._dismissals:
            raise DarknetError("The suspects have been searched for again. Reload the page.")
        self._dismissals.record(*self._found[rank][1:], dismissed)

    def _stands(self, index: int, suspect: Suspect) -> bool:
        """Whether the labels are still as they were where the suspect lies."""
        boxes = self._store.known[index].boxes
        iou = pairwise_iou(np.array([suspect.subject.box]), boxes[:, 1:].astype(float))[0]
        if not suspect.label:
            return not (iou > SAME_OBJECT).any()
        return bool(((iou > _UNMOVED) & (boxes[:, 0] == suspect.label.class_id)).any())
