"""The main loop of a product on tensor cores. As in ``kernels/product.py``, one factor is an image's patches.

A block of four warps works on a tile of 128 rows, 32 terms at a time. Each such step has a stage of shared
memory, made of panels of 32 by 32 values: four of the patches, and then those of the matrix. A panel's lines
are rows or columns of the result, or else terms if the product is transposed. Each thread fetches the same
chunk of every panel.

Global memory is read a whole round of stages ahead, and shared memory one ``mma``'s worth of terms ahead.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import cuda, int32, uint32

from darknet_py.cuda.kernel import HalfIn
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.half.formats import Array, Format
from darknet_py.cuda.kernels.indexing import Slide, input_at
from darknet_py.cuda.toolchain import unroll
from darknet_py.ops.half import CHUNK
from darknet_py.scalar.common import inlined

THREADS = ROWS = 128
SIDE = 32  # Of a panel.
PANEL = 2 * SIDE * SIDE  # In bytes.
LEFT_PANELS = ROWS // SIDE
_OUTSIDE = -(2**29)  # A row that no image has.


class Divisor(NamedTuple):
    """Division as a multiplication, which is exact for every number from 0 to 2**31 - 1."""

    size: int
    multiplier: np.uint32
    shift: int


def divisor(size: int) -> Divisor:
    shift = (max(size, 1) - 1).bit_length()
    return Divisor(size, np.uint32(-(-(1 << 31 + shift) // max(size, 1))), shift)


@inlined
def divide(index: int, by: Divisor) -> tuple[int, int]:
    quotient = int32(ptx.multiply_high(index * 2, by.multiplier) >> (by.shift & 31))
    return quotient, int32(index - quotient * by.size)


class Patches(NamedTuple):
    """An image seen as the matrix of its patches."""

    image: HalfIn
    down: Slide
    across: Slide
    channels: Divisor
    taps: Divisor  # These three are of the slides: across.taps, down.outputs and across.outputs.
    lines: Divisor
    pixels: Divisor


class Matrix(NamedTuple):
    """A product's second factor.

    It is the weights, whose pitch is between columns, or in a transposed product a gradient, with a term
    for each pixel.
    """

    values: HalfIn
    down: int  # The steps between the weights' taps.
    across: int


class Sizes(NamedTuple):
    rows: int
    columns: int
    depth: int
    part_depth: int  # Each y of the grid sums this many of the terms.
    column_tiles: Divisor


class Place(NamedTuple):
    """A thread's block in the result, and its warp's corner within the block."""

    me: int
    first_row: int
    first_column: int
    warp_row: int
    warp_column: int


@inlined
def place_of(patches: Patches, pixel: int) -> tuple[int, int, int]:
    line, column = divide(pixel, patches.pixels)
    image, row = divide(line, patches.lines)
    return image, row, column


@inlined
def _pixel(patches: Patches, matrix: Matrix, index: int, count: int) -> tuple[int, int, int, int]:
    """A pixel's share of a chunk's row, column and offset in the image, and its offset in the matrix."""
    image, i, j = place_of(patches, index)
    row, column = input_at(patches.down, i, 0), input_at(patches.across, j, 0)
    offset = int32((image * patches.down.inputs + row) * patches.across.inputs + column) * patches.image.pitch
    return (
        row if index < count else int32(_OUTSIDE),
        column,
        int32(offset),
        int32(index * matrix.values.pitch),
    )


@inlined
def _tap(patches: Patches, matrix: Matrix, index: int, count: int) -> tuple[int, int, int, int]:
    """A tap and channel's share of the four numbers that ``_pixel`` returns."""
    tap, channel = divide(index, patches.channels)
    u, v = divide(tap, patches.taps)
    row, column = int32(u * patches.down.dilation), int32(v * patches.across.dilation)
    offset = int32(row * patches.across.inputs + column) * patches.image.pitch + channel
    at = int32(u * matrix.down + v * matrix.across + channel)
    return row if index < count else int32(_OUTSIDE), column, int32(offset), at


@inlined
def _slot(line: int, chunk: int) -> int:
    """A chunk's place in its panel. Any eight lines in a row have their n-th chunks in different banks."""
    return int32(line * 2 * SIDE + (chunk ^ (line >> 1 & 3)) * 16)


