"""The tiled matrix product behind the convolution and both its gradients.

One factor is an ordinary matrix. The other is the matrix of an image's patches, with a row for each output
pixel and a column for each tap and channel. It is never built: its elements are fetched from the image.

A block works on a tile of the result, ``DEPTH`` terms at a time. While its threads multiply those from shared
memory into their registers, the next ones are on their way from global memory.
"""

from typing import NamedTuple

from numba import cuda, float32, int32, uint32

from darknet_py.cuda.kernel import Floats, FloatsOut, In, Kernel
from darknet_py.cuda.kernels.indexing import Slide, input_at, place_of, split
from darknet_py.cuda.toolchain import unroll
from darknet_py.scalar.common import ZERO, inlined

DEPTH = 8
_RUN = 4  # Floats that a thread reads from shared memory in one instruction.
_OUTSIDE = -(2**29)  # A row that no image has.


class Tile(NamedTuple):
    """A block's part of the result, and one thread's own part of that."""

    rows: int
    columns: int
    own_rows: int
    own_columns: int


TILES = (Tile(64, 16, 2, 4), Tile(128, 32, 8, 4), Tile(128, 64, 8, 8), Tile(128, 128, 8, 8))


class Patches(NamedTuple):
    """An image seen as the matrix of its patches."""

    image: In
    channels: int  # In one group.
    down: Slide
    across: Slide


class Sizes(NamedTuple):
    rows: int
    columns: int  # In one group.
    depth: int
    part_depth: int  # Each z of the grid sums this many of the terms.


class Placement(NamedTuple):
    """The steps through the result. A transposed product has no images, and takes ``pixel`` for each row."""

    part: int
    image: int
    line: int
    pixel: int


@inlined
def _pixel(patches: Patches, index: int, count: int) -> tuple[int, int, int]:
    """Return a pixel's share of an element's row, column and offset in the image. A tap adds the rest."""
    image, i, j = place_of(index, patches.down.outputs, patches.across.outputs)
    row, column = input_at(patches.down, i, 0), input_at(patches.across, j, 0)
    offset = int32((image * patches.down.inputs + row) * patches.across.inputs + column) * patches.image.pitch
    return row if index < count else int32(_OUTSIDE), column, int32(offset)


@inlined
def _tap(patches: Patches, index: int, count: int) -> tuple[int, int, int]:
    tap, channel = split(index, patches.channels)
    u, v = split(tap, patches.across.taps)
    row, column = int32(u * patches.down.dilation), int32(v * patches.across.dilation)
    offset = int32(row * patches.across.inputs + column) * patches.image.pitch + channel
    return row if index < count else int32(_OUTSIDE), column, int32(offset)


