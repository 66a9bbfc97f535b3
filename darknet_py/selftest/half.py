"""The cases in half precision: the ordinary ones with their tensors rounded to 16 bits, and some more."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

from darknet_py import ops
from darknet_py.ops import half
from darknet_py.ops.backend import Backend
from darknet_py.ops.narrowing import PackedWeights, narrowable, on_tensor_cores, retyped, with_statistics
from darknet_py.ops.strips import StripConv
from darknet_py.ops.tensor import DType, Shape, rounded, vector
from darknet_py.selftest import cases, convolution, elementwise, normalization, pooling, strips, update
from darknet_py.selftest.convolution import Epilogue, Geometry, geometry
from darknet_py.selftest.rig import LAYOUTS, Case, Rig, flags

# The wider tiles are picked only where there are enough pixels to keep a whole GPU busy.
WIDE = {
    "many-pixels-56-channels": geometry((1, 93, 93, 56), 56, 1),
    "many-pixels-120-channels": geometry((1, 93, 93, 8), 120, 3),
}
PAIRED = {"6x3-as-yolox-starts": geometry((2, 12, 7, 6), 24, (6, 3), (2, 1), padding=2)}
DEPTHWISE = {
    "depthwise-many-pixels": geometry((2, 13, 23, 40), 40, 3, groups=40),
    "depthwise-one-pixel": geometry((1, 1, 1, 8), 8, 3, groups=8),
    "depthwise-dilation-3-stride-2": geometry((2, 9, 8, 16), 16, (3, 2), 2, dilation=3, groups=16),
}
CHUNKED = Shape(
    2, 13, 23, 40
)  # More than one block of pixels, and a strip of channels with a part of another.
PACKED = {16: Shape(3, 3, 3, 21), 600: Shape(1, 1, 40, 16), 1250: Shape(2, 1, 9, 70)}  # By their starts.
RULE = half.ScaleRule(patience=5, lowest=0.25, highest=64)


def in_half(
    make_ops: Callable[[Rig], ops.Op | list[ops.Op]], dtype: DType, rig: Rig, tensor_cores: bool = True
) -> list[ops.Op]:
    made = make_ops(rig)
    steps = made if isinstance(made, list) else [made]
    dense = [op.weights for op in steps if isinstance(op, ops.Conv | ops.ConvGradInput) and op.groups == 1]
    packed = [PackedWeights.of(weights, [weights], dtype) for weights in dense]
    copies = {weights: pair for each in packed for weights, pair in each.copies.items()}
    narrow = narrowable(
        [replace(op, statistics=None) if isinstance(op, StripConv) else op for op in steps], copies
    )
    twins = {
        old: replace(old, dtype=dtype) for old in rig.contents if old in narrow and old.dtype == "float32"
    }
    to_round = {*twins, *(weights.buffer for weights in dense)}
    rig.contents = {
        twins.get(buffer, buffer): rounded(values, dtype) if buffer in to_round else values
        for buffer, values in rig.contents.items()
    }
    steps = [op.map_tensors(lambda tensor: retyped(tensor, twins)) for op in steps]
    if not tensor_cores:
        return steps
    steps = with_statistics(op for group in on_tensor_cores(steps, copies, dtype) for op in group)
    steps = [*(each.packing for each in packed), *steps]
    for y in (y for op in steps for y in op.writes() if y.buffer not in rig.contents):
        rig.contents[y.buffer] = np.full(y.buffer.size, np.nan if y.buffer.temporary else 0, np.float32)
    return steps


def with_batch_stats(shapes: Geometry, rig: Rig) -> list[ops.Op]:
    conv = convolution.forward(shapes, Epilogue(), rig)
    (y,) = conv.writes()
    return [conv, replace(normalization.batch_stats(vector(shapes.y.channels), rig), z=y)]  # type: ignore[call-arg]


def with_shortcut(layer: normalization.Layer, rig: Rig) -> ops.Op:
    op, residual = normalization.norm_act(layer, rig), rig.input(rig.normal(layer.shape))
    return half.NormActAdd(**vars(op), residual=residual)


def bias_gradient_alone(shape: Shape, rig: Rig) -> ops.Op:
    """Build the gradient of a layer with only a bias, as it is once the plan has dropped its copy."""
    dy, bias = rig.updated(rig.normal(shape)), rig.table(rig.normal(shape.channels))
    return ops.NormActGrad(dy, dy, dy, bias=bias, dbias=rig.output([shape.channels], True, packed=True))


def first_layer(rig: Rig) -> list[ops.Op]:
    """Build a first layer that pads the image's bytes directly, with values that 16 bits hold exactly."""
    shapes = convolution.GEOMETRIES["3x3-rgb"]
    image = rig.input(255 * rig.rng.integers(2, size=shapes.x), "uint8", packed=True)
    pixels, conv = rig.output(shapes.x, packed=True), convolution.forward(shapes, Epilogue(), rig)
    return [ops.LoadImage(image, pixels), replace(conv, x=pixels)]  # type: ignore[call-arg]


