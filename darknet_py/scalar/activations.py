"""Each activation and its slope, as functions of its input. No input overflows, and NaN gives NaN."""

import math
from collections.abc import Callable
from typing import NamedTuple

from darknet_py.scalar.common import HALF, ONE, TWO, ZERO, F, Real, clamp, inlined, where

SELU_SCALE, SELU_ALPHA = F(1.0507), F(1.6732)
GELU_LINEAR, GELU_CUBIC = F(0.797885), F(0.035677)


class Activation(NamedTuple):
    value: Callable[[Real], Real]
    slope: Callable[[Real], Real]


@inlined
def _exp(x: Real) -> Real:
    """Return exp(x), with x clamped so that neither the result nor its square leaves the normal range."""
    return math.exp(clamp(x, F(-40), F(40)))


@inlined
def rectified(x: Real, below: Real) -> Real:
    scaled = x * below
    return where(x > scaled, x, scaled)  # One max instruction, as ``below`` is at most 1.


@inlined
def rectified_slope(x: Real, below: Real) -> Real:
    return where(x > ZERO, ONE, below)


@inlined
def logistic(x: Real) -> Real:
    return ONE / (ONE + _exp(-x))


@inlined
def _logistic_slope(x: Real) -> Real:
    e = _exp(-abs(x))
    return e / ((ONE + e) * (ONE + e))


@inlined
def _tanh(x: Real) -> Real:
    return TWO * logistic(TWO * x) - ONE


def _mish(x: Real) -> Real:
    e = _exp(x)
    n = e * (e + TWO)
    return x * (n / (n + TWO))  # tanh(softplus(x)) with one exponential


def _mish_slope(x: Real) -> Real:
    e = _exp(x)
    n = e * (e + TWO)
    inverse = ONE / (n + TWO)
    return (n + F(4) * x * (e * (e + ONE) * inverse)) * inverse


def _swish_slope(x: Real) -> Real:
    gate = logistic(x)
    return gate + x * gate * (ONE - gate)


def _gelu(x: Real) -> Real:
    return x * logistic(TWO * x * (GELU_LINEAR + GELU_CUBIC * x * x))


def _gelu_slope(x: Real) -> Real:
    gate = logistic(TWO * x * (GELU_LINEAR + GELU_CUBIC * x * x))
    return gate + x * gate * (ONE - gate) * TWO * (GELU_LINEAR + F(3) * GELU_CUBIC * x * x)


def _plse(x: Real) -> Real:
    outside = F(0.01) * x + where(x > ZERO, F(0.96), F(0.04))
    return where(abs(x) > F(4), outside, F(0.125) * x + HALF)


@inlined
def _floor(x: Real) -> Real:
    """Round down by adding 1.5 * 2**23, which drops a float32's fraction. ``math.floor`` gives an integer."""
    nearest = where(abs(x) < F(2**22), (x + F(1.5 * 2**23)) - F(1.5 * 2**23), x)
    return where(nearest > x, nearest - ONE, nearest)


@inlined
def _past_even(x: Real) -> Real:
    return x - TWO * _floor(HALF * x)


def _stair(x: Real) -> Real:
    return _floor(HALF * x) + clamp(_past_even(x) - ONE, ZERO, ONE)


# What ``rectified`` multiplies a negative input by. One kernel can serve all of these.
RECTIFIERS = {"linear": 1.0, "leaky": 0.1, "relie": 0.01, "relu": 0.0}


def _rectifier(name: str) -> tuple[Callable[[Real], Real], Callable[[Real], Real]]:
    below = F(RECTIFIERS[name])
    return lambda x: rectified(x, below), lambda x: rectified_slope(x, below)


_FORMULAS = {
    **{name: _rectifier(name) for name in RECTIFIERS},
    "relu6": (lambda x: clamp(x, ZERO, F(6)), lambda x: where(x > ZERO, where(x < F(6), ONE, ZERO), ZERO)),
    "ramp": (lambda x: x * where(x > ZERO, F(1.1), F(0.1)), lambda x: where(x > ZERO, F(1.1), F(0.1))),
    "hardtan": (lambda x: clamp(x, -ONE, ONE), lambda x: where(abs(x) < ONE, ONE, ZERO)),
    "lhtan": (
        lambda x: where(x > ONE, ONE + F(0.001) * (x - ONE), rectified(x, F(0.001))),
        lambda x: where(x < ONE, rectified_slope(x, F(0.001)), F(0.001)),
    ),
    "plse": (_plse, lambda x: where(abs(x) > F(4), F(0.01), F(0.125))),
    "stair": (_stair, lambda x: where(_past_even(x) > ONE, ONE, ZERO)),
    "mish": (_mish, _mish_slope),
    "hard_mish": (
        lambda x: x * clamp(HALF * x + ONE, ZERO, ONE),
        lambda x: where(x > ZERO, ONE, where(x > -TWO, x + ONE, ZERO)),
    ),
    "swish": (lambda x: x * logistic(x), _swish_slope),
    "logistic": (lambda x: logistic(x), lambda x: _logistic_slope(x)),
    "loggy": (lambda x: _tanh(HALF * x), lambda x: TWO * _logistic_slope(x)),
    "tanh": (lambda x: _tanh(x), lambda x: F(4) * _logistic_slope(TWO * x)),
    "elu": (lambda x: where(x < ZERO, _exp(x) - ONE, x), lambda x: where(x < ZERO, _exp(x), ONE)),
    "selu": (
        lambda x: SELU_SCALE * where(x < ZERO, SELU_ALPHA * (_exp(x) - ONE), x),
        lambda x: SELU_SCALE * where(x < ZERO, SELU_ALPHA * _exp(x), ONE),
    ),
    "gelu": (_gelu, _gelu_slope),
}
ACTIVATIONS = {name: Activation(inlined(value), inlined(slope)) for name, (value, slope) in _FORMULAS.items()}