def _make(tile: Tile, transposed: bool) -> Kernel:
    """Make a kernel for ``patches @ matrix`` or ``patches.T @ matrix``.

    The grid is (rows, groups x columns, parts).
    """
    rows, columns, own_rows, own_columns = tile
    threads_across = columns // own_columns
    threads = threads_across * rows // own_rows
    loaders = threads // DEPTH  # The threads that fetch one term of every row and column.
    left_loads, right_loads = rows // loaders, columns // loaders
    left_pitch = rows + _RUN  # The padding spreads a column of the tile over the banks.
    left_size, right_size = DEPTH * left_pitch, DEPTH * columns
    locate_row, locate_term = (_tap, _pixel) if transposed else (_pixel, _tap)

    def product(
        patches: Patches,
        matrix: Floats,
        pitch: int,
        sizes: Sizes,
        y: FloatsOut,
        steps: Placement,
        accumulate: bool,
    ) -> None:
        left = cuda.shared.array(left_size, float32, alignment=16)
        right = cuda.shared.array(right_size, float32, alignment=16)
        me = uint32(cuda.threadIdx.x) & (threads - 1)
        group, column_tile = split(cuda.blockIdx.y, (sizes.columns + columns - 1) // columns)
        first_row, first_column = int32(cuda.blockIdx.x * rows), int32(column_tile * columns)
        start = int32(cuda.blockIdx.z * sizes.part_depth)
        end = int32(min(start + sizes.part_depth, sizes.depth))

        # Neighbouring threads fetch neighbouring channels, which are terms, or else rows if transposed.
        right_term, right_column = me // loaders, me % loaders
        left_term, left_row = (right_term, right_column) if transposed else (me % DEPTH, me // DEPTH)
        places = cuda.local.array((left_loads, 3), int32)
        for i in range(left_loads):
            row, column, offset = locate_row(patches, int32(first_row + left_row + i * loaders), sizes.rows)
            places[i, 0], places[i, 1], places[i, 2] = row, column, offset + group * patches.channels
            unroll()

        sums = cuda.local.array((own_rows, own_columns), float32)
        for i in range(own_rows * own_columns):
            sums[i // own_columns, i % own_columns] = ZERO
            unroll()
        next_left, next_right = cuda.local.array(left_loads, float32), cuda.local.array(right_loads, float32)
        factors = cuda.local.array(own_columns, float32)
        down, across = me // threads_across, me % threads_across

        term = start  # Each turn fetches from here, and multiplies what the turn before fetched.
        while True:
            row, column, offset = locate_term(patches, int32(term + left_term), end)
            for i in range(left_loads):
                inside = uint32(row + places[i, 0]) < uint32(patches.down.inputs)
                inside &= uint32(column + places[i, 1]) < uint32(patches.across.inputs)
                next_left[i] = patches.image.data[int32(offset + places[i, 2])] if inside else ZERO
                unroll()
            for i in range(right_loads):
                k, n = int32(term + right_term), int32(first_column + right_column + i * loaders)
                inside = (k < end) & (n < sizes.columns)
                next_right[i] = matrix[int32(k * pitch + group * sizes.columns + n)] if inside else ZERO
                unroll()

            if term > start:
                for k in range(DEPTH):
                    for j in range(own_columns):
                        factors[j] = right[
                            k * columns + (j // _RUN * threads_across + across) * _RUN + j % _RUN
                        ]
                        unroll()
                    for i in range(own_rows):
                        value = left[k * left_pitch + down * own_rows + i]
                        for j in range(own_columns):
                            sums[i, j] = cuda.fma(value, factors[j], sums[i, j])
                            unroll()
                        unroll()
                    unroll()
            if term >= end:
                break

            cuda.syncthreads()
            for i in range(left_loads):
                left[left_term * left_pitch + left_row + i * loaders] = next_left[i]
                unroll()
            for i in range(right_loads):
                # A thread's columns lie apart in the result, for coalesced stores, but side by side here.
                j, owner = divmod(right_column + i * loaders, threads_across)
                right[right_term * columns + (j // _RUN * threads_across + owner) * _RUN + j % _RUN] = (
                    next_right[i]
                )
                unroll()
            cuda.syncthreads()
            term = int32(term + DEPTH)

        room = int32(sizes.columns - first_column - across)
        for i in range(own_rows):
            row = int32(first_row + down * own_rows + i)
            if row < sizes.rows:
                at = int32(row * steps.pixel)
                if not transposed:
                    image, line, pixel = place_of(row, patches.down.outputs, patches.across.outputs)
                    at = int32(image * steps.image + line * steps.line + pixel * steps.pixel)
                at = int32(at + cuda.blockIdx.z * steps.part + group * sizes.columns + first_column + across)
                if accumulate:  # All the loads come first, since none may pass a store.
                    for j in range(own_columns):
                        sums[i, j] += y[at + j * threads_across] if j * threads_across < room else ZERO
                        unroll()
                for j in range(own_columns):
                    if j * threads_across < room:
                        y[at + j * threads_across] = sums[i, j]
                    unroll()
            unroll()

    return Kernel(product, threads, f"{'transposed_' * transposed}product_{rows}x{columns}", resident=2)


PRODUCTS = {(tile, transposed): _make(tile, transposed) for tile in TILES for transposed in (False, True)}
