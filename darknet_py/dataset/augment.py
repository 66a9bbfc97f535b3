"""Makes one training image and its boxes, with the distributions of Darknet's loader."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from darknet_py.dataset import photometric
from darknet_py.dataset.mosaic import Tile, draw_tiles
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.store import Decoded, ImageStore
from darknet_py.dataset.streams import Stream, generator
from darknet_py.dataset.window import Rect, Size, draw_window
from darknet_py.net_options import NetOptions

_MOST_LOST = 100


class HeadOptions(Protocol):
    """What the loader reads of the last head."""

    @property
    def jitter(self) -> float: ...
    @property
    def resize(self) -> float: ...
    @property
    def max(self) -> int: ...


class Example(NamedTuple):
    pixels: np.ndarray  # uint8 (height, width, channels)
    boxes: np.ndarray  # (n, 5): class, x, y, w, h


@dataclass(frozen=True)
class Augmenter:
    samples: Sequence[Sample]
    net: NetOptions
    head: HeadOptions
    seed: int
    store: ImageStore

    def example(self, iteration: int, place: int, size: Size) -> Example:
        """The image at ``place`` in the batch of ``iteration``. It depends on no earlier call."""
        rng = generator(Stream.IMAGE, self.seed, iteration, place)
        mixed = rng.random() < 0.5
        # Darknet keeps mixup, cutmix and mosaic in one number, so mixup=3 and mixup=4 mean mosaic.
        mode = 0 if self.net.cutmix else self.net.mixup
        if mixed and (self.net.mosaic or mode >= 3):
            pixels, boxes = self._mosaic(rng, size)
        elif mixed and mode == 1:
            pixels, boxes = self._mixup(rng, size)
        else:
            pixels, boxes = self._single(rng, size)
        return Example(pixels, boxes[: self.head.max].astype(np.float32))

    def _mixup(self, rng: np.random.Generator, size: Size) -> Example:
        first, second = self._single(rng, size), self._single(rng, size)
        pixels = cv2.addWeighted(first.pixels, 0.5, second.pixels, 0.5, 0)
        return Example(np.atleast_3d(pixels), np.concatenate([first.boxes, second.boxes]))

    def _mosaic(self, rng: np.random.Generator, size: Size) -> Example:
        canvas = np.empty((size[1], size[0], self.store.channels), np.uint8)
        boxes = []
        for tile in draw_tiles(rng, size):
            piece = self._single(rng, size, tile)
            canvas[tile.place.slices] = piece.pixels
            boxes.append(piece.boxes)
        return Example(canvas, np.concatenate(boxes))

    def _single(self, rng: np.random.Generator, size: Size, tile: Tile | None = None) -> Example:
        """One source image, drawn with replacement. For a tile, only the part that it shows."""
        net = self.net
        sample, (source, mean) = self._draw(rng)
        window = draw_window(rng, source.shape[1::-1], self.head.jitter, self.head.resize, net.flip)
        if net.letter_box:
            window = window.letterboxed(size)
        if tile and rng.random() < 0.5:
            window = window.in_corner(tile.right, tile.bottom)
        window = window.usable()
        boxes = window.boxes(rng.permutation(sample.boxes), size)

        whole = Rect(0, 0, *size)
        part = tile.part(window, size) if tile else whole
        blur = (0, 1, net.blur)[rng.integers(3)] if net.blur else 0
        # A blur reads past the edges of the part.
        pixels = self._recolour(rng, window.render(source, mean, size, whole if blur else part))
        if blur:
            pixels = photometric.blur(pixels, blur, boxes)[part.slices]
        if net.gaussian_noise and rng.random() < 0.5:
            pixels = photometric.add_noise(pixels, net.gaussian_noise, rng)
        if tile:
            boxes = tile.boxes(boxes, part, size, net.mosaic_bound)
        return Example(np.atleast_3d(pixels), boxes)

    def _draw(self, rng: np.random.Generator) -> tuple[Sample, Decoded]:
        while True:
            sample = self.samples[int(rng.integers(len(self.samples)))]
            if decoded := self.store.try_get(sample.image, self._most_lost):
                return sample, decoded

    @cached_property
    def _most_lost(self) -> int:
        """A twentieth of the images, but at least one, and never all."""
        images = len({sample.image for sample in self.samples})
        return min(max(images // 20, 1), images - 1, _MOST_LOST)

    def _recolour(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        hue = rng.uniform(-self.net.hue, self.net.hue)
        saturation = photometric.draw_scale(rng, self.net.saturation)
        exposure = photometric.draw_scale(rng, self.net.exposure)
        return photometric.shift_colour(pixels, hue, saturation, exposure)
