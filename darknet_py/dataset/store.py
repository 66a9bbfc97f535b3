"""Decoded images, kept in memory as far as a budget allows."""

import logging
import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from darknet_py.dataset.images import Vetted, read_and_vet, read_vetted
from darknet_py.errors import DarknetError, FileError

log = logging.getLogger(__name__)

BUDGET = 512 * 2**20
_REUSED_BYTES = 8 * 2**20
_MOST_VETTED = 150_000  # About 200 bytes each.
_LONGEST_SIDE = 32000  # OpenCV 4 warps with 16-bit coordinates.


def keep_freed_memory() -> None:
    """glibc hands a freed image's pages back, and getting new ones takes as long as decoding into them.

    Once it has seen a block freed, it keeps smaller ones for reuse. Other allocators take no notice.
    """
    np.empty(_REUSED_BYTES, np.uint8)


class Decoded(NamedTuple):
    pixels: np.ndarray
    mean: tuple[float, ...]  # Its mean colour, which pads it.


class ImageStore:
    """Nothing is evicted: images are drawn uniformly, so no choice of them is better than the first."""

    def __init__(self, channels: int, budget: int = BUDGET) -> None:
        self.channels, self.budget = channels, budget
        self._room = budget
        self._kept: dict[Path, Decoded] = {}
        self._vetted: dict[Path, Vetted] = {}
        self._lost: set[Path] = set()
        self._lock = threading.Lock()

    def try_get(self, path: Path, most_lost: int) -> Decoded | None:
        """None for an image that has gone bad since the check. Many of them mean that a disk has gone."""
        try:
            return self.get(path)
        except FileError as error:
            self.count_lost(path, error, most_lost)
            return None

    def count_lost(self, path: Path, error: FileError, most_lost: int) -> None:
        with self._lock:
            is_news = path not in self._lost
            self._lost.add(path)
            lost = len(self._lost)
        if lost > most_lost:
            problem = f"Training stopped, since {lost} of its images can no longer be read."
            fix = "Reconnect their disk, or find them with darknet-py check. Then resume."
            raise DarknetError(f"{problem} {fix} The latest is {error}") from None
        if is_news:
            log.warning("%s Training goes on with other images in its place.", error)

    def get(self, path: Path) -> Decoded:
        if kept := self._kept.get(path):
            return kept
        pixels = self._read(path)
        if max(pixels.shape) > _LONGEST_SIDE:
            scale = _LONGEST_SIDE / max(pixels.shape)
            pixels = cv2.resize(pixels, [max(1, round(side * scale)) for side in pixels.shape[1::-1]])
        area = pixels.shape[0] * pixels.shape[1]
        decoded = Decoded(
            pixels, tuple(total / area for total in cv2.sumElems(pixels))
        )  # cv2.mean is slower.
        with self._lock:
            if pixels.nbytes <= self._room and path not in self._kept:
                self._room -= pixels.nbytes
                self._kept[path] = decoded
        return decoded

    def _read(self, path: Path) -> np.ndarray:
        vetted = self._vetted.get(path)
        if vetted and (pixels := read_vetted(path, self.channels, vetted)) is not None:
            return pixels
        pixels, vetted = read_and_vet(path, self.channels)
        if vetted and len(self._vetted) < _MOST_VETTED:
            self._vetted[path] = vetted
        return pixels
