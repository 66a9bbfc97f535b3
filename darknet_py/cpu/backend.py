"""Host memory for buffers, and programs that are tables of kernel calls."""

import ctypes
import time
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

import darknet_py.cpu.kernels  # noqa: F401  (registers the lowerings)
from darknet_py.cpu.compiler import compile_missing
from darknet_py.cpu.pointers import POINTERS, View
from darknet_py.cpu.pool import KERNEL_TYPE, POOL, allocate, run_steps
from darknet_py.cpu.steps import LOWERINGS, Context, Step
from darknet_py.errors import OutOfMemory
from darknet_py.ops import Op
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.tensor import HALVES, Buffer, Tensor, from_stored, stored_type, to_stored
from darknet_py.system.memory import available_bytes
from darknet_py.system.threads import thread_count


class CpuBackend(Backend):
    """The back end for the CPU. A buffer is a NumPy array."""

    name = "cpu"

    in_strips = True

    def __init__(self, half: bool = False) -> None:
        self.threads, self.half = thread_count(), "bfloat16" if half else None
        self._arrays: WeakKeyDictionary[Buffer, np.ndarray] = WeakKeyDictionary()
        self._workspaces: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()  # In use, by size.

    def compile(self, ops: Sequence[Op], constant_weights: bool = False) -> Program:
        context = Context(self.threads, constant_weights, bool(self.half))
        return CpuProgram(self, context, _compiled_steps(ops, context))

    def prepare(self, ops: Sequence[Op]) -> None:
        _compiled_steps(ops, Context(self.threads, constant_weights=False, half=bool(self.half)))

    def upload(self, buffer: Buffer, start: int, values: np.ndarray) -> None:
        self.array(buffer)[start : start + len(values)] = (
            to_stored(values, buffer.dtype) if buffer.dtype in HALVES else values
        )

    def download(self, buffer: Buffer, start: int, count: int) -> np.ndarray:
        return from_stored(self.array(buffer)[start : start + count].copy(), buffer.dtype)

    def free_bytes(self) -> int | None:
        return available_bytes()

    def workspace(self, size: int) -> np.ndarray:
        """Return working memory of at least this size.

        Programs can share it, since the pool runs one at a time.
        """
        in_use = dict(self._workspaces)
        size = max([size, *in_use])
        return in_use[size] if size in in_use else self._workspaces.setdefault(size, allocate(size))

    def array(self, buffer: Buffer) -> np.ndarray:
        if buffer.within:
            return self.array(buffer.within).view(stored_type(buffer.dtype))
        if buffer not in self._arrays:
            # Pages are given only as they are touched, so asking for too many would end in a silent kill.
            needed = buffer.size * buffer.itemsize
            if needed > _ALWAYS_FITS and needed > (free := available_bytes()):
                raise OutOfMemory(needed, free)
            self._arrays[buffer] = allocate(buffer.size, stored_type(buffer.dtype).name)
            if buffer.initial is not None:
                self._arrays[buffer][:] = buffer.initial
        return self._arrays[buffer]


_ALWAYS_FITS = 1 << 24


def _compiled_steps(ops: Sequence[Op], context: Context) -> list[list[Step]]:
    """Lower each op to its list of steps, and compile the kernels that are missing."""
    lowered = []
    for op in ops:
        context.used = 0
        lowered.append([step.typed() if context.half else step for step in LOWERINGS[type(op)](op, context)])
    compile_missing(
        [run_steps, *(each.kernel for steps in lowered for step in steps for each in (step, *step.stages))]
    )
    return lowered


class CpuProgram(Program):
    """A table of kernel calls for the thread pool."""

    def __init__(self, backend: CpuBackend, context: Context, lowered: list[list[Step]]) -> None:
        self._backend, self._threads = backend, context.threads
        workspace = backend.workspace(context.sizes.get(context.workspace, 0))
        zeros = allocate(context.sizes.get(context.zeros, 0))
        self._arrays, self.workspace = {context.workspace: workspace, context.zeros: zeros}, workspace.size
        self._addresses: dict[Buffer, int] = {}
        self._words: list[np.ndarray] = []
        self._scratch = max((step.scratch for steps in lowered for step in steps), default=0)
        once = context.constant_weights
        by_op = [[step for step in steps if not (once and step.derives)] for steps in lowered]
        self.kernels = [
            " + ".join(dict.fromkeys(each.kernel.name for step in steps for each in step.stages or [step]))
            for steps in by_op
        ]
        self._ends = list(accumulate(map(len, by_op)))
        self._steps = self._table([step for steps in by_op for step in steps])
        self._derivations = self._table(
            [step for steps in lowered for step in steps if once and step.derives]
        )
        self._stale = once

    def run(self) -> None:
        self._run(self._steps)

    def refresh(self) -> None:
        self._stale = True

    def profile(self) -> list[float]:
        times: list[float] = []
        stamp = KERNEL_TYPE(lambda task, scratch, words: times.append(time.perf_counter()))
        row = [ctypes.cast(stamp, ctypes.c_void_p).value or 0, 0, 1]
        self._run(np.insert(self._steps, [0, *self._ends], row, axis=0))
        return [end - start for start, end in pairwise(times)]

    def _run(self, steps: np.ndarray) -> None:
        if self._stale:
            POOL.run(self._derivations, self._threads, self._scratch)
            self._stale = False
        POOL.run(steps, self._threads, self._scratch)

    def _table(self, steps: list[Step]) -> np.ndarray:
        rows = []
        for step in steps:
            words = np.array([*step.kernel.words(step.arguments, self._resolve)], np.int64)
            self._words.append(words)
            if step.stages:
                self._words.append(stages := self._table(list(step.stages)))
                words[0] = stages.ctypes.data
            rows.append((step.kernel.address, words.ctypes.data, step.tasks))
        return np.array(rows, np.int64).reshape(-1, 3)

    def _resolve(self, kind: Any, value: Any) -> Any:
        if kind in POINTERS:
            return 0 if value is None else self._address(value)
        if kind is View:
            return (value, *value.shape, value.pitch) if value else (None, *[0] * 5)
        return value

    def _address(self, tensor: Tensor) -> int:
        buffer = tensor.buffer
        if buffer not in self._addresses:
            if buffer not in self._arrays:
                self._arrays[buffer] = self._backend.array(buffer)
            self._addresses[buffer] = self._arrays[buffer].ctypes.data
        return self._addresses[buffer] + tensor.offset * self._arrays[buffer].itemsize
