"""What changes with the iteration: the learning rate and the strength of DropBlock."""

import math

import numpy as np

from darknet_py.layers.net_options import NetOptions

_RAMP_END = 0.85  # As a share of max_batches.


def learning_rate(net: NetOptions, iteration: int) -> float:
    """Return the learning rate of an iteration, counted from 1."""
    if iteration < net.burn_in:
        return net.learning_rate * (iteration / net.burn_in) ** net.power
    if net.policy == "sgdr":
        return net.learning_rate_min + (net.learning_rate - net.learning_rate_min) * _cosine(net, iteration)
    with np.errstate(over="ignore"):
        return net.learning_rate * float(_factor(net, iteration))


def _factor(net: NetOptions, iteration: int) -> float:
    match net.policy:
        case "steps":
            reached = next((i for i, step in enumerate(net.steps) if step > iteration), len(net.steps))
            return math.prod(net.scales[:reached])
        case "step":
            return np.float64(net.scale) ** (iteration // net.step)
        case "exp":
            return np.float64(net.gamma) ** iteration
        case "poly":
            return max(1 - iteration / max(net.max_batches, 1), 0) ** net.power
        case "sigmoid":
            return 1 / (1 + np.exp(net.gamma * (iteration - net.step)))
    return 1.0


def _cosine(net: NetOptions, iteration: int) -> float:
    start, length = 0, net.sgdr_cycle or max(net.max_batches, 1)
    if net.sgdr_mult == 1:
        start = (iteration - 1) // length * length
    while start + length < iteration:
        start, length = start + length, length * net.sgdr_mult
    return (1 + math.cos(math.pi * (iteration - start) / length)) / 2


def dropblock_ramp(net: NetOptions, completed: int) -> float:
    return min(1.0, completed / (_RAMP_END * max(net.max_batches, 1)))
