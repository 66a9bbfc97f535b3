"""Goes through all the images, to put those that nobody has checked in the order of their worth."""

import threading
from collections import defaultdict
from contextlib import suppress

import numpy as np

from darknet_py.dataset.likeness import are_alike, likely_pairs, read_thumbnail
from darknet_py.errors import FileError
from darknet_py.project.editor.proposals import Proposer
from darknet_py.project.editor.store import Store
from darknet_py.system.progress import tracked

_UNMEASURED = 0.5  # The doubt that an image is taken to have until the model has seen it.


class Survey:
    """Reads the labels, asks the model and compares the images. The queue can be used all along."""

    def __init__(self, store: Store, proposer: Proposer | None) -> None:
        self._store, self._proposer = store, proposer
        self.labels_read = threading.Event()
        self._doubts: dict[int, float] = {}
        self._alike: dict[int, list[int]] = {}

    def run(self) -> None:
        collection = self._store.collection
        # A file that cannot be read is passed over. The page says why when it comes to that image.
        try:
            for index in tracked("Reading labels", range(len(collection.names))):
                with suppress(FileError):
                    self._store.read(index)
        finally:
            self.labels_read.set()
        if not (unchecked := self._unchecked()):
            return
        if self._proposer:
            self._proposer.predictor()
            for index in tracked("Asking the model", unchecked):
                with suppress(FileError):
                    self._doubts[index] = self._proposer.doubt(collection.image(index))
        self._compare()

    def queue(self) -> list[int]:
        """Return the unchecked images, the least sure first. Any like an earlier or checked one go last."""
        ranked = sorted(self._unchecked(), key=lambda index: -self._doubts.get(index, _UNMEASURED))
        waiting, alike, first, last = set(ranked), self._alike, [], []
        for index in ranked:
            if waiting.issuperset(alike.get(index, ())):
                first.append(index)
                waiting.remove(index)
            else:
                last.append(index)
        return first + last

    def _unchecked(self) -> list[int]:
        with self._store.lock:
            return sorted(index for index, known in self._store.known.items() if not known.checked)

    def _compare(self) -> None:
        collection, thumbnails, alike = self._store.collection, {}, defaultdict(list)
        for index in tracked("Comparing images", range(len(collection.names))):
            with suppress(FileError):
                thumbnails[index] = read_thumbnail(collection.image(index))
        indices, small = list(thumbnails), np.array(list(thumbnails.values()))
        for a, b in tracked("Finding near-duplicates", list(likely_pairs(small)) if indices else []):
            if are_alike(small[a], small[b]):
                alike[indices[a]].append(indices[b])
                alike[indices[b]].append(indices[a])
        self._alike = dict(alike)
