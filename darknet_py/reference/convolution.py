"""The convolution and its gradients, as one matrix product for each tap and group."""

import numpy as np

from darknet_py import ops
from darknet_py.reference.activations import ACTIVATIONS
from darknet_py.reference.memory import Memory, kernel
from darknet_py.reference.normalization import before_activation
from darknet_py.reference.taps import taps


def _by_group(values: np.ndarray, groups: int) -> np.ndarray:
    """Reshape (..., channels) to (group, everything else, channel within the group)."""
    return values.reshape(-1, groups, values.shape[-1] // groups).swapaxes(0, 1)


def _add_groups(target: np.ndarray, grouped: np.ndarray) -> None:
    target += grouped.swapaxes(0, 1).reshape(target.shape)


@kernel
def conv(op: ops.Conv, memory: Memory) -> None:
    x, weights, z = memory[op.x], memory[op.weights], np.zeros(op.y.shape)
    for tap in taps(op.window, op.x.shape, op.y.shape):
        matrices = _by_group(weights[tap.row, tap.column], op.groups)
        _add_groups(z[tap.outputs], _by_group(x[tap.inputs], op.groups) @ matrices)
    y = ACTIVATIONS[op.activation].value(before_activation(z, op.norm, op.bias, memory))
    memory.store(op.y, y if op.residual is None else y + memory[op.residual])


@kernel
def conv_grad_input(op: ops.ConvGradInput, memory: Memory) -> None:
    dy, weights, dx = memory[op.dy], memory[op.weights], np.zeros(op.dx.shape)
    for tap in taps(op.window, op.dx.shape, op.dy.shape):
        matrices = _by_group(weights[tap.row, tap.column], op.groups)
        _add_groups(dx[tap.inputs], _by_group(dy[tap.outputs], op.groups) @ matrices.mT)
    memory.store(op.dx, dx, op.accumulate)


@kernel
def conv_grad_weights(op: ops.ConvGradWeights, memory: Memory) -> None:
    x, dy, dweights = memory[op.x], memory[op.dy], memory[op.dweights]
    for tap in taps(op.window, op.x.shape, op.dy.shape):
        products = _by_group(x[tap.inputs], op.groups).mT @ _by_group(dy[tap.outputs], op.groups)
        _add_groups(dweights[tap.row, tap.column], products)
