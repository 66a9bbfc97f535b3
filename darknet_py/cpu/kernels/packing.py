"""Weights rearranged into the panels that the register tile reads: [tap][depth][a tile's columns]."""

from typing import NamedTuple

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.activation import family_of
from darknet_py.cpu.kernels.sweep import Rows
from darknet_py.cpu.kernels.tables import GAIN, Channels, fill_table
from darknet_py.cpu.pointers import Floats
from darknet_py.cpu.simd import load, store
from darknet_py.cpu.steps import Context, Step, round_up
from darknet_py.cpu.target import LANES, LINE
from darknet_py.ops import Norm
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import ZERO, inlined


class Matrix(NamedTuple):
    """Some taps of some weights, each tap a ``depth`` by ``columns`` matrix for each group."""

    data: Floats
    first: int
    taps_down: int
    down_step: int
    taps_across: int
    across_step: int
    depth: int
    depth_step: int
    columns: int
    column_step: int
    groups: int = 1
    group_step: int = 0

    @property
    def taps(self) -> int:
        return self.taps_down * self.taps_across

    @classmethod
    def of(cls, weights: Tensor, groups: int, down: range, across: range, transposed: bool) -> "Matrix":
        """View these taps as input channels by filters, or as the reverse for the input gradient."""
        _, width, channels, filters = weights.shape
        tap = channels * filters
        first = (down.start * width + across.start) * tap
        taps = weights, first, len(down), down.step * width * tap, len(across), across.step * tap
        inputs, outputs = (channels, filters), (filters // groups, 1)
        depth, columns = (outputs, inputs) if transposed else (inputs, outputs)
        return cls(*taps, *depth, *columns, groups, filters // groups)


class Epilogue(NamedTuple):
    """``y = activation(sums * table[GAIN] + table[BIAS]) + residual``; ``residual.data`` may be None."""

    table: Rows
    below: float
    residual: Rows


class EpilogueOperands(NamedTuple):
    """An epilogue, as an op gives it."""

    bias: Tensor | None = None
    norm: Norm | None = None
    activation: str = "linear"
    residual: Tensor | None = None

    def prepared(self, channels: int, context: Context, merged: int = 1) -> tuple[str, Epilogue, Step]:
        """Return the kernel's variant, its argument, and the step that fills its table."""
        pitch, (family, below) = round_up(merged * channels, LINE), family_of(self.activation)
        table = Rows(context.derived(5 * pitch), pitch)
        filling = Step(
            fill_table,
            1,
            (table, merged * channels, Channels.of(channels, self.bias, self.norm), True),
            derives=True,
        )
        residual = Rows(self.residual, self.residual.pitch if self.residual else 0)
        return family, Epilogue(table, below, residual), filling


@inlined
def pack_panel(matrix: Matrix, panel: int, width: int, first: int, depth: int, target: Floats) -> None:
    """Pack ``depth`` rows of each tap, from row ``first`` on. Columns that the matrix lacks are zero."""
    group, index = divmod(panel, (matrix.columns + width - 1) // width)
    columns = min(width, matrix.columns - index * width)
    corner = (
        matrix.first
        + group * matrix.group_step
        + index * width * matrix.column_step
        + first * matrix.depth_step
    )
    for u in range(matrix.taps_down):
        for v in range(matrix.taps_across):
            source = matrix.data + corner + u * matrix.down_step + v * matrix.across_step
            if matrix.column_step == 1 and columns == width:
                for k in range(depth):
                    for column in range(0, width, LANES):
                        store(
                            target + k * width + column, load(source + k * matrix.depth_step + column, LANES)
                        )
            else:
                for block in range(0, depth, LINE):  # Uses up each cache line of a transposed source at once.
                    for column in range(width):
                        for k in range(block, min(block + LINE, depth)):
                            at = k * matrix.depth_step + column * matrix.column_step
                            target[k * width + column] = source[at] if column < columns else ZERO
            target = target + depth * width


@Kernel
def pack(panel: int, scratch: Floats, matrix: Matrix, width: int, packed: Floats) -> None:
    size = matrix.taps_down * matrix.taps_across * matrix.depth * width
    pack_panel(matrix, panel, width, 0, matrix.depth, packed + panel * size)


@Kernel
def fold_gain(
    panel: int, scratch: Floats, packed: Floats, depth: int, width: int, columns: int, table: Rows
) -> None:
    """Multiplies each column by its batch norm's gain, for a kernel whose sums are too short to hide that."""
    for row in range(panel * depth, (panel + 1) * depth):
        for at in range(min(width, columns - panel * width)):
            packed[row * width + at] *= table.data[GAIN * table.pitch + panel * width + at]
