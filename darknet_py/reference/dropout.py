"""Dropout and DropBlock."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.base import Counter, Value
from darknet_py.ops.dropout import BLOCK_LEFT, BLOCK_SCALE, BLOCK_SIDE, BLOCK_TOP
from darknet_py.ops.tensor import Shape
from darknet_py.reference.memory import Memory, kernel

GOLDEN = np.uint32(0x9E3779B9)


def _mix(x: np.ndarray) -> np.ndarray:
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def draw(key: np.ndarray, index: np.ndarray) -> np.ndarray:
    return _mix(_mix(index + GOLDEN) ^ key)


def _draws(shape: Shape, counters: np.ndarray, stream: int, strides: tuple[int, int, int]) -> np.ndarray:
    """Draw one uint32 for each element. ``strides`` multiply the column, the row and the channel."""
    image, row, column, channel = np.indices(shape, np.uint32, sparse=True)
    key = _mix(counters[Counter.SEED] + GOLDEN)
    for part in (counters[Counter.ITERATION], counters[Counter.FIRST_IMAGE] + image, np.uint32(stream)):
        key = _mix(key + part)
    index = (row * strides[1] * shape.width + column * strides[0]) * shape.channels + channel * strides[2]
    return draw(key, index)


@kernel
def dropout(op: ops.Dropout, memory: Memory) -> None:
    draws = _draws(op.x.shape, memory.vector(op.clock.counters), op.stream, op.mask_stride)
    y = np.where(draws < op.threshold, 0, memory[op.x] / (1 - op.probability))
    memory.store(op.y, y, op.accumulate)


def _corner(position: np.ndarray, last: int) -> np.ndarray:
    return np.where(position > last, np.minimum(position - last, last), position)


@kernel
def draw_blocks(op: ops.DrawBlocks, memory: Memory) -> None:
    batch, _, _, channels = op.blocks.shape
    shape = Shape(batch, op.height, op.width, channels)
    ramp = np.float32(memory.vector(op.clock.values)[Value.RAMP])
    side = min(max(int(ramp * np.float32(op.size)), 1), op.height, op.width)
    chance = ramp * np.float32(op.probability) / np.float32(side * side)

    draws = _draws(shape, memory.vector(op.clock.counters), op.stream, (1, 1, op.channel_stride))
    draws = draws.reshape(batch, -1, channels)
    has_block = (draws.min(axis=1) >> 8) * 2.0**-24 < chance
    row, column = np.divmod(draws.argmin(axis=1), op.width)
    kept = 1 - has_block.sum(axis=1, keepdims=True) * side * side / (op.height * op.width * channels)

    blocks = memory[op.blocks][:, 0]
    blocks[:, BLOCK_LEFT] = has_block * _corner(column, op.width - side)
    blocks[:, BLOCK_TOP] = has_block * _corner(row, op.height - side)
    blocks[:, BLOCK_SIDE] = has_block * side
    blocks[:, BLOCK_SCALE] = np.where(kept > 0, 1 / kept, 0)


@kernel
def drop_block(op: ops.DropBlock, memory: Memory) -> None:
    blocks = memory[op.blocks]
    left, top, side, scale = (blocks[:, :, [i]] for i in (BLOCK_LEFT, BLOCK_TOP, BLOCK_SIDE, BLOCK_SCALE))
    _, row, column, _ = np.indices(op.x.shape, sparse=True)
    inside = (row >= top) & (row < top + side) & (column >= left) & (column < left + side)
    memory.store(op.y, np.where(inside, 0, memory[op.x] * scale), op.accumulate)
