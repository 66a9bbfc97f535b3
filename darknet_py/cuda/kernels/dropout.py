"""Dropout and DropBlock. No mask is stored: the backward pass draws the same numbers again."""

from typing import NamedTuple

import numpy as np
from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, Floats, FloatsOut, In, Kernel, Out, Words, WordsOut
from darknet_py.cuda.kernels.indexing import load, place_of, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import count_parts
from darknet_py.ops.base import Value
from darknet_py.ops.dropout import BLOCK_LEFT, BLOCK_SCALE, BLOCK_SIDE, BLOCK_TOP
from darknet_py.ops.tensor import Shape
from darknet_py.scalar.common import ZERO, F, inlined
from darknet_py.scalar.random import block_scale, block_side, block_start, draw, has_block, image_key

_RAMP = Value.RAMP.value
_MOST_PARTS = 128


@Kernel
def dropout(
    count: int,
    x: AnyIn,
    y: AnyOut,
    shape: Shape,
    counters: Words,
    stream: int,
    mask_stride: tuple[int, int, int],
    threshold: np.uint32,
    scale: float,
    accumulate: bool,
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), shape.channels)
        image, row, column = place_of(pixel, shape.height, shape.width)
        position = row * mask_stride[1] * shape.width + column * mask_stride[0]
        drawn = draw(image_key(counters, image, stream), position * shape.channels + channel * mask_stride[2])
        store(y, pixel, channel, ZERO if drawn < threshold else scale * load(x, pixel, channel), accumulate)


@lower.register
def _dropout(op: ops.Dropout, scratch: Scratch) -> Launches:
    mask = op.clock.counters, op.stream, op.mask_stride, op.threshold
    yield dropout.over(
        op.x.shape.size, op.x, op.y, op.x.shape, *mask, 1 / (1 - op.probability), op.accumulate
    )


class _Maps(NamedTuple):
    """The maps to draw blocks for: one for each image and channel."""

    shape: Shape
    counters: Words
    stream: int
    channel_stride: int


@inlined
def _draw_at(maps: _Maps, key: np.uint32, position: int, channel: int) -> np.uint32:
    return draw(key, position * maps.shape.channels + channel * maps.channel_stride)


@Kernel
def find_smallest_draws(count: int, maps: _Maps, run: int, positions: WordsOut) -> None:
    """Find the position of the smallest draw.

    Each thread searches one ``run`` of the positions of one map.
    """
    if thread() < count:
        part, image, channel = place_of(thread(), maps.shape.batch, maps.shape.channels)
        key, best = image_key(maps.counters, image, maps.stream), part * run
        smallest = _draw_at(maps, key, best, channel)
        for position in range(best + 1, min(best + run, maps.shape.height * maps.shape.width)):
            drawn = _draw_at(maps, key, position, channel)
            if drawn < smallest:
                smallest, best = drawn, position
        positions[thread()] = best


@Kernel
def place_blocks(
    count: int,
    maps: _Maps,
    positions: Words,
    parts: int,
    values: Floats,
    probability: float,
    size: float,
    blocks: Out,
) -> None:
    if thread() < count:
        _, height, width, channels = maps.shape
        image, channel = split(thread(), channels)
        key, best = image_key(maps.counters, image, maps.stream), int32(positions[thread()])
        for part in range(1, parts):
            position = int32(positions[part * count + thread()])
            if _draw_at(maps, key, position, channel) < _draw_at(maps, key, best, channel):
                best = position
        side = block_side(values[_RAMP], size, height, width)
        found = has_block(_draw_at(maps, key, best, channel), values[_RAMP], probability, side)
        row, column = split(best, width)
        store(blocks, 4 * image + BLOCK_LEFT, channel, F(block_start(column, side, width) * found), False)
        store(blocks, 4 * image + BLOCK_TOP, channel, F(block_start(row, side, height) * found), False)
        store(blocks, 4 * image + BLOCK_SIDE, channel, F(side * found), False)


@Kernel
def scale_blocks(count: int, shape: Shape, blocks: FloatsOut) -> None:
    if thread() < count:
        image, channel = split(thread(), shape.channels)
        found = side = 0
        for other in range(shape.channels):
            own_side = int(blocks[(4 * image + BLOCK_SIDE) * shape.channels + other])
            found, side = found + (own_side > 0), max(side, own_side)
        scale = block_scale(found, side, shape.channels, shape.height, shape.width)
        blocks[(4 * image + BLOCK_SCALE) * shape.channels + channel] = scale


@lower.register
def _draw_blocks(op: ops.DrawBlocks, scratch: Scratch) -> Launches:
    shape = op.blocks.shape._replace(height=op.height, width=op.width)
    maps = _Maps(shape, op.clock.counters, op.stream, op.channel_stride)
    count, area = shape.batch * shape.channels, op.height * op.width
    run = -(-area // min(count_parts(area, count), _MOST_PARTS))
    parts = -(-area // run)
    positions = scratch.take(Shape(parts, 1, 1, count), "uint32")
    yield find_smallest_draws.over(parts * count, maps, run, positions)
    yield place_blocks.over(
        count, maps, positions, parts, op.clock.values, op.probability, op.size, op.blocks
    )
    yield scale_blocks.over(count, shape, op.blocks)


@Kernel
def drop_block(count: int, x: AnyIn, blocks: In, y: AnyOut, shape: Shape, accumulate: bool) -> None:
    if thread() < count:
        pixel, channel = split(thread(), shape.channels)
        image, row, column = place_of(pixel, shape.height, shape.width)
        across = F(column) - load(blocks, 4 * image + BLOCK_LEFT, channel)
        down = F(row) - load(blocks, 4 * image + BLOCK_TOP, channel)
        side = load(blocks, 4 * image + BLOCK_SIDE, channel)
        value = load(x, pixel, channel) * load(blocks, 4 * image + BLOCK_SCALE, channel)
        store(y, pixel, channel, ZERO if ZERO <= across < side and ZERO <= down < side else value, accumulate)


@lower.register
def _drop_block(op: ops.DropBlock, scratch: Scratch) -> Launches:
    yield drop_block.over(op.x.shape.size, op.x, op.blocks, op.y, op.x.shape, op.accumulate)