def scaled(rig: Rig) -> list[ops.Op]:
    shape, scale = Shape(2, 3, 5, 11), rig.table(np.array([0.5, 3]))
    copy, clamp = elementwise.copy(shape, rig, 0.7, accumulate=True), elementwise.clamp(shape, rig)
    return [
        half.ScaledCopy(**vars(copy), loss_scale=scale),
        half.ScaledClamp(**vars(clamp), loss_scale=scale),
    ]


def _packed(parameters: ops.Update, dtype: DType, rig: Rig) -> half.PackWeights:
    tensors = [parameters.parameters.window(start, shape) for start, shape in PACKED.items()]
    packing = PackedWeights.of(parameters.parameters, tensors, dtype).packing
    rig.contents[packing.packed.buffer] = np.zeros(packing.packed.buffer.size, np.float32)
    return packing


def half_update(
    dtype: DType,
    rig: Rig,
    state: tuple[float, int] | None,
    flaw: tuple[int, float] | None,
    adam: bool = False,
) -> ops.Op:
    """Build an update whose second packing waits. ``flaw`` is a gradient's index and its value."""
    (first, second, third), late = (shape.size for shape in PACKED.values()), update.ITERATION + 1
    segments = (
        ops.Segment(3, 13, step_limit=0.6),
        ops.Segment(16, first, rate=0.5, decay=0.05, adam=adam, weight_limit=0.8),
        ops.Segment(600, second, wait=late),
        ops.Segment(1250, third, decay=0.02, adam=adam),
        ops.Segment(2510, 300, rate=2),
    )
    op = update.update(segments, rig, size=2820)
    assert isinstance(op, ops.Update)
    if flaw:
        rig.contents[op.gradients.buffer][op.gradients.offset + flaw[0]] = flaw[1]
    packing, scale = _packed(op, dtype, rig), rig.updated(np.array(state), packed=True) if state else None
    return half.HalfUpdate(
        **vars(op), packed=packing.packed, packings=packing.packings, loss_scale=scale, rule=RULE
    )


def _updates(dtype: DType) -> Iterator[Case]:
    settings: dict[str, tuple] = {
        "sgd": (None, None),
        "adam": (None, None, True),
        "scaled": ((8, 2), None),
        "scaled-adam": ((8, 2), None, True),
        "scale-doubles": ((8, 4), None),
        "scale-at-its-highest": ((64, 4), None),
        "overflow-first": ((8, 4), (3, np.inf)),
        "overflow-last": ((8, 1), (2809, -np.inf), True),
        "overflow-while-waiting": ((8, 1), (700, np.nan)),
        "overflow-at-the-lowest-scale": ((0.25, 1), (20, np.nan)),
        "overflow-where-frozen": ((8, 1), (2, np.inf)),
    }
    for name, options in settings.items():
        make = partial(lambda options, rig: half_update(dtype, rig, *options), options)
        yield Case(f"update-and-pack-{name}", make, quick=name == "scaled")


