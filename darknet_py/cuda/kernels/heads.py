"""Decoding, thresholding and the losses. A thread takes whole slots, so no two write one delta."""

from math import isqrt
from typing import NamedTuple

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import Floats, FloatsOut, In, Kernel, Out, Words, WordsOut
from darknet_py.cuda.kernels.indexing import load, place_of, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import FULL_GPU, epilogue, take_parts
from darknet_py.cuda.toolchain import present
from darknet_py.ops.base import Counter
from darknet_py.ops.heads import PRIOR_IMAGES
from darknet_py.ops.tensor import Shape, vector
from darknet_py.scalar.activations import logistic
from darknet_py.scalar.common import ZERO, Memory, inlined
from darknet_py.scalar.region_loss import region_slot
from darknet_py.scalar.selection import Rule, passes, write_row
from darknet_py.scalar.slots import TOTALS, Slot
from darknet_py.scalar.yolo_loss import yolo_slot

_SEEN = Counter.SEEN.value


@Kernel
def decode(count: int, x: In, table: In, y: Out, channels: int) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        value = load(x, pixel, channel)
        if load(table, 0, channel) != ZERO:
            value = logistic(value)
        store(y, pixel, channel, value * load(table, 1, channel) + load(table, 2, channel), False)


@lower.register
def _decode(op: ops.Decode, scratch: Scratch) -> Launches:
    yield decode.over(op.x.shape.size, op.x, op.table, op.y, op.x.shape.channels)


class _Head(NamedTuple):
    """A head's dimensions, as the kernels take them."""

    output: In
    delta: Out
    totals: FloatsOut  # A row for each thread.
    truth: Floats
    truths: int
    anchors: Floats
    anchor_count: int
    mask: Floats  # Absent where a head has all the anchors.
    classes: Floats
    height: int
    width: int
    slots_per_cell: int
    entries: int  # In one slot.
    slots: int


@inlined
def _clear_totals(head: _Head) -> None:
    for index in range(TOTALS):
        head.totals[thread() * TOTALS + index] = ZERO


@inlined
def _slot(head: _Head, index: int) -> Slot:
    pixel, place = split(index, head.slots_per_cell)
    image, row, column = place_of(pixel, head.height, head.width)
    return Slot(
        head.output.data,
        pixel * head.output.pitch + place * head.entries,
        head.delta.data,
        pixel * head.delta.pitch + place * head.entries,
        head.totals,
        thread() * TOTALS,
        head.truth,
        image * head.truths * 5,
        head.truths,
        head.anchors,
        head.anchor_count,
        int32(head.mask[place]) if present(head.mask) else place,
        head.classes,
        column,
        row,
        head.width,
        head.height,
    )


@Kernel
def yolo_loss(count: int, head: _Head, rules: ops.YoloRules) -> None:
    index = thread()
    if index < count:
        _clear_totals(head)
        while index < head.slots:
            yolo_slot(_slot(head, index), rules)
            index = int32(index + count)


@Kernel
def region_loss(count: int, head: _Head, rules: ops.RegionRules, counters: Words) -> None:
    index = thread()
    if index < count:
        _clear_totals(head)
        while index < head.slots:
            region_slot(_slot(head, index), rules, counters[_SEEN] < PRIOR_IMAGES)
            index = int32(index + count)


@lower.register
def _loss(op: ops.YoloLoss | ops.RegionLoss, scratch: Scratch) -> Launches:
    shape = op.output.shape
    mask, anchors = op.mask if isinstance(op, ops.YoloLoss) else None, op.anchors.shape.size // 2
    per_cell = mask.shape.size if mask else anchors
    slots = shape.pixels * per_cell
    threads = min(slots, FULL_GPU)
    totals = take_parts(scratch, threads, TOTALS)
    tables = op.truth, op.truth.shape.width, op.anchors, anchors, mask, op.classes
    sizes = shape.height, shape.width, per_cell, shape.channels // per_cell, slots
    head = op.output, op.delta, totals, *tables, *sizes
    if isinstance(op, ops.YoloLoss):
        yield yolo_loss.over(threads, head, op.rules)
    else:
        yield region_loss.over(threads, head, op.rules, op.clock.counters)
    yield from epilogue(totals, op.totals, scratch, accumulate=False)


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
    """Threshold with no atomics: mark the slots, count the marks in runs, and add up those before each."""
    slots, rule = op.rows.shape.pixels, Rule(op.anchors, op.entries, op.objectness, op.by_class)
    length = isqrt(slots)  # So both sums are short.
    runs = -(-slots // length)
    marks, counts = scratch.take(vector(slots), "uint32"), scratch.take(vector(runs), "uint32")
    yield mark_slots.over(slots, op.x, op.thresh, marks, rule)
    yield count_marks.over(runs, marks, counts, length, slots)
    yield list_slots.over(slots, op.x, op.x.shape, marks, counts, length, op.rows, op.count, rule)
