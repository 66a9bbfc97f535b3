"""What a case is, and the guarded tensors that it is built from."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from darknet_py.ops import Clock, Op
from darknet_py.ops.base import Counter, Value
from darknet_py.ops.tensor import Buffer, DType, Shape, Tensor

Layout = Literal[
    "sliced",  # A channel slice of a wider tensor. No offset or pitch is kind to vector loads.
    "aligned",  # A channel slice whose offset and pitch are multiples of 16.
    "contiguous",  # No gaps between pixels, and an offset that is a multiple of 16.
]
LAYOUTS: tuple[Layout, ...] = ("sliced", "aligned", "contiguous")
GUARD = 64  # Elements before and after every tensor.
CANARY = 171  # Surrounds what is written. NaN there would hide a stray sum, or a stray copy of NaN.


class Rig:
    """Makes a case's tensors, and remembers what each whole buffer holds before the run."""

    def __init__(self, layout: Layout, seed: Sequence[int]) -> None:
        self.layout = layout
        self.rng = np.random.default_rng(seed)
        self.contents: dict[Buffer, np.ndarray] = {}

    def normal(self, shape: int | Sequence[int], scale: float = 1.0) -> np.ndarray:
        return (scale * self.rng.standard_normal(shape)).astype(np.float32)

    def input(self, values: np.ndarray, dtype: DType = "float32", packed: bool = False) -> Tensor:
        """Make an input surrounded by NaN. ``packed`` is for an operand that must be contiguous."""
        return self._place(values, dtype, packed, np.nan if dtype == "float32" else CANARY)

    def table(self, values: np.ndarray) -> Tensor:
        return self.input(values, packed=True)

    def updated(self, values: np.ndarray, packed: bool = False) -> Tensor:
        """An output that starts with these values."""
        return self._place(values, "float32", packed, CANARY)

    def output(self, shape: Sequence[int], accumulate: bool = False, packed: bool = False) -> Tensor:
        values = self.normal(shape) if accumulate else np.full(shape, np.nan)
        return self.updated(values, packed)

    def clock(self, **settings: float) -> Clock:
        """Make a clock from settings named as in ``Counter`` and ``Value``, in lower case."""
        counters, values = (
            np.array([settings.pop(n.name.lower(), 0) for n in kind]) for kind in (Counter, Value)
        )
        assert not settings
        return Clock(self.input(counters, "uint32"), self.input(values))

    def _place(self, values: np.ndarray, dtype: DType, packed: bool, guard: float) -> Tensor:
        shape = Shape(*(1,) * (4 - values.ndim), *values.shape)
        turn = len(self.contents) % 4  # Pitches differ, so that one operand's cannot pass for another's.
        offset, pitch = GUARD + (1 + turn % 3 if self.layout == "sliced" else 0), shape.channels
        if not packed and self.layout == "sliced":
            pitch += 3 + turn
        elif not packed and self.layout == "aligned":
            pitch += -pitch % 16 + 16 * (1 + turn)
        buffer = Buffer(f"operand {len(self.contents)}", offset + shape.pixels * pitch + GUARD, dtype)
        tensor = Tensor(buffer, offset, shape, pitch)
        self.contents[buffer] = np.full(buffer.size, guard, dtype)
        tensor.view_of(self.contents[buffer][offset:])[...] = values
        return tensor


@dataclass(frozen=True)
class Case:
    """A named test of some ops, and the layout of its tensors."""

    name: str
    make_ops: Callable[[Rig], Op | list[Op]]
    layout: Layout = "sliced"
    quick: bool = False  # In the short list that has each op once.
    heavy: bool = False  # Millions of multiplications, which take long on an emulator.
    constant_weights: bool = False
    rerun: bool = False  # The program runs again on new values, weights included.

    def build(self, run: int = 0) -> tuple[list[Op], dict[Buffer, np.ndarray]]:
        """The ops, and their buffers' contents. Another ``run`` has the same layout and other values."""
        rig = Rig(self.layout, (zlib.crc32(self.name.encode()), run))
        ops = self.make_ops(rig)
        return ops if isinstance(ops, list) else [ops], rig.contents


def flags(**options: object) -> str:
    """The end of a case's name: the options that are on."""
    return "".join(f"-{name.replace('_', '-')}" for name, value in options.items() if value)
