"""The register tile for bfloat16, in its three forms. All read and write the same memory.

``c[i, j] (+)= sum(a[i, 2 * k + h] * b[k, j, h])``, for 32 rows and 32 columns, in float32: the depth comes
in pairs, as AMX's ``tdpbf16ps`` and AVX-512's ``vdpbf16ps`` take it. The third form widens each pair.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.bfloat16 import HALF_POINTER, I16, assembly, holds_halves, narrowed
from darknet_py.cpu.pointers import FLOATS, I32, I64, emitter
from darknet_py.cpu.simd import broadcast, lanewise, register_at
from darknet_py.cpu.target import LANES, LINE, HalfForm

SIDE = 32
DEPTH_STEP: dict[HalfForm, int] = {"amx": 32, "avx512": 2, "widening": 2}  # The depth is a multiple of this.
_HALF_SIDE = 16  # Rows in one of AMX's registers.
_ROWS, _VECTORS = (8, 2) if LANES == 16 else (4, 2)  # That the other forms hold at a time.
_VOID, _BYTE = ir.VoidType(), ir.IntType(8)
# Palette 1, and eight registers of 16 rows of 64 bytes.
_CONFIGURATION = bytes([1, *[0] * 15, *[64, 0] * 8, *[0] * 16, *[16] * 8, *[0] * 8])


@intrinsic
def as_halves(typer: Any, memory: Any) -> tuple:
    return emitter(HALF_POINTER, (memory,), lambda builder, value: builder.bitcast(value, I16.as_pointer()))


def _line(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Load a line of bfloat16 or of float32, and return it as the bits of bfloat16."""
    values = builder.load(register_at(builder, pointer, 0, LINE), align=2)
    return values if holds_halves(pointer) else narrowed(builder, values)


