"""What PTX's arithmetic instructions compute, as NumPy functions.

Approximate instructions, such as ``ex2.approx``, are computed in full precision, and ``.ftz`` is ignored.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from darknet_py.cuda.emulator.ptx import TYPES, Fault, Instruction
from darknet_py.ops.tensor import to_stored

Value = Any  # An array that broadcasts to (blocks, threads), or a NumPy scalar.
PREDICATE, U32, F32 = TYPES["pred"], TYPES["u32"], TYPES["f32"]


class Formula(NamedTuple):
    """What one instruction computes."""

    function: Callable[..., Value]
    result: np.dtype
    inputs: tuple[np.dtype, ...]


def _divide(a: Value, b: Value) -> Value:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _exactly(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Compute in float64 and round once, so that the CPU's vector routines cannot change the result."""
    return lambda a: function(a.astype(np.float64)).astype(a.dtype)


# Inputs and result all have the instruction's type.
_PLAIN: dict[str, Callable[..., Value]] = {
    "mov": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "div": _divide,
    "rem": np.fmod,
    "neg": operator.neg,
    "abs": operator.abs,
    "min": np.fmin,
    "max": np.fmax,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "copysign": lambda sign, a: np.copysign(a, sign),
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "rsqrt": _exactly(lambda a: 1 / np.sqrt(a)),
    "ex2": _exactly(np.exp2),
    "lg2": _exactly(np.log2),
}
_HARMLESS = {"rn", "ftz", "approx", "full", "lo"}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    **{"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge},
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    # These are true where either side is NaN.
    "neu": operator.ne,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
}
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def formula(instruction: Instruction) -> Formula:
    name, modifiers = instruction.name, instruction.modifiers
    types = [TYPES[word] for word in modifiers if word in TYPES]
    options = {word for word in modifiers if word not in TYPES}
    if name == "cvta" and options <= {"to", "global"}:
        return Formula(_PLAIN["mov"], TYPES["s64"], (TYPES["s64"],))
    if name == "cvt" and modifiers == ("rn", "bf16x2", "f32"):
        return Formula(lambda high, low: _bfloat16(high) << 16 | _bfloat16(low), U32, (F32, F32))
    if name == "cvt" and len(types) == 2:
        return Formula(_conversion(types[0], types[1], options - _HARMLESS), types[0], (types[1],))
    if len(types) != 1:
        raise Fault("not modelled")
    kind, special = types[0], options - _HARMLESS
    if name == "setp" and options - {"ftz"} == {modifiers[0]}:
        return Formula(_COMPARISONS[modifiers[0]], PREDICATE, (kind, kind))
    if name == "fma" and kind == F32 and special <= {"rm"}:
        return Formula(_fma_down if special else _fma, kind, (kind,) * 3)
    if name in ("mul", "mad") and special in ({"wide"}, {"hi"}) and kind.itemsize < 8:
        return _wide_product(name, kind, high="hi" in special)
    if special:
        raise Fault("not modelled")
    if name == "selp":
        return Formula(lambda a, b, choice: np.where(choice, a, b), kind, (kind, kind, PREDICATE))
    if name in _PLAIN:
        return Formula(_PLAIN[name], kind, (kind,) * (len(instruction.operands) - 1))
    return _bit_formula(name, np.dtype(f"u{kind.itemsize}") if modifiers[-1][0] == "b" else kind)


def _bfloat16(a: Value) -> Value:
    return to_stored(a, "bfloat16").astype(U32).reshape(a.shape)


def _fma(a: Value, b: Value, c: Value) -> Value:
    return (a.astype(np.float64) * b + c).astype(np.float32)  # The product is exact in float64.


def _fma_down(a: Value, b: Value, c: Value) -> Value:
    exact = a.astype(np.float64) * b + c
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _wide_product(name: str, kind: np.dtype, high: bool) -> Formula:
    wide, bits = np.dtype(f"{kind.kind}{2 * kind.itemsize}"), 8 * kind.itemsize
    result = kind if high else wide

    def product(a: Value, b: Value) -> Value:
        whole = a.astype(wide) * b
        return (whole >> bits).astype(kind) if high else whole

    if name == "mul":
        return Formula(product, result, (kind, kind))
    return Formula(lambda a, b, c: product(a, b) + c, result, (kind, kind, result))


def _bit_formula(name: str, kind: np.dtype) -> Formula:
    bits = 8 * kind.itemsize

    def extract(a: Value, start: Value, length: Value) -> Value:
        return a << (bits - start - length).astype(kind) >> (bits - length).astype(kind)

    def insert(a: Value, b: Value, start: Value, length: Value) -> Value:
        field = ~(~kind.type(0) << length.astype(kind)) << start.astype(kind)
        return a << start.astype(kind) & field | b & ~field

    # NumPy, like PTX, shifts every bit out when the count is too large.
    formulas = {
        "shl": Formula(lambda a, count: a << count.astype(kind), kind, (kind, U32)),
        "shr": Formula(lambda a, count: a >> count.astype(kind), kind, (kind, U32)),
        "bfe": Formula(extract, kind, (kind, U32, U32)),
        "bfi": Formula(insert, kind, (kind, kind, U32, U32)),
    }
    if name not in formulas:
        raise Fault("not modelled")
    return formulas[name]


def _conversion(to: np.dtype, source: np.dtype, options: set[str]) -> Callable[[Value], Value]:
    if not options:
        return lambda a: a.astype(to)
    if options == {"sat"} and to.kind == "f":
        return lambda a: np.fmin(np.fmax(a, 0), 1).astype(to)
    if len(options) > 1 or not options <= _TO_WHOLE.keys() or source.kind != "f":
        raise Fault("not modelled")
    whole = _TO_WHOLE[options.pop()]
    if to.kind == "f":
        return whole
    limits = np.iinfo(to)

    def saturate(a: Value) -> Value:
        rounded = whole(a.astype(np.float64))
        inside = np.where(np.isnan(rounded), 0, np.maximum(rounded, limits.min)).astype(to)
        return np.where(rounded >= limits.max, to.type(limits.max), inside)

    return saturate
