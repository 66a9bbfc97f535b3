"""A depthwise convolution on a padded strip, and the gradient of its weights.

A window's weights, or their sums, stay in registers for a whole row. Pixels of a few channels share a vector.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.activation import functions_of
from darknet_py.cpu.kernels.normalization import BIAS
from darknet_py.cpu.kernels.packing import Epilogue, EpilogueOperands, fold_gain
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in
from darknet_py.cpu.kernels.strips.product import Partials, partial_sums
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.pointers import FLOATS, I64, Floats, emitter, given
from darknet_py.cpu.simd import Vector, full, lanewise, load, load_registers, registers
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.cpu.tile import load_tile, repeat, spaced_rows, store_tile
from darknet_py.ops import Window
from darknet_py.ops.tensor import Tensor, vector

_PIXELS = 4  # At a time.


class Slide(NamedTuple):
    """How a window moves along a strip. Merged pixels count as one pixel with all their channels."""

    width: int
    channels: int
    down: int  # From a row's first window to the next row's.
    across: int
    tap_down: int
    tap_across: int
    merged: int

    @classmethod
    def of(cls, x: Lines, window: Window, width: int, channels: int, merged: int) -> "Slide":
        moves = window.stride_y * x.line_step, merged * window.stride_x * x.pitch
        taps = window.dilation * x.line_step, window.dilation * x.pitch
        return cls(width // merged, merged * channels, *moves, *taps, merged)


@intrinsic(prefer_literal=True)
def _load_window(typer: Any, height: Any, width: Any, corner: Any, down: Any, across: Any) -> tuple:
    rows, columns = height.literal_value, width.literal_value

    def emit(
        builder: ir.IRBuilder, _: Any, __: Any, at: ir.Value, below: ir.Value, beside: ir.Value
    ) -> ir.Value:
        lines = (builder.gep(at, [builder.mul(below, I64(u))]) for u in range(rows))
        taps = (builder.gep(line, [builder.mul(beside, I64(v))]) for line in lines for v in range(columns))
        return cgutils.pack_array(builder, [load_registers(builder, tap, LANES)[0] for tap in taps])

    return emitter(Vector(rows * columns * LANES), (height, width, FLOATS, types.int64, types.int64), emit)


@intrinsic(prefer_literal=True)
def _dots(
    typer: Any, width: Any, corners: Any, down: Any, across: Any, weights: Vector, bias: Vector
) -> tuple:
    """Return the bias plus the window's weighted sum at each corner. The sums overlap in the pipeline."""

    def emit(builder: ir.IRBuilder, _: Any, *values: ir.Value) -> ir.Value:
        starts, below, beside, factors, start = values
        starts, sums = cgutils.unpack_tuple(builder, starts), registers(builder, start) * len(corners)
        for tap, factor in enumerate(registers(builder, factors)):
            u, v = divmod(tap, width.literal_value)
            offset = builder.add(builder.mul(below, I64(u)), builder.mul(beside, I64(v)))
            inputs = (load_registers(builder, builder.gep(at, [offset]), LANES)[0] for at in starts)
            sums = [
                lanewise(builder, "fmuladd", x, factor, total) for x, total in zip(inputs, sums, strict=True)
            ]
        return cgutils.pack_array(builder, sums)

    return emitter(
        Vector(len(corners) * LANES), (width, corners, types.int64, types.int64, weights, bias), emit
    )


@Kernel
def _spread_weights(task: int, scratch: Floats, weights: Rows, taps: int, flipped: int, table: Rows) -> None:
    for tap in range(taps):
        source = weights.data + (taps - 1 - tap if flipped else tap) * weights.pitch
        for start in range(0, table.pitch, weights.pitch):
            for at in range(min(weights.pitch, table.pitch - start)):
                table.data[tap * table.pitch + start + at] = source[at]


