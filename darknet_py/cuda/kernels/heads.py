"""Decoding and the detection losses. A thread takes whole slots, so no two write one delta."""

from typing import NamedTuple

from numba import int32

from darknet_py import ops
from darknet_py.cuda.kernel import Floats, FloatsOut, In, Kernel, Out, Words
from darknet_py.cuda.kernels.indexing import load, place_of, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import FULL_GPU, epilogue, take_parts
from darknet_py.cuda.toolchain import present
from darknet_py.ops.base import Counter
from darknet_py.ops.heads import PRIOR_IMAGES
from darknet_py.scalar.activations import logistic
from darknet_py.scalar.common import ZERO, inlined
from darknet_py.scalar.region_loss import region_slot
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
