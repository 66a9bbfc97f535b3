"""Pools and their gradients. Downsampling is a pool that sums, and upsampling is its gradient."""

import math
from collections.abc import Callable

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.sweep import put
from darknet_py.cpu.pointers import Floats, View
from darknet_py.cpu.simd import full, load, store_first
from darknet_py.cpu.steps import Context, Step, lowers
from darknet_py.cpu.target import LINE
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, F, inlined, where


@inlined
def _pixel(view: View, image: int, row: int, column: int) -> Floats:
    return view.data + ((image * view.height + row) * view.width + column) * view.pitch


@inlined
def _inside(start: int, size: int, length: int) -> tuple[int, int]:
    return max(start, 0), min(start + size, length)


@inlined
def _covering(position: int, size: int, stride: int, border: int, outputs: int) -> tuple[int, int]:
    """The outputs whose windows hold this input position."""
    return max((position + border - size) // stride + 1, 0), min((position + border) // stride + 1, outputs)


@specialised
def _forward(kind: str) -> Callable[..., None]:
    largest, winning, mean = kind in ("max", "winners"), kind == "winners", kind == "mean"

    def pool(
        task: int,
        scratch: Floats,
        x: View,
        y: View,
        winners: View,
        window: ops.Window,
        scale: float,
        accumulate: int,
    ) -> None:
        image, i = divmod(task, y.height)
        top = i * window.stride_y - window.top
        first_row, end_row = _inside(top, window.height, x.height)
        for j in range(y.width):
            left = j * window.stride_x - window.left
            first_column, end_column = _inside(left, window.width, x.width)
            factor = scale / F((end_row - first_row) * (end_column - first_column)) if mean else scale
            for at in range(0, y.channels, LINE):
                result = full(LINE, -math.inf if largest else 0.0)
                winner = full(LINE, (first_row - top) * window.width + first_column - left)
                for row in range(first_row, end_row):
                    for column in range(first_column, end_column):
                        value = load(_pixel(x, image, row, column) + at, LINE)
                        if winning:
                            winner = where(value > result, (row - top) * window.width + column - left, winner)
                        result = where(value > result, value, result) if largest else result + value
                put(_pixel(y, image, i, j) + at, result * factor, y.channels - at, accumulate)
                if winning:
                    store_first(_pixel(winners, image, i, j) + at, winner, y.channels - at)

    return pool


@specialised
def _backward(kind: str) -> Callable[..., None]:
    winning, mean = kind == "winners", kind == "mean"

    def pool_grad(
        task: int,
        scratch: Floats,
        dy: View,
        dx: View,
        winners: View,
        window: ops.Window,
        scale: float,
        accumulate: int,
    ) -> None:
        image, row = divmod(task, dx.height)
        first_i, end_i = _covering(row, window.height, window.stride_y, window.top, dy.height)
        for column in range(dx.width):
            first_j, end_j = _covering(column, window.width, window.stride_x, window.left, dy.width)
            for at in range(0, dx.channels, LINE):
                total = full(LINE, 0)
                for i in range(first_i, end_i):
                    for j in range(first_j, end_j):
                        top, left = i * window.stride_y - window.top, j * window.stride_x - window.left
                        value = load(_pixel(dy, image, i, j) + at, LINE)
                        if winning:
                            tap = (row - top) * window.width + column - left
                            value = where(load(_pixel(winners, image, i, j) + at, LINE) == tap, value, ZERO)
                        if mean:
                            down = _inside(top, window.height, dx.height)
                            across = _inside(left, window.width, dx.width)
                            value /= (down[1] - down[0]) * (across[1] - across[0])
                        total += value
                put(_pixel(dx, image, row, column) + at, total * scale, dx.channels - at, accumulate)

    return pool_grad


def _by_rows(
    kernel: Kernel,
    x: Tensor,
    y: Tensor,
    window: ops.Window,
    winners: Tensor | None = None,
    scale: float = 1.0,
    accumulate: bool = False,
) -> list[Step]:
    return [Step(kernel, y.shape.batch * y.shape.height, (x, y, winners or y, window, scale, accumulate))]


@lowers(ops.MaxPool)
def _lower_max_pool(op: ops.MaxPool, context: Context) -> list[Step]:
    return _by_rows(_forward("winners" if op.winners else "max"), op.x, op.y, op.window, op.winners)


@lowers(ops.MaxPoolGrad)
def _lower_max_pool_grad(op: ops.MaxPoolGrad, context: Context) -> list[Step]:
    return _by_rows(_backward("winners"), op.dy, op.dx, op.window, op.winners, accumulate=op.accumulate)


@lowers(ops.AvgPool)
def _lower_avg_pool(op: ops.AvgPool, context: Context) -> list[Step]:
    return _by_rows(_forward("mean"), op.x, op.y, op.window)


@lowers(ops.AvgPoolGrad)
def _lower_avg_pool_grad(op: ops.AvgPoolGrad, context: Context) -> list[Step]:
    return _by_rows(_backward("mean"), op.dy, op.dx, op.window, accumulate=op.accumulate)


@lowers(ops.Upsample, ops.Downsample)
def _lower_resampling(op: ops.Upsample | ops.Downsample, context: Context) -> list[Step]:
    kernel = _backward("sum") if isinstance(op, ops.Upsample) else _forward("sum")
    blocks = ops.Window(op.stride, op.stride, op.stride, op.stride)
    return _by_rows(kernel, op.x, op.y, blocks, scale=op.scale, accumulate=op.accumulate)
