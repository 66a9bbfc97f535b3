"""Runs an ONNX graph in NumPy, so that a conversion is checked without ONNX Runtime.

The onnx package's reference runs most operations. It takes minutes over those on whole feature maps, so they
are written here, for the attributes that ``translation`` accepts.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from darknet_py.conversion.importing.onnx_file import OnnxFile, widened
from darknet_py.conversion.importing.operations import Misfit, attribute, naming
from darknet_py.formats.limits import MOST_ONNX_VALUES

Inputs = list[np.ndarray]  # An optional input that is left out is an empty array.

LEFT_OUT = np.zeros(0, np.float32)
_LONGEST_SHAPE = 16  # A longer tensor cannot be a list of sides, so no shape depends on its values.


def run_file(file: OnnxFile, image: np.ndarray) -> list[np.ndarray]:
    """Return the file's outputs for one CHW image, which fills its batch."""
    values = {"": LEFT_OUT, **file.constants, file.input: np.broadcast_to(image, file.input_shape)}
    last_reader = {name: index for index, node in enumerate(file.nodes) for name in node.input}
    for index in range(len(file.nodes)):
        with naming(file, index) as node:
            results = run_node(node, [values[name] for name in node.input], file.opset)
            values.update(zip(node.output, results, strict=False))
        for name in set(node.input).difference(file.outputs):
            if last_reader[name] == index:
                del values[name]
    return [values[name] for name in file.outputs]


def run_node(node: NodeProto, inputs: Inputs, opset: int) -> list[np.ndarray]:
    with np.errstate(all="ignore"):
        if node.op_type in _WRITTEN_HERE:
            return [_WRITTEN_HERE[node.op_type](node, *inputs)]
        if node.op_type == "Cast" and attribute(node, "to") == onnx.TensorProto.FLOAT16:
            return [inputs[0].astype(np.float32)]
        feeds = {name: array for name, array in zip(node.input, inputs, strict=True) if name}
        opset = min(opset, onnx.defs.onnx_opset_version())
        for shape in _inferred_shapes(node, feeds, opset):
            check_size(shape)
        graph = helper.make_graph([node], "node", _untyped(feeds), _untyped(node.output))
        evaluator = ReferenceEvaluator(graph, opsets={node.domain: opset})
        return [widened(np.asarray(result)) for result in evaluator.run(None, feeds)]


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_ONNX_VALUES:
        raise Misfit(f"gives {list(shape)}, which is past the limit of {MOST_ONNX_VALUES:,} values")


def enlargement(shape: tuple[int, ...], others: Sequence[np.ndarray], node: NodeProto) -> list[float]:
    """Return a Resize's or an Upsample's factors, down and across. Its last input has scales or sizes."""
    last = next((each for each in reversed(others) if each.size), np.array(attribute(node, "scales", [])))
    return list(last[-2:] / shape[-2:] if last.dtype.kind == "i" else last[-2:])


def _untyped(names: Iterable[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(name) for name in names]


def _inferred_shapes(node: NodeProto, feeds: dict[str, np.ndarray], opset: int) -> Iterator[tuple[int, ...]]:
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    }
    small = {name: numpy_helper.from_array(x) for name, x in feeds.items() if x.size <= _LONGEST_SHAPE}
    schema, imports = onnx.defs.get_schema(node.op_type, opset), [helper.make_opsetid("", opset)]
    for each in onnx.shape_inference.infer_node_outputs(schema, node, types, small, None, imports).values():
        yield tuple(side.dim_value for side in each.tensor_type.shape.dim)


def _taps(node: NodeProto, x: np.ndarray, size: int, fill: float) -> Iterator[np.ndarray]:
    """Yield what each place of a window sees of the first image, row by row. The others are its copies."""
    top, left, bottom, right = attribute(node, "pads", [0] * 4)
    down, across = attribute(node, "strides", [1, 1])
    padded = np.pad(x[0], ((0, 0), (top, bottom), (left, right)), constant_values=fill)
    height, width = (side - size + 1 for side in padded.shape[1:])
    for row, column in np.ndindex(size, size):
        yield padded[:, row : row + height : down, column : column + width : across]


def _conv(node: NodeProto, x: np.ndarray, weights: np.ndarray, bias: np.ndarray = LEFT_OUT) -> np.ndarray:
    groups, (filters, channels, size, _) = attribute(node, "group", 1), weights.shape
    matrices = np.moveaxis(weights.reshape(groups, -1, channels, size * size), 3, 0).copy()
    y = bias[:, None, None] if bias.size else np.float32(0)
    for matrix, tap in zip(matrices, _taps(node, x, size, 0), strict=True):
        pixels = tap.reshape(groups, channels, -1)
        y = y + (matrix * pixels if channels == 1 else matrix @ pixels).reshape(filters, *tap.shape[1:])
    return np.broadcast_to(y, (len(x), *y.shape))


def _max_pool(node: NodeProto, x: np.ndarray) -> np.ndarray:
    taps = _taps(node, x, attribute(node, "kernel_shape")[0], -np.inf)
    y = next(taps).copy()
    for tap in taps:
        np.maximum(y, tap, out=y)
    return np.broadcast_to(y, (len(x), *y.shape))


def _batch_norm(node: NodeProto, x: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    scale, bias, mean, variance = (each[:, None, None] for each in parameters)
    return (x - mean) / np.sqrt(variance + attribute(node, "epsilon", 1e-5)) * scale + bias


def _resize(node: NodeProto, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
    down, across = map(int, enlargement(x.shape, others, node))
    return x.repeat(down, 2).repeat(across, 3)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


_WRITTEN_HERE: dict[str, Callable[..., np.ndarray]] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "BatchNormalization": _batch_norm,
    "Resize": _resize,
    "Upsample": _resize,
    "Sigmoid": lambda node, x: sigmoid(x),
    "Swish": lambda node, x: x * sigmoid(x),
    "Identity": lambda node, x: x,
}