@specialised
def _forward(height: int, width: int, family: str) -> Callable[..., None]:
    activate = functions_of(family).value

    def depthwise(
        strip: int,
        scratch: Floats,
        strips: Strips,
        x: Lines,
        y: Lines,
        slide: Slide,
        weights: Rows,
        epilogue: Epilogue,
    ) -> None:
        image, first, end = rows_in(strips, strip)
        residual, table = epilogue.residual, epilogue.table
        step, added_step = slide.merged * y.pitch, slide.merged * residual.pitch
        for row in range(first, end):
            source = scratch + x.offset + (row - first) * slide.down
            target = line_at(y, scratch, image, first, row)
            added = residual.data + (image * strips.height + row) * slide.width * added_step
            for at in range(0, slide.channels, LANES):
                factors = _load_window(height, width, weights.data + at, width * weights.pitch, weights.pitch)
                bias = load(table.data + BIAS * table.pitch + at, LANES)
                for pixel in range(0, slide.width, _PIXELS):
                    left = slide.width - pixel
                    corners = spaced_rows(_PIXELS, source + pixel * slide.across + at, slide.across, left)
                    sums = _dots(width, corners, slide.tap_down, slide.tap_across, factors, bias)
                    result = activate(sums, epilogue.below)
                    if given(residual.data):
                        others = spaced_rows(_PIXELS, added + pixel * added_step, added_step, left)
                        result += load_tile(others, at, LANES)
                    outputs = spaced_rows(_PIXELS, target + pixel * step, step, left)
                    store_tile(outputs, at, result, slide.channels - at)

    return depthwise


def add_depthwise(
    chain: Chain,
    x: Lines,
    y: Lines,
    slide: Slide,
    weights: Tensor,
    operands: EpilogueOperands,
    flipped: bool = False,
) -> None:
    height, width, _, channels = weights.shape
    pitch = round_up(slide.channels, LINE)
    table = Rows(chain.context.derived(height * width * pitch), pitch)
    family, epilogue, filling = operands.prepared(channels, chain.context, slide.merged)
    spreading = Step(
        _spread_weights, 1, (Rows(weights, channels), height * width, flipped, table), derives=True
    )
    chain.before += [filling, spreading]
    if operands.norm:
        arguments = table.data, height * width, pitch, slide.channels, epilogue.table
        chain.before.append(Step(fold_gain, 1, arguments, derives=True))
    chain.add(_forward(height, width, family), chain.output, x, y, slide, table, epilogue)


@specialised
def _weight_grad(height: int, width: int) -> Callable[..., None]:
    taps = height * width

    def depthwise_weight_grad(
        strip: int, scratch: Floats, strips: Strips, x: Lines, dy: Lines, slide: Slide, sums: Partials
    ) -> None:
        image, first, end = rows_in(strips, strip)
        targets = spaced_rows(taps, sums.data + strip // sums.each * sums.size, sums.pitch, taps)
        for row in range(first, end):
            source = scratch + x.offset + (row - first) * slide.down
            above = line_at(dy, scratch, image, first, row)
            for at in range(0, slide.channels, LANES):
                totals = repeat(taps, full(LANES, 0))
                for pixel in range(slide.width):
                    values = _load_window(
                        height, width, source + pixel * slide.across + at, slide.tap_down, slide.tap_across
                    )
                    totals += values * repeat(taps, load(above + pixel * slide.merged * dy.pitch + at, LANES))
                if row > first or strip % sums.each:
                    totals += load_tile(targets, at, LANES)
                store_tile(targets, at, totals, LANES)

    return depthwise_weight_grad


def add_depthwise_weight_grad(
    chain: Chain, x: Lines, dy: Lines, slide: Slide, dweights: Tensor, flipped: bool = False
) -> None:
    height, width, _, channels = dweights.shape
    taps, pitch = height * width, round_up(slide.channels, LINE)
    last = replace(dweights, offset=dweights.offset + (taps - 1) * channels, shape=vector(channels))
    target = Rows(last, -channels) if flipped else Rows(dweights, channels)
    sums = partial_sums(chain, (taps, channels), (taps, pitch), slide.merged, target, 1)
    chain.add(_weight_grad(height, width), chain.output, x, dy, slide, sums)
