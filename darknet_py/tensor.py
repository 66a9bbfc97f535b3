"""Symbolic tensors: where values live, with no memory attached until a back end gives them some."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

DType = Literal["float32", "uint8", "uint32"]


class Shape(NamedTuple):
    """NHWC. Convolution weights use the same four axes as (height, width, input channels, filters)."""

    batch: int
    height: int
    width: int
    channels: int

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def size(self) -> int:
        return self.pixels * self.channels


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat run of elements. A back end allocates it on first use, holding ``initial`` or else zeros."""

    name: str
    size: int
    dtype: DType = "float32"
    temporary: bool = False  # Dead between runs of a program, so the plan may move it into an arena.
    initial: np.ndarray | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Tensor:
    """Element (pixel, channel) is at ``offset + pixel * pitch + channel``, with pixels in NHW order."""

    buffer: Buffer
    offset: int
    shape: Shape
    pitch: int

    @classmethod
    def new(cls, name: str, shape: Shape, dtype: DType = "float32", temporary: bool = False) -> Tensor:
        return cls(Buffer(name, shape.size, dtype, temporary), 0, shape, shape.channels)

    @classmethod
    def constant(cls, name: str, values: np.ndarray) -> Tensor:
        """A float32 tensor that holds ``values``, whose shape gains leading axes of 1."""
        shape = Shape(*(1,) * (4 - values.ndim), *values.shape)
        buffer = Buffer(name, shape.size, initial=np.asarray(values, np.float32).ravel())
        return cls(buffer, 0, shape, shape.channels)

    @property
    def contiguous(self) -> bool:
        return self.pitch == self.shape.channels or self.shape.pixels == 1

    @property
    def span(self) -> int:
        """Elements from the first to the last, the gaps between pixels included."""
        return (self.shape.pixels - 1) * self.pitch + self.shape.channels

    def channels(self, first: int, count: int) -> Tensor:
        assert 0 <= first <= first + count <= self.shape.channels
        return replace(self, offset=self.offset + first, shape=self.shape._replace(channels=count))

    def window(self, start: int, shape: Shape) -> Tensor:
        """The elements of a contiguous tensor from ``start`` on, seen in another shape."""
        assert self.contiguous and start + shape.size <= self.shape.size
        return Tensor(self.buffer, self.offset + start, shape, shape.channels)

    def reshaped(self, shape: Shape) -> Tensor:
        assert shape.size == self.shape.size
        return self.window(0, shape)

    def view_of(self, span: np.ndarray) -> np.ndarray:
        """This tensor as a NumPy view of ``span``, a flat host array that starts at its first element."""
        _, height, width, _ = self.shape
        steps = (height * width * self.pitch, width * self.pitch, self.pitch, 1)
        return np.ndarray(self.shape, span.dtype, span.data, strides=[s * span.itemsize for s in steps])


def vector(length: int) -> Shape:
    return Shape(1, 1, 1, length)
