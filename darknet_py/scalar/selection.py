"""The rule of ``ops.Select``, and its rows."""

from typing import NamedTuple

from numba import float32

from darknet_py.ops.heads import PLACE
from darknet_py.scalar.common import Memory, Real, inlined


class Rule(NamedTuple):
    """The threshold, and where in a slot to apply it."""

    anchors: int
    entries: int
    objectness: int
    by_class: int


@inlined
def passes(x: Memory, first: int, rule: Rule, thresh: Real) -> bool:
    objectness = x[first + rule.objectness]
    if not rule.by_class:
        return objectness > thresh
    found = False
    for entry in range(rule.objectness + 1, rule.entries):
        found |= objectness * x[first + entry] > thresh
    return found


@inlined
def write_row(rows: Memory, row: int, place: tuple[int, ...], x: Memory, first: int, entries: int) -> None:
    at = row * (PLACE + entries)
    rows[at], rows[at + 1] = float32(place[0]), float32(place[1])
    rows[at + 2], rows[at + 3] = float32(place[2]), float32(place[3])
    for entry in range(entries):
        rows[at + PLACE + entry] = x[first + entry]
