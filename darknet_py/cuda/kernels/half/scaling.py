"""The loss scale. Only kernels read and change it, so a step never waits for the host."""

from collections.abc import Generator

from numba import int32

from darknet_py.cuda.kernel import AnyIn, AnyOut, Floats, FloatsOut, Kernel, Launch
from darknet_py.cuda.kernels.indexing import load, split, store, thread
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.sums import epilogue, take_parts
from darknet_py.cuda.toolchain import unroll
from darknet_py.ops.half import HalfUpdate, ScaledClamp, ScaledCopy, ScaleRule, Scaling
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.scalar.common import HALF, LARGEST, ONE, TWO, ZERO, clamp

_SCALE, _CLEAN_STEPS = Scaling.SCALE.value, Scaling.CLEAN_STEPS.value
UNSCALE, RESCALE = range(2)  # A verdict: what gives the true gradients (0 to skip), and the next step's.
_SEARCHERS, _IN_FLIGHT = 2**16, 8


@Kernel
def scaled(
    count: int,
    x: AnyIn,
    y: AnyOut,
    channels: int,
    loss_scale: Floats,
    factor: float,
    clamps: bool,
    adds: bool,
) -> None:
    if thread() < count:
        pixel, channel = split(thread(), channels)
        value, factor = load(x, pixel, channel), factor * loss_scale[_SCALE]
        if not clamps:
            value *= factor
        elif abs(value) <= LARGEST:
            value = clamp(value, -factor, factor)
        store(y, pixel, channel, value, adds)


@lower.register
def _scaled(op: ScaledCopy | ScaledClamp, scratch: Scratch) -> Launches:
    how = (op.limit, True, False) if isinstance(op, ScaledClamp) else (op.scale, False, op.accumulate)
    yield scaled.over(op.y.shape.size, op.x, op.y, op.y.shape.channels, op.loss_scale, *how)


@Kernel
def find_overflow(count: int, gradients: Floats, size: int, found: FloatsOut) -> None:
    """Search the gradients. Each thread writes 0, or NaN if it has met a value that is not finite."""
    if thread() < count:
        at, result = thread(), ZERO
        while at < size:
            for _ in range(_IN_FLIGHT):
                result += ZERO * (gradients[at] if at < size else ZERO)
                at = int32(at + count)
                unroll()
        found[thread()] = result


@Kernel
def adjust_scale(
    count: int, found: Floats, loss_scale: FloatsOut, rule: ScaleRule, verdict: FloatsOut
) -> None:
    if thread() < count:
        before, clean = loss_scale[_SCALE], loss_scale[_CLEAN_STEPS] + ONE
        after, overflowed = before, found[0] != ZERO and before > rule.lowest
        if overflowed or clean >= rule.patience:
            after, clean = clamp(before * (HALF if overflowed else TWO), rule.lowest, rule.highest), ZERO
        loss_scale[_SCALE], loss_scale[_CLEAN_STEPS] = after, clean
        verdict[UNSCALE], verdict[RESCALE] = ZERO if overflowed else ONE / before, after / before


def judged(op: HalfUpdate, scratch: Scratch) -> Generator[Launch, None, Tensor]:
    """Check the gradients for overflow, adjust the loss scale, and return the tensor with the verdict."""
    start = min(segment.start for segment in op.segments)
    size = max(segment.start + segment.length for segment in op.segments) - start
    searchers = min(_SEARCHERS, -(-size // _IN_FLIGHT))
    partial = take_parts(scratch, searchers, 1)
    found = scratch.take(vector(1))
    verdict = scratch.take(vector(2))
    yield find_overflow.over(searchers, op.gradients.window(start, vector(size)), size, partial)
    yield from epilogue(partial, found, scratch, accumulate=False)
    yield adjust_scale.over(1, found, op.loss_scale, op.rule, verdict)
    return verdict
