"""bfloat16 in memory: a pointer that reads and writes float32, and the conversions behind it."""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from darknet_py.cpu.target import half_form

I16, I32 = ir.IntType(16), ir.IntType(32)


class HalfPointer(types.Type):
    """The pointer that a kernel gets instead of ``Floats`` for a 16-bit tensor, so one source serves both."""

    def __init__(self) -> None:
        super().__init__(name="HalfPointer")


HALF_POINTER = HalfPointer()


@register_model(HalfPointer)
class _Model(models.PrimitiveModel):
    """Tells Numba how a ``HalfPointer`` is held in LLVM."""

    def __init__(self, manager: Any, kind: HalfPointer) -> None:
        super().__init__(manager, kind, I16.as_pointer())


def holds_halves(pointer: ir.Value) -> bool:
    return pointer.type.pointee == I16


def shaped(element: ir.Type, like: ir.Type) -> ir.Type:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def assembly(
    builder: ir.IRBuilder, text: str, constraints: str, result: ir.Type, *arguments: ir.Value
) -> ir.Value:
    """Emit an instruction that llvmlite has no types for. One without a result is kept for its effect."""
    llvmlite.binding.initialize_native_asmparser()
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.asm(kind, text, constraints, arguments, side_effect=result == ir.VoidType())


def widened(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    words = shaped(I32, bits.type)
    return builder.bitcast(builder.shl(builder.zext(bits, words), words(16)), shaped(ir.FloatType(), words))


def narrowed(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Round float32 to the nearest bfloat16, with ties going to the even one."""
    words, halves = shaped(I32, value.type), shaped(I16, value.type)
    if half_form() != "widening" and getattr(words, "count", 1) >= 8:
        return assembly(builder, "vcvtneps2bf16 $1, $0", "=v,v", halves, value)
    bits = builder.bitcast(value, words)
    odd = builder.and_(builder.lshr(bits, words(16)), words(1))
    rounded = builder.lshr(builder.add(builder.add(bits, words(0x7FFF)), odd), words(16))
    return builder.trunc(
        builder.select(builder.fcmp_unordered("uno", value, value), words(0x7FFF), rounded), halves
    )


def _typed(result: Callable[[HalfPointer], types.Type]) -> Callable:
    def typer(pointer: Any, index: Any) -> types.Type | None:
        return (
            result(pointer) if isinstance(pointer, HalfPointer) and isinstance(index, types.Integer) else None
        )

    return lambda context: typer


type_callable(operator.add)(_typed(lambda pointer: pointer))
type_callable(operator.getitem)(_typed(lambda pointer: types.float32))
type_callable(operator.setitem)(
    lambda context: lambda pointer, index, value: types.void if isinstance(pointer, HalfPointer) else None
)


@lower_builtin(operator.add, HalfPointer, types.Integer)
def _offset(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> ir.Value:
    return builder.gep(arguments[0], [context.cast(builder, arguments[1], signature.args[1], types.int64)])


@lower_builtin(operator.getitem, HalfPointer, types.Integer)
def _read(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> ir.Value:
    return widened(builder, builder.load(_offset(context, builder, signature, arguments)))


@lower_builtin(operator.setitem, HalfPointer, types.Integer, types.Number)
def _write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> ir.Value:
    value = context.cast(builder, arguments[2], signature.args[2], types.float32)
    builder.store(narrowed(builder, value), _offset(context, builder, signature, arguments))
    return context.get_dummy_value()
