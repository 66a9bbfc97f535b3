"""Which kernel variant an activation needs. The rectifiers share one, and differ by a run-time number."""

from darknet_py.scalar.activations import ACTIVATIONS, RECTIFIERS, Activation, rectified, rectified_slope
from darknet_py.scalar.common import inlined


def family_of(activation: str) -> tuple[str, float]:
    """The variant, and the number to pass to its functions after their input."""
    return ("rectifier", RECTIFIERS[activation]) if activation in RECTIFIERS else (activation, 0.0)


def functions_of(family: str) -> Activation:
    if family == "rectifier":
        return Activation(rectified, rectified_slope)  # type: ignore[arg-type]
    value, slope = ACTIVATIONS[family]
    return Activation(inlined(lambda x, _: value(x)), inlined(lambda x, _: slope(x)))  # type: ignore[arg-type, misc]
