"""SIMD vectors as a Numba type, so that vector code reads like scalar code.

A vector may be several registers wide. Loads are never masked: every allocation has room after its end,
and the spare lanes hold garbage that is never stored or summed.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from darknet_py.cpu.bfloat16 import holds_halves, narrowed, widened
from darknet_py.cpu.pointers import I32, I64, emitter, opaque
from darknet_py.cpu.target import LANES
from darknet_py.scalar.common import where

_PIECE = 5  # The most registers at a time: enough to hide one another's latency.
# The minimax polynomial for 2**r, whose relative error is under 1e-7.
_POWER_OF_TWO = 1.0, 0.693146978, 0.240222421, 0.0555073375, 0.00967151297, 0.00132647274


class _Registers(types.Type):
    """An array of registers, since LLVM breaks one vector of 96 lanes into scalars at every branch."""

    element: ir.Type

    def __init__(self, lanes: int, span: int = 0) -> None:
        """``span`` is the number of lanes in each register."""
        self.lanes, self.span = lanes, span or min(lanes, LANES)
        self.ir = ir.ArrayType(ir.VectorType(self.element, self.span), lanes // self.span)
        super().__init__(name=f"{type(self).__name__}{lanes}by{self.span}")


class Vector(_Registers):
    """The Numba type of a vector of float32 lanes."""

    element = ir.FloatType()


class Mask(_Registers):
    """The Numba type of a comparison between vectors."""

    element = ir.IntType(1)


@register_model(Vector)
@register_model(Mask)
class _Model(models.PrimitiveModel):
    """Tells Numba how these types are held in LLVM."""

    def __init__(self, manager: Any, kind: _Registers) -> None:
        super().__init__(manager, kind, kind.ir)


def registers(builder: ir.IRBuilder, vector: ir.Value) -> list[ir.Value]:
    return cgutils.unpack_tuple(builder, vector)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, span: int = LANES) -> ir.Value:
    one = builder.insert_element(ir.VectorType(scalar.type, span)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, span)(None))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def lanewise(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    return call(builder, f"llvm.{name}.v{arguments[0].type.count}f32", arguments[0].type, *arguments)


def register_at(builder: ir.IRBuilder, pointer: ir.Value, index: int, span: int) -> ir.Value:
    kind = ir.VectorType(pointer.type.pointee, span)
    return builder.bitcast(builder.gep(pointer, [I64(index * span)]), kind.as_pointer())


def load_registers(builder: ir.IRBuilder, pointer: ir.Value, lanes: int) -> list[ir.Value]:
    span = min(lanes, LANES)
    loaded = [
        builder.load(register_at(builder, pointer, index, span), align=2) for index in range(lanes // span)
    ]
    return [widened(builder, each) for each in loaded] if holds_halves(pointer) else loaded


def emit_load(builder: ir.IRBuilder, pointer: ir.Value, lanes: int) -> ir.Value:
    return cgutils.pack_array(builder, load_registers(builder, pointer, lanes))


def _as_stored(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> list[ir.Value]:
    values = registers(builder, vector)
    return [narrowed(builder, each) for each in values] if holds_halves(pointer) else values


def emit_store(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> None:
    for index, register in enumerate(_as_stored(builder, pointer, vector)):
        builder.store(register, register_at(builder, pointer, index, register.type.count), align=2)


def emit_store_rows(
    builder: ir.IRBuilder, pointers: list[ir.Value], vector: ir.Value, count: ir.Value
) -> None:
    """Store one row of the vector at each pointer, up to ``count`` lanes, and the first row last."""
    values, width = _as_stored(builder, pointers[0], vector), vector.type.count // len(pointers)
    span, rows = values[0].type.count, list(reversed(range(len(pointers))))
    targets = [register_at(builder, pointers[row], index, span) for row in rows for index in range(width)]
    values = [values[row * width + index] for row in rows for index in range(width)]
    with builder.if_else(builder.icmp_signed(">=", count, I64(width * span)), likely=True) as (whole, cut):
        with whole:
            for target, value in zip(targets, values, strict=True):
                builder.store(value, target, align=2)
        with cut:
            for index in range(width):
                left = builder.sub(count, I64(index * span))
                _store_column(builder, targets[index::width], values[index::width], left)


def _store_column(builder: ir.IRBuilder, targets: list, values: list, count: ir.Value) -> None:
    """Store ``count`` lanes. A whole register, half of one and none avoid the masked store, which is slow."""
    span, element = values[0].type.count, "f32" if values[0].type.element == ir.FloatType() else "i16"
    limit = call(builder, "llvm.smin.i64", I64, call(builder, "llvm.smax.i64", I64, count, I64(0)), I64(span))
    masked, done = builder.append_basic_block(), builder.append_basic_block()
    choice = builder.switch(limit, masked)
    choice.add_case(I64(0), done)
    for lanes in (span, span // 2):
        builder.position_at_end(builder.append_basic_block())
        choice.add_case(I64(lanes), builder.block)
        for target, value in zip(targets, values, strict=True):
            part = builder.shuffle_vector(value, value, ir.VectorType(I32, lanes)(list(range(lanes))))
            builder.store(part, builder.bitcast(target, part.type.as_pointer()), align=2)
        builder.branch(done)
    builder.position_at_end(masked)
    limits = broadcast(builder, builder.trunc(limit, I32), span)
    mask = builder.icmp_signed("<", limits.type(list(range(span))), limits)
    for target, value in zip(targets, values, strict=True):
        call(builder, f"llvm.masked.store.v{span}{element}.p0", ir.VoidType(), value, target, I32(2), mask)
    builder.branch(done)
    builder.position_at_end(done)


@intrinsic(prefer_literal=True)
def load(typer: Any, pointer: Any, lanes: Any) -> tuple:
    count = lanes.literal_value
    return emitter(Vector(count), (pointer, lanes), lambda builder, at, _: emit_load(builder, at, count))


@intrinsic
def store(typer: Any, pointer: Any, vector: Vector) -> tuple:
    return emitter(types.void, (pointer, vector), emit_store)


@intrinsic
def store_first(typer: Any, pointer: Any, vector: Vector, count: Any) -> tuple:
    """Store the first ``count`` lanes, or the whole vector if it has fewer."""

    def emit(builder: ir.IRBuilder, at: ir.Value, value: ir.Value, wanted: ir.Value) -> None:
        emit_store_rows(builder, [at], value, wanted)

    return emitter(types.void, (pointer, vector, types.int64), emit)


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))  # For reading, to L2.


@intrinsic
def prefetch(typer: Any, pointer: Any) -> tuple:
    return emitter(types.void, (pointer,), emit_prefetch)


@intrinsic(prefer_literal=True)
def full(typer: Any, lanes: Any, value: Any) -> tuple:
    kind = Vector(lanes.literal_value)

    def emit(builder: ir.IRBuilder, _: ir.Value, scalar: ir.Value) -> ir.Value:
        return cgutils.pack_array(builder, [broadcast(builder, scalar, kind.span)] * kind.ir.count)

    return emitter(kind, (lanes, types.float32), emit)


def _exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit exp(x) for x from -87 to 88, as 2**n * 2**r with |r| <= 1/2 and a polynomial in r."""
    kind, integers = x.type, ir.VectorType(I32, x.type.count)

    def constant(value: float) -> ir.Value:
        return kind([value] * kind.count)

    rounder = constant(1.5 * 2**23 + 127)  # Leaves n, with the exponent's bias, in the low bits.
    shifted = lanewise(builder, "fmuladd", x, constant(1 / math.log(2)), rounder)
    rest = lanewise(builder, "fmuladd", x, constant(1 / math.log(2)), builder.fsub(rounder, shifted))
    result = constant(_POWER_OF_TWO[-1])
    for coefficient in reversed(_POWER_OF_TWO[:-1]):
        result = lanewise(builder, "fmuladd", result, rest, constant(coefficient))
    scale = builder.shl(builder.bitcast(shifted, integers), integers([23] * kind.count))
    return builder.fmul(result, builder.bitcast(scale, kind), flags=["contract"])


