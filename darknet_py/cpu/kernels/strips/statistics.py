"""A batch norm's mean and variance, summed strip by strip.

Each task sums about the values of one of its own pixels, so that a large mean does not swamp the variance.
"""

from darknet_py import ops
from darknet_py.cpu.compiler import Kernel
from darknet_py.cpu.kernels.strips.layout import Chain, Lines, Strips, line_at, merged_pixels, rows_in
from darknet_py.cpu.kernels.sweep import Rows, get
from darknet_py.cpu.kernels.tables import Channels
from darknet_py.cpu.pointers import Floats, given
from darknet_py.cpu.simd import full, load, store
from darknet_py.cpu.steps import Context, Step, lowers, round_up
from darknet_py.cpu.target import LINE
from darknet_py.ops.normalization import ROLLING_RATE

_ROWS = _CENTRE, _OFFSETS, _SQUARES, _COUNT = 0, 1, 2, 3  # Of a task's sums.
_SIZE = len(_ROWS)
_IN_L1, _FEWEST = 4096, 16  # Floats and pixels that are summed at a time.


@Kernel
def _moments(
    strip: int,
    scratch: Floats,
    strips: Strips,
    z: Lines,
    width: int,
    channels: int,
    step: int,
    each: int,
    partials: Rows,
) -> None:
    """Add a strip to its task's moments. Merged pixels count as one pixel with all their channels."""
    image, first, end = rows_in(strips, strip)
    source, pixels = line_at(z, scratch, image, first, first), (min(end, strips.height) - first) * width
    sums = Rows(partials.data + strip // each * _SIZE * partials.pitch, partials.pitch)
    block = max(_IN_L1 // step, _FEWEST)
    for at in range(0, 0 if strip % each else channels, LINE):
        store(sums.data + at, load(source + pixels * 5 // 11 * step + at, LINE))
        for row in range(_OFFSETS, _SIZE):
            store(sums.data + row * sums.pitch + at, full(LINE, 0))
    sums.data[_COUNT * sums.pitch] += pixels
    for start in range(0, pixels, block):
        for at in range(0, channels, LINE):
            centre, offsets, squares = get(sums, _CENTRE, at), full(LINE, 0), full(LINE, 0)
            for pixel in range(start, min(start + block, pixels)):
                offset = load(source + pixel * step + at, LINE) - centre
                offsets, squares = offsets + offset, squares + offset * offset
            store(sums.data + _OFFSETS * sums.pitch + at, get(sums, _OFFSETS, at) + offsets)
            store(sums.data + _SQUARES * sums.pitch + at, get(sums, _SQUARES, at) + squares)


@Kernel
def _statistics(
    task: int, scratch: Floats, partials: Rows, tasks: int, merged: int, batch: Channels, rolling: Channels
) -> None:
    for channel in range(task * LINE, min((task + 1) * LINE, batch.size)):
        pixels = total = squares = 0.0
        for part in range(tasks):
            sums = partials.data + part * _SIZE * partials.pitch
            for at in range(channel, merged * batch.size, batch.size):
                count, offsets = 1.0 * sums[_COUNT * partials.pitch], sums[_OFFSETS * partials.pitch + at]
                shift = 1.0 * sums[at] - partials.data[channel]
                pixels, total = pixels + count, total + offsets + count * shift
                squares += sums[_SQUARES * partials.pitch + at] + shift * (2.0 * offsets + count * shift)
        mean, variance = partials.data[channel] + total / pixels, (squares - total * total / pixels) / pixels
        variance = 0.0 if variance < 0 else variance
        batch.mean[channel], batch.variance[channel] = mean, variance
        if given(rolling.mean):
            unbiased = variance * pixels / max(pixels - 1, 1)
            rolling.mean[channel] += ROLLING_RATE * (mean - rolling.mean[channel])
            rolling.variance[channel] += ROLLING_RATE * (unbiased - rolling.variance[channel])


def add_statistics(chain: Chain, op: ops.BatchStats, z: Lines) -> None:
    _, _, width, count = op.z.shape
    merged = merged_pixels(count, width) if z.pitch == count else 1
    pitch, lines = round_up(merged * count, LINE), round_up(count, LINE) // LINE
    partials = Rows(chain.context.temporary(chain.tasks * _SIZE * pitch), pitch)
    chain.add(
        _moments, chain.output, z, width // merged, merged * count, merged * z.pitch, chain.each, partials
    )
    batch = Channels(count, None, None, op.mean, op.variance)
    rolling = Channels(count, None, None, op.rolling_mean, op.rolling_variance)
    chain.after.append(Step(_statistics, lines, (partials, chain.tasks, merged, batch, rolling)))


@lowers(ops.BatchStats)
def _lower_batch_stats(op: ops.BatchStats, context: Context) -> list[Step]:
    chain = Chain.over(op.z.shape, op.z.shape.width * op.z.shape.channels, 0, context, "statistics")
    add_statistics(chain, op, Lines.of(op.z))
    return chain.steps()
