"""The passes that put a plan in half precision, and what a model keeps for it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from darknet_py import ops
from darknet_py.layers.connected import Connected
from darknet_py.layers.convolutional import Convolutional
from darknet_py.ops import half
from darknet_py.ops.narrowing import PackedWeights, narrowable, on_tensor_cores, retyped, with_statistics
from darknet_py.ops.tensor import DType, Shape, Tensor
from darknet_py.plan.copies import without_copies
from darknet_py.plan.fuse import fuse as fused
from darknet_py.plan.pairing import paired_weights, pairing_window, with_pairs
from darknet_py.plan.parameters import Parameters
from darknet_py.plan.pyramid import with_chained_pools

FIRST_SCALE = 2.0**10  # A head's deltas are not divided by the batch, so they start near 1.
SCALE_RULE = half.ScaleRule(patience=200, lowest=2.0**-14, highest=2.0**24)


@dataclass(frozen=True)
class HalfPrecision:
    """What a model keeps in half precision: its packed weights and its loss scale."""

    dtype: DType
    weights: PackedWeights | None  # Only for tensor cores. The CPU packs each layer's as it comes to it.
    loss_scale: Tensor | None  # Only float16 needs one: bfloat16 has the range of float32.
    paired: ops.Window | None = None  # The first layer's, if its weights are packed for pairs of pixels.

    @classmethod
    def of(cls, parameters: Parameters, dtype: DType, packed: bool = True) -> "HalfPrecision":
        if not packed:
            return cls(dtype, None, None)
        dense, paired = [], pairing_window(parameters.nodes)
        for node in parameters.nodes:
            weights = parameters.of(node).get("weights")
            if weights and isinstance(node.layer, Connected):
                dense.append(weights.reshaped(Shape(1, 1, weights.shape.pixels, weights.shape.channels)))
            elif weights and isinstance(node.layer, Convolutional) and node.layer.group_count == 1:
                dense.append(paired_weights(weights) if paired and node.index == 0 else weights)
        scale = Tensor.constant("loss scale", np.array([FIRST_SCALE, 0])) if dtype == "float16" else None
        return cls(dtype, PackedWeights.of(parameters.trained, dense, dtype), scale, paired)

    @property
    def bytes(self) -> int:
        return 2 * self.weights.packing.packed.buffer.size if self.weights else 0

    def update(self, op: ops.Update) -> ops.Update:
        if not self.weights:
            return op
        packing = self.weights.packing
        return half.HalfUpdate(
            **vars(op),
            packed=packing.packed,
            packings=packing.packings,
            loss_scale=self.loss_scale,
            rule=SCALE_RULE,
        )

    def narrowed(
        self, forward: list[ops.Op], backward: list[ops.Op], images: Tensor, results: list[Tensor], fuse: bool
    ) -> tuple[list[ops.Op], list[ops.Op], list[Tensor]]:
        """The two passes and the results, with the activations and their gradients in 16 bits."""
        backward = self._scaled(forward, backward)
        if merging := fuse and self.weights:
            backward = without_copies(backward, results)
            forward = with_chained_pools(fused(forward, _needed(backward, results)))
        steps = forward + backward
        if self.paired and not images.shape.width % 2:  # At an odd width that layer stays in float32.
            steps = with_pairs(steps, self.paired)
        copies = self.weights.copies if self.weights else None
        logits = {op.x.buffer for op in forward if isinstance(op, ops.Decode)}
        logits |= {op.z.buffer for op in forward if isinstance(op, ops.NormAct) and op.y.buffer in logits}
        narrow = narrowable(steps, copies) - logits - {images.buffer}
        twins = {buffer: replace(buffer, dtype=self.dtype) for buffer in narrow if buffer.temporary}
        steps = [op.map_tensors(lambda tensor: retyped(tensor, twins)) for op in steps]
        if copies is None:
            return steps[: len(forward)], steps[len(forward) :], [retyped(x, twins) for x in results]
        groups, split = list(on_tensor_cores(steps, copies, self.dtype)), len(forward)
        forward, backward = (
            [op for group in part for op in group] for part in (groups[:split], groups[split:])
        )
        read = {x.buffer for op in forward + backward for x in op.reads()}
        forward = [op for op in forward if not isinstance(op, ops.LoadImage) or op.y.buffer in read]
        results = [retyped(x, twins) for x in results]
        if merging:
            forward = _with_shortcuts(with_statistics(forward), _needed(backward, results))
        return forward, backward, results

    def _scaled(self, forward: list[ops.Op], backward: list[ops.Op]) -> list[ops.Op]:
        """Scale the gradients where they leave the heads, and the clamps, which alone are not linear."""
        if self.loss_scale is None:
            return backward
        deltas = {tensor for op in forward for name, tensor in op.tensors() if name == "delta"}

        def scaled(op: ops.Op, scale: Tensor) -> ops.Op:
            if isinstance(op, ops.Copy) and op.x in deltas:
                return half.ScaledCopy(**vars(op), loss_scale=scale)
            return half.ScaledClamp(**vars(op), loss_scale=scale) if isinstance(op, ops.Clamp) else op

        return [scaled(op, self.loss_scale) for op in backward]


def _needed(backward: list[ops.Op], results: list[Tensor]) -> list[Tensor]:
    return [*results, *(x for op in backward for x in op.reads())]


def _with_shortcuts(steps: list[ops.Op], needed: list[Tensor]) -> list[ops.Op]:
    """Merge each shortcut into the activation before it, unless something else reads that."""
    readers = Counter(x.buffer for x in (*needed, *(x for op in steps for x in op.reads())))
    merged: list[ops.Op] = []
    for op in steps:
        last = merged[-1] if merged else None
        if (
            type(last) is ops.NormAct
            and isinstance(op, ops.Add)
            and op.a == last.y
            and readers[op.a.buffer] == 1
        ):
            merged[-1] = half.NormActAdd(**vars(replace(last, y=op.y)), residual=op.b)
        else:
            merged.append(op)
    return merged
