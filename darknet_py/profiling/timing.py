"""The time of each op and each layer, with its arithmetic and its memory traffic."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from darknet_py import ops
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.narrowing import PackedWeights, on_tensor_cores
from darknet_py.ops.strips import Bottleneck, StripConvGrads
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.plan.build import Request
from darknet_py.profiling.stand_in import random_batch
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    flops: int = 0  # Of convolutions, counted as if done directly, so Winograd can seem to pass the peak.
    bytes: int = 0  # Every operand once.
    kernels: tuple[str, ...] = ()

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        found = list(costs)
        kernels = tuple(dict.fromkeys(name for cost in found for name in cost.kernels))
        return cls(
            sum(c.seconds for c in found), sum(c.flops for c in found), sum(c.bytes for c in found), kernels
        )

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9 if self.seconds else 0.0


ByLayer = list[Cost]  # One for each layer. The last, at index -1, is for loading the images.


def time_ops(steps: Sequence[ops.Op], program: Program, seconds: float) -> list[Cost]:
    """Return each op's median time over whole runs, so that each finds the cache as it would in use."""
    runs: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(runs) < 2 or time.perf_counter() < deadline:
        runs.append(program.profile())
    medians = np.median(runs[1:], axis=0).tolist()  # The first also pays for fresh pages.
    return [
        Cost(median, _flops(op), _bytes(op), tuple(names.split(" + ")))
        for op, median, names in zip(steps, medians, program.kernels, strict=True)
    ]


def peaks(backend: Backend, seconds: float) -> tuple[float, float]:
    """The GFLOP/s of a large matrix product, and the GB/s of a copy too large for the cache."""
    pixels, channels = 96 * 128, 384
    x, y = (Tensor.new(name, Shape(1, 1, pixels, channels), backend.half or "float32") for name in "xy")
    weights = Tensor.new("weights", Shape(1, 1, channels, channels))
    source, target = (Tensor.new(name, Shape(1, 1, 1 << 16, 256)) for name in ("source", "target"))
    steps = [
        ops.Fill(x, 1.0),
        ops.Fill(source, 1.0),
        ops.Conv(x, weights, y, ops.Window(1, 1)),
        ops.Copy(source, target),
    ]
    if backend.half and not backend.in_strips:
        copies = PackedWeights.of(weights, [weights], backend.half).copies
        steps = [op for group in on_tensor_cores(steps, copies, backend.half) for op in group]
    *_, product, copy = time_ops(steps, backend.compile(steps, constant_weights=True), seconds)
    return product.gflops, copy.gigabytes_per_second


def _flops(op: ops.Op) -> int:
    match op:
        case StripConvGrads():
            return sum(map(_flops, op.parts()))
        case Bottleneck():
            return sum(map(_flops, op.convolutions()))
        case (
            ops.Conv(weights=weights, y=y)
            | ops.ConvGradInput(weights=weights, dy=y)
            | ops.ConvGradWeights(dweights=weights, dy=y)
        ):
            return 2 * weights.shape.size * y.shape.pixels
    return 0


def _bytes(op: ops.Op) -> int:
    return sum(tensor.shape.size * tensor.buffer.itemsize for _, tensor in op.tensors())


@dataclass(frozen=True)
class TrainingProfile:
    forward: ByLayer
    backward: ByLayer
    update: Cost


def profile_detection(model: Model, batch: int, seconds: float) -> ByLayer:
    architecture = model.architecture
    images, _ = random_batch(architecture, batch)
    results = tuple((node.index, "y") for node in architecture.heads or architecture.nodes[-1:])
    plan, program = model.runnable(Request(*model.describe(images, planar=False), results))
    model.backend.write(plan.images, images)
    return _by_layer(model, plan.ops, time_ops(plan.ops, program, seconds))


def profile_training(model: Model, batch: int, seconds: float) -> TrainingProfile:
    """Time the training on one mini-batch. This changes the model's weights and statistics."""
    solver, (images, truth) = Solver(model), random_batch(model.architecture, batch)
    request = solver.request(model.describe(images, planar=False)[0], truth.shape[1])
    plan, program = model.runnable(request)
    assert plan.truth is not None
    model.set_clock(0, batch)
    model.backend.write(plan.images, images)
    model.backend.write(plan.truth, np.pad(truth, ((0, 0), (0, request.boxes - truth.shape[1]), (0, 0))))
    costs, split = time_ops(plan.ops, program, seconds), plan.backward_from
    update = [solver.update_op(batch)]
    return TrainingProfile(
        _by_layer(model, plan.ops[:split], costs[:split]),
        _by_layer(model, plan.ops[split:], costs[split:]),
        *time_ops(update, model.backend.compile(update), seconds / 10),
    )


def _by_layer(model: Model, steps: Sequence[ops.Op], costs: Sequence[Cost]) -> ByLayer:
    found: list[list[Cost]] = [[] for _ in range(len(model.architecture.nodes) + 1)]
    for op, cost in zip(steps, costs, strict=True):
        found[op.layer].append(cost)
    return [Cost.total(each) for each in found]
