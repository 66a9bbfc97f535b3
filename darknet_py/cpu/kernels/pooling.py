"""Pools and their gradients, and upsampling. Downsampling is a pool that sums."""

import math
from collections.abc import Callable

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel, specialised
from darknet_py.cpu.kernels.sweep import put
from darknet_py.cpu.pointers import Floats, View, given
from darknet_py.cpu.simd import full, load, store, store_first
from darknet_py.cpu.steps import Context, Step, lowers, parts
from darknet_py.cpu.target import LINE
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, F, Real, inlined, where

_MUCH_OVERLAP = 9  # Windows that hold a pixel. With more, a maximum is taken across and then down.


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


@inlined
def _tap(image: int, row: int, column: int, top: int, left: int, width: int, rows_won: View, at: int) -> Real:
    place = full(LINE, (row - top) * width + column - left)
    return place + load(_pixel(rows_won, image, row, column) + at, LINE) if given(rows_won.data) else place


@specialised
def _forward(kind: str) -> Callable[..., None]:
    largest, winning, mean = kind in ("max", "winners"), kind == "winners", kind == "mean"

    def pool(
        task: int,
        scratch: Floats,
        x: View,
        y: View,
        winners: View,
        rows_won: View,
        window: ops.Window,
        whole_width: int,
        scale: float,
        accumulate: int,
    ) -> None:
        """``rows_won`` is given if ``x`` is already pooled across, by a window of ``whole_width``."""
        image, i = divmod(task, y.height)
        top = i * window.stride_y - window.top
        first_row, end_row = _inside(top, window.height, x.height)
        for j in range(y.width):
            left = j * window.stride_x - window.left
            first_column, end_column = _inside(left, window.width, x.width)
            factor = scale / F((end_row - first_row) * (end_column - first_column)) if mean else scale
            for at in range(0, y.channels, LINE):
                result = full(LINE, -math.inf if largest else 0.0)
                winner = _tap(image, first_row, first_column, top, left, whole_width, rows_won, at)
                for row in range(first_row, end_row):
                    for column in range(first_column, end_column):
                        value = load(_pixel(x, image, row, column) + at, LINE)
                        if winning:
                            place = _tap(image, row, column, top, left, whole_width, rows_won, at)
                            winner = where(value > result, place, winner)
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
                put(_pixel(dx, image, row, column) + at, total, dx.channels - at, accumulate)

    return pool_grad


@Kernel
def _scatter(
    task: int, scratch: Floats, dy: View, dx: View, winners: View, window: ops.Window, accumulate: int
) -> None:
    """Send each gradient to its winner, which costs the same however large the window is."""
    image, line = divmod(task, (dx.channels + LINE - 1) // LINE)
    first, pixels = line * LINE, dx.height * dx.width
    for pixel in range(pixels):
        store(scratch + pixel * LINE, full(LINE, 0))
    for i in range(dy.height):
        for j in range(dy.width):
            corner = (i * window.stride_y - window.top) * dx.width + j * window.stride_x - window.left
            won, above = _pixel(winners, image, i, j) + first, _pixel(dy, image, i, j) + first
            for lane in range(min(LINE, dx.channels - first)):
                place = int(won[lane])
                down = int((won[lane] + 0.5) * (1.0 / window.width))
                scratch[(corner + place + down * (dx.width - window.width)) * LINE + lane] += above[lane]
    for pixel in range(pixels):
        put(
            _pixel(dx, image, 0, pixel) + first,
            load(scratch + pixel * LINE, LINE),
            dx.channels - first,
            accumulate,
        )


@Kernel
def _upsample(
    task: int, scratch: Floats, x: View, y: View, stride: int, scale: float, accumulate: int
) -> None:
    image, row = divmod(task, y.height)
    source, target = _pixel(x, image, row // stride, 0), _pixel(y, image, row, 0)
    for _ in range(x.width):
        for _ in range(stride):
            for at in range(0, y.channels, LINE):
                put(target + at, load(source + at, LINE) * scale, y.channels - at, accumulate)
            target = target + y.pitch
        source = source + x.pitch


def _pool(
    kind: str,
    x: Tensor,
    y: Tensor,
    window: ops.Window,
    winners: Tensor | None = None,
    rows_won: tuple[Tensor, int] | None = None,
    scale: float = 1.0,
    accumulate: bool = False,
) -> Step:
    earlier, width = rows_won or (None, window.width)
    arguments = x, y, winners, earlier, window, width, scale, accumulate
    return Step(_forward(kind), y.shape.batch * y.shape.height, arguments)


def _overlaps_much(window: ops.Window) -> bool:
    return window.height * window.width > _MUCH_OVERLAP * window.stride_y * window.stride_x


@lowers(ops.MaxPool)
def _lower_max_pool(op: ops.MaxPool, context: Context) -> list[Step]:
    kind, window = "winners" if op.winners else "max", op.window
    if not _overlaps_much(window):
        return [_pool(kind, op.x, op.y, window, op.winners)]
    shape = op.x.shape._replace(width=op.y.shape.width)
    rows, won = (context.temporary(shape.size).reshaped(shape) for _ in range(2))
    across, down = window._replace(height=1, stride_y=1, top=0), window._replace(width=1, stride_x=1, left=0)
    return [
        _pool(kind, op.x, rows, across, op.winners and won),
        _pool(kind, rows, op.y, down, op.winners, (won, window.width) if op.winners else None),
    ]


@lowers(ops.MaxPoolGrad)
def _lower_max_pool_grad(op: ops.MaxPoolGrad, context: Context) -> list[Step]:
    (batch, height, width, channels), arguments = (
        op.dx.shape,
        (op.dy, op.dx, op.winners, op.window, op.accumulate),
    )
    if _overlaps_much(op.window):
        return [Step(_scatter, batch * parts(channels, LINE), arguments, height * width * LINE)]
    return [Step(_backward("winners"), batch * height, arguments)]


@lowers(ops.AvgPool)
def _lower_avg_pool(op: ops.AvgPool, context: Context) -> list[Step]:
    return [_pool("mean", op.x, op.y, op.window)]


@lowers(ops.AvgPoolGrad)
def _lower_avg_pool_grad(op: ops.AvgPoolGrad, context: Context) -> list[Step]:
    arguments = op.dy, op.dx, None, op.window, op.accumulate
    return [Step(_backward("mean"), op.dx.shape.batch * op.dx.shape.height, arguments)]


@lowers(ops.Upsample)
def _lower_upsample(op: ops.Upsample, context: Context) -> list[Step]:
    return [
        Step(
            _upsample, op.y.shape.batch * op.y.shape.height, (op.x, op.y, op.stride, op.scale, op.accumulate)
        )
    ]


@lowers(ops.Downsample)
def _lower_downsample(op: ops.Downsample, context: Context) -> list[Step]:
    blocks = ops.Window(op.stride, op.stride, op.stride, op.stride)
    return [_pool("sum", op.x, op.y, blocks, scale=op.scale, accumulate=op.accumulate)]
