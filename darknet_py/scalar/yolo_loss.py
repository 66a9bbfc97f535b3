"""The delta of one slot of a ``[yolo]`` or ``[Gaussian_yolo]`` head.

A yolo slot is x, y, w, h, objectness, classes. A Gaussian one has a deviation after each of the first four.
"""

import math

from darknet_py.ops.heads import LEFT_TOP, MSE, RIGHT_BOTTOM, YoloRules
from darknet_py.scalar.boxes import Box, iou, iou_pull, size_match
from darknet_py.scalar.common import HALF, ONE, TWO, ZERO, F, Real, clamp_finite, inlined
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
    truth_box,
    truth_class,
)

_ROOT_TWO_PI = F(math.sqrt(2 * math.pi))


@inlined
def _box_entries(rules: YoloRules) -> int:
    return 8 if rules.gaussian else 4


@inlined
def _corner(rules: YoloRules) -> Real:
    """Where the point that a slot predicts lies, in box sizes from the centre."""
    return -HALF if rules.yolo_point == LEFT_TOP else HALF if rules.yolo_point == RIGHT_BOTTOM else ZERO


@inlined
def _raw_box(slot: Slot, rules: YoloRules) -> Box:
    output, at, step = slot.output, slot.output_at, 2 if rules.gaussian else 1
    return Box(output[at], output[at + step], output[at + 2 * step], output[at + 3 * step])


@inlined
def _growth(raw: Real, rules: YoloRules) -> Real:
    return F(4) * raw * raw if rules.new_coords else F(math.exp(raw))


@inlined
def _decoded_box(slot: Slot, rules: YoloRules) -> Box:
    raw, anchor = _raw_box(slot, rules), anchor_box(slot, slot.anchor)
    w, h = _growth(raw.w, rules) * anchor.w, _growth(raw.h, rules) * anchor.h
    x, y = (F(slot.column) + raw.x) / F(slot.width), (F(slot.row) + raw.y) / F(slot.height)
    if _corner(rules) != ZERO:
        return Box(x - _corner(rules) * w, y - _corner(rules) * h, w, h)
    return Box(x, y, w, h)


@inlined
def _size_target(growth: Real, rules: YoloRules) -> Real:
    return HALF * F(math.sqrt(growth)) if rules.new_coords else F(math.log(growth))


@inlined
def _errors(slot: Slot, truth: Box, rules: YoloRules) -> Box:
    """Return the raw values that would give the truth, minus the slot's own."""
    raw, anchor = _raw_box(slot, rules), anchor_box(slot, slot.anchor)
    return Box(
        (truth.x + _corner(rules) * truth.w) * F(slot.width) - F(slot.column) - raw.x,
        (truth.y + _corner(rules) * truth.h) * F(slot.height) - F(slot.row) - raw.y,
        _size_target(truth.w / anchor.w, rules) - raw.w,
        _size_target(truth.h / anchor.h, rules) - raw.h,
    )


@inlined
def _pulls(slot: Slot, box: Box, truth: Box, rules: YoloRules) -> Box:
    sized = Box(box.x, box.y, box.w if box.w != ZERO else ONE, box.h if box.h != ZERO else ONE)
    x, y, w, h = iou_pull(sized, truth, rules.iou_loss)
    if _corner(rules) != ZERO:
        x, y = x + _corner(rules) * w, y + _corner(rules) * h
    raw = _raw_box(slot, rules)
    if rules.iou_gradient:  # From fractions of the image to the units of the raw values.
        anchor = anchor_box(slot, slot.anchor)
        w *= F(8) * raw.w * anchor.w if rules.new_coords else box.w
        h *= F(8) * raw.h * anchor.h if rules.new_coords else box.h
        return Box(x / F(slot.width), y / F(slot.height), w, h)
    if rules.new_coords:
        return Box(x, y, w, h)
    return Box(x, y, w * F(math.exp(raw.w)), h * F(math.exp(raw.h)))


@inlined
def _coordinate_step(
    slot: Slot, index: int, error: Real, pull: Real, smallness: Real, weight: Real, rules: YoloRules
) -> None:
    if rules.gaussian:
        deviation = slot.output[slot.output_at + 2 * index + 1]
        z, widened = error / deviation, deviation + F(0.3)
        density = F(math.exp(-HALF * z * z)) / (_ROOT_TWO_PI * widened)
        trust = HALF * smallness * density / (density + F(1e-9))
        step = trust * z / deviation if rules.iou_loss == MSE else pull
        spread = rules.uc_normalizer * trust * (z * z / deviation - ONE / widened)
        slot.delta[slot.delta_at + 2 * index] += clamp_finite(weight * step, rules.max_delta)
        slot.delta[slot.delta_at + 2 * index + 1] += clamp_finite(spread, rules.max_delta)
    elif rules.iou_loss == MSE:
        slot.delta[slot.delta_at + index] += weight * smallness * error
    else:
        slot.delta[slot.delta_at + index] += clamp_finite(weight * pull, rules.max_delta)


@inlined
def _box_step(slot: Slot, box: Box, truth: Box, multiplier: Real, rules: YoloRules) -> None:
    count_box_step(slot, _box_entries(rules))
    errors, pulls = _errors(slot, truth, rules), _pulls(slot, box, truth, rules)
    smallness, weight = TWO - truth.w * truth.h, rules.iou_normalizer * multiplier
    _coordinate_step(slot, 0, errors.x, pulls.x, smallness, weight, rules)
    _coordinate_step(slot, 1, errors.y, pulls.y, smallness, weight, rules)
    _coordinate_step(slot, 2, errors.w, pulls.w, smallness, weight, rules)
    _coordinate_step(slot, 3, errors.h, pulls.h, smallness, weight, rules)


