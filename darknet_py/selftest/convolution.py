"""Cases for the convolution and its two gradients."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from darknet_py import ops
from darknet_py.ops.tensor import Shape
from darknet_py.selftest.normalization import rolling_norm
from darknet_py.selftest.rig import LAYOUTS, Case, Rig, flags

HEAVY_PRODUCTS = 2_000_000


class Geometry(NamedTuple):
    x: Shape
    weights: Shape
    y: Shape
    window: ops.Window
    groups: int

    @property
    def heavy(self) -> bool:
        return self.y.pixels * self.weights.size > HEAVY_PRODUCTS


def geometry(
    x: tuple[int, int, int, int],
    filters: int,
    size: int | tuple[int, int],
    stride: int | tuple[int, int] = 1,
    padding: int | None = None,
    dilation: int = 1,
    groups: int = 1,
) -> Geometry:
    """Describe a convolution. Pairs are (down, across), and the padding defaults to Darknet's ``pad=1``."""
    sizes, strides = (value if isinstance(value, tuple) else (value, value) for value in (size, stride))
    top, left = (side // 2 * dilation if padding is None else padding for side in sizes)
    height = (x[1] + 2 * top - (sizes[0] - 1) * dilation - 1) // strides[0] + 1
    width = (x[2] + 2 * left - (sizes[1] - 1) * dilation - 1) // strides[1] + 1
    window = ops.Window(*sizes, *strides, top, left, dilation)
    weights, y = Shape(*sizes, x[3] // groups, filters), Shape(x[0], height, width, filters)
    return Geometry(Shape(*x), weights, y, window, groups)


GEOMETRIES = {
    "3x3": geometry((2, 5, 7, 6), 10, 3),
    "3x3-unpadded": geometry((1, 6, 7, 8), 8, 3, padding=0),
    "3x3-overpadded": geometry((1, 3, 4, 4), 8, 3, padding=3),
    "3x3-stride-2": geometry((2, 13, 9, 16), 32, 3, 2),
    "3x3-stride-2-even-map": geometry((1, 8, 6, 16), 24, 3, 2),
    "3x3-stride-3": geometry((2, 8, 10, 5), 7, 3, 3),
    "3x3-stride-2-down": geometry((2, 7, 6, 4), 9, 3, (2, 1)),
    "3x3-stride-3-across": geometry((2, 5, 11, 4), 9, 3, (1, 3)),
    "3x3-one-pixel": geometry((1, 1, 1, 32), 32, 3),
    "3x3-one-column": geometry((3, 5, 1, 8), 8, 3),
    "3x3-one-filter": geometry((2, 5, 6, 7), 1, 3),
    "3x3-one-channel": geometry((2, 5, 6, 1), 8, 3),
    "3x3-rgb": geometry((2, 9, 11, 3), 16, 3),
    "3x3-rgb-stride-2": geometry((2, 12, 15, 3), 8, 3, 2),
    "3x3-32-channels": geometry((1, 13, 13, 32), 32, 3),
    "3x3-48-channels-batch": geometry((3, 5, 6, 48), 40, 3),
    "3x3-64-channels": geometry((1, 9, 22, 64), 72, 3),
    "3x3-64-channels-unpadded": geometry((1, 10, 11, 64), 32, 3, padding=0),
    "3x3-144-channels": geometry((2, 13, 13, 144), 136, 3),
    "1x1": geometry((2, 5, 7, 32), 24, 1),
    "1x1-255-filters": geometry((1, 3, 5, 40), 255, 1),
    "1x1-255-channels": geometry((1, 3, 5, 255), 8, 1),
    "1x1-64-filters": geometry((1, 8, 16, 8), 64, 1),
    "1x1-120-filters-of-128-channels": geometry((1, 8, 16, 128), 120, 1),
    "1x1-many-pixels": geometry((3, 19, 21, 4), 8, 1),
    "1x1-one-pixel": geometry((1, 1, 1, 70), 11, 1),
    "1x1-stride-2": geometry((2, 7, 6, 8), 12, 1, 2),
    "1x1-stride-2-down": geometry((1, 6, 5, 8), 8, 1, (2, 1)),
    "1x1-padded": geometry((2, 3, 4, 5), 8, 1, padding=1),
    "2x2": geometry((2, 5, 6, 4), 8, 2),
    "2x2-stride-2-unpadded": geometry((2, 7, 5, 4), 8, 2, 2, padding=0),
    "4x4-stride-2": geometry((1, 8, 9, 3), 6, 4, 2, padding=1),
    "5x5": geometry((1, 7, 4, 6), 8, 5),
    "7x7-rgb-stride-2": geometry((1, 11, 12, 3), 8, 7, 2),
    "whole-map": geometry((3, 4, 5, 6), 10, (4, 5), padding=0),
    "dilation-2": geometry((1, 6, 7, 32), 32, 3, dilation=2),
    "dilation-3-stride-2": geometry((2, 9, 8, 4), 6, 3, 2, dilation=3),
    "groups-2": geometry((1, 5, 6, 64), 64, 3, groups=2),
    "groups-3-stride-2": geometry((2, 7, 6, 9), 15, 3, 2, groups=3),
    "groups-4-1x1": geometry((2, 3, 5, 16), 8, 1, groups=4),
    "groups-of-one-filter": geometry((2, 4, 5, 12), 6, 3, groups=6),
    "depthwise-3x3": geometry((2, 6, 7, 24), 24, 3, groups=24),
    "depthwise-3x3-5-channels": geometry((2, 5, 9, 5), 5, 3, groups=5),
    "depthwise-3x3-stride-2": geometry((1, 7, 8, 136), 136, 3, 2, groups=136),
    "depthwise-5x5": geometry((1, 6, 4, 136), 136, 5, groups=136),
    "depthwise-5x5-stride-2": geometry((2, 9, 10, 24), 24, 5, 2, groups=24),
    "depthwise-2x2-stride-2-across": geometry((2, 5, 7, 8), 8, 2, (1, 2), padding=0, groups=8),
    "depthwise-dilation-2": geometry((1, 6, 7, 8), 8, 3, dilation=2, groups=8),
    "depthwise-multiplier": geometry((2, 5, 6, 5), 15, 3, groups=5),
}
# One for each kind of kernel that a back end is likely to have. They get every layout and epilogue.
TYPICAL = ("3x3", "3x3-stride-2", "3x3-rgb", "3x3-32-channels", "1x1", "groups-3-stride-2", "depthwise-3x3")


class Epilogue(NamedTuple):
    """What follows a convolution's sums."""

    activation: str = "linear"
    bias: bool = False
    norm: bool = False
    residual: bool = False


EPILOGUES = (
    Epilogue("linear", bias=True),
    Epilogue("leaky", bias=True, norm=True),
    Epilogue("mish", bias=True, norm=True, residual=True),
)
RARE_EPILOGUES = (
    Epilogue("logistic", bias=True),
    Epilogue("leaky"),
    Epilogue("linear", norm=True),
    Epilogue("linear", residual=True),
)


def forward(shapes: Geometry, epilogue: Epilogue, rig: Rig) -> ops.Op:
    filters = shapes.y.channels
    return ops.Conv(
        rig.input(rig.normal(shapes.x)),
        rig.table(rig.normal(shapes.weights, shapes.weights.pixels**-0.5)),
        rig.output(shapes.y),
        shapes.window,
        shapes.groups,
        bias=rig.table(rig.normal(filters)) if epilogue.bias else None,
        norm=rolling_norm(rig, filters) if epilogue.norm else None,
        activation=epilogue.activation,
        residual=rig.input(rig.normal(shapes.y)) if epilogue.residual else None,
    )


def input_gradient(shapes: Geometry, accumulate: bool, rig: Rig) -> ops.Op:
    dy = rig.input(rig.normal(shapes.y))
    weights = rig.table(rig.normal(shapes.weights, shapes.weights.pixels**-0.5))
    dx = rig.output(shapes.x, accumulate)
    return ops.ConvGradInput(dy, weights, dx, shapes.window, shapes.groups, accumulate)


def weight_gradient(shapes: Geometry, rig: Rig) -> ops.Op:
    x, dy = rig.input(rig.normal(shapes.x)), rig.input(rig.normal(shapes.y, shapes.y.pixels**-0.5))
    dweights = rig.output(shapes.weights, accumulate=True, packed=True)
    return ops.ConvGradWeights(x, dy, dweights, shapes.window, shapes.groups)


def within_one_buffer(rig: Rig) -> ops.Op:
    """Build a convolution that reads some channels of a tensor and writes others, as after a route."""
    shapes = geometry((2, 4, 5, 8), 8, 3)
    joined = rig.updated(rig.normal(shapes.x._replace(channels=16)))
    weights = rig.table(rig.normal(shapes.weights))
    return ops.Conv(joined.channels(8, 8), weights, joined.channels(0, 8), shapes.window)


def _plain_cases(name: str, shapes: Geometry) -> Iterator[Case]:
    for layout in LAYOUTS if name in TYPICAL else LAYOUTS[:1]:
        title = name if layout == "sliced" else f"{name}-{layout}"
        rerun = name in TYPICAL and layout == "sliced"
        case, quick = partial(Case, layout=layout, heavy=shapes.heavy, rerun=rerun), title == "3x3"
        yield case(f"conv-{title}", partial(forward, shapes, Epilogue()), quick=quick)
        yield case(f"conv-grad-input-{title}", partial(input_gradient, shapes, False), quick=quick)
        yield case(f"conv-grad-input-{title}-accumulate", partial(input_gradient, shapes, True))
        yield case(f"conv-grad-weights-{title}", partial(weight_gradient, shapes), quick=quick)


def _fused_cases(name: str, shapes: Geometry) -> Iterator[Case]:
    if name in TYPICAL:
        epilogues = EPILOGUES + (RARE_EPILOGUES if name in ("3x3", "1x1") else ())
        choices = [(epilogue, constant) for epilogue in epilogues for constant in (False, True)]
    else:
        choices = [(EPILOGUES[1], True)]
    for epilogue, constant in choices:
        parts = flags(bias=epilogue.bias, norm=epilogue.norm, residual=epilogue.residual, constant=constant)
        yield Case(
            f"conv-{name}-{epilogue.activation}{parts}",
            partial(forward, shapes, epilogue),
            layout="aligned" if constant else "sliced",
            heavy=shapes.heavy,
            constant_weights=constant,
            rerun=name in TYPICAL and epilogue == EPILOGUES[1],
        )


def cases() -> Iterator[Case]:
    for name, shapes in GEOMETRIES.items():
        yield from _plain_cases(name, shapes)
        yield from _fused_cases(name, shapes)
    yield Case("conv-within-one-buffer", within_one_buffer)
