"""Shared memory, with the checks of ``memory.py`` and asynchronous copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from darknet_py.cuda.emulator.arithmetic import Value
from darknet_py.cuda.emulator.memory import (
    EVERYONE,
    UNWRITTEN,
    Access,
    check_alignment,
    check_races,
    check_written,
    within,
)
from darknet_py.cuda.emulator.ptx import Fault

_IN_FLIGHT = UNWRITTEN + 1  # Stands where a copy may or may not have arrived.


class _Copy(NamedTuple):
    """An asynchronous copy that has not been waited for."""

    word: Value
    values: Sequence[Value]
    group: Value  # How many groups its thread had committed before it.
    active: Value


class SharedMemory:
    """The shared memory of the blocks that run together."""

    def __init__(self, blocks: int, size: int, thread: Value) -> None:
        self._size, self._thread = size, thread
        self._words = np.full((blocks, size // 4), UNWRITTEN)
        self._block = np.arange(blocks)[:, None]
        self._reads: list[Access] = []
        self._writes: list[Access] = []
        self._copies: list[_Copy] = []
        self._groups: Value = np.int32(0)

    def load(self, address: Value, dtype: np.dtype, count: int, active: Value) -> Value:
        word = self._locate(address, dtype, count, active)
        self._reads.append(Access(word, count, self._thread, active))
        values = self._settled(word, count, active)
        check_written(values, active, "shared")
        return values.view(dtype)

    def store(self, address: Value, values: Sequence[Value], active: Value) -> Value:
        word = self._locate(address, values[0].dtype, len(values), active)
        if self._copies:
            self._settled(word, len(values), active)
        self._put(word, values, active)
        return word

    def start_copy(self, address: Value, values: Sequence[Value], active: Value) -> None:
        """Start a copy.

        It may arrive at any time until its wait, so it counts as a write now and again then.
        """
        word = self.store(address, [_IN_FLIGHT] * len(values), active)
        self._copies.append(_Copy(word, values, self._groups, active))

    def commit(self, active: Value) -> None:
        self._groups = self._groups + active

    def wait(self, spared: int, active: Value) -> None:
        """Complete the copies of all groups but the latest ``spared``."""
        copies, self._copies = self._copies, []
        for copy in copies:
            due = copy.active & active & (copy.group < self._groups - spared)
            if due.any():
                self._put(copy.word, copy.values, EVERYONE if due.all() else due)
            if (left := copy.active & ~due).any():
                self._copies.append(copy._replace(active=left))

    def synchronize(self, arrived: Value) -> None:
        """Check the accesses since the last barrier, and forget those of the blocks that have ``arrived``."""
        logs = self._reads, self._writes
        if self._writes:
            alike = all(len(a.cell) == 1 and a.active.shape[:1] in ((), (1,)) for log in logs for a in log)
            first = 0 if alike else self._block * (self._size // 4)  # If so, one block stands for all.
            reads, writes = ([a._replace(cell=a.cell + first) for a in log] for log in logs)
            check_races(reads, writes, self._size // 4 if alike else self._words.size, "shared")
        for log in logs:
            kept = [] if arrived.all() else [a._replace(active=a.active & ~arrived) for a in log]
            log[:] = [access for access in kept if access.active.any()]

    def _settled(self, word: Value, count: int, active: Value) -> Value:
        words = word + np.arange(count)[:, None, None]
        if len(word) == 1:
            values = self._words.take(words[:, 0], axis=1).swapaxes(0, 1)
        else:
            values = self._words[self._block, words]
        if self._copies and ((values[0] == _IN_FLIGHT) & active).any():
            raise Fault("shared memory is used before the copy into it is waited for")
        return values

    def _put(self, word: Value, values: Sequence[Value], active: Value) -> None:
        self._writes.append(Access(word, len(values), self._thread, active))
        for i, value in enumerate(values):
            if active is EVERYONE and word.shape == self._thread.shape:
                self._words[:, word[0] + i] = value.view(np.uint32)
            else:
                block, where, what, live = np.broadcast_arrays(self._block, word + i, value, active)
                self._words[block[live], where[live]] = what[live].view(np.uint32)

    def _locate(self, address: Value, dtype: np.dtype, count: int, active: Value) -> Value:
        if dtype.itemsize != 4:
            raise Fault("not modelled")
        offset = within(address, active, 4 * count, self._size)
        if offset is None:
            raise Fault("out of bounds in shared memory")
        check_alignment(offset, 4 * count)
        return np.atleast_2d(offset >> 2)
