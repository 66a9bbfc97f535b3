"""The back end that the others are tested against."""

import time
from collections.abc import Sequence

import numpy as np

from darknet_py.ops import Op
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.tensor import Buffer
from darknet_py.reference import (  # noqa: F401  Importing them fills KERNELS.
    convolution,
    dropout,
    elementwise,
    half,
    head,
    normalization,
    pooling,
    region,
    render,
    strips,
    update,
    yolo,
)
from darknet_py.reference.memory import KERNELS, Memory


class ReferenceProgram(Program):
    """Ops that are interpreted one by one."""

    def __init__(self, ops: Sequence[Op], memory: Memory) -> None:
        self._steps = [(KERNELS[type(op)], op) for op in ops]
        self._memory = memory
        self.kernels = [function.__name__ for function, _ in self._steps]

    def run(self) -> None:
        self.profile()

    def profile(self) -> list[float]:
        seconds = []
        with np.errstate(all="ignore"):  # Infinities and NaN are values here, as on any device.
            for function, op in self._steps:
                start = time.perf_counter()
                function(op, self._memory)
                seconds.append(time.perf_counter() - start)
        return seconds


class ReferenceBackend(Backend):
    """The NumPy back end. ``upload`` does not round, and ``download`` returns float64."""

    name = "reference"

    def __init__(self) -> None:
        self._memory = Memory()

    def compile(self, ops: Sequence[Op], constant_weights: bool = False) -> Program:
        return ReferenceProgram(ops, self._memory)

    def upload(self, buffer: Buffer, start: int, values: np.ndarray) -> None:
        assert 0 <= start <= buffer.size - values.size
        self._memory.flat(buffer)[start : start + values.size] = values

    def download(self, buffer: Buffer, start: int, count: int) -> np.ndarray:
        assert 0 <= start <= buffer.size - count
        return self._memory.flat(buffer)[start : start + count].copy()