def _zipped(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, start: int, count: int) -> ir.Value:
    places = [start + index // 2 + index % 2 * LINE for index in range(count)]
    return builder.shuffle_vector(first, second, ir.VectorType(I32, count)(places))


def _paired(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.bitcast(
        _zipped(builder, _line(builder, first), _line(builder, second), 0, 2 * LINE), ir.VectorType(I32, LINE)
    )


def _store(builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=2)


@intrinsic
def copy_line(typer: Any, target: Any, source: Any) -> tuple:
    return emitter(
        types.void, (target, source), lambda builder, to, at: _store(builder, to, _line(builder, at))
    )


@intrinsic
def pair_lines(typer: Any, target: Any, first: Any, second: Any) -> tuple:
    """Stores a line of each of two rows, interleaved."""
    return emitter(
        types.void,
        (target, first, second),
        lambda builder, to, *rows: _store(builder, to, _paired(builder, *rows)),
    )


@intrinsic
def transpose(typer: Any, target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> tuple:
    """Transpose 32 rows of 16 values into 16 rows of 32."""

    def emit(builder: ir.IRBuilder, to: ir.Value, to_pitch: ir.Value, at: ir.Value, pitch: ir.Value) -> None:
        lines = [builder.gep(at, [builder.mul(pitch, I64(row))]) for row in range(2 * LINE)]
        rows = [_paired(builder, *lines[row : row + 2]) for row in range(0, 2 * LINE, 2)]
        for _ in range(4):
            halves = product(range(LINE // 2), (0, LINE // 2))
            rows = [_zipped(builder, rows[row], rows[row + LINE // 2], start, LINE) for row, start in halves]
        for index, row in enumerate(rows):
            _store(builder, builder.gep(to, [builder.mul(to_pitch, I64(index))]), row)

    return emitter(types.void, (HALF_POINTER, types.int64, HALF_POINTER, types.int64), emit)


def emit_amx(
    builder: ir.IRBuilder, c: Any, c_pitch: Any, a: Any, a_pitch: Any, b: Any, depth: Any, fresh: Any
) -> None:
    """Emit AMX's product. Registers 0-3 hold the sums, 4-5 rows of ``a``, and 6-7 columns of ``b``."""

    def run(text: str, *operands: ir.Value) -> None:
        assembly(builder, text, ",".join(["r"] * len(operands) + ["~{memory}"]), _VOID, *operands)

    def at(pointer: ir.Value, pitch: ir.Value, row: int, column: ir.Value) -> ir.Value:
        return builder.gep(pointer, [builder.add(builder.mul(pitch, I64(row * _HALF_SIDE)), column)])

    sums = [at(c, c_pitch, row, I64(column * _HALF_SIDE)) for row, column in product((0, 1), (0, 1))]
    c_bytes, a_bytes = builder.mul(c_pitch, I64(4)), builder.mul(a_pitch, I64(2))
    with builder.if_else(fresh) as (first, later):
        with first:
            run("; ".join(f"tilezero %tmm{index}" for index in range(4)))
        with later:
            for index, place in enumerate(sums):
                run(f"tileloadd ($0,$1,1), %tmm{index}", place, c_bytes)
    with cgutils.for_range_slice(builder, I64(0), depth, I64(DEPTH_STEP["amx"])) as (k, _):
        for half in 0, 1:
            run(f"tileloadd ($0,$1,1), %tmm{4 + half}", at(a, a_pitch, half, k), a_bytes)
            pairs = builder.gep(b, [builder.add(builder.mul(k, I64(SIDE)), I64(half * 2 * _HALF_SIDE))])
            run(f"tileloadd ($0,$1,1), %tmm{6 + half}", pairs, I64(4 * SIDE))
        run(
            "; ".join(
                f"tdpbf16ps %tmm{6 + index % 2}, %tmm{4 + index // 2}, %tmm{index}" for index in range(4)
            )
        )
    for index, place in enumerate(sums):
        run(f"tilestored %tmm{index}, ($0,$1,1)", place, c_bytes)


def _dot_pairs(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return assembly(builder, "vdpbf16ps $3, $2, $0", "=v,0,v,v", total.type, total, a, b)


def _widen_pairs(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    for part in (lambda x: builder.shl(x, x.type(16))), (lambda x: builder.and_(x, x.type(-(1 << 16)))):
        total = lanewise(builder, "fmuladd", *(builder.bitcast(part(x), total.type) for x in (a, b)), total)
    return total


def _in_registers(step: Callable[..., ir.Value]) -> Callable[..., None]:
    def emit(
        builder: ir.IRBuilder, c: Any, c_pitch: Any, a: Any, a_pitch: Any, b: Any, depth: Any, fresh: Any
    ) -> None:
        a, b = (builder.bitcast(each, I32.as_pointer()) for each in (a, b))
        cells = list(product(range(_ROWS), range(_VECTORS)))
        with (
            cgutils.for_range_slice(builder, I64(0), I64(SIDE), I64(_ROWS)) as (top, _),
            cgutils.for_range_slice(builder, I64(0), I64(SIDE), I64(_VECTORS * LANES)) as (left, _),
        ):
            rows = [builder.add(top, I64(row)) for row in range(_ROWS)]
            a_rows = [builder.gep(a, [builder.mul(row, builder.ashr(a_pitch, I64(1)))]) for row in rows]
            c_rows = [builder.gep(c, [builder.add(builder.mul(row, c_pitch), left)]) for row in rows]
            places = [register_at(builder, c_rows[row], index, LANES) for row, index in cells]
            earlier = (builder.load(place, align=4) for place in places)
            sums = [
                cgutils.alloca_once_value(builder, builder.select(fresh, each.type(None), each))
                for each in earlier
            ]
            with cgutils.for_range(builder, builder.ashr(depth, I64(1))) as loop:
                line = builder.gep(b, [builder.add(builder.mul(loop.index, I64(SIDE)), left)])
                columns = [
                    builder.load(register_at(builder, line, index, LANES), align=4)
                    for index in range(_VECTORS)
                ]
                for (row, index), cell in zip(cells, sums, strict=True):
                    pair = broadcast(builder, builder.load(builder.gep(a_rows[row], [loop.index])))
                    builder.store(step(builder, builder.load(cell), pair, columns[index]), cell)
            for place, cell in zip(places, sums, strict=True):
                builder.store(builder.load(cell), place, align=4)

    return emit


EMITTERS = {"amx": emit_amx, "avx512": _in_registers(_dot_pairs), "widening": _in_registers(_widen_pairs)}


def emit_start(builder: ir.IRBuilder, form: HalfForm) -> None:
    if form == "amx":
        table = ir.ArrayType(_BYTE, len(_CONFIGURATION))(bytearray(_CONFIGURATION))
        assembly(builder, "ldtilecfg ($0)", "r,~{memory}", _VOID, cgutils.alloca_once_value(builder, table))


def emit_end(builder: ir.IRBuilder, form: HalfForm) -> None:
    if form == "amx":
        assembly(builder, "tilerelease", "~{memory}", _VOID)


def pair_tile(form: HalfForm) -> tuple[Callable[..., None], ...]:
    """Return a task's first call, the product ``(c, c_pitch, a, a_pitch, b, depth, fresh)``, and its last."""
    number = types.int64
    kinds = FLOATS, number, HALF_POINTER, number, HALF_POINTER, number, types.boolean
    return (
        intrinsic(lambda typer: emitter(types.void, (), lambda builder: emit_start(builder, form))),
        intrinsic(
            lambda typer, c, c_pitch, a, a_pitch, b, depth, fresh: emitter(types.void, kinds, EMITTERS[form])
        ),
        intrinsic(lambda typer: emitter(types.void, (), lambda builder: emit_end(builder, form))),
    )
