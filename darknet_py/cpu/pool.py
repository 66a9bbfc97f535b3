"""Runs a whole list of steps on all threads, with no Python in between.

Each thread takes the tasks of its own share of a step, which tend to be in its cache from the step before,
and then helps with the others'. A step ends when its tasks are done, not when all threads have come by, so
a thread that wakes late or loses its core to the loader holds nobody up. Numba's threading layers are not
used: they cost up to 200 microseconds a step, and differ in whether they survive threads and ``fork``.
"""

import ctypes
import os
import sys
import threading
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import FLOATS, I32, WORDS, Floats, Words, emitter
from darknet_py.cpu.simd import call
from darknet_py.cpu.target import IS_X86, LINE
from darknet_py.system.locks import fork_safe_lock

KERNEL_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_SPACING = 8  # Words between two counters, so that each has its own cache line.
_SPINS = 4000  # Some 100 microseconds. Then a waiting thread naps, and leaves its core to the others.
_NAP = 0 if sys.platform == "win32" else 10  # In microseconds; Windows has no nap under a millisecond.
_FLUSH_DENORMALS = 0x8040
FOLLOWS = -1  # Where a scratch says whether its thread has just done the task or the strip before this one.
_ALIGNMENT = 64
_MARGIN = 1024  # Bytes past the end that a vector load may touch.


@intrinsic
def _add(typer: Any, counter: Any, amount: Any) -> tuple:
    """Add to a counter atomically, and return its earlier value."""
    return emitter(
        types.int64, (WORDS, types.int64), lambda builder, at, n: builder.atomic_rmw("add", at, n, "acq_rel")
    )


@intrinsic
def _read(typer: Any, counter: Any) -> tuple:
    return emitter(types.int64, (WORDS,), lambda builder, at: builder.load_atomic(at, "acquire", 8))


@intrinsic
def _call(typer: Any, function: Any, task: Any, scratch: Any, words: Any) -> tuple:
    def emit(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)

    return emitter(types.void, (types.int64, types.int64, FLOATS, types.int64), emit)


@intrinsic
def _pause(typer: Any) -> tuple:
    return emitter(
        types.void, (), lambda builder: IS_X86 and call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    )


@intrinsic
def _swap_float_mode(typer: Any, keep: Any, add: Any) -> tuple:
    """Returns x86's control register, and sets it to ``old & keep | add``. Denormals cost it 100 cycles."""

    def emit(builder: ir.IRBuilder, kept: ir.Value, added: ir.Value) -> ir.Value:
        if not IS_X86:
            return I32(0)
        slot = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, kept), added), slot)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
        return old

    return emitter(types.int32, (types.int32, types.int32), emit)


@Kernel
def run_steps(
    thread: int, scratch: Floats, steps: Words, count: int, counters: Words, threads: int, nap: int
) -> None:
    mode = _swap_float_mode(-1, _FLUSH_DENORMALS)
    for step in range(count):
        function, words, tasks = steps[3 * step], steps[3 * step + 1], steps[3 * step + 2]
        finished, mine = counters + step * (threads + 1) * _SPACING, 0
        shares, following = min(threads, tasks), -1
        for turn in range(shares):
            share = (thread + turn) % shares
            first, end = tasks * share // shares, tasks * (share + 1) // shares
            taken = finished + (share + 1) * _SPACING
            while first + _read(taken) < end:
                task = first + _add(taken, 1)
                if task < end:
                    scratch[FOLLOWS] = task == following
                    _call(function, task, scratch, words)
                    mine, following = mine + 1, task + 1
        if mine:
            _add(finished, mine)
        spins = 0
        while _read(finished) < tasks:
            _pause()
            spins += 1
            if spins > _SPINS:
                _call(nap, _NAP, scratch, 0)
    _swap_float_mode(0, mode)


@Kernel
def in_turn(task: int, scratch: Floats, stages: Words, count: int, each: int, total: int) -> None:
    """Takes ``each`` of the ``total`` strips through all the stages, one strip after another."""
    for strip in range(task * each, min((task + 1) * each, total)):
        for stage in range(count):
            _call(stages[3 * stage], strip, scratch, stages[3 * stage + 1])
        scratch[FOLLOWS] = True


def allocate(size: int, dtype: str = "float32") -> np.ndarray:
    """Return zeros aligned to a cache line. The system provides a page only when it is first written."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _ALIGNMENT + _MARGIN, np.uint8)
    skip = -raw.ctypes.data % _ALIGNMENT
    return raw[skip : skip + length].view(dtype)


class _Job(NamedTuple):
    """All that a thread may touch, kept alive for one that wakes after the work is done."""

    run: Any
    words: np.ndarray
    steps: np.ndarray
    counters: np.ndarray
    scratch: list[np.ndarray]

    def work(self, thread: int) -> None:
        self.run(thread, self.scratch[thread].ctypes.data, self.words.ctypes.data)


class Pool:
    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._helpers: list[SimpleQueue[_Job]] = []
        self._scratch = [_new_scratch(0)]
        if sys.platform == "win32":
            nap = ctypes.windll.kernel32.Sleep
        else:
            nap = ctypes.CDLL(None).usleep
        self._nap = ctypes.cast(nap, ctypes.c_void_p).value
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._helpers.clear)

    def run(self, steps: np.ndarray, threads: int, scratch: int) -> None:
        """Run ``steps``, whose rows hold a kernel's address, its arguments' address and its task count."""
        run = KERNEL_TYPE(run_steps.address)
        counters = np.zeros(len(steps) * (threads + 1) * _SPACING, np.int64)
        words = np.array([steps.ctypes.data, len(steps), counters.ctypes.data, threads, self._nap], np.int64)
        with self._lock:
            self._grow(threads, scratch)
            job = _Job(run, words, steps, counters, self._scratch)
            try:
                for helper in self._helpers[: threads - 1]:
                    helper.put(job)
            finally:
                job.work(0)  # Even after Ctrl-C: helpers must not outlive the buffers.

    def _grow(self, threads: int, scratch: int) -> None:
        if len(self._scratch) < threads or len(self._scratch[0]) < scratch:
            size = max(scratch, len(self._scratch[0]))
            self._scratch = [_new_scratch(size) for _ in range(max(threads, len(self._scratch)))]
        while len(self._helpers) < threads - 1:
            jobs: SimpleQueue[_Job] = SimpleQueue()
            threading.Thread(target=_help, args=(len(self._helpers) + 1, jobs), daemon=True).start()
            self._helpers.append(jobs)


def _new_scratch(size: int) -> np.ndarray:
    return allocate(LINE + max(size, 1))[LINE:]  # An empty slice would not start past the line of FOLLOWS.


def _help(thread: int, jobs: SimpleQueue[_Job]) -> None:
    while True:
        jobs.get().work(thread)


POOL = Pool()
