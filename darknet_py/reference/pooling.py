"""Pools, and resampling by a whole factor."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.tensor import Shape
from darknet_py.reference.memory import Memory, kernel
from darknet_py.reference.taps import taps


@kernel
def max_pool(op: ops.MaxPool, memory: Memory) -> None:
    x, y, winners = memory[op.x], np.full(op.y.shape, -np.inf), np.full(op.y.shape, -1)
    for tap in taps(op.window, op.x.shape, op.y.shape):
        wins = (x[tap.inputs] > y[tap.outputs]) | (winners[tap.outputs] < 0)
        np.copyto(y[tap.outputs], x[tap.inputs], where=wins)
        winners[tap.outputs][wins] = tap.row * op.window.width + tap.column
    memory.store(op.y, y)
    if op.winners is not None:
        memory.store(op.winners, winners)


@kernel
def max_pool_grad(op: ops.MaxPoolGrad, memory: Memory) -> None:
    dy, winners, dx = memory[op.dy], memory[op.winners], np.zeros(op.dx.shape)
    for tap in taps(op.window, op.dx.shape, op.dy.shape):
        won = winners[tap.outputs] == tap.row * op.window.width + tap.column
        dx[tap.inputs] += np.where(won, dy[tap.outputs], 0)
    memory.store(op.dx, dx, op.accumulate)


def _taps_inside(window: ops.Window, x: Shape, y: Shape) -> np.ndarray:
    counts = np.zeros((1, y.height, y.width, 1))
    for tap in taps(window, x, y):
        counts[tap.outputs] += 1
    return counts


@kernel
def avg_pool(op: ops.AvgPool, memory: Memory) -> None:
    x, sums = memory[op.x], np.zeros(op.y.shape)
    for tap in taps(op.window, op.x.shape, op.y.shape):
        sums[tap.outputs] += x[tap.inputs]
    memory.store(op.y, sums / _taps_inside(op.window, op.x.shape, op.y.shape))


@kernel
def avg_pool_grad(op: ops.AvgPoolGrad, memory: Memory) -> None:
    shares, dx = memory[op.dy] / _taps_inside(op.window, op.dx.shape, op.dy.shape), np.zeros(op.dx.shape)
    for tap in taps(op.window, op.dx.shape, op.dy.shape):
        dx[tap.inputs] += shares[tap.outputs]
    memory.store(op.dx, dx, op.accumulate)


@kernel
def upsample(op: ops.Upsample, memory: Memory) -> None:
    y = op.scale * memory[op.x].repeat(op.stride, axis=1).repeat(op.stride, axis=2)
    memory.store(op.y, y, op.accumulate)


@kernel
def downsample(op: ops.Downsample, memory: Memory) -> None:
    batch, height, width, channels = op.y.shape
    blocks = memory[op.x].reshape(batch, height, op.stride, width, op.stride, channels)
    memory.store(op.y, op.scale * blocks.sum((2, 4)), op.accumulate)
