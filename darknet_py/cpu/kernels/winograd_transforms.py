"""Winograd's F(4x4, 3x3): 36 products in the place of 144, for each patch of 4x4 outputs.

``y = At @ ((G @ w @ Gt) * (Bt @ x @ B)) @ A``. Each function here is one of those matrices, or its transpose
for the weight gradient, applied to vectors of channels.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.pointers import FLOATS, I64, Floats, View, cast, emitter
from darknet_py.cpu.simd import Vector, emit_load, emit_store
from darknet_py.cpu.target import LINE
from darknet_py.scalar.common import inlined

POINTS = 36
STAGE = POINTS * LINE  # Floats of scratch between the two directions of a transform.


@intrinsic(prefer_literal=True)
def load_spaced(typer: Any, count: Any, first: Any, step: Any) -> tuple:
    """A tuple of ``count`` lines, ``step`` apart."""

    def emit(builder: ir.IRBuilder, _: ir.Value, at: ir.Value, apart: ir.Value) -> ir.Value:
        places = (builder.gep(at, [builder.mul(apart, I64(i))]) for i in range(count.literal_value))
        return cgutils.pack_array(builder, [emit_load(builder, place, LINE) for place in places])

    return emitter(types.UniTuple(Vector(LINE), count.literal_value), (count, FLOATS, types.int64), emit)


@intrinsic(prefer_literal=True)
def load_listed(typer: Any, count: Any, table: Any, offset: Any) -> tuple:
    """A tuple of ``count`` lines, each ``offset`` past a pointer of the table."""

    def emit(builder: ir.IRBuilder, _: ir.Value, entries: ir.Value, at: ir.Value) -> ir.Value:
        rows = (builder.load(builder.gep(entries, [I64(i)])) for i in range(count.literal_value))
        return cgutils.pack_array(builder, [emit_load(builder, builder.gep(row, [at]), LINE) for row in rows])

    return emitter(types.UniTuple(Vector(LINE), count.literal_value), (count, table, types.int64), emit)


@intrinsic
def store_spaced(typer: Any, first: Any, step: Any, lines: Any) -> tuple:
    def emit(builder: ir.IRBuilder, at: ir.Value, apart: ir.Value, values: ir.Value) -> None:
        for i, line in enumerate(cgutils.unpack_tuple(builder, values)):
            emit_store(builder, builder.gep(at, [builder.mul(apart, I64(i))]), line)

    return emitter(types.void, (FLOATS, types.int64, lines), emit)


@inlined
def spread_input(d: tuple) -> tuple:
    """Multiply six values by Bt, which gives six."""
    p, q, r, s = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], d[3] - d[1]
    return 4 * d[0] + (d[4] - 5 * d[2]), p + q, p - q, r + 2 * s, r - 2 * s, 4 * d[1] + (d[5] - 5 * d[3])


@inlined
def spread_weights(g: tuple) -> tuple:
    """Multiply three values by G, which gives six."""
    p, q = (g[0] + g[2]) * (-1 / 6), g[0] * (1 / 24) + g[2] * (1 / 6)
    return g[0] * 0.25, p - g[1] * (1 / 6), p + g[1] * (1 / 6), q + g[1] * (1 / 12), q - g[1] * (1 / 12), g[2]


@inlined
def gather_output(m: tuple) -> tuple:
    """Multiply six values by At, which gives four."""
    p, q, r, s = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return m[0] + p + r, q + 2 * s, p + 4 * r, q + 8 * s + m[5]


@inlined
def spread_output(y: tuple) -> tuple:
    """Multiply four values by A, which gives six."""
    p, q, r, s = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], y[1] + 4 * y[3]
    return y[0], p + q, p - q, r + 2 * s, r - 2 * s, y[3]


@inlined
def gather_weights(m: tuple) -> tuple:
    """Multiply six values by Gt, which gives three."""
    p, q, r, s = m[1] + m[2], m[2] - m[1], m[3] + m[4], m[3] - m[4]
    return m[0] * 0.25 - p * (1 / 6) + r * (1 / 24), q * (1 / 6) + s * (1 / 12), (r - p) * (1 / 6) + m[5]


@inlined
def list_patch(
    table: Floats, view: View, image: int, top: int, left: int, side: int, outside: Floats
) -> None:
    """Fill ``table`` with the address of each pixel of a square patch, row after row."""
    for i in range(side):
        line = view.data + ((image * view.height + top + i) * view.width + left) * view.pitch
        for j in range(side):
            inside = 0 <= top + i < view.height and 0 <= left + j < view.width
            table[i * side + j] = line + j * view.pitch if inside else cast(outside, line)


@inlined
def locate_patch(y: View, patch: int) -> tuple[int, int, int]:
    """The image, top and left of a patch of outputs."""
    line, j = divmod(patch, (y.width + 3) // 4)
    image, i = divmod(line, (y.height + 3) // 4)
    return image, 4 * i, 4 * j


@inlined
def spread_patch(table: Floats, at: int, stage: Floats, target: Floats, plane: int) -> None:
    """Transform one line of channels of the 6x6 inputs in ``table`` into the 36 planes."""
    for i in range(6):
        store_spaced(stage + i * 6 * LINE, LINE, spread_input(load_listed(6, table + 6 * i, at)))
    for j in range(6):
        store_spaced(target + j * plane, 6 * plane, spread_input(load_spaced(6, stage + j * LINE, 6 * LINE)))
