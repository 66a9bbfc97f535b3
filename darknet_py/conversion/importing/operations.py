"""One ONNX node with its attributes, and the errors that name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onnx import AttributeProto, NodeProto, helper

from darknet_py.conversion.importing.onnx_file import AGAIN, STANDARD_DOMAINS, OnnxFile
from darknet_py.errors import DarknetError, FileError, first_line

_PLAIN_ATTRIBUTES = {
    getattr(AttributeProto, name) for name in ("FLOAT", "INT", "STRING", "TENSOR", "FLOATS", "INTS")
}


class Misfit(Exception):
    """An operation that a YOLOX does not have. The message continues a sentence that names the operation."""


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    for each in node.attribute:
        if each.name == name:
            value = helper.get_attribute_value(each)
            return value.decode() if isinstance(value, bytes) else value
    return default


@contextmanager
def naming(file: OnnxFile, index: int) -> Iterator[NodeProto]:
    """Give a node, and turn whatever goes wrong with it into an error that names it."""
    node = file.nodes[index]
    label = node.name or next(iter(node.output), "")
    kind = node.op_type if node.op_type.isidentifier() else repr(node.op_type)
    name = f"operation {index + 1} of {len(file.nodes)}, {kind[:60]} {label[:80]!r},"
    try:
        if node.domain not in STANDARD_DOMAINS or any(
            a.type not in _PLAIN_ATTRIBUTES for a in node.attribute
        ):
            raise Misfit("is not one of YOLOX's")
        yield node
    except Misfit as misfit:
        fix = "Only YOLOX can be imported, as its tools/export_onnx.py writes it."
        raise FileError(file.path, f"{name} does not fit: it {misfit}. {fix}") from None
    except (DarknetError, MemoryError):
        raise
    except Exception as error:  # A damaged node can make onnx or NumPy raise nearly anything.
        raise FileError(file.path, f"{name} is damaged: {first_line(error)[:200]}. {AGAIN}") from None
