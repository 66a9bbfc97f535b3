"""Brings the next strip into the cache while this one is computed, so that memory and arithmetic overlap.

The start of a thread's scratch holds a stack of ranges to fetch, as offsets from the scratch. Every stage
fetches a few lines for each piece of its work, at a pace that spreads them over the whole strip. A faster one
would fill the queue of misses, and the stage's own loads would wait behind it.
"""

from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.strips.layout import RESERVED, Chain, Lines, Strips, rows_in
from darknet_py.cpu.pointers import Floats, as_words, distance
from darknet_py.cpu.pool import FOLLOWS
from darknet_py.cpu.simd import prefetch
from darknet_py.cpu.target import LINE
from darknet_py.ops.tensor import Tensor
from darknet_py.scalar.common import inlined

_AT, _END, _WAITING, _TOTAL, _WORK, _PACE, _RANGES = range(7)
_MOST_RANGES = (RESERVED // 2 - _RANGES) // 2
_FEWEST_STRIPS = 12  # For each thread. With fewer, it would too often fetch what another is writing.
_UNIT = 256  # The pace is the floats that are fetched for this much work.
_FIRST_PACE, _MOST_PACE = _UNIT, 4 * _UNIT
_HASTE = 9 * _UNIT // 8  # The fetching ends a little before the strip does.


@inlined
def fetch_ahead(scratch: Floats, work: int) -> None:
    """Fetch the share of the next strip that goes with ``work`` vector instructions."""
    stack = as_words(scratch)
    if not stack[_TOTAL]:
        return
    stack[_WORK] += work
    at = stack[_AT]
    goal = min(at + work * stack[_PACE] // _UNIT, stack[_END])
    while at < goal:
        prefetch(scratch + at)
        at += LINE
    stack[_AT] = at
    if at >= stack[_END] and stack[_WAITING]:
        stack[_WAITING] -= 1
        top = stack + _RANGES + 2 * stack[_WAITING]
        stack[_AT], stack[_END] = top[0], top[1]


@Kernel
def _look_ahead(strip: int, scratch: Floats, strips: Strips, x: Lines, place: int, last: int) -> None:
    """Put a range on the stack. The last one sets the pace, by the work that the strip before took."""
    stack, (image, first, end) = as_words(scratch), rows_in(strips, strip + 1)
    shared = max(strips.span - strips.stride, 0) if (strip + 1) % strips.per_image else 0
    start, top = x.data + image * x.image_step, stack + _RANGES + 2 * place
    top[0] = distance(scratch, start + max(first + shared, 0) * x.line_step)
    top[1] = distance(scratch, start + min(end, strips.height) * x.line_step)
    stack[_AT], stack[_END], stack[_WAITING] = top[0], top[1], place
    stack[_TOTAL] = max(top[1] - top[0], 0) + (stack[_TOTAL] if place else 0)
    if last:
        pace = _HASTE * stack[_TOTAL] // max(stack[_WORK], 1) if scratch[FOLLOWS] else _FIRST_PACE
        stack[_PACE], stack[_WORK] = min(pace, _MOST_PACE), 0


def add_lookahead(chain: Chain, *wanted: tuple[Strips, Tensor | None]) -> None:
    """Add the stages that list the next strip of these tensors, of which the first is fetched first."""
    # Most of what a thin slice spans is other channels.
    ranges = [(strips, Lines.of(x)) for strips, x in wanted if x and x.pitch <= 2 * x.shape.channels]
    assert len(ranges) <= _MOST_RANGES
    if not ranges or chain.total < _FEWEST_STRIPS * chain.context.threads:
        ranges = [(chain.output, Lines.of(None))]
    for place, (strips, lines) in enumerate(reversed(ranges)):
        chain.add(_look_ahead, strips, lines, place, place == len(ranges) - 1)
