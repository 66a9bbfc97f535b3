"""Turns ordinary ops into those of half precision. The plan and the selftest both use it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from darknet_py import ops
from darknet_py.ops import half
from darknet_py.ops.half import Packing, in_chunks, padded
from darknet_py.ops.tensor import Buffer, DType, Shape, Tensor, vector

# These ops take 16 bits in these fields. Statistics, tables and all that the heads touch stay in float32.
_FIELDS = frozenset({"x", "y", "z", "a", "b", "dx", "dy", "dz", "residual", "winners"})
_OPS = (
    *(ops.Fill, ops.LoadImage, ops.Copy, ops.Add, ops.Clamp, ops.Multiply, ops.SumProducts, ops.Permute),
    *(ops.BatchStats, ops.NormAct, ops.NormActGrad, ops.NormalizeChannels, ops.NormalizeChannelsGrad),
    *(ops.MaxPool, ops.MaxPoolGrad, ops.AvgPool, ops.AvgPoolGrad, ops.Upsample, ops.Downsample),
    *(ops.Dropout, ops.DropBlock),
)
_PRODUCTS = (ops.Conv, ops.ConvGradInput, ops.ConvGradWeights)
_EXACT_UP_TO = 256  # Whole numbers, in bfloat16.

Copies = Mapping[Tensor, tuple[Tensor, Tensor]]  # The two packed copies of each tensor of weights.


@dataclass(frozen=True)
class PackedWeights:
    """The 16-bit copies of a network's weights, and the op that makes them."""

    packing: half.PackWeights
    copies: Copies

    @classmethod
    def of(cls, parameters: Tensor, tensors: Iterable[Tensor], dtype: DType) -> "PackedWeights":
        """``tensors`` are weights that lie among the ``parameters``."""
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


def narrowable(steps: Iterable[ops.Op], copies: Copies) -> set[Buffer]:
    """The buffers for which every op that uses them can take 16 bits."""
    used, refused = set[Buffer](), set[Buffer]()
    for op in steps:
        able = isinstance(op, _OPS) or _fits(op, copies) or _is_depthwise(op)
        window = getattr(op, "window", None)
        for name, tensor in op.tensors():
            inexact = name == "winners" and window and window.height * window.width > _EXACT_UP_TO
            (used if able and name in _FIELDS and not inexact else refused).add(tensor.buffer)
    return used - refused


def retyped(tensor: Tensor, twins: Mapping[Buffer, Buffer]) -> Tensor:
    return replace(tensor, buffer=twins[tensor.buffer]) if tensor.buffer in twins else tensor


def on_tensor_cores(steps: Sequence[ops.Op], copies: Copies, dtype: DType) -> Iterator[list[ops.Op]]:
    """For each op, those that take its place. An operand is padded once, for all that read it."""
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
        else:
            fused.append(op)
    return fused


def _fits(op: ops.Op, copies: Copies) -> bool:
    if not isinstance(op, _PRODUCTS) or op.groups > 1:
        return False
    return isinstance(op, ops.ConvGradWeights) or op.weights in copies


def _is_depthwise(op: ops.Op) -> bool:
    """Its portable kernels take 16 bits. Those of other grouped convolutions do not."""
    if not isinstance(op, _PRODUCTS):
        return False
    return (
        op.groups > 1
        and (op.dweights if isinstance(op, ops.ConvGradWeights) else op.weights).shape.width == 1
    )
