"""The register tile: a few rows of a matrix product, held in vector registers all along its depth.

LLVM's auto-vectoriser will not keep a block of sums in registers, so that one loop is spelled out. A tile
is one wide vector, row after row. Its rows in memory are a tuple of pointers, so they can lie anywhere.
"""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from darknet_py.cpu.pointers import FLOATS, I32, I64, emitter, opaque
from darknet_py.cpu.simd import (
    Vector,
    broadcast,
    emit_prefetch,
    emit_store_rows,
    lanewise,
    load_registers,
    registers,
)
from darknet_py.cpu.target import LANES


class TileShape(NamedTuple):
    """The rows and the vectors of a register tile."""

    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"


# Each with the share of the peak that it reaches. AVX2 has 16 registers; AVX-512 and NEON have 32.
_SHAPES = {
    4: {TileShape(6, 16): 1.0, TileShape(8, 8): 0.85},
    8: {TileShape(6, 16): 1.0, TileShape(8, 8): 0.8},
    16: {TileShape(6, 64): 1.0, TileShape(8, 48): 0.99, TileShape(8, 32): 0.92, TileShape(8, 16): 0.7},
}[LANES]


# For layers with few channels, where a tile's spare columns would be much of the work.
_FITTED = {TileShape(8, 8): 0.6} if LANES == 16 else {}


def tile_for(columns: int, multiple_of: int = 1, fitted: bool = False) -> TileShape:
    """The shape that gets through this many columns soonest."""
    shapes = (shape for shape in _SHAPES | _FITTED if shape.columns % multiple_of == 0)
    return min(
        (shape for shape in shapes if fitted or shape in _SHAPES), key=lambda shape: tile_cost(shape, columns)
    )


def tile_cost(shape: TileShape, columns: int) -> float:
    return math.ceil(columns / shape.columns) * shape.columns / (_SHAPES | _FITTED)[shape]


def _moved(builder: ir.IRBuilder, rows: ir.Value, offset: ir.Value) -> list[ir.Value]:
    return [builder.gep(row, [offset]) for row in cgutils.unpack_tuple(builder, rows)]


@intrinsic(prefer_literal=True)
def spaced_rows(typer: Any, rows: Any, first: Any, step: Any, count: Any) -> tuple:
    """Return ``rows`` pointers, ``step`` apart.

    Those past ``count`` repeat the last. ``store_tile`` writes the rows from the last to the first, so what
    the spare ones hold does not matter.
    """

    def emit(builder: ir.IRBuilder, _: ir.Value, at: ir.Value, apart: ir.Value, valid: ir.Value) -> ir.Value:
        cells = [cgutils.alloca_once_value(builder, at) for _ in range(rows.literal_value)]
        with builder.if_else(builder.icmp_signed(">=", valid, I64(len(cells))), likely=True) as branches:
            for cut, branch in enumerate(branches):
                with branch:
                    pointer = at
                    for row, cell in enumerate(cells[1:], 1):
                        step = (
                            builder.select(builder.icmp_signed(">", valid, I64(row)), apart, I64(0))
                            if cut
                            else apart
                        )
                        builder.store(pointer := opaque(builder, builder.gep(pointer, [step])), cell)
        return cgutils.pack_array(builder, [builder.load(cell) for cell in cells])

    return emitter(types.UniTuple(first, rows.literal_value), (rows, first, types.int64, types.int64), emit)


@intrinsic(prefer_literal=True)
def window_rows(typer: Any, height: Any, width: Any, corner: Any, down: Any, across: Any) -> tuple:
    """Return a pointer for each tap of a window, row after row."""
    rows, columns = height.literal_value, width.literal_value

    def emit(
        builder: ir.IRBuilder, _: Any, __: Any, at: ir.Value, below: ir.Value, beside: ir.Value
    ) -> ir.Value:
        pointers = []
        for u in range(rows):
            at = opaque(builder, builder.gep(at, [below]) if u else at)
            pointers += [builder.gep(at, [builder.mul(beside, I64(v))]) for v in range(columns)]
        return cgutils.pack_array(builder, pointers)

    return emitter(
        types.UniTuple(corner, rows * columns), (height, width, corner, types.int64, types.int64), emit
    )


@intrinsic(prefer_literal=True)
def listed_rows(typer: Any, rows: Any, table: Any) -> tuple:
    """The first ``rows`` pointers of a table."""

    def emit(builder: ir.IRBuilder, _: ir.Value, at: ir.Value) -> ir.Value:
        return cgutils.pack_array(
            builder, [builder.load(builder.gep(at, [I64(i)])) for i in range(rows.literal_value)]
        )

    return emitter(types.UniTuple(table.dtype, rows.literal_value), (rows, table), emit)


@intrinsic(prefer_literal=True)
def load_tile(typer: Any, rows: Any, offset: Any, columns: Any) -> tuple:
    width = columns.literal_value

    def emit(builder: ir.IRBuilder, pointers: ir.Value, at: ir.Value, _: ir.Value) -> ir.Value:
        loaded = (load_registers(builder, row, width) for row in _moved(builder, pointers, at))
        return cgutils.pack_array(builder, [register for row in loaded for register in row])

    return emitter(Vector(len(rows) * width, min(width, LANES)), (rows, types.int64, columns), emit)


@intrinsic
def store_tile(typer: Any, rows: Any, offset: Any, tile: Vector, count: Any) -> tuple:
    """Stores the first ``count`` columns."""

    def emit(
        builder: ir.IRBuilder, pointers: ir.Value, at: ir.Value, value: ir.Value, wanted: ir.Value
    ) -> None:
        emit_store_rows(builder, _moved(builder, pointers, at), value, wanted)

    return emitter(types.void, (rows, types.int64, tile, types.int64), emit)


