"""Brings a strip into the scratch: as float32, through its batch norm and activation, and padded."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import family_of, functions_of
from darknet_py.cpu.kernels.normalization import (
    BIAS,
    GAIN,
    MEAN,
    SHIFT,
    TILT,
    Channels,
    fill_table,
    gradient_table,
)
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in, rows_taken_over
from darknet_py.cpu.kernels.sweep import Rows, get
from darknet_py.cpu.pointers import Floats, given
from darknet_py.cpu.simd import AHEAD, full, load, prefetch, store, store_first
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops import NormActGrad
from darknet_py.ops.strips import Activate
from darknet_py.scalar.common import inlined


class Runs(NamedTuple):
    """How a row is copied: ``number`` runs of ``length`` values, whose table repeats after ``period``."""

    number: int
    length: int
    period: int
    down: int  # The source's rows go to every n-th row,
    across: int  # and its pixels to every n-th pixel.

    @classmethod
    def of(
        cls, lines: Iterable[Lines], shape: tuple[int, int], every: tuple[int, int], joined: bool
    ) -> "Runs":
        width, channels = shape
        if joined and every[1] == 1 and all(each.pitch == channels for each in lines):
            return cls(1, width * channels, math.lcm(channels, LINE), *every)
        return cls(width, channels, round_up(channels, LINE), *every)


@inlined
def _source_rows(strips: Strips, first: int, end: int, runs: Runs) -> Any:
    return range(max(first + runs.down - 1, 0) // runs.down, (min(end, strips.height) - 1) // runs.down + 1)


@specialised
def _copying(family: str) -> Callable[..., None]:
    activate = functions_of(family).value

    def stage(
        strip: int, scratch: Floats, strips: Strips, x: Lines, y: Lines, runs: Runs, table: Rows, below: float
    ) -> None:
        image, first, end = rows_in(strips, strip)
        for row in _source_rows(strips, first + rows_taken_over(strips, strip, scratch), end, runs):
            source = line_at(x, scratch, image, first, row)
            target = line_at(y, scratch, image, first, row * runs.down)
            for _ in range(runs.number):
                column = 0
                for at in range(0, runs.length, LINE):
                    prefetch(source + at + AHEAD)
                    value = load(source + at, LINE)
                    if given(table.data):
                        centred = value - get(table, MEAN, column)
                        value = activate(centred * get(table, GAIN, column) + get(table, BIAS, column), below)
                        column = 0 if column + LINE == runs.period else column + LINE
                    store_first(target + at, value, runs.length - at)
                source, target = source + x.pitch, target + runs.across * y.pitch

    return stage


@specialised
def _unnormalising(family: str) -> Callable[..., None]:
    slope = functions_of(family).slope

    def stage_gradient(
        strip: int,
        scratch: Floats,
        strips: Strips,
        dy: Lines,
        z: Lines,
        dz: Lines,
        runs: Runs,
        table: Rows,
        below: float,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        for row in _source_rows(strips, first + rows_taken_over(strips, strip, scratch), end, runs):
            above, source = line_at(dy, scratch, image, first, row), line_at(z, scratch, image, first, row)
            target = line_at(dz, scratch, image, first, row * runs.down)
            for _ in range(runs.number):
                column = 0
                for at in range(0, runs.length, LINE):
                    prefetch(source + at + AHEAD)
                    prefetch(above + at + AHEAD)
                    centred = load(source + at, LINE) - get(table, MEAN, column)
                    gain = get(table, GAIN, column)
                    inner = load(above + at, LINE) * slope(centred * gain + get(table, BIAS, column), below)
                    value = inner * gain + (centred * get(table, TILT, column) + get(table, SHIFT, column))
                    store_first(target + at, value, runs.length - at)
                    column = 0 if column + LINE == runs.period else column + LINE
                above, source, target = above + dy.pitch, source + z.pitch, target + runs.across * dz.pitch

    return stage_gradient


@inlined
def _clear(target: Floats, count: int) -> None:
    for at in range(0, count - LINE, LINE):
        store(target + at, full(LINE, 0))
    if count >= LINE:
        store(target + (count - LINE), full(LINE, 0))
    else:
        store_first(target, full(LINE, 0), count)


@inlined
def _move(source: Floats, target: Floats, count: int) -> None:
    """Move values to an earlier address. The source and the target may overlap."""
    for at in range(0, count, LINE):
        store_first(target + at, load(source + at, LINE), count - at)


@Kernel
def _pad(strip: int, scratch: Floats, strips: Strips, y: Lines, left: int, right: int) -> None:
    """Moves up the rows that a strip takes over, and clears the padding of its new ones.

    That is a whole row outside the image, and inside it what is before ``left`` or from ``right`` on.
    """
    image, first, end = rows_in(strips, strip)
    kept, start = rows_taken_over(strips, strip, scratch), scratch + y.offset
    _move(start + strips.rows * strips.stride * y.line_step, start, kept * y.line_step)
    for row in range(first + kept, end):
        line = line_at(y, scratch, image, first, row)
        _clear(line, left if 0 <= row < strips.height else right)
        _clear(line + right, y.line_step - right)


def add_padding(chain: Chain, strips: Strips, y: Lines, left: int, width: int) -> None:
    """Add the stage that clears the padding around the ``width`` pixels from ``left`` on."""
    chain.add(_pad, strips, y, left * y.pitch, (left + width) * y.pitch)


def add_copy(
    chain: Chain,
    strips: Strips,
    x: Lines,
    y: Lines,
    shape: tuple[int, int],
    prologue: Activate | None = None,
    every: tuple[int, int] = (1, 1),
) -> None:
    """Add the stage that copies ``x`` to ``y`` through a prologue.

    ``shape`` is the width and the channels. ``every`` spreads the pixels out, down and across.
    """
    runs = Runs.of((x, y), shape, every, True)
    (family, below) = family_of(prologue.activation if prologue else "linear")
    table = Rows(chain.context.temporary(5 * runs.period) if prologue else None, runs.period)
    if prologue:
        channels = Channels.of(shape[1], prologue.bias, prologue.norm)
        chain.before.append(Step(fill_table, 1, (table, runs.period, channels, False)))
    chain.add(_copying(family), strips, x, y, runs, table, below)


def add_gradient(
    chain: Chain, strips: Strips, op: NormActGrad, dz: Lines, every: tuple[int, int] = (1, 1)
) -> None:
    """Add the stage that computes the op's ``dz``, a strip at a time."""
    (sweep, table, steps), (family, below) = gradient_table(op, chain.context), family_of(op.activation)
    lines = Lines.of(op.dy), Lines.of(op.z), dz
    chain.before += steps
    runs = Runs.of(lines, op.z.shape[2:], every, joined=sweep.width % LINE == 0)
    chain.add(_unnormalising(family), strips, *lines, runs, table, below)
