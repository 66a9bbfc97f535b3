"""The ONNX form of each op that detection uses."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, get_type_hints

import numpy as np

from darknet_py import ops
from darknet_py.conversion.activations import ACTIVATIONS, precise_logistic
from darknet_py.conversion.graph import Graph, Operand
from darknet_py.conversion.values import TO_NCHW, TO_NHWC, Values
from darknet_py.layers.convolutional import FILTERS_FIRST, LARGEST_FLOAT
from darknet_py.ops.normalization import EPSILON
from darknet_py.ops.tensor import Shape

Form = Callable[[Any, Graph, Values], None]
FORMS: dict[type[ops.Op], Form] = {}


def form(function: Form) -> Form:
    """Register a function as the ONNX form of the class that its ``op`` argument is annotated with."""
    FORMS[get_type_hints(function)["op"]] = function
    return function


@form
def conv(op: ops.Conv, graph: Graph, values: Values) -> None:
    factor, shift = _folded(op, values)
    weights = values.constant(op.weights).transpose(FILTERS_FIRST) * factor[:, None, None, None]
    dilations = (op.window.dilation,) * 2
    y = _slid(graph, "Conv", op, values[op.x], weights, shift, group=op.groups, dilations=dilations)
    y = ACTIVATIONS[op.activation](graph, y)
    values.store(op.y, graph.node("Add", y, values[op.residual]) if op.residual else y)


@form
def norm_act(op: ops.NormAct, graph: Graph, values: Values) -> None:
    factor, shift = map(_per_channel, _folded(op, values))
    values.store(op.y, ACTIVATIONS[op.activation](graph, graph.scaled(values[op.z], factor, shift)))


@form
def normalize_channels(op: ops.NormalizeChannels, graph: Graph, values: Values) -> None:
    x = values[op.x]
    if op.rule in ("exp_below_max", "softmax"):
        x = graph.node("Sub", x, graph.node("ReduceMax", x, axes=(1,), keepdims=1))
    terms = graph.node("Relu" if op.rule == "relu" else "Exp", x)
    total = graph.node("ReduceSum", terms, axes=(1,), keepdims=1)
    values.store(op.y, graph.node("Div", terms, graph.scaled(total, shift=1e-4 * (op.rule != "softmax"))))


@form
def max_pool(op: ops.MaxPool, graph: Graph, values: Values) -> None:
    values.store(op.y, _slid(graph, "MaxPool", op, values[op.x]))


@form
def avg_pool(op: ops.AvgPool, graph: Graph, values: Values) -> None:
    if op.window == ops.Window(op.x.shape.height, op.x.shape.width) and op.y.shape.pixels == 1:
        values.store(op.y, graph.node("GlobalAveragePool", values[op.x]))
    else:
        values.store(op.y, _slid(graph, "AveragePool", op, values[op.x], count_include_pad=0))


@form
def upsample(op: ops.Upsample, graph: Graph, values: Values) -> None:
    values.store(op.y, _repeated(graph, graph.scaled(values[op.x], op.scale), op.stride), op.accumulate)


@form
def downsample(op: ops.Downsample, graph: Graph, values: Values) -> None:
    block = (op.stride, op.stride)
    mean = graph.node("AveragePool", values[op.x], kernel_shape=block, strides=block)
    values.store(op.y, graph.scaled(mean, op.scale * op.stride**2), op.accumulate)


@form
def fill(op: ops.Fill, graph: Graph, values: Values) -> None:
    values.fill(op.y, max(op.value, -LARGEST_FLOAT))


@form
def copy(op: ops.Copy, graph: Graph, values: Values) -> None:
    values.store(op.y, graph.scaled(values[op.x], op.scale), op.accumulate)


@form
def add(op: ops.Add, graph: Graph, values: Values) -> None:
    values.store(op.y, graph.node("Add", values[op.a], values[op.b]))


@form
def multiply(op: ops.Multiply, graph: Graph, values: Values) -> None:
    b: Operand = values[op.b] if op.b in values else values.constant(op.b).transpose(TO_NCHW)
    values.store(op.y, graph.node("Mul", values[op.a], b), op.accumulate)


@form
def clamp(op: ops.Clamp, graph: Graph, values: Values) -> None:
    x = values[op.x]
    # OpenCV 4 has no IsNaN or IsInf, and OpenCV 5's convolution turns both into the largest float.
    finite = graph.node("Less", graph.node("Abs", x), LARGEST_FLOAT)
    values.store(op.y, graph.node("Where", finite, graph.node("Clip", x, -op.limit, op.limit), 0.0))


@form
def shortcut_weights(op: ops.ShortcutWeights, graph: Graph, values: Values) -> None:
    values.backend.compile([op]).run()  # It reads only parameters, so its result is a constant.


@form
def decode(op: ops.Decode, graph: Graph, values: Values) -> None:
    x, (squashed, factor, shift) = values[op.x], map(_per_channel, values.constant(op.table)[0, 0])
    y = graph.scaled(x, factor * (1 - squashed), shift)
    if squashed.any():
        y = graph.node("Add", y, graph.scaled(precise_logistic(graph, x), factor * squashed))
    values.store(op.y, y)


@form
def permute(op: ops.Permute, graph: Graph, values: Values) -> None:
    moved = _shuffled if op.x.shape.size == op.y.shape.size else _sampled
    values.store(op.y, moved(op, graph, values[op.x]), op.accumulate)


def _shuffled(op: ops.Permute, graph: Graph, x: str) -> str:
    """Build a reorg that moves every element, which in memory's order is a transposition."""
    assert op.x.contiguous and op.y.contiguous and math.prod(op.sizes) == op.x.shape.size
    before, after = (
        sorted(
            (axis for axis in range(1, len(steps)) if op.sizes[axis] > 1), key=steps.__getitem__, reverse=True
        )
        for steps in (op.x_steps, op.y_steps)
    )
    sizes = list(op.sizes)
    for axis, following in list(pairwise(before))[::-1]:  # Axes that stay neighbours are one: NCNN has few.
        if (axis, following) in pairwise(after):
            sizes[axis] *= sizes[following]
            before.remove(following)
            after.remove(following)
    before, after = [0, *before], [0, *after]
    x = graph.transposed(x, TO_NHWC)
    if (split := tuple(sizes[axis] for axis in before)) != op.x.shape:
        x = graph.reshaped(x, split)
    y = graph.transposed(x, [before.index(axis) for axis in after])
    if tuple(sizes[axis] for axis in after) != op.y.shape:
        y = graph.reshaped(y, op.y.shape)
    return graph.transposed(y, TO_NCHW)


