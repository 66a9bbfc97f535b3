"""Turns ordinary ops into those of half precision. The plan and the selftest both use it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from darknet_py import ops
from darknet_py.ops import half
from darknet_py.ops.convolution import Product
from darknet_py.ops.half import Packing, in_chunks, padded
from darknet_py.ops.tensor import Buffer, DType, Shape, Tensor, vector

Copies = Mapping[Tensor, tuple[Tensor, Tensor]]  # The two packed copies of each tensor of weights.


@dataclass(frozen=True)
class PackedWeights:
    """The 16-bit copies of a network's weights, and the op that makes them."""

    packing: half.PackWeights
    copies: Copies

    @classmethod
    def of(cls, parameters: Tensor, tensors: Iterable[Tensor], dtype: DType) -> "PackedWeights":
        """Plan the copies of ``tensors``, which are weights that lie among the ``parameters``."""
        packings, size = {}, 0
        for tensor in dict.fromkeys(tensors):
            packings[tensor] = Packing(tensor.offset - parameters.offset, tensor.shape, size)
            size += 2 * packings[tensor].copy_size
        packed, copies = Tensor.new("packed weights", vector(max(size, 1)), dtype), {}
        for tensor, packing in packings.items():
            height, width, channels, filters = packing.shape
            first = Shape(1, 1, padded(filters), height * width * padded(channels))
            second = Shape(height, width, padded(channels), padded(filters))
            start = packing.packed_start
            copies[tensor] = packed.window(start, first), packed.window(start + first.size, second)
        return cls(half.PackWeights(parameters, packed, tuple(packings.values())), copies)


def narrowable(steps: Iterable[ops.Op], copies: Copies | None) -> set[Buffer]:
    """The buffers for which every op that uses them can take 16 bits. A CPU needs no ``copies``."""
    used, refused = set[Buffer](), set[Buffer]()
    for op in steps:
        dense = isinstance(op, Product) and vars(op)["groups"] == 1
        unpacked = dense and copies is not None and not _fits(op, copies)
        for name, tensor in op.tensors():
            (used if op.takes_half(name) and not unpacked else refused).add(tensor.buffer)
    return used - refused


def retyped(tensor: Tensor, twins: Mapping[Buffer, Buffer]) -> Tensor:
    return replace(tensor, buffer=twins[tensor.buffer]) if tensor.buffer in twins else tensor


def on_tensor_cores(steps: Sequence[ops.Op], copies: Copies, dtype: DType) -> Iterator[list[ops.Op]]:
    """Yield the ops that replace each op on tensor cores. An operand is padded once for all its readers."""
    wide: dict[Tensor, Tensor] = {}
    bytes_of = {op.y: op.x for op in steps if isinstance(op, ops.LoadImage)}
    for op in steps:
        made: list[ops.Op] = []
        if _fits(op, copies):
            read = {name: x for name, x in op.tensors() if name in ("x", "dy") and not in_chunks(x)}
            for x in read.values():
                if x not in wide:
                    shape = x.shape._replace(channels=padded(x.shape.channels))
                    wide[x] = Tensor.new(f"{x.buffer.name} padded", shape, dtype, temporary=True)
                    made.append(half.Pad(bytes_of.get(x, x), wide[x], layer=op.layer))
            op = _tensor_form(op, vars(op) | {name: wide[x] for name, x in read.items()}, copies)
        changed = {y.buffer for y in op.writes()}
        wide = {x: copy for x, copy in wide.items() if x.buffer not in changed}
        yield [*made, op]


def _tensor_form(op: ops.Op, fields: dict, copies: Copies) -> ops.Op:
    if isinstance(op, ops.Conv):
        return half.TensorConv(**fields, packed=copies[op.weights][0])
    if isinstance(op, ops.ConvGradInput):
        return half.TensorConvGradInput(**fields, packed=copies[op.weights][1])
    return half.TensorConvGradWeights(**fields)


def with_statistics(steps: Iterable[ops.Op]) -> list[ops.Op]:
    """Merges a batch norm's sums into the convolution before it."""
    fused: list[ops.Op] = []
    for op in steps:
        last = fused[-1] if fused else None
        if isinstance(op, ops.BatchStats) and isinstance(last, half.TensorConv) and op.z == last.y:
            fused[-1] = replace(last, statistics=op)
        elif isinstance(op, ops.BatchStats) and last and _can_measure(last, op.z):
            fused[-1] = half.MeasuredConv(**vars(last), statistics=op)
        else:
            fused.append(op)
    return fused


def _can_measure(op: ops.Op, z: Tensor) -> bool:
    return type(op) is ops.Conv and op.y == z and op.activation == "linear" and half.depthwise_in_chunks(op)


def _fits(op: ops.Op, copies: Copies) -> bool:
    """Whether tensor cores can run this op, which needs one group and packed weights."""
    if not isinstance(op, Product) or vars(op)["groups"] > 1:
        return False
    return all(tensor in copies for name, tensor in op.tensors() if name == "weights")
