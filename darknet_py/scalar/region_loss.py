"""The delta of one slot of a ``[region]`` head: raw x, y, w and h, then objectness and classes."""

import math

from darknet_py.ops.heads import RegionRules
from darknet_py.scalar.activations import logistic
from darknet_py.scalar.boxes import Box, iou
from darknet_py.scalar.common import HALF, ONE, ZERO, F, Real, inlined
from darknet_py.scalar.slots import (
    Slot,
    anchor_box,
    best_truth,
    clear_delta,
    count_assignment,
    count_box_step,
    count_delta,
    count_truths,
    focal_factor,
    holds_point,
    truth_box,
    truth_class,
)


@inlined
def _predicted_size(slot: Slot, anchor: int, rules: RegionRules) -> Box:
    """The size that any anchor of this slot's cell predicts."""
    at, prior = slot.output_at + (anchor - slot.anchor) * (5 + rules.classes), anchor_box(slot, anchor)
    return Box(
        ZERO, ZERO, F(math.exp(slot.output[at + 2])) * prior.w, F(math.exp(slot.output[at + 3])) * prior.h
    )


@inlined
def _box_step(slot: Slot, truth: Box, weight: Real) -> None:
    output, at, anchor = slot.output, slot.output_at, anchor_box(slot, slot.anchor)
    x, y = logistic(output[at]), logistic(output[at + 1])
    slot.delta[slot.delta_at] = weight * (truth.x * F(slot.width) - F(slot.column) - x) * x * (ONE - x)
    slot.delta[slot.delta_at + 1] = weight * (truth.y * F(slot.height) - F(slot.row) - y) * y * (ONE - y)
    slot.delta[slot.delta_at + 2] = weight * (F(math.log(truth.w / anchor.w)) - output[at + 2])
    slot.delta[slot.delta_at + 3] = weight * (F(math.log(truth.h / anchor.h)) - output[at + 3])


@inlined
def _class_step(slot: Slot, label: int, weight: Real, rules: RegionRules) -> None:
    scores = slot.output_at + 5
    factor = weight * (focal_factor(slot.output[scores + label]) if rules.focal_loss else ONE)
    for k in range(rules.classes):
        slot.delta[slot.delta_at + 5 + k] = factor * ((ONE if k == label else ZERO) - slot.output[scores + k])


@inlined
def _is_assigned(slot: Slot, truth: Box, rules: RegionRules) -> bool:
    if not holds_point(slot, truth.x, truth.y):
        return False
    highest, best = ZERO, 0
    for anchor in range(slot.anchor_count):
        size = anchor_box(slot, anchor) if rules.bias_match else _predicted_size(slot, anchor, rules)
        overlap = iou(size, Box(ZERO, ZERO, truth.w, truth.h))
        if overlap > highest:
            highest, best = overlap, anchor
    return best == slot.anchor


@inlined
def region_slot(slot: Slot, rules: RegionRules, prior: bool) -> None:
    """Compute one slot's delta. ``prior`` is true until the network has seen ``PRIOR_IMAGES``."""
    output, at, delta = slot.output, slot.output_at, slot.delta
    objectness = output[at + 4]
    slope = objectness * (ONE - objectness)
    clear_delta(slot, 5 + rules.classes)
    column, row, width, height = F(slot.column), F(slot.row), F(slot.width), F(slot.height)
    size, truths = _predicted_size(slot, slot.anchor, rules), count_truths(slot)
    box = Box(
        (column + logistic(output[at])) / width, (row + logistic(output[at + 1])) / height, size.w, size.h
    )

    overlap, nearest = best_truth(slot, box, truths, rules.classes)
    target = overlap if rules.classfix == -1 else objectness if overlap > rules.thresh else ZERO
    delta[slot.delta_at + 4] = rules.noobject_scale * (target - objectness) * slope
    if rules.classfix > 0 and overlap > rules.thresh and nearest >= 0:
        weight = rules.class_scale * (objectness if rules.classfix == 2 else ONE)
        _class_step(slot, truth_class(slot, nearest, rules.classes), weight, rules)
    if prior:
        anchor = anchor_box(slot, slot.anchor)
        _box_step(slot, Box((column + HALF) / width, (row + HALF) / height, anchor.w, anchor.h), F(0.01))

    for index in range(truths):
        truth, label = truth_box(slot, index), truth_class(slot, index, rules.classes)
        if label >= 0 and _is_assigned(slot, truth, rules):
            count_box_step(slot, 4)
            count_assignment(slot, box, truth, objectness, output[at + 5 + label])
            _box_step(slot, truth, rules.coord_scale)
            target = iou(box, truth) if rules.rescore else ONE
            delta[slot.delta_at + 4] = rules.object_scale * (target - objectness) * slope
            _class_step(slot, label, rules.class_scale, rules)
    count_delta(slot, 4, rules.classes)
