"""The decorator and the few helpers that the shared formulas are written with."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

Real = Any  # A float32, or on the CPU a SIMD vector of them.
Memory = Any  # Whatever float32 values can be indexed in: a pointer or a flat array.

F = np.float32
ZERO, HALF, ONE, TWO = F(0), F(0.5), F(1), F(2)
LARGEST = np.finfo(F).max


def inlined(function: Function) -> Function:
    """Make a function callable from any kernel, and always inlined. Division by zero gives an infinity."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


@inlined
def where(condition: Any, chosen: Real, otherwise: Real) -> Real:
    """Choose between two values. This also works lane by lane, since ``cpu.simd`` defines it for vectors."""
    return chosen if condition else otherwise


@inlined
def clamp(x: Real, low: Real, high: Real) -> Real:
    """Hold ``x`` between ``low`` and ``high``. Unlike ``min`` and ``max``, this keeps a NaN."""
    lowered = where(x > high, high, x)  # Each choice is one instruction on a CPU.
    return where(lowered < low, low, lowered)


@inlined
def clamp_finite(x: Real, limit: Real) -> Real:
    """Hold ``x`` between ``-limit`` and ``limit``, and turn a NaN or an infinity into zero."""
    return where(abs(x) <= LARGEST, clamp(x, -limit, limit), ZERO)
