"""Reads somebody else's ONNX file, which may be damaged or very large."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, numpy_helper

from darknet_py.errors import FileError, first_line
from darknet_py.formats.limits import LARGEST_ONNX_FILE, MOST_ONNX_NODES, MOST_ONNX_VALUES
from darknet_py.formats.text import read_bytes, unreadable

STANDARD_DOMAINS = "", "ai.onnx"
AGAIN = "Download or export it again."
_USUAL_SIDE = 640  # YOLOX's default, for a file that takes any size.
_TOO_LARGE = f"is past the limit of {LARGEST_ONNX_FILE / 2**30:g} GiB for a model. The largest YOLOX has 0.4."


@dataclass(frozen=True)
class OnnxFile:
    """A graph with one image input, and all its tensors in memory."""

    path: Path
    opset: int
    nodes: Sequence[NodeProto]
    constants: dict[str, np.ndarray]
    input: str
    input_shape: tuple[int, ...]  # NCHW.
    outputs: tuple[str, ...]

    @classmethod
    def read(cls, path: Path) -> "OnnxFile":
        model = _parsed(path)
        graph = model.graph
        if len(graph.node) > MOST_ONNX_NODES:
            raise FileError(
                path, f"has {len(graph.node):,} operations, past the limit of {MOST_ONNX_NODES:,}."
            )
        room = LARGEST_ONNX_FILE
        for tensor in _tensors(graph):
            if tensor.data_location == TensorProto.EXTERNAL:
                room -= _load_external(tensor, path, room)
        constants = {tensor.name: _array(tensor, path) for tensor in graph.initializer}
        inputs = [each for each in graph.input if each.name not in constants]
        opset = max(each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS)
        shape, outputs = _image_shape(inputs, path), tuple(each.name for each in graph.output)
        return cls(path, opset, graph.node, constants, inputs[0].name, shape, outputs)


def widened(array: np.ndarray) -> np.ndarray:
    """Return float16 as float32, in which a half-precision file is converted and checked."""
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _parsed(path: Path) -> onnx.ModelProto:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise unreadable(path, error) from None
    if not path.is_file():
        raise FileError(path, "this is not a file. Give a YOLOX model's .onnx file.")
    if size > LARGEST_ONNX_FILE:
        raise FileError(path, f"this file {_TOO_LARGE}")
    if path.suffix.lower() in (".pth", ".pt"):
        fix = "Export it with YOLOX's tools/export_onnx.py, and give the .onnx file."
        raise FileError(path, f"this is a PyTorch checkpoint. {fix}")
    try:
        model = onnx.load_model_from_string(read_bytes(path))
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.node and any(each.domain in STANDARD_DOMAINS for each in model.opset_import)):
        raise FileError(path, f"these {size:,} bytes are not an ONNX model, or it is cut short. {AGAIN}")
    return model


def _tensors(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (each.t for each in node.attribute if each.HasField("t"))


def _load_external(tensor: TensorProto, model: Path, room: int) -> int:
    """Bring in a tensor's values from a file in the model's folder, and return the number of bytes."""
    where = {each.key: each.value for each in tensor.external_data}
    location, folder = where.get("location", ""), model.parent.resolve()
    try:
        path = Path(os.path.realpath(folder / location))
        if not path.is_relative_to(folder):
            problem = f"its weights are in {location!r}, which is outside its folder and so is not read."
            raise FileError(model, f"{problem} Export it again, with the weights in it or beside it.")
        if not path.is_file():
            raise FileError(model, f"its weights are in {location!r}, which is missing. Put that beside it.")
        start, size = int(where.get("offset", 0)), path.stat().st_size
        length = int(where.get("length", size - start))
        if not 0 <= start <= start + length <= size:
            raise FileError(path, f"this file of weights is cut short. {AGAIN}")
        if length > room:
            raise FileError(model, f"with the weights in {location!r}, it {_TOO_LARGE}")
        with path.open("rb") as file:
            file.seek(start)
            tensor.raw_data = file.read(length)
    except (ValueError, TypeError):
        raise FileError(model, f"the place of the tensor {tensor.name!r} is damaged. {AGAIN}") from None
    except OSError as error:
        raise unreadable(folder / location, error) from None
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]
    return length


def _array(tensor: TensorProto, path: Path) -> np.ndarray:
    try:
        return widened(numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError) as error:
        problem = f"the tensor {tensor.name!r} is damaged: {first_line(error)}."
        raise FileError(path, f"{problem} {AGAIN}") from None


def _image_shape(inputs: list[onnx.ValueInfoProto], path: Path) -> tuple[int, ...]:
    if len(inputs) != 1:
        raise FileError(path, f"this is not a YOLOX model: it has {len(inputs)} inputs, not one image.")
    sides = [max(side.dim_value, 0) for side in inputs[0].type.tensor_type.shape.dim]
    if len(sides) != 4 or sides[1] not in (0, 3):
        found = ", ".join(str(side or "any") for side in sides)
        raise FileError(
            path, f"this is not a YOLOX model: it takes [{found}], not [batch, 3, height, width]."
        )
    shape = sides[0] or 1, 3, sides[2] or _USUAL_SIDE, sides[3] or _USUAL_SIDE
    if math.prod(shape) > MOST_ONNX_VALUES:
        problem = f"its input of {list(shape)} is past the limit of {MOST_ONNX_VALUES:,} values."
        raise FileError(path, f"{problem} Export it with a smaller batch or size.")
    return shape
