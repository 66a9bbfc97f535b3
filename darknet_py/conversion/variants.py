"""Converts a finished ONNX model to another opset or to float16."""

import numpy as np
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper, version_converter

from darknet_py.conversion.build import OPSET, layer_of
from darknet_py.errors import DarknetError
from darknet_py.layers.architecture import Architecture


def at_opset(model: ModelProto, opset: int) -> ModelProto:
    if not OPSET <= opset <= defs.onnx_opset_version():
        raise DarknetError(f"--opset must be from {OPSET} to {defs.onnx_opset_version()}, not {opset}.")
    if opset == model.opset_import[0].version:
        return model
    converted = version_converter.convert_version(model, opset)
    converted.ir_version = helper.find_min_ir_version_for(converted.opset_import)
    del converted.graph.value_info[:]
    graph = converted.graph  # It has turned some attributes into nodes without a name.
    for node in [each for each in graph.node if each.op_type == "Constant"]:
        graph.initializer.append(
            numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t), node.output[0])
        )
        graph.node.remove(node)
    return converted


def decoding_nodes(model: ModelProto, architecture: Architecture) -> list[str]:
    """Name the nodes from the heads onwards, whose small scores and large exponents need float32."""
    heads = {None, *(node.index for node in architecture.heads)}
    return [node.name for node in model.graph.node if layer_of(node.name) in heads]


def in_float16(model: ModelProto, architecture: Architecture) -> ModelProto:
    """Convert a model to float16, except for its input, its decoding and its outputs."""
    result, kept = ModelProto(), set(decoding_nodes(model, architecture))
    result.CopyFrom(model)
    graph, nodes = result.graph, list(model.graph.node)
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    narrow, made = {node.output[0] for node in nodes if node.name not in kept}, set[str]()
    del graph.node[:], graph.initializer[:]

    def converted(name: str, half: bool) -> str:
        if name not in constants and (name in narrow) == half:
            return name
        half = half and (name not in constants or constants[name].dtype == np.float32)
        if (new := f"{name}_float{16 if half else 32}") not in made and name in constants:
            graph.initializer.append(
                numpy_helper.from_array(_halved(constants[name]) if half else constants[name], new)
            )
        elif new not in made:
            graph.node.append(
                helper.make_node(
                    "Cast", [name], [new], new, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT
                )
            )
        made.add(new)
        return new

    for node in nodes:
        data = 1 if node.op_type == "Resize" else len(node.input)  # Its scales are always float32.
        inputs = [
            name and converted(name, node.name not in kept and index < data)
            for index, name in enumerate(node.input)
        ]
        graph.node.append(node)
        graph.node[-1].input[:] = inputs
    return result


def _halved(values: np.ndarray) -> np.ndarray:
    largest = float(np.finfo(np.float16).max)
    return values.clip(-largest, largest).astype(np.float16)