@cache
def main_loop(form: Format, transposed: bool) -> Callable[..., None]:
    """A device function that adds a part of the terms to ``sums``. Its arrays' sizes are the tile's."""
    stages, start_copy, commit, put_down, waits = form.copier
    wait_for_first, wait_for_next, wait_for_all = waits[stages - 1], waits[stages - 2], waits[0]
    locate_row, locate_term = (_tap, _pixel) if transposed else (_pixel, _tap)
    load_matrices = ptx.load_transposed if transposed else ptx.load_matrices
    multiply, deep = form.multiply, form.terms // CHUNK  # In 8x8 matrices.
    wide, turns = 4 // deep, SIDE // form.terms

    @inlined
    def matrix_slot(across: int, along: int, line: int) -> int:
        """Locate a line of the 8x8 matrix that is ``across`` the rows or columns, and ``along`` the terms."""
        first, chunk = (along, across & 3) if transposed else (across & 3, along)
        return int32((across >> 2) * PANEL + _slot(CHUNK * first + line, chunk))

    @inlined
    def read(registers: Array, first: int, turn: int) -> None:
        for i in range(len(registers) // 4):
            # Slots add up as XORs do. Only the bits of the chunk overlap, so the rest can be an offset.
            slot = matrix_slot(i * wide, turn * deep, 0)
            matrices = load_matrices((first ^ slot & 0x30) + (slot & ~0x30))
            registers[4 * i], registers[4 * i + 1], registers[4 * i + 2], registers[4 * i + 3] = matrices
            unroll()

    @inlined
    def multiply_all(sums: Array, a: Array, b: Array) -> None:
        for i in range(sums.shape[0]):
            for j in range(sums.shape[1]):
                multiply(sums, a, i, b, j)
                unroll()
            unroll()

    @inlined
    def fetch(
        patches: Patches, matrix: Matrix, places: Array, held: Array, target: int, term: int, end: int
    ) -> None:
        row, column, offset, at = locate_term(patches, matrix, term, end)
        for i in range(len(held)):
            if i < LEFT_PANELS:
                inside = uint32(row + places[i, 0]) < uint32(patches.down.inputs)
                inside &= uint32(column + places[i, 1]) < uint32(patches.across.inputs)
                source = ptx.half_address(patches.image.data, offset + places[i, 2])
            else:
                inside = (term < end) & (places[i, 0] > 0)
                source = ptx.half_address(matrix.values.data, at + places[i, 2])
            start_copy(held, i, int32(target + i * PANEL), source, inside)
            unroll()
        commit()

    @inlined
    def put_all_down(held: Array, target: int) -> None:
        for i in range(len(held)):
            put_down(held, i, int32(target + i * PANEL))
            unroll()

    @inlined
    def loop(
        patches: Patches,
        matrix: Matrix,
        sizes: Sizes,
        place: Place,
        shared: int,
        sums: Array,
        places: Array,
        held: Array,
        a: Array,
        b: Array,
    ) -> None:
        line, chunk = place.me >> 2, place.me & 3
        own_term, own_place = (line, CHUNK * chunk) if transposed else (CHUNK * chunk, line)
        for i in range(len(places)):
            if i < LEFT_PANELS:
                row = int32(place.first_row + own_place + i * SIDE)
                places[i, 0], places[i, 1], places[i, 2], _ = locate_row(patches, matrix, row, sizes.rows)
            else:
                column = int32(place.first_column + own_place + (i - LEFT_PANELS) * SIDE)
                places[i, 0] = sizes.columns - column
                places[i, 2] = column if transposed else column * matrix.values.pitch
            unroll()

        # Each quarter of a warp names one matrix. An mma takes a's across first, and b's along first.
        quarter, line_in_matrix = place.me >> 3 & 3, place.me & 7
        left = shared + matrix_slot((place.warp_row >> 3) + quarter % wide, quarter // wide, line_in_matrix)
        right = matrix_slot((place.warp_column >> 3) + quarter // deep, quarter % deep, line_in_matrix)
        left, right = int32(left), int32(shared + LEFT_PANELS * PANEL + right)
        target, stage_bytes = int32(shared + _slot(line, chunk)), int32(len(held) * PANEL)

        done = int32(cuda.blockIdx.y * sizes.part_depth)
        end, term = int32(min(done + sizes.part_depth, sizes.depth)), int32(done + own_term)
        for early in range(stages):
            if early:
                put_all_down(held, int32(target + (early - 1) * stage_bytes))
            fetch(patches, matrix, places, held, int32(target + early * stage_bytes), term, end)
            term = int32(term + SIDE)
            unroll()
        wait_for_first()
        cuda.syncthreads()
        read(a[0], left, 0)
        read(b[0], right, 0)

        stage = int32(0)
        while done < end:
            for turn in range(turns - 1):
                now, after = turn & 1, ~turn & 1
                read(a[after], int32(left + stage), turn + 1)
                read(b[after], int32(right + stage), turn + 1)
                multiply_all(sums, a[now], b[now])
                unroll()
            free = stage  # It has all been read, so after a barrier it can be filled again.
            stage = int32(0) if stage == (stages - 1) * stage_bytes else int32(stage + stage_bytes)
            put_all_down(held, int32(target + stage))
            wait_for_next()
            cuda.syncthreads()
            read(a[0], int32(left + stage), 0)
            read(b[0], int32(right + stage), 0)
            fetch(patches, matrix, places, held, int32(target + free), term, end)
            multiply_all(sums, a[1], b[1])
            done, term = int32(done + SIDE), int32(term + SIDE)
        wait_for_all()

    return loop
