"""The counter-based generator that ``ops.dropout`` defines."""

import numpy as np

from darknet_py.ops.base import Counter
from darknet_py.scalar.common import ONE, ZERO, F, Memory, Real, inlined

U = np.uint32  # Numba widens integer arithmetic, so every result is cut back.
_OFFSET = U(0x9E3779B9)
_SEED, _ITERATION, _FIRST_IMAGE = Counter.SEED.value, Counter.ITERATION.value, Counter.FIRST_IMAGE.value


@inlined
def _mix(x: U) -> U:
    x = U(U(x ^ (x >> U(16))) * U(0x7FEB352D))
    x = U(U(x ^ (x >> U(15))) * U(0x846CA68B))
    return U(x ^ (x >> U(16)))


@inlined
def image_key(counters: Memory, image: int, stream: int) -> U:
    """The key of one image of the mini-batch, from the clock's uint32 counters."""
    key = _mix(U(counters[_SEED] + _OFFSET))
    key = _mix(U(key + counters[_ITERATION]))
    key = _mix(U(key + counters[_FIRST_IMAGE] + U(image)))
    return _mix(U(key + U(stream)))


@inlined
def draw(key: U, index: int) -> U:
    return _mix(U(_mix(U(U(index) + _OFFSET)) ^ key))


@inlined
def block_side(ramp: Real, size: Real, height: int, width: int) -> int:
    return min(max(int(ramp * size), 1), min(height, width))


@inlined
def has_block(smallest_draw: U, ramp: Real, probability: Real, side: int) -> bool:
    return bool(F(U(smallest_draw >> U(8))) * F(2.0**-24) < ramp * probability / F(side * side))


@inlined
def block_start(position: int, side: int, length: int) -> int:
    last = length - side
    return min(position - last, last) if position > last else position


@inlined
def block_scale(blocks: int, side: int, channels: int, height: int, width: int) -> Real:
    kept = ONE - F(blocks) / F(channels) * (F(side * side) / F(height * width))
    return ONE / kept if kept > ZERO else ZERO
