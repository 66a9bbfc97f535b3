"""What the losses of all heads share.

Darknet loops over the truths and writes into the cell of each. Here one call takes one slot (an anchor
in a cell) and looks for the truths that land on it, in the same order. The deltas are the same, and slots
can run in parallel. Each call adds its share of ``ops.Total`` to its own ``totals``.
"""

import math
from typing import NamedTuple

from darknet_py.ops.heads import Total
from darknet_py.scalar.boxes import Box, giou, iou
from darknet_py.scalar.common import HALF, ONE, TWO, ZERO, F, Memory, Real, inlined

TOTALS = len(Total)
_BOX_SQUARES, _CLASS_SQUARES = Total.BOX_SQUARES.value, Total.CLASS_SQUARES.value
_ANY_OBJECTNESS, _BOX_STEPS = Total.ANY_OBJECTNESS.value, Total.BOX_STEPS.value
_REWRITTEN, _COUNT, _IOU, _GIOU = Total.REWRITTEN.value, Total.COUNT.value, Total.IOU.value, Total.GIOU.value
_OBJECTNESS, _CLASS, _RECALLED = Total.OBJECTNESS.value, Total.CLASS.value, Total.RECALLED.value


class Slot(NamedTuple):
    """One anchor in one cell of one image. Each memory comes with the index where this slot's part starts."""

    output: Memory
    output_at: int
    delta: Memory
    delta_at: int
    totals: Memory
    totals_at: int
    truth: Memory
    truth_at: int
    truths: int  # Rows of truth for each image.
    anchors: Memory  # The whole table, from index 0, as ``classes`` is.
    anchor_count: int
    anchor: int  # This slot's row of it.
    classes: Memory
    column: int
    row: int
    width: int
    height: int


@inlined
def count_truths(slot: Slot) -> int:
    count = 0
    while count < slot.truths and slot.truth[slot.truth_at + 5 * count + 1] != ZERO:
        count += 1
    return count


@inlined
def truth_box(slot: Slot, index: int) -> Box:
    at = slot.truth_at + 5 * index
    return Box(slot.truth[at + 1], slot.truth[at + 2], slot.truth[at + 3], slot.truth[at + 4])


@inlined
def truth_class(slot: Slot, index: int, classes: int) -> int:
    """Return a truth's class after renumbering, or -1 if the class is out of range."""
    label = slot.truth[slot.truth_at + 5 * index]
    return int(slot.classes[int(label)]) if ZERO <= label < F(classes) else -1


@inlined
def anchor_box(slot: Slot, anchor: int) -> Box:
    return Box(ZERO, ZERO, slot.anchors[2 * anchor], slot.anchors[2 * anchor + 1])


@inlined
def holds_point(slot: Slot, x: Real, y: Real) -> bool:
    column = min(max(int(x * F(slot.width)), 0), slot.width - 1)
    return column == slot.column and min(max(int(y * F(slot.height)), 0), slot.height - 1) == slot.row


@inlined
def best_truth(slot: Slot, box: Box, truths: int, classes: int) -> tuple[Real, int]:
    """Return the highest IoU of ``box`` with any truth, and that truth's index, or -1 if none overlaps."""
    highest, best = ZERO, -1
    for index in range(truths):
        overlap = iou(box, truth_box(slot, index))
        if overlap > highest and truth_class(slot, index, classes) >= 0:
            highest, best = overlap, index
    return highest, best


@inlined
def focal_factor(score: Real) -> Real:
    q = score + F(1e-15)
    return HALF * (ONE - q) * (ONE - q - TWO * q * F(math.log(q)))


@inlined
def clear_delta(slot: Slot, entries: int) -> None:
    for entry in range(entries):
        slot.delta[slot.delta_at + entry] = ZERO


@inlined
def count_box_step(slot: Slot, box_entries: int) -> None:
    rewritten = False
    for entry in range(box_entries):
        rewritten |= slot.delta[slot.delta_at + entry] != ZERO
    slot.totals[slot.totals_at + _BOX_STEPS] += ONE
    slot.totals[slot.totals_at + _REWRITTEN] += ONE if rewritten else ZERO


@inlined
def count_assignment(slot: Slot, box: Box, truth: Box, objectness: Real, score: Real) -> None:
    totals, at, overlap = slot.totals, slot.totals_at, iou(box, truth)
    totals[at + _COUNT] += ONE
    totals[at + _IOU] += overlap
    totals[at + _GIOU] += giou(box, truth)
    totals[at + _OBJECTNESS] += objectness
    totals[at + _CLASS] += score
    totals[at + _RECALLED] += ONE if overlap > HALF else ZERO


@inlined
def count_delta(slot: Slot, box_entries: int, classes: int) -> None:
    box = rest = ZERO
    for entry in range(box_entries):
        box += slot.delta[slot.delta_at + entry] * slot.delta[slot.delta_at + entry]
    for entry in range(box_entries, box_entries + 1 + classes):
        rest += slot.delta[slot.delta_at + entry] * slot.delta[slot.delta_at + entry]
    slot.totals[slot.totals_at + _BOX_SQUARES] += box
    slot.totals[slot.totals_at + _CLASS_SQUARES] += rest
    slot.totals[slot.totals_at + _ANY_OBJECTNESS] += slot.output[slot.output_at + box_entries]
