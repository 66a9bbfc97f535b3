"""Brings a strip into the scratch: as float32, through its batch norm and activation, and padded."""

from collections.abc import Callable
from typing import NamedTuple

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import family_of, functions_of
from darknet_py.cpu.kernels.normalization import BIAS, GAIN, MEAN, Channels, fill_table
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in
from darknet_py.cpu.kernels.sweep import Rows, get
from darknet_py.cpu.pointers import Floats, given
from darknet_py.cpu.simd import full, load, store, store_first
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops.strips import Activate
from darknet_py.scalar.common import inlined


class Runs(NamedTuple):
    """How a row is copied: ``count`` runs of ``length`` values, whose table repeats after ``period``."""

    count: int
    length: int
    period: int
    source_step: int
    target_step: int
    every: int  # The source's rows go to every n-th row.


@specialised
def _copying(family: str) -> Callable[..., None]:
    activate = functions_of(family).value

    def stage(
        strip: int, scratch: Floats, strips: Strips, x: Lines, y: Lines, runs: Runs, table: Rows, below: float
    ) -> None:
        image, first, end = rows_in(strips, strip)
        for row in range(
            max(first + runs.every - 1, 0) // runs.every, (min(end, strips.height) - 1) // runs.every + 1
        ):
            source, target = (
                line_at(x, scratch, image, first, row),
                line_at(y, scratch, image, first, row * runs.every),
            )
            for _ in range(runs.count):
                column = 0
                for at in range(0, runs.length, LINE):
                    value = load(source + at, LINE)
                    if given(table.data):
                        centred = value - get(table, MEAN, column)
                        value = activate(centred * get(table, GAIN, column) + get(table, BIAS, column), below)
                        column = 0 if column + LINE == runs.period else column + LINE
                    store_first(target + at, value, runs.length - at)
                source, target = source + runs.source_step, target + runs.target_step

    return stage


@inlined
def _clear(target: Floats, count: int) -> None:
    for at in range(0, count - LINE, LINE):
        store(target + at, full(LINE, 0))
    if count >= LINE:
        store(target + (count - LINE), full(LINE, 0))
    else:
        store_first(target, full(LINE, 0), count)


@Kernel
def _pad(strip: int, scratch: Floats, strips: Strips, y: Lines, left: int, right: int) -> None:
    """Clears the rows outside the image, and in the others what is before ``left`` or from ``right`` on."""
    image, first, end = rows_in(strips, strip)
    for row in range(first, end):
        line = line_at(y, scratch, image, first, row)
        _clear(line, left if 0 <= row < strips.height else right)
        _clear(line + right, y.line_step - right)


def add_padding(chain: Chain, strips: Strips, y: Lines, left: int, width: int) -> None:
    """Around the ``width`` pixels from ``left`` on."""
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
    """``shape`` is the width and the channels. ``every`` spreads the pixels out, down and across."""
    (width, channels), (family, below) = shape, family_of(prologue.activation if prologue else "linear")
    if x.pitch == y.pitch == channels and every[1] == 1:
        period = next(size for size in range(channels, LINE * channels + 1, channels) if size % LINE == 0)
        runs = Runs(1, width * channels, period, 0, 0, every[0])
    else:
        period, runs = channels, Runs(width, channels, 0, x.pitch, every[1] * y.pitch, every[0])
    table = Rows(None, round_up(period, LINE))
    if prologue:
        table = table._replace(data=chain.context.temporary(5 * table.pitch))
        chain.before.append(
            Step(fill_table, 1, (table, period, Channels.of(channels, prologue.bias, prologue.norm), False))
        )
    chain.add(_copying(family), strips, x, y, runs, table, below)
