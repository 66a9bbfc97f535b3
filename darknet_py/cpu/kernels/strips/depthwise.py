"""A depthwise convolution on a padded strip, and the gradient of its weights.

A window's weights, or their sums, stay in registers for a whole row. Pixels of a few channels share a vector.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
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
from darknet_py.cpu.simd import Vector, full, lanewise, load, load_registers, registers, store, store_first
from darknet_py.cpu.steps import Step, round_up
from darknet_py.cpu.target import LANES, LINE, REGISTERS
from darknet_py.cpu.tile import load_tile, repeat, spaced_rows, store_tile
from darknet_py.ops import Window
from darknet_py.ops.tensor import Tensor, vector


class Slide(NamedTuple):
    """How a window moves along a strip. Merged pixels count as one, of as many more channels."""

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
def _slid(typer: Any, height: Any, window: Vector, column: Any, down: Any) -> tuple:
    """The window one pixel on: only its last column is read."""
    rows = height.literal_value

    def emit(builder: ir.IRBuilder, _: Any, old: ir.Value, at: ir.Value, below: ir.Value) -> ir.Value:
        kept, width, result = registers(builder, old), old.type.count // rows, []
        for u in range(rows):
            new = load_registers(builder, builder.gep(at, [builder.mul(below, I64(u))]), LANES)
            result += kept[u * width + 1 : (u + 1) * width] + new
        return cgutils.pack_array(builder, result)

    return emitter(window, (height, window, FLOATS, types.int64), emit)


@intrinsic
def _dot(typer: Any, values: Vector, weights: Vector, bias: Vector) -> tuple:
    """The bias plus the registers' products, in two chains, which are short enough to overlap."""

    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, start: ir.Value) -> ir.Value:
        def chained(total: ir.Value, pairs: list) -> ir.Value:
            return reduce(lambda total, pair: lanewise(builder, "fmuladd", *pair, total), pairs, total)

        first, *rest = zip(registers(builder, a), registers(builder, b), strict=True)
        sums = chained(builder.fmul(*first), rest[1::2]), chained(registers(builder, start)[0], rest[::2])
        return cgutils.pack_array(builder, [builder.fadd(*sums)])

    return emitter(bias, (values, weights, bias), emit)


@Kernel
def _spread_weights(task: int, scratch: Floats, weights: Rows, taps: int, flipped: int, table: Rows) -> None:
    for tap in range(taps):
        source = weights.data + (taps - 1 - tap if flipped else tap) * weights.pitch
        for start in range(0, table.pitch, weights.pitch):
            for at in range(min(weights.pitch, table.pitch - start)):
                table.data[tap * table.pitch + start + at] = source[at]


@specialised
def _forward(height: int, width: int, family: str) -> Callable[..., None]:
    activate, slides = functions_of(family).value, 2 * height * width + 4 <= REGISTERS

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
                bias, plain = load(table.data + BIAS * table.pitch + at, LANES), 0
                if (
                    slides
                    and slide.across == slide.tap_across
                    and slide.channels - at >= LANES
                    and not given(residual.data)
                ):
                    plain, ahead = slide.width, source + width * slide.across + at
                    values = _load_window(height, width, source + at, slide.tap_down, slide.across)
                    for pixel in range(plain):
                        store(
                            target + pixel * step + at, activate(_dot(values, factors, bias), epilogue.below)
                        )
                        values = _slid(height, values, ahead + pixel * slide.across, slide.tap_down)
                for pixel in range(plain, slide.width):
                    values = _load_window(
                        height, width, source + pixel * slide.across + at, slide.tap_down, slide.tap_across
                    )
                    result = activate(_dot(values, factors, bias), epilogue.below)
                    if given(residual.data):
                        result += load(added + pixel * added_step + at, LANES)
                    store_first(target + pixel * step + at, result, slide.channels - at)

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
