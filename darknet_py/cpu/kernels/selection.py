"""The kernel that thresholds a head's output."""

from collections.abc import Iterator

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.pointers import Counters, Floats, View
from darknet_py.cpu.steps import Context, Step, lowers
from darknet_py.scalar.selection import Rule, passes, write_row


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
