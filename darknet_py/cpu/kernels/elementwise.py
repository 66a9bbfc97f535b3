"""Filling, copying, adding and multiplying."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.sweep import Rows, Sweep, get, put, rows_of
from darknet_py.cpu.pointers import Bytes, Floats
from darknet_py.cpu.simd import full, load
from darknet_py.cpu.steps import SMALL_TASK, Context, Step, lowers, parts
from darknet_py.cpu.target import LINE
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import F, clamp_finite, inlined

_FORMULAS = {
    "fill": lambda a, b, number: full(LINE, number),
    "scale": lambda a, b, number: a * number,
    "add": lambda a, b, number: a + b,
    "clamp": lambda a, b, number: clamp_finite(a, number),
}
_AXES, _MOST_PLANES = 6, 4


@specialised
def _map(name: str) -> Callable[..., None]:
    formula = inlined(_FORMULAS[name])

    def elementwise(
        task: int, scratch: Floats, sweep: Sweep, a: Rows, b: Rows, y: Rows, number: float, accumulate: int
    ) -> None:
        for row in rows_of(sweep, task):
            for at in range(0, sweep.width, LINE):
                value = formula(get(a, row, at), get(b, row, at), number)
                put(y.data + row * y.pitch + at, value, sweep.width - at, accumulate)

    return elementwise


def _mapped(
    name: str, a: Tensor, b: Tensor, y: Tensor, number: float = 0, accumulate: bool = False
) -> list[Step]:
    sweep = Sweep.over(a, b, y)
    return [Step(_map(name), sweep.tasks, (sweep, sweep.of(a), sweep.of(b), sweep.of(y), number, accumulate))]


@lowers(ops.Fill)
def _lower_fill(op: ops.Fill, context: Context) -> list[Step]:
    return _mapped("fill", op.y, op.y, op.y, op.value)


@lowers(ops.Copy)
def _lower_copy(op: ops.Copy, context: Context) -> list[Step]:
    return _mapped("scale", op.x, op.x, op.y, op.scale, op.accumulate)


@lowers(ops.Add)
def _lower_add(op: ops.Add, context: Context) -> list[Step]:
    return _mapped("add", op.a, op.b, op.y)


@lowers(ops.Clamp)
def _lower_clamp(op: ops.Clamp, context: Context) -> list[Step]:
    return _mapped("clamp", op.x, op.x, op.y, op.limit)


@Kernel
def _multiply(
    task: int,
    scratch: Floats,
    sweep: Sweep,
    a: Rows,
    b: Rows,
    y: Rows,
    every: int,
    single: int,
    accumulate: int,
) -> None:
    """Multiply ``every`` rows of ``a`` by a row of ``b``, which is a ``single`` value or one a channel."""
    for row in rows_of(sweep, task):
        factors = b.data + row // every * b.pitch
        for at in range(0, sweep.width, LINE):
            factor = full(LINE, factors[0]) if single else load(factors + at, LINE)
            put(y.data + row * y.pitch + at, get(a, row, at) * factor, sweep.width - at, accumulate)


@lowers(ops.Multiply)
def _lower_multiply(op: ops.Multiply, context: Context) -> Iterator[Step]:
    sweep, every = Sweep.over(op.a, merge=False), op.a.shape.pixels // op.b.shape.pixels
    operands = sweep.of(op.a), sweep.of(op.b), sweep.of(op.y)
    yield Step(_multiply, sweep.tasks, (sweep, *operands, every, op.b.shape.channels == 1, op.accumulate))


@Kernel
def _load_image(task: int, scratch: Floats, x: Bytes, y: Floats, size: int) -> None:
    for at in range(task * SMALL_TASK, min((task + 1) * SMALL_TASK, size)):
        y[at] = F(x[at]) / F(255)


@lowers(ops.LoadImage)
def _lower_load_image(op: ops.LoadImage, context: Context) -> Iterator[Step]:
    yield Step(_load_image, parts(op.x.shape.size, SMALL_TASK), (op.x, op.y, op.x.shape.size))


class Axis(NamedTuple):
    """One axis of a strided copy."""

    size: int
    x_step: int
    y_step: int


class OuterAxes(NamedTuple):
    """The axes that a strided copy loops over, the fastest first."""

    first: Axis
    second: Axis
    third: Axis
    fourth: Axis
    fifth: Axis


@Kernel
def _permute(
    task: int,
    scratch: Floats,
    sweep: Sweep,
    x: Floats,
    y: Floats,
    line: Axis,
    outer: OuterAxes,
    accumulate: int,
) -> None:
    for row in rows_of(sweep, task):
        source, target, rest = x, y, row
        for axis in outer:
            rest, index = divmod(rest, axis.size)
            source, target = source + index * axis.x_step, target + index * axis.y_step
        for index in range(line.size):
            earlier = target[index * line.y_step] if accumulate else F(0)
            target[index * line.y_step] = earlier + source[index * line.x_step]


@specialised
def _interleaving(planes: int) -> Callable[..., None]:
    def interleave(task: int, scratch: Floats, x: Floats, y: Floats, pixels: int) -> None:
        """With the number of planes a constant, LLVM makes this a few shuffles of whole vectors."""
        image, part = divmod(task, (pixels + SMALL_TASK - 1) // SMALL_TASK)
        source, target = x + image * planes * pixels, y + image * planes * pixels
        for pixel in range(part * SMALL_TASK, min((part + 1) * SMALL_TASK, pixels)):
            for plane in range(planes):
                target[pixel * planes + plane] = source[plane * pixels + pixel]

    return interleave


def _is_planar_image(op: ops.Permute) -> bool:
    batch, height, width, planes = op.y.shape
    steps = (
        (planes * height * width, width, height * width, 1),
        (planes * height * width, planes * width, 1, planes),
    )
    whole = op.sizes == (batch, height, planes, width) and (op.x_steps, op.y_steps) == steps
    return whole and planes <= _MOST_PLANES and not op.accumulate


@lowers(ops.Permute)
def _lower_permute(op: ops.Permute, context: Context) -> Iterator[Step]:
    if _is_planar_image(op):
        batch, height, width, planes = op.y.shape
        yield Step(
            _interleaving(planes), batch * parts(height * width, SMALL_TASK), (op.x, op.y, height * width)
        )
        return
    axes = [Axis(*axis) for axis in zip(op.sizes, op.x_steps, op.y_steps, strict=True)]
    line, *outer = axes[::-1] + [Axis(1, 0, 0)] * (_AXES - len(axes))
    sweep = Sweep(math.prod(axis.size for axis in outer), line.size, parts(SMALL_TASK, line.size), 1)
    yield Step(_permute, sweep.tasks, (sweep, op.x, op.y, line, outer, op.accumulate))
