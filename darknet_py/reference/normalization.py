"""Batch norm, bias, activations, and normalisation across channels."""

import numpy as np

from darknet_py import ops
from darknet_py.ops.normalization import EPSILON, ROLLING_RATE
from darknet_py.ops.tensor import Tensor
from darknet_py.reference.activations import ACTIVATIONS
from darknet_py.reference.memory import Memory, kernel

PIXELS = (0, 1, 2)


def _deviation(norm: ops.Norm, memory: Memory) -> np.ndarray:
    return np.sqrt(memory.vector(norm.variance) + EPSILON)


def _standardized(z: np.ndarray, norm: ops.Norm, memory: Memory) -> np.ndarray:
    return (z - memory.vector(norm.mean)) / _deviation(norm, memory)


def before_activation(
    z: np.ndarray, norm: ops.Norm | None, bias: Tensor | None, memory: Memory
) -> np.ndarray:
    if norm is not None:
        z = memory.vector(norm.scale) * _standardized(z, norm, memory)
    return z if bias is None else z + memory.vector(bias)


@kernel
def batch_stats(op: ops.BatchStats, memory: Memory) -> None:
    z, pixels = memory[op.z], op.z.shape.pixels
    mean, variance = z.mean(PIXELS), z.var(PIXELS)
    memory.vector(op.mean)[:] = mean
    memory.vector(op.variance)[:] = variance
    unbiased = variance * pixels / max(pixels - 1, 1)
    for tensor, current in ((op.rolling_mean, mean), (op.rolling_variance, unbiased)):
        if tensor is not None:
            rolling = memory.vector(tensor)
            rolling += ROLLING_RATE * (current - rolling)


@kernel
def norm_act(op: ops.NormAct, memory: Memory) -> None:
    x = before_activation(memory[op.z], op.norm, op.bias, memory)
    memory.store(op.y, ACTIVATIONS[op.activation].value(x))


def sloped(op: ops.NormActGrad, memory: Memory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``dy`` times the slope, the sums of that, and the sums of that times ``z`` less the mean."""
    z = memory[op.z]
    delta = memory[op.dy] * ACTIVATIONS[op.activation].slope(before_activation(z, op.norm, op.bias, memory))
    centred = z - memory.vector(op.norm.mean) if op.norm else z
    return delta, delta.sum(PIXELS), (delta * centred).sum(PIXELS)


def unnormalised(
    op: ops.NormActGrad, delta: np.ndarray, plain: np.ndarray, weighted: np.ndarray, memory: Memory
) -> None:
    """Finish the op from what ``sloped`` gives."""
    if op.dbias is not None:
        memory.vector(op.dbias)[:] += plain
    if op.norm is not None:
        assert op.dscale is not None
        deviation, standard = _deviation(op.norm, memory), _standardized(memory[op.z], op.norm, memory)
        memory.vector(op.dscale)[:] += weighted / deviation
        delta = delta - (plain + standard * weighted / deviation) / op.z.shape.pixels
        delta *= memory.vector(op.norm.scale) / deviation
    memory.store(op.dz, delta)


@kernel
def norm_act_grad(op: ops.NormActGrad, memory: Memory) -> None:
    unnormalised(op, *sloped(op, memory), memory)


def _channel_terms(x: np.ndarray, rule: str) -> tuple[np.ndarray, np.ndarray]:
    """The numerators, and each pixel's denominator."""
    if rule == "relu":
        terms = np.maximum(x, 0)
    else:
        terms = np.exp(x if rule == "exp" else x - x.max(-1, keepdims=True))
    return terms, terms.sum(-1, keepdims=True) + (0 if rule == "softmax" else 1e-4)


@kernel
def normalize_channels(op: ops.NormalizeChannels, memory: Memory) -> None:
    terms, total = _channel_terms(memory[op.x], op.rule)
    memory.store(op.y, terms / total)


@kernel
def normalize_channels_grad(op: ops.NormalizeChannelsGrad, memory: Memory) -> None:
    x, dy = memory[op.x], memory[op.dy]
    terms, total = _channel_terms(x, op.rule)
    dterms = (dy - (dy * terms / total).sum(-1, keepdims=True)) / total
    dx = dterms * (x > 0 if op.rule == "relu" else terms)
    if op.rule in ("exp_below_max", "softmax"):
        is_largest = np.arange(x.shape[-1]) == x.argmax(-1, keepdims=True)
        dx -= is_largest * dx.sum(-1, keepdims=True)
    memory.store(op.dx, dx)