@inlined
def _class_step(slot: Slot, label: int, rules: YoloRules) -> None:
    output, scores = slot.output, slot.output_at + _box_entries(rules) + 1
    delta, first = slot.delta, slot.delta_at + _box_entries(rules) + 1
    absent = HALF * rules.label_smooth_eps
    if delta[first + (0 if rules.gaussian else label)] != ZERO:
        # A second truth adds its label without erasing the first.
        delta[first + label] = slot.classes[rules.classes + label] * (ONE - absent - output[scores + label])
    elif rules.focal_loss:
        factor = focal_factor(output[scores + label])
        for k in range(rules.classes):
            delta[first + k] = factor * ((ONE if k == label else ZERO) - output[scores + k])
    else:
        for k in range(rules.classes):
            delta[first + k] = (ONE - absent if k == label else absent) - output[scores + k]
        delta[first + label] *= slot.classes[2 * rules.classes + label]


@inlined
def _names_a_class(slot: Slot, rules: YoloRules) -> bool:
    named = False
    for k in range(rules.classes):
        named |= slot.output[slot.output_at + _box_entries(rules) + 1 + k] > F(0.25)
    return named


@inlined
def _cells_away(place: Real, cell: int, cells: int) -> int:
    """Return 0 for the cell that holds ``place``, 1 for its nearer neighbour, and 2 for any other."""
    scaled = place * F(cells)
    own = min(max(int(scaled), 0), cells - 1)
    return 0 if cell == own else 1 if cell == (own - 1 if scaled < F(own) + HALF else own + 1) else 2


@inlined
def _is_assigned(slot: Slot, truth: Box, rules: YoloRules) -> bool:
    across = _cells_away(truth.x + _corner(rules) * truth.w, slot.column, slot.width)
    if across + _cells_away(truth.y + _corner(rules) * truth.h, slot.row, slot.height) > rules.neighbors:
        return False
    size = Box(ZERO, ZERO, truth.w, truth.h)
    highest, best = ZERO, 0
    for anchor in range(slot.anchor_count):
        overlap = iou(anchor_box(slot, anchor), size)
        if overlap > highest:
            highest, best = overlap, anchor
    if best == slot.anchor:
        return True
    match = size_match(anchor_box(slot, slot.anchor), size, rules.iou_thresh_kind)
    return bool(rules.iou_thresh < ONE and match > rules.iou_thresh)


@inlined
def _share_among_classes(slot: Slot, rules: YoloRules) -> None:
    labels = ZERO
    for k in range(rules.classes):
        labels += ONE if slot.delta[slot.delta_at + _box_entries(rules) + 1 + k] > ZERO else ZERO
    if labels > ONE:
        for entry in range(_box_entries(rules)):
            slot.delta[slot.delta_at + entry] /= labels


@inlined
def yolo_slot(slot: Slot, rules: YoloRules) -> None:
    entries, delta, smooth = _box_entries(rules), slot.delta, rules.objectness_smooth
    objectness, at = slot.output[slot.output_at + entries], slot.delta_at + entries
    clear_delta(slot, entries + 1 + rules.classes)
    box, truths = _decoded_box(slot, rules), count_truths(slot)

    overlap, nearest = best_truth(slot, box, truths, rules.classes)
    target = ZERO
    if overlap > rules.ignore_thresh and _names_a_class(slot, rules):
        target = (overlap * overlap if rules.gaussian else overlap) if smooth else objectness
        if smooth and rules.gaussian and nearest >= 0:
            _class_step(slot, truth_class(slot, nearest, rules.classes), rules)
    delta[at] = rules.obj_normalizer * (target - objectness)

    # With neighbors, a slot learns only the assigned truth that the box fits best.
    highest, only = -ONE, -1
    for index in range(truths if rules.neighbors else 0):
        truth = truth_box(slot, index)
        if not _is_assigned(slot, truth, rules) or truth_class(slot, index, rules.classes) < 0:
            continue
        fit = iou(box, truth)
        if fit > highest:
            highest, only = fit, index

    # Turn -1 is for a prediction above truth_thresh, which learns its nearest truth without an assignment.
    for turn in range(-1 if overlap > rules.truth_thresh and nearest >= 0 else 0, truths):
        index = turn if turn >= 0 else nearest
        truth, label = truth_box(slot, index), truth_class(slot, index, rules.classes)
        assigned = turn < 0 or (turn == only if rules.neighbors else _is_assigned(slot, truth, rules))
        if label < 0 or not assigned:
            continue
        multiplier = slot.classes[rules.classes + label]
        score = slot.output[slot.output_at + entries + 1 + label]
        _box_step(slot, box, truth, multiplier, rules)
        _class_step(slot, label, rules)
        if turn >= 0:
            count_assignment(slot, box, truth, objectness, score)
            if rules.gaussian or not smooth or delta[at] == ZERO:
                wanted = iou(box, truth) if rules.iou_objectness else ONE
                delta[at] = multiplier * rules.obj_normalizer * (wanted - objectness)
        elif smooth:
            delta[at] = rules.obj_normalizer * (overlap * overlap - objectness)
            delta[at + 1 + label] = multiplier * (overlap * overlap - score)
        else:
            delta[at] = rules.obj_normalizer * (ONE - objectness)

    if rules.gaussian or (rules.iou_thresh < ONE and delta[at] != ZERO):
        _share_among_classes(slot, rules)
    count_delta(slot, entries, rules.classes)
