"""Decoded sources: on the device as far as its budget goes, then in the host's memory."""

import logging

import numpy as np

from darknet_py.dataset.sources import Sources
from darknet_py.errors import DarknetError, FileError
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.plan.budget import Need

log = logging.getLogger(__name__)

MOST_ON_DEVICE = 4 * (2**31 - 2**20)  # Bytes. Kernels index the words with 32 bits.
_MOST_LOST = 100
_REUSED_BYTES = 2**24


class ImageStore:
    """Gives each source a fixed home, and decodes it when it is first drawn.

    Nothing is evicted: images are drawn uniformly, so no choice of them is better than the list's first.
    Unless every source fits, ``words`` starts with ``staging`` words that are the loader's to fill.
    """

    def __init__(self, sources: Sources, backend: Backend, budget: Need, staging: int) -> None:
        self.sources, self._backend = sources, backend
        ends = np.append(0, sources.words.cumsum())
        room = min(budget.device, MOST_ON_DEVICE - 4 * staging) // 4
        self.on_device = max(int(ends.searchsorted(room, "right")) - 1, 0)  # The sources below this number.
        self._kept = int(ends.searchsorted(ends[self.on_device] + budget.host // 4, "right")) - 1
        self.all_on_device = self.on_device == len(sources.paths)
        self.starts = ends + (0 if self.all_on_device else staging)
        self.words = Tensor.new("sources", vector(int(self.starts[self.on_device]) + 1), "uint32")
        self.uploaded = np.zeros(len(sources.paths), bool)
        self.lost: list[int] = []
        self._on_host: dict[int, np.ndarray] = {}
        backend.upload(
            self.words.buffer, 0, np.zeros(0, np.uint32)
        )  # Allocates it, before threads could race.
        # Once glibc has seen a block freed, it keeps smaller ones. New pages cost as much as decoding.
        np.empty(_REUSED_BYTES, np.uint8)

    def upload(self, source: int) -> None:
        """Decode a source whose home is on the device."""
        self._backend.upload(self.words.buffer, int(self.starts[source]), self.sources.decode(source)[:-1])
        self.uploaded[source] = True

    def on_host(self, source: int) -> np.ndarray:
        """Return the words of a source whose home is not on the device."""
        if (words := self._on_host.get(source)) is None:
            words = self.sources.decode(source)
            if source < self._kept:
                self._on_host[source] = words
        return words

    def lose(self, source: int, error: FileError) -> None:
        """Note a source that has gone bad since the check. Many of them mean that a disk has gone."""
        if source in self.lost:
            return
        self.lost.append(source)
        images = len(self.sources.paths)
        if len(self.lost) > min(max(images // 20, 1), images - 1, _MOST_LOST):
            problem = f"Training stopped, since {len(self.lost)} of its images can no longer be read."
            fix = "Reconnect their disk, or find them with darknet-py check. Then resume."
            raise DarknetError(f"{problem} {fix} The latest is {error}") from None
        log.warning("%s Training goes on with other images in its place.", error)
