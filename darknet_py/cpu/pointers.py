"""Raw pointers as a Numba type. A kernel on these counts no references and checks no index."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from darknet_py.cpu.bfloat16 import assembly

I32, I64 = ir.IntType(32), ir.IntType(64)


class Pointer(types.CPointer):
    """A raw pointer: ``p[i]`` reads or writes an element, and ``p + i`` points at it."""

    def __init__(self, dtype: types.Type) -> None:
        super().__init__(dtype)
        self.name = f"Pointer({dtype})"


register_model(Pointer)(models.PointerModel)

# For annotations, from which ``compiler`` learns what a kernel takes. The host passes a Tensor or None.
Floats = Annotated[Any, "float32"]
Bytes = Annotated[Any, "uint8"]
Counters = Annotated[Any, "uint32"]
Words = Annotated[Any, "int64"]
POINTERS: dict[Any, Pointer] = {
    Floats: Pointer(types.float32),
    Bytes: Pointer(types.uint8),
    Counters: Pointer(types.uint32),
    Words: Pointer(types.int64),
}
FLOATS, WORDS = POINTERS[Floats], POINTERS[Words]


class View(NamedTuple):
    """A tensor, as a kernel sees it."""

    data: Floats
    batch: int
    height: int
    width: int
    channels: int
    pitch: int


@type_callable(operator.add)
def _type_offset(context: Any) -> Callable:
    return lambda left, right: (
        left if isinstance(left, Pointer) and isinstance(right, types.Integer) else None
    )


@lower_builtin(operator.add, Pointer, types.Integer)
def _offset(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> ir.Value:
    return builder.gep(arguments[0], [context.cast(builder, arguments[1], signature.args[1], types.int64)])


def emitter(result: types.Type, arguments: tuple, emit: Callable[..., ir.Value | None]) -> tuple:
    """What an ``@intrinsic`` returns, given ``emit(builder, *values)``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
        value = emit(builder, *values)
        return context.get_dummy_value() if result == types.void else value

    return result(*arguments), generate


@intrinsic
def as_table(typer: Any, memory: Pointer, like: Any) -> tuple:
    """View memory as a table of pointers of the type of ``like``. Each takes the room of two floats."""
    return emitter(
        Pointer(like),
        (memory, like),
        lambda builder, value, model: builder.bitcast(value, model.type.as_pointer()),
    )


@intrinsic
def as_words(typer: Any, memory: Pointer) -> tuple:
    return emitter(WORDS, (memory,), lambda builder, value: builder.bitcast(value, I64.as_pointer()))


@intrinsic
def distance(typer: Any, start: Any, end: Any) -> tuple:
    """The number of floats that fit between two addresses."""

    def emit(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
        return builder.ashr(builder.sub(builder.ptrtoint(high, I64), builder.ptrtoint(low, I64)), I64(2))

    return emitter(types.int64, (start, end), emit)


def opaque(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Hide how an address or a count was made, so that LLVM neither precomputes from it nor unrolls by it."""
    return assembly(builder, "", "=r,0", value.type, value)


@intrinsic
def cast(typer: Any, memory: Any, like: Any) -> tuple:
    """The same address, with the type of the pointer ``like``."""
    return emitter(like, (memory, like), lambda builder, value, model: builder.bitcast(value, model.type))


@intrinsic
def given(typer: Any, pointer: Pointer) -> tuple:
    """Whether a pointer is not null. An argument that was None arrives as a null pointer."""
    return emitter(
        types.boolean,
        (pointer,),
        lambda builder, p: builder.icmp_unsigned("!=", builder.ptrtoint(p, I64), I64(0)),
    )
