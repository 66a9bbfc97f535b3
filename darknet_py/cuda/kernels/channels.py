"""Normalisation across the channels of each pixel, with a thread for each pixel."""

import math
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cuda.kernel import AnyIn, AnyOut, AnyView, Kernel
from darknet_py.cuda.kernels.indexing import load, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.scalar.common import ONE, ZERO, Real, inlined, where


class Rule(NamedTuple):
    """The kind of normalisation, as a number that a kernel takes."""

    exponential: bool
    below_largest: bool
    floor: float


_RULES = {
    "relu": Rule(False, False, 1e-4),
    "exp": Rule(True, False, 1e-4),
    "exp_below_max": Rule(True, True, 1e-4),
    "softmax": Rule(True, True, 0.0),
}


@inlined
def _term(x: Real, shift: Real, rule: Rule) -> Real:
    return math.exp(x - shift) if rule.exponential else where(x < ZERO, ZERO, x)


@inlined
def _survey(x: AnyView, pixel: int, channels: int, rule: Rule) -> tuple[int, Real, Real]:
    """Return the channel whose value is subtracted from all (or -1), that value, and the denominator."""
    largest, shift = -1, ZERO
    if rule.below_largest:
        for channel in range(channels):
            if channel == 0 or load(x, pixel, channel) > shift:
                largest, shift = channel, load(x, pixel, channel)
    whole = rule.floor
    for channel in range(channels):
        whole += _term(load(x, pixel, channel), shift, rule)
    return largest, shift, whole


@Kernel
def normalize_channels(pixels: int, x: AnyIn, y: AnyOut, channels: int, rule: Rule) -> None:
    pixel = thread()
    if pixel < pixels:
        _, shift, whole = _survey(x, pixel, channels, rule)
        for channel in range(channels):
            store(y, pixel, channel, _term(load(x, pixel, channel), shift, rule) / whole, False)


@lower.register
def _normalize_channels(op: ops.NormalizeChannels, scratch: Scratch) -> Launches:
    yield normalize_channels.over(op.x.shape.pixels, op.x, op.y, op.x.shape.channels, _RULES[op.rule])


@Kernel
def normalize_channels_grad(pixels: int, dy: AnyIn, x: AnyIn, dx: AnyOut, channels: int, rule: Rule) -> None:
    pixel = thread()
    if pixel < pixels:
        largest, shift, whole = _survey(x, pixel, channels, rule)
        mean = others = ZERO
        for channel in range(channels):
            mean += load(dy, pixel, channel) * (_term(load(x, pixel, channel), shift, rule) / whole)
        for channel in range(channels):
            term = _term(load(x, pixel, channel), shift, rule)
            slope = term if rule.exponential else where(term > ZERO, ONE, ZERO)
            delta = (load(dy, pixel, channel) - mean) * (slope / whole)
            if channel != largest:
                store(dx, pixel, channel, delta, False)
                others += delta
        if largest >= 0:  # Its own delta cancels, since it is subtracted from itself too.
            store(dx, pixel, largest, -others, False)


@lower.register
def _normalize_channels_grad(op: ops.NormalizeChannelsGrad, scratch: Scratch) -> Launches:
    shape = op.x.shape
    yield normalize_channels_grad.over(shape.pixels, op.dy, op.x, op.dx, shape.channels, _RULES[op.rule])
