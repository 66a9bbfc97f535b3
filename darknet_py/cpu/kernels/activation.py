"""Which kernel variant an activation needs. The rectifiers share one, and differ by a run-time number."""

from collections.abc import Callable
from typing import NamedTuple

from darknet_py.cpu.simd import piecewise
from darknet_py.scalar.activations import ACTIVATIONS, RECTIFIERS, rectified, rectified_slope
from darknet_py.scalar.common import Real, inlined


class Functions(NamedTuple):
    """An activation and its slope, as a kernel calls them."""

    value: Callable[[Real, float], Real]
    slope: Callable[[Real, float], Real]


def family_of(activation: str) -> tuple[str, float]:
    """Return the activation's kernel variant, and the number that its functions take after their input."""
    return ("rectifier", RECTIFIERS[activation]) if activation in RECTIFIERS else (activation, 0.0)


def functions_of(family: str) -> Functions:
    if family == "rectifier":
        return Functions(rectified, rectified_slope)
    value, slope = map(piecewise, ACTIVATIONS[family])
    return Functions(inlined(lambda x, _: value(x)), inlined(lambda x, _: slope(x)))


def instructions(family: str) -> int:
    """Roughly what it costs to take one vector through a batch norm and the activation."""
    return 8 if family == "rectifier" else 20
