"""SimOTA: rating the slots around a truth, and the delta of a slot, as ``ops.SimOtaLoss`` defines them."""

import math

from darknet_py.ops.heads import BEST_FITS, MISFIT_COST, NEARBY, UNFIT, YoloRules
from darknet_py.scalar.boxes import iou
from darknet_py.scalar.common import ONE, ZERO, F, Memory, Real, inlined
from darknet_py.scalar.slots import (
    Slot,
    clear_delta,
    count_assignment,
    count_delta,
    count_truths,
    truth_box,
    truth_class,
)
from darknet_py.scalar.yolo_loss import box_step, class_step, decoded_box

_OBJECTNESS, _SCORES = 4, 5
_LEAST = F(1e-6)  # Keeps a logarithm finite.
_UNFIT, _MISFIT_COST = F(UNFIT), F(MISFIT_COST)


@inlined
def first_nearby(place: Real, cells: int) -> int:
    """Return the first of the rows or columns that are near ``place``. It may lie outside the grid."""
    return min(max(int(place * F(cells)), 0), cells - 1) - NEARBY // 2


@inlined
def _surprise(chance: Real) -> Real:
    return -F(math.log(max(chance, _LEAST)))


@inlined
def rate_slot(slot: Slot, index: int, inside: bool, rules: YoloRules, ratings: Memory, at: int) -> None:
    """Write the slot's IoU with truth ``index``, and its cost. ``inside`` says if it lies in the grid."""
    truth, label = truth_box(slot, index), truth_class(slot, index, rules.classes)
    fit, cost = ZERO, _UNFIT
    if inside and truth.x != ZERO and label >= 0 and index < count_truths(slot):
        fit = iou(decoded_box(slot, rules), truth)
        cost, objectness = _MISFIT_COST * _surprise(fit), slot.output[slot.output_at + _OBJECTNESS]
        for k in range(rules.classes):
            score = F(math.sqrt(objectness * slot.output[slot.output_at + _SCORES + k]))
            cost += _surprise(score if k == label else ONE - score)
    ratings[at], ratings[at + 1] = fit, cost


@inlined
def _ahead(ratings: Memory, at: int, count: int, own: int, sign: Real) -> int:
    """Count the values that sort before number ``own``, among every second one from ``at``."""
    ahead, value = 0, sign * ratings[at + 2 * own]
    for other in range(count):
        theirs = sign * ratings[at + 2 * other]
        ahead += 1 if theirs < value or (theirs == value and other < own) else 0
    return ahead


@inlined
def _is_taken(ratings: Memory, at: int, count: int, own: int) -> bool:
    """Whether the truth whose ratings start at ``at`` takes its candidate number ``own``."""
    cheaper = _ahead(ratings, at + 1, count, own, ONE)
    fits = ZERO
    for other in range(count if 0 < cheaper < BEST_FITS else 0):
        fits += ratings[at + 2 * other] if _ahead(ratings, at, count, other, -ONE) < BEST_FITS else ZERO
    return cheaper < max(int(fits), 1)


@inlined
def _cheapest_truth(slot: Slot, ratings: Memory, at: int, count: int, first: int) -> int:
    lowest, chosen = _UNFIT, -1
    for index in range(count_truths(slot)):
        truth = truth_box(slot, index)
        down = slot.row - first_nearby(truth.y, slot.height)
        across = slot.column - first_nearby(truth.x, slot.width)
        if 0 <= down < NEARBY and 0 <= across < NEARBY:
            start, own = at + 2 * count * index, first + down * NEARBY + across
            if ratings[start + 2 * own + 1] < lowest and _is_taken(ratings, start, count, own):
                lowest, chosen = ratings[start + 2 * own + 1], index
    return chosen


@inlined
def simota_slot(slot: Slot, rules: YoloRules, ratings: Memory, at: int, count: int, first: int) -> None:
    """The image's ratings start at ``at``. A truth has ``count``, and those of this anchor from ``first``."""
    objectness, multiplier, target = slot.output[slot.output_at + _OBJECTNESS], ONE, ZERO
    clear_delta(slot, _SCORES + rules.classes)
    index = _cheapest_truth(slot, ratings, at, count, first)
    if index >= 0:
        box, truth = decoded_box(slot, rules), truth_box(slot, index)
        label = truth_class(slot, index, rules.classes)
        multiplier, score = slot.classes[rules.classes + label], slot.output[slot.output_at + _SCORES + label]
        box_step(slot, box, truth, multiplier, rules)
        class_step(slot, label, rules)
        count_assignment(slot, box, truth, objectness, score)
        target = iou(box, truth) if rules.iou_objectness else ONE
    slot.delta[slot.delta_at + _OBJECTNESS] = multiplier * rules.obj_normalizer * (target - objectness)
    count_delta(slot, _OBJECTNESS, rules.classes)
