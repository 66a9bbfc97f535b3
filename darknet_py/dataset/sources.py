"""A training list as arrays: its distinct images, the sizes that they are held at, and its labels."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from darknet_py.dataset.images import read_image
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.window import Size


class Sources:
    """The images that ``ops.Render`` draws from.

    One with over twice the pixels that can be seen, given ``visible`` along each side, is held at that size.
    """

    def __init__(
        self, samples: Sequence[Sample], channels: int, visible: Size | None, as_darknet: bool
    ) -> None:
        sizes = {sample.image: sample.size for sample in samples}
        numbers = {path: number for number, path in enumerate(sizes)}
        self.paths: list[Path] = list(sizes)
        self.sizes = np.array(list(sizes.values()), np.int64)
        shrunk = np.minimum(self.sizes, visible or self.sizes)
        self.held = np.where((2 * shrunk.prod(1) <= self.sizes.prod(1))[:, None], shrunk, self.sizes)
        self.words = (self.held + 2).prod(1)
        self.of_sample = np.array([numbers[sample.image] for sample in samples])
        self.labels = np.concatenate([sample.boxes for sample in samples])
        self.label_counts = np.array([len(sample.boxes) for sample in samples])
        self.first_labels = self.label_counts.cumsum() - self.label_counts
        self._grey, self._composite = channels == 1, channels < 4 and not as_darknet

    def decode(self, source: int) -> np.ndarray:
        """Decode a source to words, framed by its mean colour, plus a spare that the CPU's kernel reads."""
        width, height = held = tuple(self.held[source].tolist())
        pixels = read_image(self.paths[source], 1 if self._grey else 4, (width, height), self._composite)
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, held, interpolation=cv2.INTER_LINEAR_EXACT)
        if self._grey:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGBA)
        mean = [round(total / (width * height)) for total in cv2.sumElems(pixels)]  # cv2.mean is slower.
        words = np.empty(self.words[source] + 1, np.uint32)
        framed = words[:-1].view(np.uint8).reshape(height + 2, width + 2, 4)
        cv2.copyMakeBorder(pixels, 1, 1, 1, 1, cv2.BORDER_CONSTANT, framed, mean)
        return words
