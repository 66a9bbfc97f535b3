"""The passes that merge ops into those of ``ops.strips``."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from darknet_py import ops
from darknet_py.ops.strips import (
    POINTWISE,
    Activate,
    Bottleneck,
    Stage,
    StripConv,
    StripConvGrads,
    StripConvGradWeights,
    is_depthwise,
    suits_strips,
)
from darknet_py.ops.tensor import Buffer, Shape, Tensor


def with_prologues(
    forward: list[ops.Op], backward: list[ops.Op], results: Iterable[Tensor], half: bool
) -> tuple[list[ops.Op], list[ops.Op]]:
    """Drop each activation that only small convolutions read, and have them compute it as they read."""
    users: dict[Buffer, list[ops.Op | None]] = defaultdict(list, {each.buffer: [None] for each in results})
    for op in forward + backward:
        for buffer in {tensor.buffer for _, tensor in op.tensors()}:
            users[buffer].append(op)

    def takes(user: ops.Op | None, y: Tensor) -> bool:
        return isinstance(user, ops.Conv | ops.ConvGradWeights) and user.x == y and suits_strips(user, half)

    kept = {x.buffer for op in backward for x in op.reads()}
    folded = {
        op.y: op
        for op in forward
        if isinstance(op, ops.NormAct) and op.z.buffer != op.y.buffer and op.z.buffer in kept
        if all(user is op or takes(user, op.y) for user in users[op.y.buffer])
    }

    def merged(steps: list[ops.Op]) -> list[ops.Op]:
        result = []
        for op in steps:
            if isinstance(op, ops.Conv | ops.ConvGradWeights) and (before := folded.get(op.x)):
                kind = StripConv if isinstance(op, ops.Conv) else StripConvGradWeights
                op = kind(**vars(replace(op, x=before.z)), prologue=Activate.of(before))
            if not (isinstance(op, ops.NormAct) and op.y in folded):
                result.append(op)
        return result

    return merged(forward), merged(backward)


def with_strip_statistics(steps: list[ops.Op], half: bool) -> list[ops.Op]:
    """Merges a batch norm's sums into the small convolution before it."""
    fused: list[ops.Op] = []
    for op in steps:
        last = fused[-1] if fused else None
        if (
            isinstance(op, ops.BatchStats)
            and isinstance(last, ops.Conv)
            and op.z == last.y
            and suits_strips(last, half)
        ):
            fused[-1] = replace(StripConv(**vars(last)), statistics=op)
        else:
            fused.append(op)
    return fused


def with_merged_gradients(backward: list[ops.Op], half: bool) -> list[ops.Op]:
    """Merges the ops of a small layer's backward pass, so that each strip is read once for all."""
    last_read = {x.buffer: op for op in backward for x in op.reads()}
    fused: list[ops.Op] = []
    for op in backward:
        fused.append(op)
        if not isinstance(op, ops.ConvGradInput | ops.ConvGradWeights) or last_read[op.dy.buffer] is not op:
            continue
        third = op if isinstance(op, ops.ConvGradInput) else None
        end = start = len(fused) - (2 if third else 1)
        # The layer's input may be recomputed just before it is read, which can as well be done sooner.
        while start > 0 and isinstance(fused[start - 1], ops.NormAct | ops.Copy):
            start -= 1
        if start > 0 and suits_strips(op, half):
            match fused[start - 1], fused[end]:
                case ops.NormActGrad() as first, ops.ConvGradWeights() as second if (
                    first.dz == second.dy == op.dy
                ):
                    fused[start - 1 :] = *fused[start:end], StripConvGrads.of(first, second, third)
    return fused


def with_shared_sums(backward: list[ops.Op]) -> list[ops.Op]:
    """Have the layer that finishes the gradient of its prologue's values also start the prologue's own."""
    steps, last_user = list(backward), dict[Buffer, int]()
    for index, op in enumerate(backward):
        if isinstance(op, StripConvGrads) and (at := last_user.get(op.dy.buffer)) is not None:
            above = steps[at]
            if isinstance(above, StripConvGrads) and (above.x, above.prologue, above.dx) == (
                op.z,
                op.epilogue,
                op.dy,
            ):
                sums = Tensor.new(f"{op.layer}.sums", Shape(1, 1, 2, op.z.shape.channels), temporary=True)
                steps[at], steps[index] = replace(above, dx_sums=sums), replace(op, dy_sums=sums)
        last_user |= {tensor.buffer: index for _, tensor in op.tensors()}
    return steps


def with_bottlenecks(steps: list[ops.Op], results: Iterable[Tensor]) -> list[ops.Op]:
    """Merges each depthwise convolution with the pointwise ones beside it, if nothing else reads between."""
    readers = Counter(tensor.buffer for tensor in (*results, *(x for op in steps for x in op.reads())))

    def feeds(first: ops.Op | None, second: ops.Op | None, pointwise: ops.Op | None) -> bool:
        if type(first) is not ops.Conv or type(second) is not ops.Conv or type(pointwise) is not ops.Conv:
            return False
        private = first.y == second.x and readers[first.y.buffer] == 1 and not first.residual
        return private and pointwise.groups == 1 and pointwise.window == POINTWISE and suits_strips(pointwise)

    fused: list[ops.Op] = []
    waiting = steps[::-1]
    while waiting:
        op = waiting.pop()
        if type(op) is ops.Conv and is_depthwise(op) and suits_strips(op):
            before, after = fused[-1] if fused else None, waiting[-1] if waiting else None
            expand = fused.pop() if feeds(before, op, before) else None
            project = waiting.pop() if feeds(op, after, after) else None
            op = _bottleneck(expand, op, project) if expand or project else op  # type: ignore[arg-type]
        fused.append(op)
    return fused


def _bottleneck(expand: ops.Conv | None, middle: ops.Conv, project: ops.Conv | None) -> Bottleneck:
    first, last, inner = expand or middle, project or middle, Stage(middle.weights, Activate.of(middle))
    before, after = (Stage(each.weights, Activate.of(each)) if each else None for each in (expand, project))
    return Bottleneck(first.x, last.y, before, inner, after, middle.window, last.residual, layer=middle.layer)
