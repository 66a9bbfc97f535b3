"""The random streams of training, and each batch's size under ``random`` and ``dynamic_minibatch``."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.photometric import scale_of
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.schedule import Schedule

_PERIOD = 10
_FINAL_STRETCH = 100  # The last iterations run at the largest size, for the rolling statistics.


class Stream(IntEnum):
    """What a stream of random numbers is for."""

    IMAGE = 0
    SIZE = 1
    ORDER = 2
    TILE = 3


def generator(stream: Stream, seed: int, iteration: int, attempt: int = 0) -> np.random.Generator:
    """Randomness as a function of where it is used, so that work can be done in any order or done again."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, iteration, attempt)))


class BatchShape(NamedTuple):
    width: int
    height: int
    images: int


@dataclass(frozen=True)
class MultiScale:
    """The schedule of input sizes."""

    net: NetOptions
    random: float  # The last head's key.
    seed: int
    schedule: Schedule = field(default_factory=Schedule, compare=False)

    @property
    def range(self) -> float:
        """The largest factor on the cfg's size."""
        return 1.4 if self.random == 1 else max(self.random, 1 / self.random) if self.random else 1.0

    def shape(self, iteration: int) -> BatchShape:
        """Return the batch's shape at an iteration, counted from 1."""
        before = (iteration - 1) // _PERIOD * _PERIOD
        if not self.random or before == 0 or before > self.schedule.last(self.net) - _FINAL_STRETCH:
            return self._scaled(self.range)
        amount, coin = generator(Stream.SIZE, self.seed, before).random(2)
        return self._scaled(float(scale_of(amount, coin, self.range)))

    def all_shapes(self) -> list[BatchShape]:
        """The shapes that can come up, largest image first."""
        factors = np.linspace(1 / self.range, self.range, 500).tolist()
        return sorted(set(map(self._scaled, factors)), reverse=True)

    def _scaled(self, factor: float) -> BatchShape:
        net = self.net
        if not self.random:
            return BatchShape(net.width, net.height, net.images_per_iteration)
        width, height = self._size(factor)
        if factor < 1 and (width > net.width or height > net.height):
            width, height = net.width, net.height
        mini_batch = net.mini_batch
        if net.dynamic_minibatch:
            largest = self._size(self.range)
            fitting = mini_batch * largest[0] * largest[1] // (width * height)
            mini_batch = int(fitting * 0.8) if int(fitting * 0.8) > mini_batch else fitting
        return BatchShape(width, height, mini_batch * net.subdivisions)

    def _size(self, factor: float) -> tuple[int, int]:
        step = self.net.resize_step
        # Darknet rounds to the nearest step, then adds one.
        width, height = (int(factor * side / step + 1.5) * step for side in (self.net.width, self.net.height))
        return width, height
