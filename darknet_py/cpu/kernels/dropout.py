"""Kernels for Dropout and DropBlock."""

from collections.abc import Iterator

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Counters, Floats, View
from darknet_py.cpu.steps import Context, Step, lowers
from darknet_py.ops.base import Value
from darknet_py.ops.dropout import BLOCK_LEFT, BLOCK_SCALE, BLOCK_SIDE, BLOCK_TOP
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import ZERO, F
from darknet_py.scalar.random import U, block_scale, block_side, block_start, draw, has_block, image_key

_RAMP = Value.RAMP.value


@Kernel
def _dropout(
    task: int,
    scratch: Floats,
    x: View,
    y: View,
    counters: Counters,
    stream: int,
    threshold: int,
    scale: float,
    across: int,
    down: int,
    deep: int,
    accumulate: int,
) -> None:
    image, row = divmod(task, x.height)
    key = image_key(counters, image, stream)
    for column in range(x.width):
        source = x.data + (task * x.width + column) * x.pitch
        target = y.data + (task * x.width + column) * y.pitch
        first = (row * down * x.width + column * across) * x.channels
        for channel in range(x.channels):
            kept = source[channel] * scale
            value = ZERO if draw(key, first + channel * deep) < U(threshold) else kept
            target[channel] = target[channel] + value if accumulate else value


@lowers(ops.Dropout)
def _lower_dropout(op: ops.Dropout, context: Context) -> Iterator[Step]:
    draws = op.clock.counters, op.stream, op.threshold, 1 / (1 - op.probability), *op.mask_stride
    x, y, (batch, height, width, channels) = op.x, op.y, op.x.shape
    if x.contiguous and y.contiguous and op.mask_stride == (1, 1, 1):
        # The draws are the same, and the loop over a few channels becomes one over a whole row.
        x, y = (tensor.reshaped(Shape(batch, height, 1, width * channels)) for tensor in (x, y))
    yield Step(_dropout, batch * height, (x, y, *draws, op.accumulate))


@Kernel
def _draw_blocks(
    image: int,
    scratch: Floats,
    blocks: View,
    height: int,
    width: int,
    probability: float,
    size: float,
    counters: Counters,
    values: Floats,
    stream: int,
    deep: int,
) -> None:
    key, channels, count = image_key(counters, image, stream), blocks.channels, 0
    side, table = block_side(values[_RAMP], size, height, width), blocks.data + image * 4 * channels
    for channel in range(channels):
        smallest, place = draw(key, channel * deep), 0
        for position in range(1, height * width):
            drawn = draw(key, position * channels + channel * deep)
            if drawn < smallest:
                smallest, place = drawn, position
        present = int(has_block(smallest, values[_RAMP], probability, side))
        table[BLOCK_LEFT * channels + channel] = present * block_start(place % width, side, width)
        table[BLOCK_TOP * channels + channel] = present * block_start(place // width, side, height)
        table[BLOCK_SIDE * channels + channel] = present * side
        count += present
    for channel in range(channels):
        table[BLOCK_SCALE * channels + channel] = block_scale(count, side, channels, height, width)


@lowers(ops.DrawBlocks)
def _lower_draw_blocks(op: ops.DrawBlocks, context: Context) -> Iterator[Step]:
    draws = op.probability, op.size, op.clock.counters, op.clock.values, op.stream, op.channel_stride
    yield Step(_draw_blocks, op.blocks.shape.batch, (op.blocks, op.height, op.width, *draws))


@Kernel
def _drop_block(task: int, scratch: Floats, x: View, blocks: Floats, y: View, accumulate: int) -> None:
    image, row = divmod(task, x.height)
    table = blocks + image * 4 * x.channels
    lefts = table + BLOCK_LEFT * x.channels
    tops = table + BLOCK_TOP * x.channels
    sides = table + BLOCK_SIDE * x.channels
    scale = table[BLOCK_SCALE * x.channels]
    for column in range(x.width):
        source = x.data + (task * x.width + column) * x.pitch
        target = y.data + (task * x.width + column) * y.pitch
        for channel in range(x.channels):
            across, down, kept = F(column) - lefts[channel], F(row) - tops[channel], source[channel] * scale
            value = ZERO if (min(across, down) >= ZERO) & (max(across, down) < sides[channel]) else kept
            target[channel] = target[channel] + value if accumulate else value


@lowers(ops.DropBlock)
def _lower_drop_block(op: ops.DropBlock, context: Context) -> Iterator[Step]:
    yield Step(_drop_block, op.x.shape.batch * op.x.shape.height, (op.x, op.blocks, op.y, op.accumulate))
