"""Batch norm, bias and activation on a strip, forward and backward, and the ops that are only that.

Each stage works from the table that ``tables`` describes, and takes a few pixels at a time, since a formula
such as swish is one long chain of dependent instructions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import specialised
from darknet_py.cpu.kernels.activation import family_of, functions_of, instructions
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, rows_in, rows_taken_over
from darknet_py.cpu.kernels.strips.lookahead import add_lookahead, fetch_ahead
from darknet_py.cpu.kernels.strips.sums import Gathering, Partials, add_gathering, sums_of
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.kernels.tables import BIAS, GAIN, MEAN, SHIFT, TILT, Channels, fill_table, parameter_grads
from darknet_py.cpu.pointers import Floats, given
from darknet_py.cpu.simd import load, store
from darknet_py.cpu.steps import Context, Step, lowers, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.cpu.tile import first_rows, load_tile, repeat, spaced_rows, store_tile, sum_of_rows
from darknet_py.ops.strips import Activate
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.scalar.common import Real, inlined

_PIXELS = 2 if LANES == 8 else 4  # At a time. AVX2 has half as many registers as the others.


class Run(NamedTuple):
    """A row of pixels. Those merged to fill whole vectors count as one pixel with all their channels."""

    width: int
    channels: int
    merged: int
    joined: int  # The strip's rows follow one another with no gap, so they are one long row.

    @classmethod
    def of(cls, shape: Shape, *lines: Lines) -> "Run":
        _, _, width, channels = shape
        packed = all(each.pitch == channels for each in lines)
        merged = math.gcd(LINE // math.gcd(channels, LINE), width) if packed else 1
        joined = all(each.line_step == width * each.pitch for each in lines)
        return cls(width // merged, merged * channels, merged, joined)


@inlined
def _new_rows(strips: Strips, strip: int, scratch: Floats, run: Run) -> tuple[Any, int]:
    """Return the rows that a stage has to do, and the pixels in each."""
    _, first, end = rows_in(strips, strip)
    top, bottom = max(first + rows_taken_over(strips, strip, scratch), 0), min(end, strips.height)
    if run.joined:
        return range(top, top + 1), (bottom - top) * run.width
    return range(top, bottom), run.width


@inlined
def _pixels(start: Floats, step: int, pixel: int, count: int) -> Any:
    return spaced_rows(_PIXELS, start + pixel * step, step, count - pixel)


@inlined
def _entry(table: Rows, row: int, at: int) -> Real:
    return repeat(_PIXELS, load(table.data + row * table.pitch + at, LANES))


@specialised
def _copying(family: str) -> Callable[..., None]:
    activate = functions_of(family).value
    work = _PIXELS * instructions(family)

    def stage(
        strip: int, scratch: Floats, strips: Strips, x: Lines, y: Lines, run: Run, table: Rows, below: float
    ) -> None:
        (image, first, _), (rows, count) = rows_in(strips, strip), _new_rows(strips, strip, scratch, run)
        for row in rows:
            source, target = line_at(x, scratch, image, first, row), line_at(y, scratch, image, first, row)
            for pixel in range(0, count, _PIXELS):
                inputs = _pixels(source, run.merged * x.pitch, pixel, count)
                outputs = _pixels(target, run.merged * y.pitch, pixel, count)
                for at in range(0, run.channels, LANES):
                    fetch_ahead(scratch, work)
                    value = load_tile(inputs, at, LANES)
                    if given(table.data):
                        centred = value - _entry(table, MEAN, at)
                        value = activate(centred * _entry(table, GAIN, at) + _entry(table, BIAS, at), below)
                    store_tile(outputs, at, value, run.channels - at)

    return stage


@specialised
def _sloping(family: str) -> Callable[..., None]:
    activate, slope = functions_of(family)
    work = _PIXELS * instructions(family)

    def stage_slope(
        strip: int,
        scratch: Floats,
        strips: Strips,
        dy: Lines,
        z: Lines,
        sloped: Lines,
        run: Run,
        table: Rows,
        below: float,
        sums: Partials,
    ) -> None:
        """Sum ``dy`` times the slope. Given ``sloped``, store that, and put the activation in ``dy``."""
        (image, first, _), (_, count) = rows_in(strips, strip), _new_rows(strips, strip, scratch, run)
        above, source = line_at(dy, scratch, image, first, first), line_at(z, scratch, image, first, first)
        target, own = line_at(sloped, scratch, image, first, first), sums_of(sums, strip)
        for pixel in range(0, count, _PIXELS):
            deltas = _pixels(above, run.merged * dy.pitch, pixel, count)
            inputs = _pixels(source, run.merged * z.pitch, pixel, count)
            outputs = _pixels(target, run.merged * sloped.pitch, pixel, count)
            for at in range(0, run.channels, LANES):
                fetch_ahead(scratch, 2 * work)
                centred = load_tile(inputs, at, LANES) - _entry(table, MEAN, at)
                before = centred * _entry(table, GAIN, at) + _entry(table, BIAS, at)
                result = load_tile(deltas, at, LANES) * slope(before, below)
                if given(sloped.data):
                    store_tile(deltas, at, activate(before, below), run.channels - at)
                    store_tile(outputs, at, result, run.channels - at)
                if count - pixel < _PIXELS:
                    result = first_rows(result, count - pixel)
                store(own + at, load(own + at, LANES) + sum_of_rows(result))
                weighted = own + sums.pitch + at
                store(weighted, load(weighted, LANES) + sum_of_rows(result * centred))

    return stage_slope


@specialised
def _unnormalising(family: str) -> Callable[..., None]:
    slope = functions_of(family).slope
    work = _PIXELS * instructions(family)

    def stage_gradient(
        strip: int,
        scratch: Floats,
        strips: Strips,
        dy: Lines,
        z: Lines,
        dz: Lines,
        run: Run,
        table: Rows,
        below: float,
    ) -> None:
        (image, first, _), (rows, count) = rows_in(strips, strip), _new_rows(strips, strip, scratch, run)
        for row in rows:
            above, source = line_at(dy, scratch, image, first, row), line_at(z, scratch, image, first, row)
            target = line_at(dz, scratch, image, first, row)
            for pixel in range(0, count, _PIXELS):
                deltas = _pixels(above, run.merged * dy.pitch, pixel, count)
                inputs = _pixels(source, run.merged * z.pitch, pixel, count)
                outputs = _pixels(target, run.merged * dz.pitch, pixel, count)
                for at in range(0, run.channels, LANES):
                    fetch_ahead(scratch, work)
                    centred, gain = (
                        load_tile(inputs, at, LANES) - _entry(table, MEAN, at),
                        _entry(table, GAIN, at),
                    )
                    inner = load_tile(deltas, at, LANES)
                    if below != 1:
                        inner *= slope(centred * gain + _entry(table, BIAS, at), below)
                    value = inner * gain + (centred * _entry(table, TILT, at) + _entry(table, SHIFT, at))
                    store_tile(outputs, at, value, run.channels - at)

    return stage_gradient


def table_for(chain: Chain, formula: Activate | None, channels: int, width: int) -> Rows:
    """Add the step that fills a table of at least ``width`` columns. None gives one that changes nothing."""
    pitch = round_up(width, LINE)
    table = Rows(chain.context.temporary(5 * pitch), pitch)
    chain.before.append(Step(fill_table, 1, (table, pitch, _channels(formula, channels), False)))
    return table


def _channels(formula: Activate | None, count: int) -> Channels:
    return Channels.of(count, *((formula.bias, formula.norm) if formula else (None, None)))


def add_copy(
    chain: Chain, strips: Strips, x: Lines, y: Lines, shape: Shape, prologue: Activate | None = None
) -> None:
    """Add the stage that copies ``x``, of this shape, to ``y`` through a prologue."""
    run, (family, below) = Run.of(shape, x, y), family_of(prologue.activation if prologue else "linear")
    table = table_for(chain, prologue, shape.channels, run.channels) if prologue else Rows(None, 0)
    chain.add(_copying(family), strips, x, y, run, table, below)


def add_slope(
    chain: Chain, dy: Lines, z: Tensor, formula: Activate, sloped: Tensor | None, totals: Tensor
) -> None:
    """Add the stage that finds the two rows of sums that ``StripConvGrads`` describes.

    With ``sloped``, it stores ``dy`` times the slope there, and leaves the activation's values in ``dy``.
    """
    lines, channels = (dy, Lines.of(z), Lines.of(sloped)), z.shape.channels
    run, (family, below) = Run.of(z.shape, *lines[: 3 if sloped else 2]), family_of(formula.activation)
    table, sums = table_for(chain, formula, channels, run.channels), Partials.cleared(chain, 2, run.channels)
    chain.add(_sloping(family), chain.output, *lines, run, table, below, sums)
    add_gathering(chain, sums, 2, Gathering(channels, run.merged, accumulate=False), Rows(totals, channels))


def add_gradient(chain: Chain, strips: Strips, op: ops.NormActGrad, sums: Tensor | None, dz: Lines) -> None:
    """Add the stage that computes the op's ``dz``, and the steps that add to its parameters' gradients.

    Those need a first pass over ``dy`` and ``z``, unless ``dy`` has the slope in it and comes with ``sums``.
    """
    lines, shape, formula = (Lines.of(op.dy), Lines.of(op.z), dz), op.z.shape, Activate.of(op)
    run, (family, below) = Run.of(shape, *lines), family_of("linear" if sums else op.activation)
    table = table_for(chain, formula, shape.channels, run.channels)
    if op.dbias or op.dscale:
        if not sums:
            first, sums = (
                _alone(chain.context, (op.dy, op.z), summing=True),
                chain.context.temporary(2 * shape.channels),
            )
            add_slope(first, Lines.of(op.dy), op.z, formula, None, sums)
            chain.before += first.steps()
        arguments = shape.pixels, sums, table, _channels(formula, shape.channels), op.dbias, op.dscale
        chain.before.append(Step(parameter_grads, 1, arguments))
    chain.add(_unnormalising(family), strips, *lines, run, table, below)


def _alone(context: Context, tensors: Sequence[Tensor], summing: bool = False) -> Chain:
    shape = tensors[0].shape
    chain = Chain.over(shape, shape.width * shape.channels, 0, context, "gradients" if summing else None)
    add_lookahead(chain, *((chain.output, each) for each in tensors))
    return chain


@lowers(ops.NormAct)
def _lower_norm_act(op: ops.NormAct, context: Context) -> list[Step]:
    chain = _alone(context, (op.z,))
    add_copy(chain, chain.output, Lines.of(op.z), Lines.of(op.y), op.z.shape, Activate.of(op))
    return chain.steps()


@lowers(ops.NormActGrad)
def _lower_norm_act_grad(op: ops.NormActGrad, context: Context) -> list[Step]:
    chain = _alone(context, (op.dy, op.z))
    add_gradient(chain, chain.output, op, None, Lines.of(op.dz))
    return chain.steps()