@intrinsic(prefer_literal=True)
def repeat(typer: Any, rows: Any, row: Vector) -> tuple:
    """A tile whose rows are all ``row``."""

    def emit(builder: ir.IRBuilder, _: ir.Value, value: ir.Value) -> ir.Value:
        return cgutils.pack_array(builder, registers(builder, value) * rows.literal_value)

    return emitter(Vector(rows.literal_value * row.lanes, row.span), (rows, row), emit)


@intrinsic
def first_rows(typer: Any, tile: Vector, count: Any) -> tuple:
    """Zero all but ``count`` rows of a tile that is one register wide."""

    def emit(builder: ir.IRBuilder, value: ir.Value, kept: ir.Value) -> ir.Value:
        rows = enumerate(registers(builder, value))
        chosen = [
            builder.select(builder.icmp_signed(">", kept, I64(i)), row, row.type(None)) for i, row in rows
        ]
        return cgutils.pack_array(builder, chosen)

    return emitter(tile, (tile, types.int64), emit)


@intrinsic
def sum_of_rows(typer: Any, tile: Vector) -> tuple:
    """Add up the rows of a tile that is one register wide."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        add, rows = partial(builder.fadd, flags=["contract"]), registers(builder, value)
        chains = math.isqrt(len(rows))  # Several, which do not wait for one another.
        return cgutils.pack_array(
            builder, [reduce(add, (reduce(add, rows[i::chains]) for i in range(chains)))]
        )

    return emitter(Vector(tile.span), (tile,), emit)


@intrinsic
def multiply(
    typer: Any,
    sums: Vector,
    a: Any,
    a_offset: Any,
    a_step: Any,
    b: Any,
    b_step: Any,
    depth: Any,
    soon: Any,
    soon_step: Any,
) -> tuple:
    """``sums[i, :] + sum(a[i][a_offset + k * a_step] * b[k * b_step :] for k in range(depth))``.

    On the way it prefetches ``soon + k * soon_step``, so that memory delivers the next ``b`` meanwhile.
    ``soon`` may be None.
    """
    columns, number = sums.lanes // len(a), types.int64

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        start, a, a_offset, a_step, b, b_step, depth, ahead, soon_step = values
        cells = [cgutils.alloca_once_value(builder, cell) for cell in registers(builder, start)]
        a_rows = _moved(builder, a, a_offset)
        with cgutils.for_range(builder, depth) as loop:
            if soon != types.none:
                emit_prefetch(builder, builder.gep(ahead, [builder.mul(loop.index, soon_step)]))
            b_at = builder.gep(b, [builder.mul(loop.index, b_step)])
            b_row = load_registers(builder, b_at, columns)
            remaining = iter(cells)
            for row in a_rows:
                factor = broadcast(
                    builder, builder.load(builder.gep(row, [builder.mul(loop.index, a_step)])), sums.span
                )
                for register, cell in zip(b_row, remaining, strict=False):
                    builder.store(lanewise(builder, "fmuladd", factor, register, builder.load(cell)), cell)
        return cgutils.pack_array(builder, [builder.load(cell) for cell in cells])

    return emitter(sums, (sums, a, number, number, FLOATS, number, number, soon, number), emit)


@intrinsic
def multiply_pairs(typer: Any, sums: Vector, a: Any, a_offset: Any, b: Any, depth: Any) -> tuple:
    """Do what ``multiply`` does for columns that fill half a register, taking two steps of the depth at once.

    Each column has two lanes, in the sums and in ``b``, for the even and the odd steps. An odd depth leaves
    zeros in the last odd lanes of ``b``.
    """

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        start, a, a_offset, b, depth = values
        cells = [cgutils.alloca_once_value(builder, cell) for cell in registers(builder, start)]
        a_rows, pairs = _moved(builder, a, a_offset), builder.lshr(depth, I64(1))

        def add(pair: ir.Value, size: int) -> None:
            (factors,) = load_registers(builder, builder.gep(b, [builder.mul(pair, I64(LANES))]), LANES)
            for row, cell in zip(a_rows, cells, strict=True):
                (x,) = load_registers(builder, builder.gep(row, [builder.add(pair, pair)]), size)
                spread = builder.shuffle_vector(
                    x, x, ir.VectorType(I32, LANES)([i % size for i in range(LANES)])
                )
                builder.store(lanewise(builder, "fmuladd", spread, factors, builder.load(cell)), cell)

        with cgutils.for_range(builder, pairs) as loop:
            add(loop.index, 2)
        with builder.if_then(builder.trunc(depth, ir.IntType(1))):
            add(pairs, 1)
        return cgutils.pack_array(builder, [builder.load(cell) for cell in cells])

    return emitter(sums, (sums, a, types.int64, FLOATS, types.int64), emit)


@intrinsic
def added_pairs(typer: Any, sums: Vector) -> tuple:
    """Add each column's two lanes, after ``multiply_pairs``."""
    lanes = [ir.VectorType(I32, LANES // 2)(list(range(first, LANES, 2))) for first in (0, 1)]

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        halves = (
            [builder.shuffle_vector(row, row, each) for each in lanes] for row in registers(builder, value)
        )
        return cgutils.pack_array(builder, [builder.fadd(*pair) for pair in halves])

    return emitter(Vector(sums.lanes // 2, LANES // 2), (sums,), emit)
