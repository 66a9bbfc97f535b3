"""Prepares a network for 8 bits, and hands it to ONNX Runtime's quantiser."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper
from onnxruntime import quantization

from darknet_py.conversion.build import layer_of, metadata_of, set_metadata
from darknet_py.conversion.variants import decoding_nodes
from darknet_py.inference.exported.description import INPUT
from darknet_py.inference.exported.onnx_model import session_of
from darknet_py.layers.architecture import Architecture
from darknet_py.system.progress import tracked

OPSET = 13  # The first with a scale for each channel.
_SCALABLE = "Relu", "LeakyRelu"  # A positive factor passes through these.
_FLOAT_SHARE = 0.05  # Of the weights.
_LARGEST_STRETCH = 4  # Of scale_x_y. Darknet's own cfgs have up to 2.
_FAINTEST = 1 / 64  # A channel's range counts as at least this much of the widest's, as it may be idle.


def quantised(
    model: ModelProto, architecture: Architecture, images: Sequence[np.ndarray]
) -> tuple[ModelProto, list[str]]:
    """Quantise a model on NCHW images. Return it with the convolutions that stay in float32."""
    balanced = ModelProto()
    balanced.CopyFrom(model)
    _equalise(balanced, images)
    sensitive, batches = _sensitive(balanced), ({INPUT: each} for each in tracked("Calibrating", images))
    with TemporaryDirectory(prefix="darknet-py-") as folder, _without_advice():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(balanced, source)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            # OpenCV 5 fails on a float32 MaxPool that comes anywhere after an 8-bit layer.
            op_types_to_quantize=["Conv", "MaxPool"],
            extra_options={"ForceQuantizeNoInputCheck": True},
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, which weights of a full 8 bits overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=[
                *_leading(balanced, sensitive),
                *decoding_nodes(balanced, architecture),
                *_stretched(balanced, architecture),
            ],
        )
        result = onnx.load(target)
    result.producer_name, result.producer_version = model.producer_name, model.producer_version
    set_metadata(result, metadata_of(model) | {"int8": {"weight_bits": 7}})
    del result.graph.value_info[:]
    return result, sensitive


def _equalise(model: ModelProto, images: Sequence[np.ndarray]) -> None:
    """Bring the channels between two convolutions to like ranges, since all must share one scale.

    The first one's filters are divided by what the second one's are multiplied by, so no output changes.
    """
    pairs, weights = list(_pairs(model)), {each.name: each for each in model.graph.initializer}

    def scale(node: NodeProto, operand: int, factors: np.ndarray) -> None:
        values = numpy_helper.to_array(weights[node.input[operand]]) * factors
        node.input[operand] = name = f"{node.name}_{operand}"  # Small constants may be shared.
        weights[name] = numpy_helper.from_array(values.astype(np.float32), name)

    for (first, readers), ranges in zip(
        pairs, _ranges(model, [readers[0].input[0] for _, readers in pairs], images), strict=True
    ):
        shares = np.maximum(ranges / (ranges.max() or 1), _FAINTEST)
        depths = [weights[each.input[1]].dims[1] for each in readers]
        # A filter over several channels has one scale too, so it takes only half of the unevenness.
        factors = shares if max(depths) == 1 else np.sqrt(shares)
        scale(first, 1, 1 / factors[:, None, None, None])
        scale(first, 2, 1 / factors)
        for reader, depth in zip(readers, depths, strict=True):
            by_group, filters = factors.reshape(-1, depth), weights[reader.input[1]].dims[0]
            scale(reader, 1, by_group.repeat(filters // len(by_group), 0)[..., None, None])
    used = {name for node in model.graph.node for name in node.input}
    kept = [
        numpy_helper.from_array(numpy_helper.to_array(each), name)
        for name, each in weights.items()
        if name in used
    ]
    del model.graph.initializer[:]
    model.graph.initializer.extend(kept)


def _pairs(model: ModelProto) -> Iterator[tuple[NodeProto, list[NodeProto]]]:
    """Find each convolution that only other convolutions read, and give it with those readers."""
    readers: dict[str, list[NodeProto]] = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node)
    for node in (each for each in model.graph.node if each.op_type == "Conv"):
        following = readers[node.output[0]]
        if len(following) == 1 and following[0].op_type in _SCALABLE:
            following = readers[following[0].output[0]]
        if {each.op_type for each in following} == {"Conv"}:
            yield node, following


def _ranges(model: ModelProto, values: list[str], images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Measure the largest magnitude that each channel of each value reaches."""
    watched = ModelProto()
    watched.CopyFrom(model)
    watched.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in values)
    session, largest = session_of(watched.SerializeToString(), Path("the model")), [np.zeros(1)] * len(values)
    for image in tracked("Measuring", images if values else ()):
        found = (np.abs(each).max(axis=(0, 2, 3)) for each in session.run(values, {INPUT: image}))
        largest = list(map(np.maximum, largest, found))
    return largest


def _sensitive(model: ModelProto) -> list[str]:
    """Name the first convolutions, which average errors over few channels and pass them to all others."""
    sizes = {each.name: int(np.prod(each.dims)) for each in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    totals = np.cumsum([sizes[node.input[1]] for node in convolutions])
    return [node.name for node in convolutions[: max(int(totals.searchsorted(_FLOAT_SHARE * totals[-1])), 1)]]


def _leading(model: ModelProto, sensitive: list[str]) -> list[str]:
    """Name all the nodes that come before the first 8-bit convolution."""
    nodes = takewhile(lambda node: node.op_type != "Conv" or node.name in sensitive, model.graph.node)
    return [node.name for node in nodes]


def _stretched(model: ModelProto, architecture: Architecture) -> list[str]:
    """Name the convolutions whose rounding a large scale_x_y, such as YOLOX's, would multiply."""
    heads = (node for node in architecture.heads if getattr(node.layer, "scale_x_y", 1) > _LARGEST_STRETCH)
    layers = {node.sources[0] for node in heads}
    return [node.name for node in model.graph.node if layer_of(node.name) in layers]


@contextmanager
def _without_advice() -> Iterator[None]:
    """Hide the quantiser's advice to fold batch norm first, which has been done."""
    root, quiet = logging.getLogger(), logging.Filter("darknet_py")
    root.addHandler(placeholder := logging.NullHandler())  # Or its first message would add one that prints.
    root.addFilter(quiet)
    try:
        yield
    finally:
        root.removeFilter(quiet)
        root.removeHandler(placeholder)
