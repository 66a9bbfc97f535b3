"""Cases for batch norm, the activations, and normalisation across channels."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple, get_args

import numpy as np

from darknet_py import ops
from darknet_py.ops.normalization import ACTIVATIONS, EPSILON, ChannelRule
from darknet_py.ops.tensor import Shape
from darknet_py.selftest.rig import LAYOUTS, Case, Rig, flags

SHAPE = Shape(2, 3, 5, 11)
OTHER_SHAPES = {
    "one-pixel-each": Shape(5, 1, 1, 7),
    "one-channel": Shape(2, 5, 7, 1),
    "many-pixels": Shape(3, 23, 19, 3),
    "many-channels": Shape(2, 2, 3, 300),
}
PIXELS = (0, 1, 2)
KINK_MARGIN = 1e-3  # Every activation's kinks are at whole numbers.


def rolling_norm(rig: Rig, channels: int) -> ops.Norm:
    scale, variance = rig.normal(channels), rig.rng.uniform(0.2, 3, channels)
    scale[0], variance[0] = 0.003, 0  # Untrained, so that epsilon matters.
    return ops.Norm(rig.table(scale), rig.table(rig.normal(channels)), rig.table(variance))


def batch_stats(shape: Shape, rig: Rig, rolling: bool = True, mean: float = 0.5) -> ops.Op:
    z = rig.input(mean + rig.normal(shape))
    statistics = [rig.output([shape.channels]) for _ in range(2)]
    if rolling:  # They start small, so that their step is most of the result.
        statistics += [rig.updated(rig.rng.uniform(0.01, 0.03, shape.channels)) for _ in range(2)]
    return ops.BatchStats(z, *statistics)


class Layer(NamedTuple):
    activation: str
    shape: Shape = SHAPE
    bias: bool = True
    norm: bool = True
    extreme: bool = False  # Some inputs are beyond 100 in size.
    deviation: float = 4.0
    in_place: bool = False


def _operands(layer: Layer, rig: Rig) -> tuple[np.ndarray, np.ndarray, ops.Norm | None]:
    """Draw z, a bias and a norm with z's own statistics, so that no activation's input is near a kink."""
    channels = layer.shape.channels
    z = rig.normal(layer.shape, layer.deviation) + rig.normal(channels, layer.deviation / 4)
    if layer.extreme:
        z.flat[::3] += np.sign(z.flat[::3]) * rig.rng.uniform(100, 200, z.flat[::3].size)
    scale = rig.rng.uniform(2, 4, channels) * rig.rng.choice([-1, 1], channels)
    bias = (rig.rng.uniform(0.1, 0.9, channels) - rig.rng.integers(2, size=channels)) * layer.bias
    while True:
        mean, variance = z.mean(PIXELS, float), z.var(PIXELS, float)
        x = bias + (scale * (z - mean) / np.sqrt(variance + EPSILON) if layer.norm else z)
        near = np.abs(x - np.round(x)) < KINK_MARGIN
        if not near.any():
            return z, bias, ops.Norm(*map(rig.table, (scale, mean, variance))) if layer.norm else None
        z[near] += rig.normal(int(near.sum()), layer.deviation / 100)


def norm_act(layer: Layer, rig: Rig) -> ops.Op:
    z, bias, norm = _operands(layer, rig)
    bias_tensor = rig.table(bias) if layer.bias else None
    return ops.NormAct(rig.input(z), rig.output(z.shape), layer.activation, bias_tensor, norm)


def norm_act_grad(layer: Layer, rig: Rig) -> ops.Op:
    values, bias, norm = _operands(layer, rig)
    z = rig.updated(values) if layer.in_place else rig.input(values)
    return ops.NormActGrad(
        rig.input(rig.normal(layer.shape)),
        z,
        z if layer.in_place else rig.output(layer.shape),
        layer.activation,
        bias=rig.table(bias) if layer.bias else None,
        norm=norm,
        dbias=rig.output(bias.shape, accumulate=True) if layer.bias else None,
        dscale=rig.output(bias.shape, accumulate=True) if layer.norm else None,
    )


def normalize_channels(rule: ChannelRule, shape: Shape, extreme: bool, rig: Rig) -> list[ops.Op]:
    values = rig.normal(shape, 2)
    if extreme:  # Whole numbers, whose differences are exact.
        values = np.round(values) + rig.rng.choice([-150, 150], (*shape[:3], 1))
    values[0, 0, 0] = -np.abs(rig.normal(shape.channels)) - 9  # Here the floor is most of the sum.
    values[0, 0, 1, [1, -1]] = values[0, 0, 1].max() + 1  # A tie for the largest.
    x, dy = rig.input(values), rig.input(rig.normal(shape))
    return [
        ops.NormalizeChannels(x, rig.output(shape), rule),
        ops.NormalizeChannelsGrad(dy, x, rig.output(shape), rule),
    ]


def _layers() -> Iterator[tuple[str, Layer]]:
    for activation in ACTIVATIONS:
        yield activation, Layer(activation)
        yield f"{activation}-alone", Layer(activation, bias=False, norm=False)
        yield f"{activation}-extreme", Layer(activation, norm=False, extreme=True)
    yield "without-bias", Layer("leaky", bias=False)
    yield "tiny-variance", Layer("leaky", deviation=0.003)
    for name, shape in OTHER_SHAPES.items():
        yield name, Layer("leaky", shape)


def cases() -> Iterator[Case]:
    yield Case("batch-stats", partial(batch_stats, SHAPE), quick=True, rerun=True)
    yield Case("batch-stats-without-rolling", partial(batch_stats, SHAPE, rolling=False))
    yield Case("batch-stats-one-pixel", partial(batch_stats, Shape(1, 1, 1, 7)))
    yield Case("batch-stats-large-mean", partial(batch_stats, Shape(2, 17, 19, 9), mean=100))
    for name, shape in OTHER_SHAPES.items():
        yield Case(f"batch-stats-{name}", partial(batch_stats, shape))

    for name, layer in _layers():
        quick = name == "leaky"
        yield Case(f"norm-act-{name}", partial(norm_act, layer), quick=quick)
        yield Case(f"norm-act-grad-{name}", partial(norm_act_grad, layer), quick=quick, rerun=quick)
    for layout, norm in product(LAYOUTS, (False, True)):
        layer = Layer("mish", Shape(2, 5, 7, 32), norm=norm, in_place=True)
        yield Case(f"norm-act-{layout}{flags(norm=norm)}", partial(norm_act, layer), layout)
        yield Case(
            f"norm-act-grad-in-place-{layout}{flags(norm=norm)}", partial(norm_act_grad, layer), layout
        )
        if norm:
            yield Case(f"batch-stats-{layout}", partial(batch_stats, layer.shape), layout)

    for rule in get_args(ChannelRule):
        name = f"normalize-channels-{rule.replace('_', '-')}"
        yield Case(name, partial(normalize_channels, rule, SHAPE, False), quick=rule == "softmax")
        yield Case(
            f"{name}-contiguous", partial(normalize_channels, rule, Shape(1, 2, 3, 80), False), "contiguous"
        )
        if rule != "exp":  # Which overflows in float32, as it does in Darknet.
            yield Case(f"{name}-extreme", partial(normalize_channels, rule, SHAPE, True))
