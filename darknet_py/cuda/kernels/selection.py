"""Thresholding with no atomics: mark the slots, count the marks in runs, and add up those before each."""

from math import isqrt

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import Floats, FloatsOut, In, Kernel, Words, WordsOut
from darknet_py.cuda.kernels.indexing import place_of, split, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.ops.tensor import Shape, vector
from darknet_py.scalar.common import Memory, inlined
from darknet_py.scalar.selection import Rule, passes, write_row


@inlined
def _sum(words: Memory, start: int, end: int) -> int:
    total = int32(0)
    for at in range(start, end):
        total = int32(total + words[at])
    return total


@Kernel
def mark_slots(slots: int, x: In, thresh: Floats, marks: WordsOut, rule: Rule) -> None:
    if thread() < slots:
        pixel, anchor = split(thread(), rule.anchors)
        marks[thread()] = passes(x.data, int32(pixel * x.pitch + anchor * rule.entries), rule, thresh[0])


@Kernel
def count_marks(runs: int, marks: Words, counts: WordsOut, length: int, slots: int) -> None:
    if thread() < runs:
        start = int32(thread() * length)
        counts[thread()] = _sum(marks, start, int32(min(start + length, slots)))


@Kernel
def list_slots(
    slots: int,
    x: In,
    shape: Shape,
    marks: Words,
    counts: Words,
    length: int,
    rows: FloatsOut,
    count: WordsOut,
    rule: Rule,
) -> None:
    slot = thread()
    if slot < slots and (marks[slot] or slot == slots - 1):
        run, inside = split(slot, length)
        before = int32(_sum(counts, int32(0), run) + _sum(marks, int32(slot - inside), slot))
        if marks[slot]:
            pixel, anchor = split(slot, rule.anchors)
            image, row, column = place_of(pixel, shape.height, shape.width)
            first = int32(pixel * x.pitch + anchor * rule.entries)
            write_row(rows, before, (image, row, column, anchor), x.data, first, rule.entries)
        if slot == slots - 1:
            count[0] = before + marks[slot]


@lower.register
def _select(op: ops.Select, scratch: Scratch) -> Launches:
    slots, rule = op.rows.shape.pixels, Rule(op.anchors, op.entries, op.objectness, op.by_class)
    length = isqrt(slots)  # So both sums are short.
    runs = -(-slots // length)
    marks, counts = scratch.take(vector(slots), "uint32"), scratch.take(vector(runs), "uint32")
    yield mark_slots.over(slots, op.x, op.thresh, marks, rule)
    yield count_marks.over(runs, marks, counts, length, slots)
    yield list_slots.over(slots, op.x, op.x.shape, marks, counts, length, op.rows, op.count, rule)
