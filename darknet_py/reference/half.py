"""The ops of half precision. Products read the float32 weights, so the packed ones are checked twice."""

from dataclasses import replace

import numpy as np

from darknet_py.ops import half
from darknet_py.ops.base import Counter
from darknet_py.ops.normalization import BatchStats
from darknet_py.ops.tensor import HALVES, rounded
from darknet_py.reference import convolution
from darknet_py.reference.memory import Memory, kernel
from darknet_py.reference.normalization import batch_stats, norm_act
from darknet_py.reference.update import update


@kernel
def pack_weights(op: half.PackWeights, memory: Memory) -> None:
    for packing in op.packings:
        (height, width, channels, filters), size = packing.shape, packing.copy_size
        weights = memory.vector(op.parameters)[packing.start :][: packing.shape.size]
        wide = np.zeros((height * width, half.padded(channels), half.padded(filters)))
        wide[:, :channels, :filters] = weights.reshape(-1, channels, filters)
        copies = memory.vector(op.packed)[packing.packed_start :][: 2 * size]
        copies[:size], copies[size:] = wide.transpose(2, 0, 1).ravel(), wide.ravel()


@kernel
def pad(op: half.Pad, memory: Memory) -> None:
    memory[op.y][...] = 0
    memory[op.y][..., : op.x.shape.channels] = memory[op.x] / (255 if op.x.buffer.dtype == "uint8" else 1)


@kernel
def norm_act_add(op: half.NormActAdd, memory: Memory) -> None:
    norm_act(op, memory)
    memory.store(op.y, memory[op.residual], accumulate=True)


@kernel
def measured_conv(op: half.MeasuredConv, memory: Memory) -> None:
    convolution.conv(op, memory)
    if op.statistics:
        statistics_as_stored(op.statistics, memory)


@kernel
def tensor_conv(op: half.TensorConv, memory: Memory) -> None:
    measured_conv(replace(op, x=op.x.channels(0, op.weights.shape.width)), memory)


def statistics_as_stored(op: BatchStats, memory: Memory) -> None:
    exact = memory[op.z].copy()
    if op.z.buffer.dtype in HALVES:
        memory.store(op.z, rounded(exact, op.z.buffer.dtype))
    batch_stats(op, memory)
    memory.store(op.z, exact)


@kernel
def tensor_conv_grad_input(op: half.TensorConvGradInput, memory: Memory) -> None:
    convolution.conv_grad_input(replace(op, dy=op.dy.channels(0, op.weights.shape.channels)), memory)


@kernel
def tensor_conv_grad_weights(op: half.TensorConvGradWeights, memory: Memory) -> None:
    _, _, channels, filters = op.dweights.shape
    convolution.conv_grad_weights(
        replace(op, x=op.x.channels(0, channels), dy=op.dy.channels(0, filters)), memory
    )


@kernel
def scaled_copy(op: half.ScaledCopy, memory: Memory) -> None:
    memory.store(
        op.y, memory[op.x] * op.scale * memory.vector(op.loss_scale)[half.Scaling.SCALE], op.accumulate
    )


@kernel
def scaled_clamp(op: half.ScaledClamp, memory: Memory) -> None:
    x, limit = memory[op.x], op.limit * memory.vector(op.loss_scale)[half.Scaling.SCALE]
    memory.store(op.y, np.where(np.isfinite(x), np.clip(x, -limit, limit), x))


@kernel
def half_update(op: half.HalfUpdate, memory: Memory) -> None:
    iteration = memory.vector(op.clock.counters)[Counter.ITERATION]
    if op.loss_scale and op.segments and not _unscale(op, memory.vector(op.loss_scale), iteration, memory):
        return
    update(op, memory)
    moved = {segment.start for segment in op.segments if iteration >= segment.wait}
    packings = tuple(packing for packing in op.packings if packing.start in moved)
    pack_weights(half.PackWeights(op.parameters, op.packed, packings), memory)


def _unscale(op: half.HalfUpdate, state: np.ndarray, iteration: int, memory: Memory) -> bool:
    """Moves the scale, and says whether the step is to be taken."""
    gradients, (scale, clean_steps) = memory.vector(op.gradients), state
    start, end = min(s.start for s in op.segments), max(s.start + s.length for s in op.segments)
    taken = bool(np.isfinite(gradients[start:end]).all() or scale <= op.rule.lowest)
    if not taken:
        state[:] = max(scale / 2, op.rule.lowest), 0
    elif clean_steps + 1 >= op.rule.patience:
        state[:] = min(scale * 2, op.rule.highest), 0
    else:
        state[:] = scale, clean_steps + 1
    for segment in op.segments:
        own = gradients[segment.start :][: segment.length]
        if iteration < segment.wait:
            own[:] = np.where(np.isfinite(own), own * state[half.Scaling.SCALE] / scale, 0)
        else:
            own[:] = own / scale if taken else 0
    return taken
