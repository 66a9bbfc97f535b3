"""Global memory, with checks on bounds, alignment, unwritten words and races.

Threads run in lockstep here, which hides a race from the results. So accesses are logged, and compared at
each barrier (shared memory) or at the end of the launch (global memory, which no barrier is taken to order).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from darknet_py.cuda.emulator.arithmetic import Value
from darknet_py.cuda.emulator.ptx import Fault

EVERYONE = np.True_  # The mask when no thread is idle.
UNWRITTEN = np.uint32(0x7FA5DEAD)  # A signalling NaN, which no arithmetic produces.
_REGION_BITS = 40


class Access(NamedTuple):
    """One load or store: each active thread touches ``width`` cells from its own ``cell`` on."""

    cell: Value
    width: int
    thread: Value
    active: Value


def _flatten(accesses: Sequence[Access]) -> tuple[np.ndarray, np.ndarray]:
    cells, threads = [], []
    for access in accesses:
        cell, thread, active = np.broadcast_arrays(access.cell, access.thread, access.active)
        cell, thread = cell[active], thread[active]
        cells += [cell + i for i in range(access.width)]
        threads += [thread] * access.width
    return np.concatenate(cells), np.concatenate(threads) + 1


def check_races(reads: Sequence[Access], writes: Sequence[Access], size: int, space: str) -> None:
    if not writes:
        return
    writer = np.zeros(size, np.int32)
    cells, threads = _flatten(writes)
    writer[cells] = threads
    if (writer[cells] != threads).any():
        raise Fault(f"race: two threads write one word of {space} memory")
    if reads:
        cells, threads = _flatten(reads)
        if ((writer[cells] != 0) & (writer[cells] != threads)).any():
            raise Fault(f"race: one thread reads a word of {space} memory that another writes")


def within(offset: Value, active: Value, size: int, limit: int) -> Value | None:
    """Return the byte offsets, with 0 for idle threads, or None if an active thread is out of bounds."""
    if active is not EVERYONE:
        offset = np.where(active, offset, 0)
    return offset if int(offset.view(f"u{offset.itemsize}").max()) + size <= limit else None


def check_alignment(address: Value, size: int) -> None:
    if np.count_nonzero(address & (size - 1)):
        raise Fault("misaligned address")


def check_written(values: Value, active: Value, space: str) -> None:
    unwritten = values.view(np.uint32) == UNWRITTEN
    if np.count_nonzero(unwritten) and np.count_nonzero(unwritten & active):
        raise Fault(f"{space} memory is read before it is written")


class Allocation:
    """One block of device memory."""

    def __init__(self, size: int, zeroed: bool) -> None:
        self.size, self.zeroed = size, zeroed
        words = np.zeros(-(-size // 4), np.uint32) if zeroed else np.full(-(-size // 4), UNWRITTEN)
        self.bytes = words.view(np.uint8)[:size]


@dataclass(eq=False)
class Region:
    """The bytes that one pointer argument may reach: its own tensor, even inside an arena."""

    allocation: Allocation
    start: int
    size: int
    writable: bool
    base: int  # Its address.
    contested: bool = False  # Some argument may write these bytes.

    def overlaps(self, other: "Region") -> bool:
        apart = self.start >= other.start + other.size or other.start >= self.start + self.size
        return self.allocation is other.allocation and not apart

    def elements(self, dtype: np.dtype) -> np.ndarray:
        end = self.start + self.size - self.size % dtype.itemsize
        return self.allocation.bytes[self.start : end].view(dtype)


@dataclass
class GlobalMemory:
    """What one launch can reach."""

    regions: dict[int, Region] = field(default_factory=dict)
    logs: dict[Allocation, tuple[list[Access], list[Access]]] = field(default_factory=dict)

    def expose(self, allocation: Allocation, start: int, size: int, writable: bool) -> int:
        """Return an address for these bytes, aligned as on a GPU and far from every other."""
        number = len(self.regions) + 1
        base = (number << _REGION_BITS) + (1 << _REGION_BITS - 1) + start % 256
        region = self.regions[number] = Region(allocation, start, size, writable, base)
        for other in self.regions.values():
            if (writable or other.writable) and region.overlaps(other):
                region.contested = other.contested = True
        return base

    def load(self, address: Value, dtype: np.dtype, count: int, thread: Value, active: Value) -> list[Value]:
        values: list[Value] = []
        for region, index, part in self._locate(address, dtype, count, active):
            elements = region.elements(dtype)
            found = [elements[i:].take(index) for i in range(count)]
            if not region.allocation.zeroed and dtype.itemsize == 4:
                for value in found:
                    check_written(value, part, "global")
            if region.contested:
                self._log(region, index, dtype, count, thread, part, writing=False)
            values = [np.where(part, *pair) for pair in zip(found, values, strict=True)] if values else found
        return values

    def store(self, address: Value, values: Sequence[Value], thread: Value, active: Value) -> None:
        dtype = values[0].dtype
        for region, index, part in self._locate(address, dtype, len(values), active):
            if not region.writable:
                raise Fault("write to an input")
            self._log(region, index, dtype, len(values), thread, part, writing=True)
            for i, value in enumerate(values):
                where, what, live = np.broadcast_arrays(index, value, part)
                region.elements(dtype)[i:][where[live]] = what[live]

    def finish(self) -> None:
        for allocation, logs in self.logs.items():
            if not logs[1]:
                continue
            # The logs count bytes. Accesses are aligned, so the narrowest can be the cell.
            cell = min(access.width for log in logs for access in log)
            reads, writes = (
                [a._replace(cell=a.cell // cell, width=a.width // cell) for a in log] for log in logs
            )
            check_races(reads, writes, allocation.size // cell + 1, "global")

    def _locate(
        self, address: Value, dtype: np.dtype, count: int, active: Value
    ) -> Iterator[tuple[Region, Value, Value]]:
        """Yield each region that is touched, the threads' indices in it, and which threads touch it."""
        size = dtype.itemsize * count
        highest = (address if active is EVERYONE else np.where(active, address, 0)).max()
        region = self.regions.get(int(highest) >> _REGION_BITS)
        if region is None:
            raise Fault("out of bounds in global memory")
        offset = within(address - region.base, active, size, region.size)
        if offset is not None:
            check_alignment(address & -active.astype(np.int64) if region.base % size else offset, size)
            yield region, offset >> dtype.itemsize.bit_length() - 1, active
            return
        here = address >> _REGION_BITS == region.base >> _REGION_BITS
        if not (active & ~here).any():
            raise Fault("out of bounds in global memory")
        for part in (active & here, active & ~here):  # The threads chose between two pointers.
            yield from self._locate(address, dtype, count, part)

    def _log(
        self,
        region: Region,
        index: Value,
        dtype: np.dtype,
        count: int,
        thread: Value,
        active: Value,
        writing: bool,
    ) -> None:
        log = self.logs.setdefault(region.allocation, ([], []))[writing]
        log.append(Access(region.start + index * dtype.itemsize, count * dtype.itemsize, thread, active))