def piecewise(function: Callable) -> Callable:
    """Apply ``function`` to a few of a tile's registers at a time, which leaves registers for its own use."""

    @intrinsic
    def apply(typer: Any, tile: Vector) -> tuple:
        count = max(each for each in range(1, _PIECE + 1) if tile.ir.count % each == 0)
        piece, callee = Vector(count * tile.span, tile.span), typer.resolve_value_type(function)
        form = typer.resolve_function_type(callee, (piece,), {})

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list) -> ir.Value:
            emit = context.get_function(callee, form)
            if piece == tile:
                return emit(builder, values)
            # Written out, the pieces would be interleaved until every value of theirs was on the stack.
            whole, pieces = cgutils.alloca_once_value(builder, values[0]), I64(tile.ir.count // count)
            with cgutils.for_range(builder, opaque(builder, pieces)) as loop:
                at = builder.gep(builder.bitcast(whole, piece.ir.as_pointer()), [loop.index])
                builder.store(emit(builder, [builder.load(at)]), at)
            return builder.load(whole)

        return tile(tile), generate

    return apply


def _define(function: Callable, arity: int, result: type[_Registers], emit: Callable[..., ir.Value]) -> None:
    """Teach Numba ``function`` on vectors. A number among the arguments stands for a vector of itself."""

    def typed(*kinds: types.Type) -> types.Type | None:
        widths = {(kind.lanes, kind.span) for kind in kinds if isinstance(kind, _Registers)}
        return result(*widths.pop()) if len(widths) == 1 else None

    def lowered(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        count, span = signature.return_type.ir.count, signature.return_type.span
        operands = (
            registers(builder, value)
            if isinstance(kind, _Registers)
            else [broadcast(builder, context.cast(builder, value, kind, types.float32), span)] * count
            for kind, value in zip(signature.args, values, strict=True)
        )
        return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    typers = [lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c)]
    type_callable(function)(lambda context: typers[arity - 1])
    forms: list[list[tuple]] = [
        [(Vector,)],
        [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)],
        [(Mask, types.Any, types.Any)],
    ]
    for form in forms[arity - 1]:
        lower_builtin(function, *form)(lowered)


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(relation: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.fcmp_ordered(relation, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, Vector, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, Vector, _arithmetic(_instruction))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), 2, Mask, _comparison(_relation))
_define(operator.neg, 1, Vector, lambda builder, x: builder.fneg(x))
_define(abs, 1, Vector, lambda builder, x: lanewise(builder, "fabs", x))
_define(math.sqrt, 1, Vector, lambda builder, x: lanewise(builder, "sqrt", x))
_define(math.exp, 1, Vector, _exp)
_define(where, 3, Vector, lambda builder, mask, chosen, otherwise: builder.select(mask, chosen, otherwise))
