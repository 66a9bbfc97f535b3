"""A depthwise convolution on a padded strip.

A window's weights stay in registers for a whole strip, and neighbouring windows share their loads. Pixels of
a few channels share a vector.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, fold_gain
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in
from darknet_py.cpu.kernels.strips.lookahead import fetch_ahead
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.kernels.tables import BIAS
from darknet_py.cpu.pointers import FLOATS, I64, Floats, emitter, given, opaque
from darknet_py.cpu.simd import Vector, lanewise, load, load_registers, registers
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.cpu.tile import load_tile, spaced_rows, store_tile, window_rows
from darknet_py.ops import Window
from darknet_py.ops.tensor import Tensor

# At a time. Their sums and a 3x3 window fill AVX2's registers, and with a 5x5 window they fill AVX-512's.
_PIXELS = 5


class Slide(NamedTuple):
    """How a window moves along a strip. Merged pixels count as one pixel with all their channels."""

    width: int
    channels: int
    merged: int
    down: int  # From a row's first window to the next row's.
    tap_down: int

    @classmethod
    def of(cls, x: Lines, window: Window, width: int, channels: int, merged: int) -> "Slide":
        steps = window.stride_y * x.line_step, window.dilation * x.line_step
        return cls(width // merged, merged * channels, merged, *steps)


class TapGrid(NamedTuple):
    """A table of a window's weights, with a row for each tap. Taps that the window lacks are zero."""

    data: Floats
    pitch: int
    height: int
    width: int


@Kernel
def _spread_weights(
    task: int, scratch: Floats, weights: Rows, height: int, width: int, table: TapGrid
) -> None:
    for tap in range(table.height * table.width):
        (u, v), target = divmod(tap, table.width), table.data + tap * table.pitch
        source = weights.data + (u * width + v) * weights.pitch
        for start in range(0, table.pitch, weights.pitch):
            for at in range(min(weights.pitch, table.pitch - start)):
                target[start + at] = source[at] if u < height and v < width else 0


def tap_grid(chain: Chain, weights: Tensor, merged: int, size: tuple[int, int]) -> TapGrid:
    """Add the step that lays a depthwise layer's weights out in a grid of ``size`` taps."""
    height, width, _, channels = weights.shape
    pitch = round_up(merged * channels, LINE)
    table = TapGrid(chain.context.derived(size[0] * size[1] * pitch), pitch, *size)
    chain.before.append(
        Step(_spread_weights, 1, (Rows(weights, channels), height, width, table), derives=True)
    )
    return table


def _sliding_sums(height: int, width: int, step: int, dilation: int) -> Callable:
    """Make the function that gives the weighted sums of ``_PIXELS`` windows, ``step`` columns apart."""
    users: dict[int, list[tuple[int, int]]] = {}
    for pixel in range(_PIXELS):
        for v in range(width):
            users.setdefault(pixel * step + v * dilation, []).append((pixel, v))

    def emit(builder: ir.IRBuilder, at: ir.Value, down: ir.Value, pitch: ir.Value, *vectors: ir.Value) -> Any:
        factors, sums, last = registers(builder, vectors[0]), registers(builder, vectors[1]) * _PIXELS, 0
        for column in sorted(users):
            at, last = opaque(builder, builder.gep(at, [builder.mul(pitch, I64(column - last))])), column
            for u in range(height):
                (x,) = load_registers(builder, builder.gep(at, [builder.mul(down, I64(u))]), LANES)
                for pixel, v in users[column]:
                    sums[pixel] = lanewise(builder, "fmuladd", x, factors[u * width + v], sums[pixel])
        return cgutils.pack_array(builder, sums)

    @intrinsic
    def sliding_sums(typer: Any, corner: Any, down: Any, pitch: Any, weights: Vector, bias: Vector) -> tuple:
        return emitter(Vector(_PIXELS * LANES), (FLOATS, types.int64, types.int64, weights, bias), emit)

    return sliding_sums


@specialised
def _forward(height: int, width: int, step: int, dilation: int, family: str) -> Callable[..., None]:
    activate, sliding_sums = functions_of(family).value, _sliding_sums(height, width, step, dilation)

    def depthwise(
        strip: int,
        scratch: Floats,
        strips: Strips,
        x: Lines,
        y: Lines,
        slide: Slide,
        weights: TapGrid,
        epilogue: Epilogue,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        residual, table = epilogue.residual, epilogue.table
        y_step, added_step = slide.merged * y.pitch, slide.merged * residual.pitch
        for at in range(0, slide.channels, LANES):
            factors = load_tile(
                window_rows(height, width, weights.data, width * weights.pitch, weights.pitch), at, LANES
            )
            bias = load(table.data + BIAS * table.pitch + at, LANES)
            for row in range(first, end):
                source = scratch + x.offset + (row - first) * slide.down + at
                target = line_at(y, scratch, image, first, row) + at
                added = residual.data + (image * strips.height + row) * slide.width * added_step + at
                for pixel in range(0, slide.width, _PIXELS):
                    fetch_ahead(scratch, _PIXELS * (height * width + 4))
                    left = slide.width - pixel
                    sums = sliding_sums(
                        source + pixel * step * x.pitch, slide.tap_down, x.pitch, factors, bias
                    )
                    result = activate(sums, epilogue.below)
                    if given(residual.data):
                        others = spaced_rows(_PIXELS, added + pixel * added_step, added_step, left)
                        result += load_tile(others, 0, LANES)
                    outputs = spaced_rows(_PIXELS, target + pixel * y_step, y_step, left)
                    store_tile(outputs, 0, result, slide.channels - at)

    return depthwise


def add_depthwise(
    chain: Chain,
    x: Lines,
    y: Lines,
    window: Window,
    slide: Slide,
    weights: Tensor,
    operands: EpilogueOperands,
) -> None:
    height, width, _, channels = weights.shape
    table, step = tap_grid(chain, weights, slide.merged, (height, width)), slide.merged * window.stride_x
    family, epilogue, filling = operands.prepared(channels, chain.context, slide.merged)
    chain.before.append(filling)
    if operands.norm:
        arguments = table.data, height * width, table.pitch, slide.channels, epilogue.table
        chain.before.append(Step(fold_gain, 1, arguments, derives=True))
    chain.scratch(1, _PIXELS * step, x.pitch)  # The spare windows at the end of a row read this far on.
    chain.add(
        _forward(height, width, step, window.dilation, family), chain.output, x, y, slide, table, epilogue
    )
