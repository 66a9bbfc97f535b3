"""The memory that a training step takes on its device, worked out without allocating or compiling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from darknet_py import ops
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.half import TensorConv, TensorConvGradInput, in_chunks, padded
from darknet_py.ops.tensor import DType
from darknet_py.plan.budget import Budget, Need
from darknet_py.plan.build import Passes, Plan, build_plan, training_request
from darknet_py.plan.half import HalfPrecision
from darknet_py.plan.parameters import Parameters

_FLOAT = 4
_WINOGRAD = 4  # The CPU turns a 3x3 filter into a 6x6 one.
_PARTS_OF_SUMS = 2**25  # About the most bytes that a product on tensor cores leaves to be added.
_SLACK = 2  # A GPU's working memory comes in powers of two.
_BYTES_PER_OP = 2**13  # Of the host's: the op, planned and placed, and its kernels' arguments.
_ADVISED_SHARE = 0.8  # Of the free memory, which will not be quite the same on the next try.


@dataclass(frozen=True)
class Footprint:
    architecture: Architecture
    parameters: int  # Bytes, as are the rest. With the gradients and the optimiser's buffers.
    workspace: int
    per_image: int  # The arena and the input, for each image of a mini-batch.
    packed_weights: int  # What the CPU keeps beside all that, once it has run the network to detect.
    program: int  # What the host keeps of one input size's plan and program.

    @classmethod
    def of(cls, architecture: Architecture, half: DType | None = None, strips: bool = True) -> "Footprint":
        """Estimate at the cfg's size, after every ``stopbackward=N`` ends. ``strips`` is for a CPU."""
        parameters = Parameters(architecture)
        request = training_request(architecture, architecture.input_shape)
        precision = HalfPrecision.of(parameters, half, not strips) if half else None
        plan = build_plan(
            architecture, parameters, ops.Clock.new(), request, Passes(strips=strips), precision
        )
        return cls.of_plan(plan, architecture, parameters, precision)

    @classmethod
    def of_plan(
        cls, plan: Plan, architecture: Architecture, parameters: Parameters, precision: HalfPrecision | None
    ) -> "Footprint":
        """The footprint of a training step's plan, at that plan's input size."""
        batch, height, width, _ = plan.images.shape
        net, architecture = architecture.net, architecture.resized(width, height)
        held = _FLOAT * (3 + net.adam + bool(net.ema_alpha)) * parameters.trained.shape.size
        activations, program = _FLOAT * plan.layout.size + plan.image_bytes, _BYTES_PER_OP * len(plan.ops)
        if precision is None or precision.weights is None:
            packed = [_FLOAT * _packed_size(op) for op in plan.ops if isinstance(op, ops.Conv)]
            return cls(architecture, held, max(packed, default=0), activations // batch, sum(packed), program)
        largest = max((packing.copy_size for packing in precision.weights.packing.packings), default=0)
        return cls(
            architecture,
            parameters=held + precision.bytes,
            workspace=_SLACK * max(_FLOAT * largest, _PARTS_OF_SUMS),
            per_image=(activations + _SLACK * _FLOAT * max(map(_unfinished_sums, plan.ops))) // batch,
            packed_weights=0,
            program=program,
        )

    def bytes_for(self, mini_batch: int) -> int:
        return self.parameters + self.workspace + mini_batch * self.per_image

    def advice(self, budget: Budget, loaded_image: int = 0) -> str:
        """The least change to the cfg that fits in ``budget``.

        The loader takes ``loaded_image`` bytes of the host's for each image of a batch.
        """
        architecture = self.architecture
        whole = architecture.net.images_per_iteration
        for share, (batch, mini_batch) in product((_ADVISED_SHARE, 1), _splits(whole)):
            need = Need(self.bytes_for(mini_batch), batch * loaded_image)
            if mini_batch <= architecture.most_images and budget.fits(need, share):
                smaller = f"batch={batch} and " if batch < whole else ""
                return f"Set {smaller}subdivisions={batch // mini_batch} in {architecture.path}."
        return "Even one image at a time does not fit: lower width and height, or use a smaller network."


def _packed_size(op: ops.Conv) -> int:
    winograd = op.window[:4] == (3, 3, 1, 1) and op.groups == 1
    return op.weights.shape.size * (_WINOGRAD if winograd else 1)


def _unfinished_sums(op: ops.Op) -> int:
    """Count the floats of working memory that an op needs because its output is not in chunks."""
    if not isinstance(op, TensorConv | TensorConvGradInput) or in_chunks(y := op.writes()[0]):
        return 0
    return y.shape.pixels * padded(y.shape.channels)


def _splits(batch: int) -> Iterator[tuple[int, int]]:
    """Yield each batch and mini-batch to try. A smaller batch changes the training, so it comes last."""
    while True:
        low = [each for each in range(1, math.isqrt(batch) + 1) if batch % each == 0]
        yield from ((batch, size) for size in sorted({*low, *(batch // each for each in low)}, reverse=True))
        if (batch := batch // 2) < 2:
            return
