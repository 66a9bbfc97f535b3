"""Sums over all strips. Each task has its own copy, and the copies are added in order afterwards."""

from dataclasses import replace
from typing import NamedTuple

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.strips.layout import Chain
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full, load, store
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LINE
from darknet_py.scalar.common import ZERO, inlined


class Partials(NamedTuple):
    """Rows of sums for each task, to which each of its strips adds."""

    data: Floats
    each: int  # Strips in a task.
    size: int  # From one task's sums to the next's.
    pitch: int

    @classmethod
    def cleared(cls, chain: Chain, rows: int, columns: int) -> "Partials":
        """Reserve the sums, and add the stage that zeroes them at a task's first strip."""
        pitch = round_up(columns, LINE)
        sums = cls(chain.context.temporary(chain.tasks * rows * pitch), chain.each, rows * pitch, pitch)
        chain.add(_clear, sums)
        return sums

    def from_row(self, row: int) -> "Partials":
        return self._replace(data=replace(self.data, offset=self.data.offset + row * self.pitch))


class Gathering(NamedTuple):
    """Which of the sums count, and how they go to their target."""

    columns: int
    folds: int = 1  # Merged pixels leave a row in this many parts.
    column_step: int = 1  # In the target.
    accumulate: int = True
    run: int = 1  # The rows that count come in runs of this many,
    run_step: int = 1  # whose starts are this far apart.


@inlined
def sums_of(sums: Partials, strip: int) -> Floats:
    return sums.data + strip // sums.each * sums.size


@Kernel
def _clear(strip: int, scratch: Floats, sums: Partials) -> None:
    for at in range(0, 0 if strip % sums.each else sums.size, LINE):
        store(sums_of(sums, strip) + at, full(LINE, 0))


@Kernel
def _gather_sums(row: int, scratch: Floats, sums: Partials, tasks: int, how: Gathering, target: Rows) -> None:
    source = sums.data + (row // how.run * how.run_step + row % how.run) * sums.pitch
    for at in range(0, how.columns * how.folds, LINE):
        total = full(LINE, 0)
        for task in range(tasks):
            total += load(source + task * sums.size + at, LINE)
        store(scratch + at, total)
    for at in range(how.columns, how.columns * how.folds):
        scratch[at % how.columns] += scratch[at]
    for at in range(how.columns):
        cell = target.data + row * target.pitch + at * how.column_step
        cell[0] = (cell[0] if how.accumulate else ZERO) + scratch[at]


def add_gathering(chain: Chain, sums: Partials, rows: int, how: Gathering, target: Rows) -> None:
    """Add the step after the strips that totals ``rows`` rows of every task's sums."""
    chain.after.append(Step(_gather_sums, rows, (sums, chain.tasks, how, target), sums.pitch))
