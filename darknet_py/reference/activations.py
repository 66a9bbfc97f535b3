"""Each activation, and its true derivative as a function of the input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SELU_SCALE, SELU_ALPHA = 1.0507, 1.6732
GELU_LINEAR, GELU_CUBIC = 0.797885, 0.035677


class Activation(NamedTuple):
    value: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


def logistic(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def _two_slopes(below: float, above: float = 1.0) -> Activation:
    return Activation(lambda x: x * np.where(x > 0, above, below), lambda x: np.where(x > 0, above, below))


def _clamped(low: float, high: float, outside: float = 0.0) -> Activation:
    return Activation(
        lambda x: np.clip(x, low, high) + outside * (x - np.clip(x, low, high)),
        lambda x: np.where((x > low) & (x < high), 1.0, outside),
    )


def _exponential(scale: float, alpha: float) -> Activation:
    return Activation(
        lambda x: scale * np.where(x >= 0, x, alpha * np.expm1(np.minimum(x, 0))),
        lambda x: scale * np.where(x >= 0, 1, alpha * np.exp(np.minimum(x, 0))),
    )


def _plse(x: np.ndarray) -> np.ndarray:
    middle = np.clip(x, -4, 4)
    return middle / 8 + 0.5 + 0.01 * (x - middle)


def _stair(x: np.ndarray) -> np.ndarray:
    whole = np.floor(x)
    return np.floor(x / 2) + np.where(whole % 2 == 1, x - whole, 0)


def _mish_gate(x: np.ndarray) -> np.ndarray:
    return np.tanh(np.logaddexp(0, x))


def _gelu_gate(x: np.ndarray) -> np.ndarray:
    return np.tanh(GELU_LINEAR * x + GELU_CUBIC * x**3)


def _gelu_slope(x: np.ndarray) -> np.ndarray:
    gate = _gelu_gate(x)
    return (1 + gate) / 2 + x / 2 * (1 - gate**2) * (GELU_LINEAR + 3 * GELU_CUBIC * x**2)


ACTIVATIONS = {
    "linear": Activation(lambda x: x, np.ones_like),
    "leaky": _two_slopes(0.1),
    "relu": _two_slopes(0.0),
    "relie": _two_slopes(0.01),
    "ramp": _two_slopes(0.1, 1.1),
    "relu6": _clamped(0, 6),
    "hardtan": _clamped(-1, 1),
    "lhtan": _clamped(0, 1, outside=0.001),
    "plse": Activation(_plse, lambda x: np.where(np.abs(x) <= 4, 0.125, 0.01)),
    "stair": Activation(_stair, lambda x: np.where(_stair(x) % 1 == 0, 0.0, 1.0)),
    "mish": Activation(
        lambda x: x * _mish_gate(x),
        lambda x: _mish_gate(x) + x * (1 - _mish_gate(x) ** 2) * logistic(x),
    ),
    "hard_mish": Activation(
        lambda x: x * np.clip(x / 2 + 1, 0, 1), lambda x: np.minimum(x + 1, 1) * (x > -2)
    ),
    "swish": Activation(lambda x: x * logistic(x), lambda x: logistic(x) * (1 + x * logistic(-x))),
    "logistic": Activation(logistic, lambda x: logistic(x) * logistic(-x)),
    "loggy": Activation(lambda x: np.tanh(x / 2), lambda x: (1 - np.tanh(x / 2) ** 2) / 2),
    "tanh": Activation(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "elu": _exponential(1, 1),
    "selu": _exponential(SELU_SCALE, SELU_ALPHA),
    "gelu": Activation(lambda x: x / 2 * (1 + _gelu_gate(x)), _gelu_slope),
}
