"""Cases for the ops that move, add and multiply values."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import get_args

import numpy as np

from darknet_py import ops
from darknet_py.ops.elementwise import ShareRule
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.selftest.rig import Case, Layout, Rig, flags

SHAPES: dict[str, tuple[Shape, Layout]] = {
    "": (Shape(2, 3, 5, 11), "sliced"),
    "-aligned": (Shape(2, 3, 5, 32), "aligned"),
    "-contiguous": (Shape(3, 7, 9, 7), "contiguous"),
    "-one-value": (Shape(1, 1, 1, 1), "sliced"),
    "-long-vector": (Shape(1, 1, 1, 1237), "sliced"),
}
# The axes on which the smaller operand has a size of 1.
BROADCASTS = {"per-image-channel": (1, 2), "per-channel": (0, 1, 2), "per-pixel": (3,)}


def _reduced(shape: Shape, axes: tuple[int, ...]) -> list[int]:
    return [1 if axis in axes else size for axis, size in enumerate(shape)]


def fill(shape: Shape, rig: Rig, value: float = 0.0) -> ops.Op:
    return ops.Fill(rig.output(shape), value)


def load_image(shape: Shape, rig: Rig) -> ops.Op:
    x = rig.input(np.resize(rig.rng.permutation(256), shape), "uint8", packed=True)
    return ops.LoadImage(x, rig.output(shape, packed=True))


def _source_and_target(
    values: np.ndarray, in_place: bool, accumulate: bool, rig: Rig
) -> tuple[Tensor, Tensor]:
    x = rig.updated(values) if in_place else rig.input(values)
    return x, x if in_place else rig.output(values.shape, accumulate)


def copy(
    shape: Shape, rig: Rig, scale: float = 1.0, accumulate: bool = False, in_place: bool = False
) -> ops.Op:
    return ops.Copy(*_source_and_target(rig.normal(shape), in_place, accumulate, rig), scale, accumulate)


def add(shape: Shape, rig: Rig) -> ops.Op:
    return ops.Add(rig.input(rig.normal(shape)), rig.input(rig.normal(shape)), rig.output(shape))


def clamp(shape: Shape, rig: Rig, limit: float = 0.7, in_place: bool = False) -> ops.Op:
    values = rig.normal(shape)
    values.flat[1::7] = np.nan, np.inf, -np.inf
    return ops.Clamp(*_source_and_target(values, in_place, False, rig), limit)


def multiply(shape: Shape, rig: Rig, axes: tuple[int, ...] = (), accumulate: bool = False) -> ops.Op:
    a, b = rig.input(rig.normal(shape)), rig.input(rig.normal(_reduced(shape, axes)))
    return ops.Multiply(a, b, rig.output(shape, accumulate), accumulate)


def sum_products(shape: Shape, rig: Rig, axes: tuple[int, ...], accumulate: bool = False) -> ops.Op:
    a, b = (rig.input(rig.normal(shape) + 0.5) for _ in range(2))  # The sums do not cancel.
    return ops.SumProducts(a, b, rig.output(_reduced(shape, axes), accumulate), accumulate)


def space_to_depth(accumulate: bool, rig: Rig) -> ops.Op:
    x, y = rig.input(rig.normal((2, 6, 8, 5))), rig.output((2, 3, 4, 20), accumulate)
    x_steps = (48 * x.pitch, 16 * x.pitch, 8 * x.pitch, 2 * x.pitch, x.pitch, 1)
    y_steps = (12 * y.pitch, 4 * y.pitch, 10, y.pitch, 5, 1)
    return ops.Permute(x, y, (2, 3, 2, 4, 2, 5), x_steps, y_steps, accumulate)


def channels_first(accumulate: bool, rig: Rig) -> ops.Op:
    x, y = rig.input(rig.normal((2, 5, 7, 3))), rig.output((2, 1, 1, 105), accumulate)
    return ops.Permute(x, y, (2, 35, 3), (35 * x.pitch, x.pitch, 1), (y.pitch, 1, 35), accumulate)


def every_other_pixel(accumulate: bool, rig: Rig) -> ops.Op:
    x, y = rig.input(rig.normal((1, 3, 2, 5))), rig.updated(rig.normal((1, 6, 4, 7)))
    return ops.Permute(x, y, (3, 2, 5), (2 * x.pitch, x.pitch, 1), (8 * y.pitch, 2 * y.pitch, 1), accumulate)


def repeated_source(accumulate: bool, rig: Rig) -> ops.Op:
    x, y = rig.input(rig.normal(1)), rig.output([9], accumulate)
    return ops.Permute(x, y, (9,), (0,), (1,), accumulate)


def shortcut_weights(rule: ShareRule, per_channel: bool, rig: Rig) -> list[ops.Op]:
    inputs, channels = 3, 13
    weights = rig.normal((inputs, channels if per_channel else 1))
    weights[:, 0] = -0.5, 0.004, 0.002  # Here the floors matter.
    shares = rig.output((inputs, channels), packed=True)
    dweights = rig.output(weights.shape, accumulate=True, packed=True)
    return [
        ops.ShortcutWeights(rig.table(weights), shares, rule),
        ops.ShortcutWeightsGrad(rig.table(rig.normal(shares.shape)), shares, dweights, rule),
    ]


def decode(shape: Shape, rig: Rig, spread: float = 2.0) -> ops.Op:
    table = np.stack([np.arange(shape.channels) % 3 != 2, *rig.normal((2, shape.channels))])
    return ops.Decode(rig.input(rig.normal(shape, spread)), rig.table(table), rig.output(shape))


def _forms() -> Iterator[tuple[str, Callable[[Shape, Rig], ops.Op]]]:
    yield from (("fill", fill), ("load-image", load_image), ("copy", copy), ("add", add), ("clamp", clamp))
    yield "fill-value", partial(fill, value=-2.5)
    yield "fill-infinity", partial(fill, value=-np.inf)
    yield "copy-scaled-accumulate", partial(copy, scale=-0.3, accumulate=True)
    yield "copy-accumulate", partial(copy, accumulate=True)
    yield "copy-in-place", partial(copy, scale=0.3, in_place=True)
    yield "clamp-in-place", partial(clamp, in_place=True)
    yield "clamp-without-limit", partial(clamp, limit=np.inf)
    yield "decode", decode
    yield "decode-extreme", partial(decode, spread=100)
    for accumulate in (False, True):
        ending = flags(accumulate=accumulate)
        yield f"multiply{ending}", partial(multiply, accumulate=accumulate)
        for name, axes in BROADCASTS.items():
            yield f"multiply-{name}{ending}", partial(multiply, axes=axes, accumulate=accumulate)
            yield f"sum-products-{name}{ending}", partial(sum_products, axes=axes, accumulate=accumulate)


QUICK = ("fill", "load-image", "copy", "add", "clamp", "decode", "multiply", "sum-products-per-channel")


def cases() -> Iterator[Case]:
    for (name, make_op), (ending, (shape, layout)) in product(_forms(), SHAPES.items()):
        yield Case(name + ending, partial(make_op, shape), layout, quick=name + ending in QUICK)
    moves = (space_to_depth, channels_first, every_other_pixel, repeated_source)
    for move, accumulate in product(moves, (False, True)):
        name = f"permute-{move.__name__.replace('_', '-')}{flags(accumulate=accumulate)}"
        yield Case(name, partial(move, accumulate), quick=name == "permute-space-to-depth")
    for rule, per_channel in product(get_args(ShareRule), (False, True)):
        name = f"shortcut-weights-{rule}{flags(per_channel=per_channel)}"
        yield Case(
            name, partial(shortcut_weights, rule, per_channel), quick=name == "shortcut-weights-softmax"
        )
