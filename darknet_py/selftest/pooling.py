"""Cases for pools and resampling."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from darknet_py import ops
from darknet_py.ops.tensor import Shape
from darknet_py.selftest.rig import LAYOUTS, Case, Rig, flags

Pool = tuple[Shape, Shape, ops.Window]


def pool(x: tuple[int, int, int, int], size: int, down: int, across: int, padding: int | None = None) -> Pool:
    """Describe a pool. As in Darknet, ``padding`` is the total of both sides."""
    padding = size - 1 if padding is None else padding
    y = Shape(x[0], (x[1] + padding - size) // down + 1, (x[2] + padding - size) // across + 1, x[3])
    return Shape(*x), y, ops.Window(size, size, down, across, padding // 2, padding // 2)


POOLS: dict[str, Pool] = {
    "2-stride-2": pool((2, 6, 8, 16), 2, 2, 2),
    "2-stride-2-odd-map": pool((2, 7, 5, 5), 2, 2, 2),
    "2-stride-1": pool((2, 4, 5, 9), 2, 1, 1),
    "2-stride-3": pool((1, 8, 7, 5), 2, 3, 3),
    "3-stride-2": pool((2, 7, 8, 19), 3, 2, 2),
    "3-stride-2-unpadded": pool((1, 8, 9, 3), 3, 2, 2, padding=0),
    "3-unequal-strides": pool((2, 7, 8, 3), 3, 1, 2),
    "5-spp": pool((2, 6, 14, 8), 5, 1, 1),
    "9-spp": pool((1, 10, 7, 5), 9, 1, 1),
    "13-spp": pool((1, 8, 14, 3), 13, 1, 1),
    "one-pixel": pool((2, 1, 1, 7), 5, 1, 1),
    "global": (Shape(2, 5, 7, 37), Shape(2, 1, 1, 37), ops.Window(5, 7)),
    "down-the-rows": (Shape(6, 4, 1, 3), Shape(6, 1, 1, 3), ops.Window(4, 1)),
}


def _ramp(shape: Shape) -> np.ndarray:
    """Return values that rise towards the bottom right, so that the last taps win."""
    return np.arange(shape.size).reshape(shape) / shape.size


def max_pool(shapes: Pool, rig: Rig) -> ops.Op:
    x, y, window = shapes
    return ops.MaxPool(rig.input(rig.normal(x) - 3), rig.output(y), window)  # Zero padding would win here.


def max_pool_training(shapes: Pool, accumulate: bool, rig: Rig) -> list[ops.Op]:
    x, y, window = shapes
    values = np.round(rig.normal(x) - 2)  # Whole numbers, for many ties.
    values[..., 0] = _ramp(x)[..., 0]
    if window.width == 1:
        values[:, -1, :, 1:] = -np.inf  # As a pool across channels pads them.
    winners = rig.output(y)
    return [
        ops.MaxPool(rig.input(values), rig.output(y), window, winners),
        ops.MaxPoolGrad(rig.input(rig.normal(y)), winners, rig.output(x, accumulate), window, accumulate),
    ]


def avg_pool(shapes: Pool, accumulate: bool, rig: Rig) -> list[ops.Op]:
    x, y, window = shapes
    return [
        ops.AvgPool(rig.input(rig.normal(x)), rig.output(y), window),
        ops.AvgPoolGrad(rig.input(rig.normal(y)), rig.output(x, accumulate), window, accumulate),
    ]


def resample(small: Shape, stride: int, scale: float, accumulate: bool, rig: Rig) -> list[ops.Op]:
    large = small._replace(height=small.height * stride, width=small.width * stride)
    return [
        ops.Upsample(rig.input(rig.normal(small)), rig.output(large, accumulate), stride, scale, accumulate),
        ops.Downsample(
            rig.input(rig.normal(large)), rig.output(small, accumulate), stride, scale, accumulate
        ),
    ]


def cases() -> Iterator[Case]:
    for name, shapes in POOLS.items():
        for layout in LAYOUTS if name in ("2-stride-2", "5-spp", "global") else LAYOUTS[:1]:
            title = name if layout == "sliced" else f"{name}-{layout}"
            yield Case(f"max-pool-{title}", partial(max_pool, shapes), layout)
            for accumulate in (False, True):
                ending = title + flags(accumulate=accumulate)
                case = partial(Case, layout=layout, quick=ending == "3-stride-2")
                yield case(f"max-pool-and-grad-{ending}", partial(max_pool_training, shapes, accumulate))
                yield case(f"avg-pool-and-grad-{ending}", partial(avg_pool, shapes, accumulate))
    for (stride, scale), accumulate in product([(1, 2.0), (2, 1.0), (3, -0.5)], (False, True)):
        name = f"upsample-and-downsample-{stride}{flags(accumulate=accumulate)}"
        make_ops = partial(resample, Shape(2, 3, 4, 11), stride, scale, accumulate)
        yield Case(name, make_ops, quick=stride == 2 and not accumulate)
    for layout in LAYOUTS[1:]:
        yield Case(
            f"upsample-and-downsample-{layout}", partial(resample, Shape(2, 3, 2, 32), 2, 1.0, False), layout
        )