def _sampled(op: ops.Permute, graph: Graph, x: str) -> str:
    """Build a shortcut between sizes, in which the larger map takes part at every n-th pixel."""
    assert op.accumulate and op.sizes == min(op.x.shape, op.y.shape)
    if op.sizes == op.y.shape:
        every = op.x_steps[2] // op.x.pitch
        y = graph.node("MaxPool", x, kernel_shape=(1, 1), strides=(every, every))
        return _cropped(graph, y, [math.ceil(side / every) for side in op.x.shape[1:3]], op.y.shape)
    every = op.y_steps[2] // op.y.pitch
    reached = np.zeros((1, 1, every * op.x.shape.height, every * op.x.shape.width))
    reached[..., ::every, ::every] = 1
    rest = op.y.shape.height - reached.shape[2], op.y.shape.width - reached.shape[3]
    return graph.padded(graph.scaled(_repeated(graph, x, every), reached), (0, 0, 0, 0), (0, 0, *rest))


def _repeated(graph: Graph, x: str, times: int) -> str:
    if times == 1:
        return x
    no_region, scales = np.zeros(0), np.array([1.0, 1.0, times, times])
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.node("Resize", x, no_region, scales, mode="nearest", **rounding)


def _slid(
    graph: Graph, kind: str, op: ops.Conv | ops.MaxPool | ops.AvgPool, *operands: Operand, **attributes: Any
) -> str:
    """Build a sliding-window node. The op gives the top and left padding; its output implies the rest."""
    window, ends, sides = op.window, [], []
    sizes, strides, starts = window[:2], window[2:4], window[4:6]
    for size, stride, start, x, y in zip(
        sizes, strides, starts, op.x.shape[1:3], op.y.shape[1:3], strict=True
    ):
        spare = x + start - (size - 1) * window.dilation - 1
        even = (spare + start) // stride + 1 == y
        ends.append(start if even else max((y - 1) * stride - spare, 0))
        sides.append((spare + ends[-1]) // stride + 1)
    slid = graph.node(
        kind, *operands, kernel_shape=sizes, strides=strides, pads=(*starts, *ends), **attributes
    )
    return _cropped(graph, slid, sides, op.y.shape)


def _cropped(graph: Graph, x: str, sides: list[int], shape: Shape) -> str:
    for axis, side, wanted in zip((2, 3), sides, shape[1:3], strict=True):
        if side > wanted:
            x = graph.sliced(x, axis, 0, wanted)
    return x


def _folded(op: ops.Conv | ops.NormAct, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Fold batch norm and the bias into a factor and a shift for each channel."""
    factor = np.ones(op.y.shape.channels)
    shift = values.constant(op.bias).ravel() if op.bias else np.zeros_like(factor)
    if op.norm:
        scale, mean, variance = (values.constant(tensor).ravel() for _, tensor in op.norm.tensors())
        with np.errstate(all="ignore"):  # Loading has warned of a negative variance.
            factor = scale / np.sqrt(variance + EPSILON)
            shift = shift - mean * factor
    return factor, shift


def _per_channel(vector: np.ndarray) -> np.ndarray:
    return vector.reshape(1, -1, 1, 1)
