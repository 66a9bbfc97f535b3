"""A depthwise convolution's whole backward pass, from one read of its input and of each window of ``dz``.

With a stride, each phase of the input is a stage of its own, so no work is spent on the taps that miss it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.kernels.activation import family_of, functions_of, instructions
from darknet_py.cpu.kernels.strips.depthwise import tap_grid
from darknet_py.cpu.kernels.strips.gradients import Gradients
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in
from darknet_py.cpu.kernels.strips.lookahead import fetch_ahead
from darknet_py.cpu.kernels.strips.normalization import table_for
from darknet_py.cpu.kernels.strips.sums import Gathering, Partials, add_gathering, sums_of
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.kernels.tables import BIAS, GAIN, MEAN
from darknet_py.cpu.kernels.taps import Phase, phases
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import full, load, store, store_first
from darknet_py.cpu.target import LANES
from darknet_py.cpu.tile import load_tile, repeat, store_tile, sum_of_rows, window_rows
from darknet_py.ops import Window
from darknet_py.ops.tensor import Shape, Tensor

_FETCH_EVERY = 4  # Pixels.


class Axis(NamedTuple):
    """The phases along one axis. Each is given as many taps as the fullest has, with weights of zero."""

    phases: list[Phase]
    taps: int

    @classmethod
    def both(cls, x: Shape, window: Window) -> tuple["Axis", "Axis"]:
        down = list(phases(x.height, window.height, window.stride_y, window.top, window.dilation))
        across = list(phases(x.width, window.width, window.stride_x, window.left, window.dilation))
        first, second = (cls(axis, max(1, *(len(each.taps) for each in axis))) for axis in (down, across))
        return first, second

    @property
    def lowest(self) -> int:
        """The first row or column of ``dz`` that the first step of any phase reads."""
        return min(each.reads.origin + (self.taps - 1) * each.reads.spacing for each in self.phases)

    @property
    def extent(self) -> int:
        return max(each.reads.origin for each in self.phases) - self.lowest + 1

    def grid(self, size: int) -> int:
        """How many taps the table of weights needs for a window of ``size``."""
        return max(size, *(each.taps.start + (self.taps - 1) * each.taps.step + 1 for each in self.phases))


class Pass(NamedTuple):
    """One phase. Merged pixels count as one pixel with all their channels."""

    width: int
    channels: int
    tap_down: int  # In ``dz``.
    tap_across: int
    first_tap: int  # In the tables of the weights and their sums.
    grid_down: int
    grid_across: int
    slope_sums: int  # Where these lie among the sums.
    accumulate: int
    sloped: int  # ``dx`` is multiplied by the prologue's slope.


@specialised
def _backward(height: int, width: int, family: str) -> Callable[..., None]:
    taps, (activate, slope) = height * width, functions_of(family)
    work = _FETCH_EVERY * 2 * (taps + instructions(family))

    def depthwise_grads(
        strip: int,
        scratch: Floats,
        strips: Strips,
        dz: Lines,
        x: Lines,
        dx: Lines,
        part: Pass,
        weights: Floats,
        table: Rows,
        below: float,
        sums: Partials,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        for at in range(0, part.channels, LANES):
            grid = window_rows(height, width, weights + part.first_tap, part.grid_down, part.grid_across)
            factors, totals = load_tile(grid, at, LANES), repeat(taps, full(LANES, 0))
            mean, plain, weighted = (
                load(table.data + MEAN * table.pitch + at, LANES),
                full(LANES, 0),
                full(LANES, 0),
            )
            gain = load(table.data + GAIN * table.pitch + at, LANES)
            bias = load(table.data + BIAS * table.pitch + at, LANES)
            for row in range(first, min(end, strips.height)):
                corner = scratch + dz.offset + (row - first) * dz.line_step + at
                source = line_at(x, scratch, image, first, row) + at
                target = line_at(dx, scratch, image, first, row) + at
                for pixel in range(part.width):
                    if not pixel % _FETCH_EVERY:
                        fetch_ahead(scratch, work)
                    centred = load(source, LANES) - mean
                    before = centred * gain + bias
                    above = load_tile(
                        window_rows(height, width, corner, part.tap_down, part.tap_across), 0, LANES
                    )
                    totals += above * repeat(taps, activate(before, below))
                    result = sum_of_rows(above * factors)
                    if part.accumulate:
                        result += load(target, LANES)
                    if part.sloped:
                        result *= slope(before, below)
                    plain, weighted = plain + result, weighted + result * centred
                    store_first(target, result, part.channels - at)
                    corner, source, target = corner + dz.pitch, source + x.pitch, target + dx.pitch
            own = sums_of(sums, strip) + at
            cells = window_rows(height, width, own + part.first_tap, part.grid_down, part.grid_across)
            store_tile(cells, 0, totals + load_tile(cells, 0, LANES), LANES)
            own = own + part.slope_sums
            store(own, load(own, LANES) + plain)
            store(own + sums.pitch, load(own + sums.pitch, LANES) + weighted)

    return depthwise_grads


def add_depthwise_grads(chain: Chain, dz: Lines, axes: tuple[Axis, Axis], merged: int, op: Gradients) -> None:
    """Add the stages for a strip of ``dz`` that starts at each axis's ``lowest``."""
    (down, across), (height, width, _, channels) = axes, op.weights.shape
    grid = tap_grid(chain, op.weights, merged, (down.grid(height), across.grid(width)))
    cells, (family, below) = (
        grid.height * grid.width,
        family_of(op.prologue.activation if op.prologue else "linear"),
    )
    table, sums = (
        table_for(chain, op.prologue, channels, grid.pitch),
        Partials.cleared(chain, cells + 2, grid.pitch),
    )
    nowhere = Lines(None, chain.scratch(1, 1, grid.pitch).offset, 0, 0, 0)

    def phase_of(x: Tensor | None, row: Phase, column: Phase) -> Lines:
        if x is None:
            return nowhere
        whole = Lines.of(x)
        start = replace(
            x, offset=x.offset + row.writes.origin * whole.line_step + column.writes.origin * x.pitch
        )
        steps = row.writes.stride * whole.line_step, merged * column.writes.stride * x.pitch
        return Lines(start, 0, whole.image_step, *steps)

    for row, column in product(down.phases, across.phases):
        start = (row.reads.origin - down.lowest) * dz.line_step + (
            column.reads.origin - across.lowest
        ) * dz.pitch
        part = Pass(
            column.reads.steps // merged,
            merged * channels,
            row.reads.spacing * dz.line_step,
            column.reads.spacing * dz.pitch,
            (row.taps.start * grid.width + column.taps.start) * grid.pitch,
            row.taps.step * grid.width * grid.pitch,
            column.taps.step * grid.pitch,
            cells * grid.pitch,
            op.accumulate,
            op.dx_sums is not None,
        )
        chain.add(
            _backward(down.taps, across.taps, family),
            chain.output._replace(height=row.reads.steps),
            dz._replace(offset=dz.offset + start, pitch=merged * dz.pitch),
            phase_of(op.x, row, column),
            phase_of(op.dx, row, column),
            *(part, grid.data, table, below, sums),
        )
    if op.dweights:
        how = Gathering(channels, merged, run=width, run_step=grid.width)
        add_gathering(chain, sums, height * width, how, Rows(op.dweights, channels))
    if op.dx_sums:
        how = Gathering(channels, merged, accumulate=False)
        add_gathering(chain, sums.from_row(cells), 2, how, Rows(op.dx_sums, channels))
