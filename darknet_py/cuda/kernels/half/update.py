"""The optimiser's step and the packing of the weights, in one launch.

A thread takes one filter's chunk of channels. So a warp's accesses to the parameters and to the second copy
lie side by side, and each thread writes a whole chunk of the first. Other parameters count as filters with
one channel.
"""

from collections.abc import Callable, Sequence

from numba import cuda, float32, int32

from darknet_py.cuda.kernel import THREADS, Floats, HalfOut, Launch, Words
from darknet_py.cuda.kernels.half import instructions as ptx
from darknet_py.cuda.kernels.half.formats import Format, for_each_format
from darknet_py.cuda.kernels.half.scaling import RESCALE, UNSCALE, judged
from darknet_py.cuda.kernels.half.totals import clear
from darknet_py.cuda.kernels.indexing import place_of
from darknet_py.cuda.kernels.lowering import Launches, Scratch, lower
from darknet_py.cuda.kernels.update import Optimiser, optimiser_of, rule_of, take_step, wait_of, waits, words
from darknet_py.cuda.toolchain import present, unroll
from darknet_py.ops.half import CHUNK, HalfUpdate, Packing, PackWeights, padded
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.scalar.common import LARGEST, ONE, ZERO, Real, inlined

_START, _TAPS, _CHANNELS, _FILTERS, _PACKED_START, _WAIT = range(_COLUMNS := 6)  # Of ``segments``.
_NOT_PACKED = 2**32 - 1


@inlined
def _pass_over(gradients: Floats, at: int, step: int, count: int, factor: Real) -> None:
    """Multiply the finite gradients of parameters that take no step by ``factor``, and clear the rest."""
    for _ in range(count):
        gradients[at] = gradients[at] * factor if abs(gradients[at]) <= LARGEST else ZERO
        at = int32(at + step)


@for_each_format
def update_and_pack(form: Format) -> Callable[..., None]:
    narrow = form.narrow

    def kernel(
        optimiser: Optimiser, blocks: Words, segments: Words, packed: HalfOut, verdict: Floats
    ) -> None:
        """Update and pack the weights, or only pack them if there are no gradients.

        ``blocks`` has each block's segment and first item.
        """
        segment, item = blocks[2 * cuda.blockIdx.x], int32(blocks[2 * cuda.blockIdx.x + 1] + cuda.threadIdx.x)
        row, gradients = _COLUMNS * segment, optimiser.gradients
        taps, channels = int32(segments[row + _TAPS]), int32(segments[row + _CHANNELS])
        filters, chunks = int32(segments[row + _FILTERS]), int32((channels + CHUNK - 1) // CHUNK)
        tap, chunk, f = place_of(item, chunks, filters)
        if tap >= taps:
            return
        at = int32(segments[row + _START] + (tap * channels + chunk * CHUNK) * filters + f)
        count, values = int32(min(channels - chunk * CHUNK, CHUNK)), cuda.local.array(CHUNK, float32)
        clear(values)
        source = gradients if present(gradients) else optimiser.parameters
        for i in range(CHUNK):
            if i < count:
                values[i] = source[int32(at + i * filters)]
            unroll()

        if present(gradients):
            unscale = verdict[UNSCALE] if present(verdict) else ONE
            waiting = waits(optimiser, segments[row + _WAIT])
            if waiting or unscale == ZERO:
                if present(verdict):
                    _pass_over(gradients, at, filters, count, verdict[RESCALE] if waiting else ZERO)
                return
            rule = rule_of(optimiser, segment)
            for i in range(CHUNK):
                if i < count:
                    values[i] = take_step(optimiser, rule, int32(at + i * filters), unscale * values[i])
                unroll()

        if segments[row + _PACKED_START] != _NOT_PACKED:
            start, halves = int32(segments[row + _PACKED_START]), narrow(values)
            pitch = (filters + CHUNK - 1) & -CHUNK
            first = start + ((f * taps + tap) * chunks + chunk) * CHUNK
            ptx.store_global(ptx.half_address(packed.data, first), *halves)
            second = start + ((taps + tap) * chunks + chunk) * CHUNK * pitch + f
            for i in range(CHUNK):
                packed.data[int32(second + i * pitch)] = halves[i >> 1] >> 16 * (i & 1)
                unroll()

    return kernel


def _launch(
    optimiser: Optimiser, pieces: Sequence[tuple[Packing, int]], packed: Tensor, verdict: Tensor | None
) -> Launch:
    """Build the launch. Each of the ``pieces`` is a segment and its wait."""
    segments, blocks = [], list[tuple[int, int]]()
    for number, ((start, (height, width, channels, filters), packed_start), wait) in enumerate(pieces):
        segments.append((start, height * width, channels, filters, packed_start, wait))
        items = height * width * padded(channels) // CHUNK * filters
        blocks += [(number, first) for first in range(0, items, THREADS)]
    tables = words("blocks", blocks), words("segments", segments)
    return update_and_pack(packed).on((len(blocks), 1, 1), optimiser, *tables, packed, verdict)


@lower.register
def _pack_weights(op: PackWeights, scratch: Scratch) -> Launches:
    if op.packings:
        optimiser = Optimiser(op.parameters, *[None] * 6, *[0] * 6)  # type: ignore[arg-type]
        yield _launch(optimiser, [(packing, 0) for packing in op.packings], op.packed, None)


@lower.register
def _update(op: HalfUpdate, scratch: Scratch) -> Launches:
    if not op.segments:
        return
    verdict = (yield from judged(op, scratch)) if op.loss_scale else None
    packings = {packing.start: packing for packing in op.packings}
    pieces = [
        (packings.get(s.start) or Packing(s.start, vector(s.length), _NOT_PACKED), wait_of(s))
        for s in op.segments
    ]
    assert all(packing.shape.size == s.length for (packing, _), s in zip(pieces, op.segments, strict=True))
    yield _launch(optimiser_of(op), pieces, op.packed, verdict)