def _chunked() -> Iterator[Case]:
    """Yield cases whose tensors are in chunks, of which the ordinary cases have too few."""
    case = partial(Case, layout="aligned")
    for name, shapes in (convolution.GEOMETRIES | WIDE | PAIRED | DEPTHWISE).items():
        if shapes.groups == 1 or (shapes.weights.width == 1 and not shapes.groups % half.CHUNK):
            own = partial(case, heavy=shapes.heavy, quick=name in ("3x3-stride-2", "depthwise-5x5-stride-2"))
            yield own(f"conv-{name}-and-batch-stats", partial(with_batch_stats, shapes))
            yield own(f"conv-grad-input-{name}-chunked", partial(convolution.input_gradient, shapes, True))
            yield own(f"conv-grad-weights-{name}-chunked", partial(convolution.weight_gradient, shapes))
    for filters, layout in product((56, 120), LAYOUTS[:2]):  # The wider tiles, as detection has them.
        fused = partial(convolution.forward, geometry((1, 93, 93, 8), filters, 1), convolution.EPILOGUES[1])
        yield Case(f"conv-many-pixels-{filters}-filters-{layout}", fused, layout, heavy=True)
    for activation in ("linear", "leaky", "relu", "relie", "mish", "swish", "logistic", "tanh"):
        fused = partial(
            convolution.forward, convolution.GEOMETRIES["1x1"], Epilogue(activation, True, True, True)
        )
        yield case(f"conv-1x1-{activation}-chunked", fused)
        if activation in ("leaky", "swish", "tanh"):
            epilogue = Epilogue(activation, True, activation == "leaky", activation != "swish")
            fused = partial(convolution.forward, DEPTHWISE["depthwise-many-pixels"], epilogue)
            yield case(f"conv-depthwise-{activation}-chunked", fused)
            layer = normalization.Layer(activation, CHUNKED)
            yield case(
                f"norm-act-add-{activation}-chunked",
                partial(with_shortcut, layer),
                quick=activation == "swish",
            )
        for norm in False, True:
            layer = normalization.Layer(activation, CHUNKED, norm=norm, extreme=not norm, in_place=norm)
            ending, quick = f"{activation}-chunked{flags(norm=norm)}", activation == "mish" and norm
            yield case(f"norm-act-{ending}", partial(normalization.norm_act, layer), quick=quick)
            yield case(f"norm-act-grad-{ending}", partial(normalization.norm_act_grad, layer), quick=quick)
    for (name, (x, y, window)), accumulate in product(pooling.POOLS.items(), (False, True)):
        pool = x._replace(channels=16), y._replace(channels=16), window
        make = partial(pooling.max_pool_training, pool, accumulate)
        quick = name == "3-stride-2" and accumulate
        yield case(f"max-pool-and-grad-{name}-chunked{flags(accumulate=accumulate)}", make, quick=quick)
    for stride, accumulate in product((2, 3), (False, True)):
        make = partial(pooling.resample, Shape(2, 3, 5, 24), stride, -0.7 if accumulate else 1.0, accumulate)
        yield case(f"upsample-and-downsample-{stride}-chunked{flags(accumulate=accumulate)}", make)
    for name, shape in ("chunked", CHUNKED), ("not-chunked", Shape(2, 7, 9, 85)):
        yield case(f"bias-grad-alone-{name}", partial(bias_gradient_alone, shape))
    layer = normalization.Layer("swish", CHUNKED, norm=False, in_place=True)
    yield case("norm-act-grad-in-place-chunked", partial(normalization.norm_act_grad, layer))
    layer = layer._replace(bias=False)
    yield case("norm-act-grad-with-no-bias-chunked", partial(normalization.norm_act_grad, layer))
    yield case("add-chunked", partial(elementwise.add, CHUNKED), quick=True)
    yield case("conv-first-layer", first_layer)
    yield case("scaled-copy-and-clamp", scaled, quick=True)


@cache
def half_cases(dtype: DType) -> dict[str, Case]:
    ordinary = (case for case in cases.CASES.values() if not case.name.startswith("update"))
    narrowed = [replace(c, make_ops=partial(in_half, c.make_ops, dtype)) for c in (*ordinary, *_chunked())]
    return {case.name: case for case in (*narrowed, *_updates(dtype))}


@cache
def cpu_cases(dtype: DType | None) -> dict[str, Case]:
    every = cases.CASES | {case.name: case for case in strips.cases()}
    if dtype is None:
        return every
    return {
        name: replace(c, make_ops=partial(in_half, c.make_ops, dtype, tensor_cores=False))
        for name, c in every.items()
    }


def cases_for(backend: Backend) -> dict[str, Case]:
    if backend.in_strips:
        return cpu_cases(backend.half)
    return half_cases(backend.half) if backend.half else cases.CASES
