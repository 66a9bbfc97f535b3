"""Ops that move, add and multiply values."""

import numpy as np

from darknet_py import ops
from darknet_py.reference.activations import logistic
from darknet_py.reference.memory import Memory, kernel


@kernel
def fill(op: ops.Fill, memory: Memory) -> None:
    memory[op.y][...] = op.value


@kernel
def load_image(op: ops.LoadImage, memory: Memory) -> None:
    memory.vector(op.y)[:] = memory.vector(op.x) / 255


@kernel
def copy(op: ops.Copy, memory: Memory) -> None:
    memory.store(op.y, op.scale * memory[op.x], op.accumulate)


@kernel
def add(op: ops.Add, memory: Memory) -> None:
    memory.store(op.y, memory[op.a] + memory[op.b])


@kernel
def clamp(op: ops.Clamp, memory: Memory) -> None:
    x = memory[op.x]
    memory.store(op.y, np.where(np.isfinite(x), np.clip(x, -op.limit, op.limit), 0))


@kernel
def multiply(op: ops.Multiply, memory: Memory) -> None:
    memory.store(op.y, memory[op.a] * memory[op.b], op.accumulate)


@kernel
def sum_products(op: ops.SumProducts, memory: Memory) -> None:
    axes = tuple(axis for axis, size in enumerate(op.y.shape) if size == 1)
    memory.store(op.y, (memory[op.a] * memory[op.b]).sum(axes, keepdims=True), op.accumulate)


@kernel
def permute(op: ops.Permute, memory: Memory) -> None:
    indices = np.indices(op.sizes).reshape(len(op.sizes), -1)
    values = memory.flat(op.x.buffer)[op.x.offset + np.dot(op.x_steps, indices)]
    y, places = memory.flat(op.y.buffer), op.y.offset + np.dot(op.y_steps, indices)
    y[places] = y[places] + values if op.accumulate else values


@kernel
def shortcut_weights(op: ops.ShortcutWeights, memory: Memory) -> None:
    shares = memory[op.weights]
    if op.rule != "none":
        terms = np.maximum(shares, 0.001) if op.rule == "relu" else np.exp(shares - shares.max(axis=2))
        shares = terms / (1e-4 + terms.sum(axis=2))
    memory.store(op.shares, np.broadcast_to(shares, op.shares.shape))


@kernel
def shortcut_weights_grad(op: ops.ShortcutWeightsGrad, memory: Memory) -> None:
    shares = memory[op.shares]
    factors = {"none": np.ones_like(shares), "relu": shares, "softmax": shares * (1 - shares)}
    dweights = memory[op.dshares] * factors[op.rule]
    if op.dweights.shape.channels == 1:
        dweights = dweights.sum(-1, keepdims=True)
    memory.store(op.dweights, dweights, accumulate=True)


@kernel
def decode(op: ops.Decode, memory: Memory) -> None:
    x, (squashed, factor, shift) = memory[op.x], memory[op.table][0, 0]
    memory.store(op.y, np.where(squashed != 0, logistic(x), x) * factor + shift)
