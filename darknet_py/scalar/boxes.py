"""Measures of how two boxes overlap, and Darknet's deltas that make them overlap more."""

import math
from typing import NamedTuple

from darknet_py.ops.heads import CIOU, DIOU, GIOU, IOU
from darknet_py.scalar.common import HALF, ONE, TWO, ZERO, F, Real, inlined, where

_ASPECT = F(4 / math.pi**2)


class Box(NamedTuple):
    """A box, by its centre and size."""

    x: Real
    y: Real
    w: Real
    h: Real


class _Axis(NamedTuple):
    """Two boxes along one axis."""

    overlap: Real  # Negative when they are apart.
    enclosing: Real
    low_gap: Real  # The first box's edge, less the second's.
    high_gap: Real


@inlined
def _axis(centre: Real, size: Real, other_centre: Real, other_size: Real) -> _Axis:
    low, high = centre - HALF * size, centre + HALF * size
    other_low, other_high = other_centre - HALF * other_size, other_centre + HALF * other_size
    overlap = min(high, other_high) - max(low, other_low)
    return _Axis(overlap, max(high, other_high) - min(low, other_low), low - other_low, high - other_high)


@inlined
def _intersection(across: _Axis, down: _Axis) -> Real:
    return across.overlap * down.overlap if across.overlap > ZERO and down.overlap > ZERO else ZERO


@inlined
def iou(a: Box, b: Box) -> Real:
    shared = _intersection(_axis(a.x, a.w, b.x, b.w), _axis(a.y, a.h, b.y, b.h))
    union = a.w * a.h + b.w * b.h - shared
    return shared / union if shared != ZERO and union != ZERO else ZERO


@inlined
def _aspect_gap(box: Box, truth: Box) -> Real:
    return F(math.atan(truth.w / truth.h) - math.atan(box.w / box.h))


@inlined
def _aspect_weight(gap: Real, overlap: Real) -> Real:
    penalty = _ASPECT * gap * gap
    return penalty / (ONE - overlap + penalty + F(1e-6))


@inlined
def _squared(x: Real, y: Real) -> Real:
    return x * x + y * y


@inlined
def giou(a: Box, b: Box) -> Real:
    across, down = _axis(a.x, a.w, b.x, b.w), _axis(a.y, a.h, b.y, b.h)
    area = across.enclosing * down.enclosing
    union = a.w * a.h + b.w * b.h - _intersection(across, down)
    return iou(a, b) - ((area - union) / area if area != ZERO else ZERO)


@inlined
def size_match(a: Box, b: Box, kind: int) -> Real:
    """The overlap measure ``kind`` of two boxes that share a centre, which makes DIoU plain IoU."""
    if kind == GIOU:
        return giou(a, b)
    overlap = iou(a, b)
    if kind == CIOU:
        gap = _aspect_gap(a, b)
        return overlap - _aspect_weight(gap, overlap) * _ASPECT * gap * gap
    return overlap


@inlined
def _step(condition: bool) -> Real:
    return where(condition, ONE, ZERO)


@inlined
def _edge_pulls(own: _Axis, other: _Axis, side: Real, union: Real, kind: int) -> tuple[Real, Real]:
    """The pull on the low and the high edge of one axis; ``side`` is the box's size on the other."""
    shared = own.overlap * other.overlap
    shared_low, shared_high = -other.overlap * _step(own.low_gap > 0), other.overlap * _step(own.high_gap < 0)
    union_low, union_high = -side - shared_low, side - shared_high
    low = high = ZERO
    if union > ZERO and (kind == IOU or (own.overlap > ZERO and other.overlap > ZERO)):
        low = (union * shared_low - shared * union_low) / (union * union)
        high = (union * shared_high - shared * union_high) / (union * union)
    area = own.enclosing * other.enclosing
    if kind == GIOU and area > ZERO:
        low += (area * union_low + union * other.enclosing * _step(own.low_gap < 0)) / (area * area)
        high += (area * union_high - union * other.enclosing * _step(own.high_gap > 0)) / (area * area)
    return low, high


@inlined
def _distance_pulls(axis: _Axis, gap: Real, distance: Real, diagonal: Real) -> tuple[Real, Real]:
    """What DIoU adds to the pull on the centre and on the size, along one axis."""
    low, high = _step(axis.low_gap < 0), _step(axis.high_gap > 0)
    growth = axis.enclosing * distance / (diagonal * diagonal)
    return TWO * gap / diagonal - TWO * (high - low) * growth, (high + low) * growth


@inlined
def iou_pull(box: Box, truth: Box, kind: int) -> Box:
    """Darknet's delta for an IoU loss. It is not the true gradient, and cfg values were tuned on it."""
    across, down = _axis(box.x, box.w, truth.x, truth.w), _axis(box.y, box.h, truth.y, truth.h)
    shared = across.overlap * down.overlap  # Not held at zero for boxes that are apart.
    union = box.w * box.h + truth.w * truth.h - shared
    left, right = _edge_pulls(across, down, box.h, union, kind)
    top, bottom = _edge_pulls(down, across, box.w, union, kind)
    x, y, w, h = left + right, top + bottom, right - left, bottom - top
    diagonal = _squared(across.enclosing, down.enclosing)
    if kind >= DIOU and diagonal > ZERO:
        distance = _squared(truth.x - box.x, truth.y - box.y)
        to_x, to_w = _distance_pulls(across, truth.x - box.x, distance, diagonal)
        to_y, to_h = _distance_pulls(down, truth.y - box.y, distance, diagonal)
        x, y, w, h = x + to_x, y + to_y, w + to_w, h + to_h
        if kind == CIOU:
            gap = _aspect_gap(box, truth)
            turn = TWO * _ASPECT * gap * _aspect_weight(gap, shared / union)
            w, h = w + turn * box.h, h - turn * box.w
    return Box(x, y, w, h)
