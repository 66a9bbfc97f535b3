"""Symbolic tensors: where values live, with no memory attached until a back end gives them some."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

DType = Literal["float32", "uint8", "uint32", "bfloat16", "float16"]
HALVES: tuple[DType, ...] = ("bfloat16", "float16")


class Shape(NamedTuple):
    """The dimensions of a tensor, NHWC. For weights they are (height, width, input channels, filters)."""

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
    within: Buffer | None = None  # It is only another name for that buffer's memory, with another type.

    @property
    def itemsize(self) -> int:
        return stored_type(self.dtype).itemsize


@dataclass(frozen=True)
class Tensor:
    """A strided view of a buffer.

    Element (pixel, channel) is at ``offset + pixel * pitch + channel``, with pixels in NHW order.
    """

    buffer: Buffer
    offset: int
    shape: Shape
    pitch: int

    @classmethod
    def new(cls, name: str, shape: Shape, dtype: DType = "float32", temporary: bool = False) -> Tensor:
        return cls(Buffer(name, shape.size, dtype, temporary), 0, shape, shape.channels)

    @classmethod
    def constant(cls, name: str, values: np.ndarray, dtype: DType = "float32") -> Tensor:
        """A tensor that holds ``values``, whose shape gains leading axes of 1."""
        shape = Shape(*(1,) * (4 - values.ndim), *values.shape)
        buffer = Buffer(name, shape.size, dtype, initial=np.asarray(values, dtype).ravel())
        return cls(buffer, 0, shape, shape.channels)

    @property
    def contiguous(self) -> bool:
        return self.pitch == self.shape.channels or self.shape.pixels == 1

    @property
    def span(self) -> int:
        """The number of elements from the first to the last, including the gaps between pixels."""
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


def stored_type(dtype: DType) -> np.dtype:
    """Return the NumPy type for ``dtype``. NumPy has no bfloat16, so both 16-bit types are held as bits."""
    return np.dtype(np.uint16 if dtype in HALVES else dtype)


def to_stored(values: np.ndarray, dtype: DType) -> np.ndarray:
    """Convert to a contiguous array of ``stored_type``, rounding to the nearest with ties to even."""
    if dtype == "float16":
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, np.float16).view(np.uint16)
    if dtype == "bfloat16":
        bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
        return np.where(np.isnan(values), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    return np.ascontiguousarray(values, dtype)


def from_stored(stored: np.ndarray, dtype: DType) -> np.ndarray:
    """Convert stored 16-bit values to float32, and return other types unchanged."""
    if dtype == "float16":
        return stored.view(np.float16).astype(np.float32)
    return (stored.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else stored


def rounded(values: np.ndarray, dtype: DType) -> np.ndarray:
    return from_stored(to_stored(values, dtype), dtype)
