"""The Darknet form of each ONNX operation on feature maps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from darknet_py.conversion.importing.evaluator import LEFT_OUT, enlargement
from darknet_py.conversion.importing.maps import Convolution, Map, convolution
from darknet_py.conversion.importing.operations import Misfit, attribute
from darknet_py.conversion.importing.stem import without_focus

_LARGEST_WINDOW = 31  # YOLOX's is 13.
_ACTIVATIONS = {"Sigmoid": "logistic", "Relu": "relu", "Mish": "mish"}
# The ways to place and round a coordinate under which the nearest pixel is the one that Darknet repeats.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (placing, rounding)
    for placing in ("half_pixel", "pytorch_half_pixel")
    for rounding in ("round_prefer_floor", "round_prefer_ceil")
}


def layer_of(node: NodeProto, inputs: Sequence[Map | np.ndarray]) -> Map:
    """Return the layer that gives a node's output. A change to a convolution's output makes a new one."""
    maps = [each for each in inputs if isinstance(each, Map)]
    constants = [each for each in inputs if isinstance(each, np.ndarray)]
    match node.op_type, maps:
        case "Concat", _ if not constants:
            return _route(node, maps)
        case "Add", [x, y] if x.shape == y.shape:
            return Map("shortcut", (x, y), x.shape, {"activation": "linear"})
        case "Mul", [x, y]:
            return _swish(x, y)
        case "Add" | "Mul", [x] if constants[0].shape[-3:] in ((), (1,), (x.shape[0], 1, 1)):
            values = constants[0].ravel()
            return _linear(x).rescaled(1, values) if node.op_type == "Add" else _linear(x).rescaled(values, 0)
        case _, [x] if x is inputs[0]:
            return _of_one_map(node, x, constants)
    raise Misfit("joins its inputs in a way that YOLOX does not")


def first_conv(
    node: NodeProto,
    moved: np.ndarray,
    shape: tuple[int, ...],
    weights: np.ndarray,
    bias: np.ndarray = LEFT_OUT,
) -> Convolution:
    """Make the convolution that reads the image, which the graph has rearranged as ``moved`` shows."""
    if attribute(node, "group", 1) != 1:
        raise Misfit("reads the image in groups")
    _, channels, height, width = moved.shape
    layer = _conv(node, Map("image", (), (channels, height, width)), weights, bias)
    _, stride, padding = _window(node, weights.shape[2:])
    weights, step = without_focus(weights, moved, shape)
    return convolution((), layer.shape[1:], weights, layer.bias, stride * step, padding * step)


def _of_one_map(node: NodeProto, x: Map, constants: list[np.ndarray]) -> Map:
    match node.op_type:
        case "Conv":
            return _conv(node, x, *constants)
        case "BatchNormalization" if not attribute(node, "training_mode"):
            scale, bias, mean, variance = constants
            with np.errstate(all="ignore"):
                factor = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
                return _linear(x).rescaled(factor, bias - mean * factor)
        case "MaxPool":
            return _max_pool(node, x)
        case "Resize" | "Upsample":
            return _upsample(node, x, constants)
        case "LeakyRelu":
            if not math.isclose(slope := attribute(node, "alpha", 0.01), 0.1, rel_tol=1e-3):
                raise Misfit(f"has a slope of {slope:g}, where YOLOX's and Darknet's is 0.1")
            return replace(_linear(x), activation="leaky")
        case "Swish" if attribute(node, "alpha", 1) == 1:
            return replace(_linear(x), activation="swish")
        case name if name in _ACTIVATIONS:
            return replace(_linear(x), activation=_ACTIVATIONS[name])
    raise Misfit("is not one that YOLOX applies to a feature map")


def _linear(x: Map) -> Convolution:
    if not (isinstance(x, Convolution) and x.activation == "linear"):
        raise Misfit("does not come straight after a convolution")
    return x


def _swish(*pair: Map) -> Convolution:
    both = {x.activation: x for x in pair if isinstance(x, Convolution)}
    if set(both) != {"linear", "logistic"} or both["linear"].weights is not both["logistic"].weights:
        raise Misfit("multiplies two maps, which YOLOX does only for a convolution and its own sigmoid")
    return replace(both["linear"], activation="swish")


def _route(node: NodeProto, parts: list[Map]) -> Map:
    if attribute(node, "axis") not in (1, -3) or len({part.shape[1:] for part in parts}) > 1:
        raise Misfit("joins maps by something other than their channels")
    return Map("route", tuple(parts), (sum(part.shape[0] for part in parts), *parts[0].shape[1:]))


def _window(node: NodeProto, sides: Sequence[int]) -> tuple[int, int, int]:
    """Return the size, the stride and the padding, each of which must be the same in every direction."""
    strides, pads = attribute(node, "strides", [1]), attribute(node, "pads", [0])
    if len(sides) != 2 or any(len(set(each)) != 1 for each in (sides, strides, pads)):
        raise Misfit("has a window, a stride or a padding that is not the same in every direction")
    if attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID") or attribute(node, "ceil_mode"):
        raise Misfit("has auto_pad or ceil_mode")
    if set(attribute(node, "dilations", [1])) != {1}:
        raise Misfit("is dilated")
    if not (0 <= pads[0] < sides[0] <= _LARGEST_WINDOW and strides[0] > 0):
        raise Misfit(f"has a window of {sides[0]}, with a stride of {strides[0]} and a padding of {pads[0]}")
    return sides[0], strides[0], pads[0]


def _slid(x: Map, size: int, stride: int, padding: int) -> tuple[int, int]:
    height, width = ((side + 2 * padding - size) // stride + 1 for side in x.shape[1:])
    if min(height, width) < 1:
        raise Misfit("has a window that is larger than its input")
    return height, width


def _conv(node: NodeProto, x: Map, weights: np.ndarray, bias: np.ndarray = LEFT_OUT) -> Convolution:
    size, stride, padding = _window(node, weights.shape[2:])
    groups, (filters, channels) = attribute(node, "group", 1), weights.shape[:2]
    bias = bias if bias.size else np.zeros(filters, np.float32)
    if channels * groups != x.shape[0] or not filters or filters % groups or bias.shape != (filters,):
        raise ValueError(f"its weights of {list(weights.shape)} do not fit its input and its bias")
    return convolution((x,), _slid(x, size, stride, padding), weights, bias, stride, padding, groups)


def _max_pool(node: NodeProto, x: Map) -> Map:
    size, stride, padding = _window(node, attribute(node, "kernel_shape"))
    options: dict[str, object] = {"size": size, "stride": stride}
    if 2 * padding != size - 1:
        options["padding"] = 2 * padding
    return Map("maxpool", (x,), (x.shape[0], *_slid(x, size, stride, padding)), options)


def _upsample(node: NodeProto, x: Map, constants: list[np.ndarray]) -> Map:
    factors = enlargement(x.shape, constants, node)
    placing = attribute(node, "coordinate_transformation_mode", "half_pixel")
    repeats = (placing, attribute(node, "nearest_mode", "round_prefer_floor")) in _REPEATING
    stride = int(factors[-1])
    if (
        attribute(node, "mode", "nearest") != "nearest"
        or not repeats
        or factors != [stride] * 2
        or stride < 1
    ):
        raise Misfit("does not simply repeat each pixel")
    return Map("upsample", (x,), (x.shape[0], stride * x.shape[1], stride * x.shape[2]), {"stride": stride})
