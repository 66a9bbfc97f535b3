"""Kernels that decode a head's output, threshold it and work out its loss."""

from collections.abc import Iterator
from typing import NamedTuple

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.sweep import Rows, Sweep, get, rows_of, sum_partials
from darknet_py.cpu.pointers import Counters, Floats, View
from darknet_py.cpu.simd import store_first
from darknet_py.cpu.steps import Context, Step, lowers
from darknet_py.cpu.target import LINE
from darknet_py.ops.base import Counter
from darknet_py.ops.heads import PRIOR_IMAGES
from darknet_py.scalar.activations import logistic
from darknet_py.scalar.common import ZERO, inlined, where
from darknet_py.scalar.region_loss import region_slot
from darknet_py.scalar.selection import Rule, passes, write_row
from darknet_py.scalar.slots import TOTALS, Slot
from darknet_py.scalar.yolo_loss import yolo_slot

_SEEN = Counter.SEEN.value


@Kernel
def _decode(task: int, scratch: Floats, sweep: Sweep, x: Rows, table: Rows, y: Rows) -> None:
    for row in rows_of(sweep, task):
        for at in range(0, sweep.width, LINE):
            raw = get(x, row, at)
            value = where(get(table, 0, at) > ZERO, logistic(raw), raw) * get(table, 1, at) + get(
                table, 2, at
            )
            store_first(y.data + row * y.pitch + at, value, sweep.width - at)


@lowers(ops.Decode)
def _lower_decode(op: ops.Decode, context: Context) -> Iterator[Step]:
    sweep = Sweep.over(op.x, merge=False)
    yield Step(_decode, sweep.tasks, (sweep, sweep.of(op.x), sweep.of(op.table), sweep.of(op.y)))


class Grid(NamedTuple):
    """A head's cells.

    A task is one row of one image's cells, and has its own totals in ``partials``.
    """

    output: View
    delta: View
    truth: View
    anchors: View
    classes: Floats
    partials: Floats
    slots: int


@inlined
def _slot(grid: Grid, task: int, column: int, index: int, anchor: int) -> Slot:
    output, truths = grid.output, grid.truth.width
    image, row = divmod(task, output.height)
    pixel, first = task * output.width + column, index * (output.channels // grid.slots)
    return Slot(
        output.data,
        pixel * output.pitch + first,
        grid.delta.data,
        pixel * grid.delta.pitch + first,
        grid.partials,
        task * TOTALS,
        grid.truth.data,
        image * truths * 5,
        truths,
        grid.anchors.data,
        grid.anchors.width,
        anchor,
        grid.classes,
        column,
        row,
        output.width,
        output.height,
    )


@inlined
def _clear_totals(grid: Grid, task: int) -> None:
    for total in range(TOTALS):
        grid.partials[task * TOTALS + total] = ZERO


@Kernel
def _yolo_loss(task: int, scratch: Floats, grid: Grid, rules: ops.YoloRules, mask: Floats) -> None:
    _clear_totals(grid, task)
    for column in range(grid.output.width):
        for index in range(grid.slots):
            yolo_slot(_slot(grid, task, column, index, int(mask[index])), rules)


@Kernel
def _region_loss(task: int, scratch: Floats, grid: Grid, rules: ops.RegionRules, counters: Counters) -> None:
    _clear_totals(grid, task)
    for column in range(grid.output.width):
        for index in range(grid.slots):
            region_slot(_slot(grid, task, column, index, index), rules, counters[_SEEN] < PRIOR_IMAGES)


@lowers(ops.YoloLoss, ops.RegionLoss)
def _lower_loss(op: ops.YoloLoss | ops.RegionLoss, context: Context) -> Iterator[Step]:
    tasks = op.output.shape.batch * op.output.shape.height
    partials = context.temporary(tasks * TOTALS)
    if isinstance(op, ops.YoloLoss):
        kernel, slots, extra = _yolo_loss, op.mask.shape.size, op.mask
    else:
        kernel, slots, extra = _region_loss, op.anchors.shape.width, op.clock.counters
    grid = (op.output, op.delta, op.truth, op.anchors, op.classes, partials, slots)
    yield Step(kernel, tasks, (grid, op.rules, extra))
    yield sum_partials(partials, tasks, op.totals)


@Kernel
def _select(
    task: int, scratch: Floats, x: View, thresh: Floats, rows: Floats, count: Counters, rule: Rule
) -> None:
    found = 0
    for pixel in range(x.batch * x.height * x.width):
        for anchor in range(rule.anchors):
            first = pixel * x.pitch + anchor * rule.entries
            if passes(x.data, first, rule, thresh[0]):
                line, column = divmod(pixel, x.width)
                image, row = divmod(line, x.height)
                write_row(rows, found, (image, row, column, anchor), x.data, first, rule.entries)
                found += 1
    count[0] = found


@lowers(ops.Select)
def _lower_select(op: ops.Select, context: Context) -> Iterator[Step]:
    rule = Rule(op.anchors, op.entries, op.objectness, op.by_class)
    yield Step(_select, 1, (op.x, op.thresh, op.rows, op.count, rule))
