"""Cases for the CPU's merged ops, and for shapes that take several strips."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from darknet_py import ops
from darknet_py.ops.strips import Activate, Bottleneck, Stage, StripConv, StripConvGrads, StripConvGradWeights
from darknet_py.ops.tensor import Shape, vector
from darknet_py.selftest import convolution, normalization
from darknet_py.selftest.convolution import Epilogue, Geometry, geometry
from darknet_py.selftest.rig import Case, Layout, Rig, flags

GEOMETRIES = {
    "depthwise-8-channels": geometry((3, 21, 12, 8), 8, 3, groups=8),
    "depthwise-4-channels-odd-width": geometry((1, 19, 7, 4), 4, 3, groups=4),
    "depthwise-many-strips": geometry((20, 33, 40, 72), 72, 3, groups=72),
    "depthwise-stride-2-even-map": geometry((2, 22, 10, 24), 24, 3, 2, groups=24),
    "depthwise-stride-3-unpadded": geometry((1, 21, 11, 8), 8, 2, 3, padding=0, groups=8),
    "depthwise-stride-2-odd-map": geometry((2, 21, 9, 40), 40, 5, 2, groups=40),
    "depthwise-stride-2-one-pixel": geometry((3, 1, 1, 8), 8, 3, 2, groups=8),
    "depthwise-overpadded": geometry((1, 9, 4, 8), 8, 3, padding=4, groups=8),
    "depthwise-5x5-one-row": geometry((2, 1, 10, 136), 136, 5, groups=136),
    "pointwise-narrowing": geometry((20, 9, 10, 96), 4, 1),
    "pointwise-widening": geometry((2, 40, 33, 4), 48, 1),
    "first-layer": geometry((2, 38, 30, 3), 8, 3, 2),
    "first-layer-6x6": geometry((2, 54, 38, 3), 16, 6, 2, padding=2),
    "first-layer-6x6-odd-map": geometry((1, 13, 9, 3), 72, 6, 2, padding=2),
    "first-layer-one-row": geometry((1, 9, 14, 2), 20, (1, 3), (1, 2)),
}
OTHERS = {
    "1x1-many-channels-and-pixels": geometry((2, 30, 41, 70), 50, 1),
    "depthwise-9x9": geometry((1, 6, 7, 8), 8, 9, groups=8),
}


def _activate(rig: Rig, channels: int, activation: str = "leaky") -> Activate:
    return Activate(rig.table(rig.normal(channels)), normalization.rolling_norm(rig, channels), activation)


def _stage(rig: Rig, shape: Shape, activation: str = "leaky") -> Stage:
    return Stage(rig.table(rig.normal(shape, shape.pixels**-0.5)), _activate(rig, shape.channels, activation))


def bottleneck(shapes: Geometry, before: int, after: int, rig: Rig) -> ops.Op:
    """Build a bottleneck with ``before`` and ``after`` channels outside it. 0 leaves that layer out."""
    wide, y = shapes.x.channels, shapes.y._replace(channels=after or shapes.y.channels)
    return Bottleneck(
        rig.input(rig.normal(shapes.x._replace(channels=before or wide))),
        rig.output(y),
        _stage(rig, Shape(1, 1, before, wide)) if before else None,
        _stage(rig, shapes.weights),
        _stage(rig, Shape(1, 1, wide, after), "linear") if after else None,
        shapes.window,
        rig.input(rig.normal(y)) if before else None,
    )


def between_batch_norms(shapes: Geometry, activation: str, rig: Rig) -> list[ops.Op]:
    conv, gradient = convolution.forward(shapes, Epilogue(), rig), convolution.weight_gradient(shapes, rig)
    statistics = normalization.batch_stats(vector(shapes.y.channels), rig)
    prologue = _activate(rig, shapes.x.channels, activation)
    assert isinstance(statistics, ops.BatchStats)
    return [
        StripConv(**vars(conv), prologue=prologue, statistics=replace(statistics, z=conv.writes()[0])),
        StripConvGradWeights(**vars(gradient), prologue=prologue),
    ]


def whole_backward(shapes: Geometry, activation: str, accumulate: bool, rig: Rig) -> ops.Op:
    first = normalization.norm_act_grad(normalization.Layer(activation, shapes.y), rig)
    second = convolution.weight_gradient(shapes, rig)
    third = convolution.input_gradient(shapes, accumulate, rig)
    prologue = None if accumulate else _activate(rig, shapes.x.channels, activation)
    return replace(StripConvGrads.of(first, second, third), prologue=prologue)  # type: ignore[arg-type]


def sharing_sums(shapes: Geometry, activation: str, accumulate: bool, rig: Rig) -> ops.Op:
    """Build a backward pass that is given its sums, and hands on those of its prologue."""
    op = whole_backward(shapes, activation, accumulate, rig)
    assert isinstance(op, StripConvGrads)
    # Its input keeps away from the activation's kinks, where the slope could be either side's.
    below = normalization.norm_act(normalization.Layer(activation, shapes.x), rig)
    assert isinstance(below, ops.NormAct)
    return replace(
        op,
        x=below.z,
        prologue=Activate.of(below),
        dy_sums=rig.table(rig.normal((2, shapes.y.channels), shapes.y.pixels**0.5)),
        dx_sums=rig.output((2, shapes.x.channels), packed=True),
    )


def last_backward(shapes: Geometry, activation: str, rig: Rig) -> ops.Op:
    first = normalization.norm_act_grad(normalization.Layer(activation, shapes.y), rig)
    return StripConvGrads.of(first, convolution.weight_gradient(shapes, rig), None)  # type: ignore[arg-type]


def cases() -> Iterator[Case]:
    layouts: tuple[Layout, ...] = "sliced", "contiguous"
    for (name, shapes), layout in product((GEOMETRIES | OTHERS).items(), layouts):
        case, title = partial(Case, layout=layout), name + flags(contiguous=layout == "contiguous")
        yield case(f"conv-{title}", partial(convolution.forward, shapes, convolution.EPILOGUES[1]))
        yield case(
            f"conv-grad-input-{title}", partial(convolution.input_gradient, shapes, layout == "sliced")
        )
        if name.startswith("first"):
            fused = Epilogue("leaky", bias=True, norm=True)
            yield case(f"conv-{title}-without-residual", partial(convolution.forward, shapes, fused))
        yield case(f"conv-grad-weights-{title}", partial(convolution.weight_gradient, shapes))
        if name in GEOMETRIES:
            quick, activation = title == "depthwise-8-channels", "mish" if "many" in name else "leaky"
            yield case(
                f"conv-between-batch-norms-{title}",
                partial(between_batch_norms, shapes, activation),
                quick=quick,
            )
            yield case(f"conv-grads-{title}-without-dx", partial(last_backward, shapes, activation))
            for accumulate in () if name.startswith("first") else (False, True):
                backward = partial(whole_backward, shapes, activation, accumulate)
                yield case(
                    f"conv-grads-{title}{flags(accumulate=accumulate)}", backward, quick=quick and accumulate
                )
                sharing = partial(sharing_sums, shapes, activation, accumulate)
                yield case(
                    f"conv-grads-{title}-sharing-sums{flags(accumulate=accumulate)}", sharing, rerun=quick
                )
            for before, after in ((4, 8), (24, 0), (0, 40)) if shapes.groups > 1 else ():
                make, own = partial(bottleneck, shapes, before, after), quick and before == 4
                yield case(
                    f"bottleneck-{before}-{title}-{after}", make, quick=own, constant_weights=True, rerun=own
                )
