"""The time of each op and each layer, with its arithmetic and its memory traffic."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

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

_COPY_SIZES = tuple(
    1 << power for power in range(18, 28, 3)
)  # Bytes read and written, from 256 KiB to 128 MiB.
_WINOGRAD_SAVING = {"winograd": 4, "stem": 2}  # By the start of a kernel's name.


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    flops: int = 0  # Of convolutions, counted as if done directly, so Winograd can seem to pass the peak.
    bytes: int = 0  # Every operand once.
    kernels: tuple[str, ...] = ()
    least: float = 0.0  # The seconds that the roofline allows.

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        found = list(costs)
        kernels = tuple(dict.fromkeys(name for cost in found for name in cost.kernels))
        counts = sum(cost.flops for cost in found), sum(cost.bytes for cost in found)
        return cls(sum(cost.seconds for cost in found), *counts, kernels, sum(cost.least for cost in found))

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9 if self.seconds else 0.0


@dataclass(frozen=True)
class Roofline:
    """A device's measured limits: the rate of a large matrix product, and that of a copy of each size."""

    gflops: float
    gigabytes_per_second: tuple[float, ...]  # For each of ``_COPY_SIZES``.

    def bounded(self, cost: Cost) -> Cost:
        """Give an op's cost the longer of the times that its arithmetic and its traffic need.

        Its operands may lie in any cache that holds them, so they get the best rate of a copy as large.
        """
        savings = [
            each
            for start, each in _WINOGRAD_SAVING.items()
            for name in cost.kernels
            if name.startswith(start)
        ]
        rates = zip(_COPY_SIZES, self.gigabytes_per_second, strict=True)
        rate = max(each for size, each in rates if size >= min(cost.bytes, _COPY_SIZES[-1]) / 2)
        arithmetic = cost.flops / max(savings, default=1) / self.gflops
        return replace(cost, least=max(arithmetic, cost.bytes / rate) / 1e9)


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


def measure_roofline(backend: Backend, seconds: float) -> Roofline:
    pixels, channels = 96 * 128, 384
    x, y = (Tensor.new(name, Shape(1, 1, pixels, channels), backend.half or "float32") for name in "xy")
    weights = Tensor.new("weights", Shape(1, 1, channels, channels))
    steps = [ops.Fill(x, 1.0), ops.Conv(x, weights, y, ops.Window(1, 1))]
    if backend.half and not backend.in_strips:
        copies = PackedWeights.of(weights, [weights], backend.half).copies
        steps = [op for group in on_tensor_cores(steps, copies, backend.half) for op in group]
    product = time_ops(steps, backend.compile(steps, constant_weights=True), seconds / 2)[-1]
    rates = [_copy_rate(backend, size, seconds / 2 / len(_COPY_SIZES)) for size in _COPY_SIZES]
    return Roofline(product.gflops, tuple(rates))


def _copy_rate(backend: Backend, size: int, seconds: float) -> float:
    source, target = (Tensor.new(name, Shape(1, 1, size // 2048, 256)) for name in ("source", "target"))
    steps = [ops.Fill(source, 1.0), ops.Copy(source, target)]
    return time_ops(steps, backend.compile(steps), seconds)[-1].gigabytes_per_second


def _flops(op: ops.Op) -> int:
    match op:
        case StripConvGrads():
            return sum(map(_flops, filter(None, op.parts())))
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


def profile_detection(model: Model, roofline: Roofline, batch: int, seconds: float) -> ByLayer:
    architecture = model.architecture
    images, _ = random_batch(architecture, batch)
    results = tuple((node.index, "y") for node in architecture.heads or architecture.nodes[-1:])
    plan, program = model.runnable(Request(*model.describe(images, planar=False), results))
    model.backend.write(plan.images, images)
    return _by_layer(model, roofline, plan.ops, time_ops(plan.ops, program, seconds))


def profile_training(model: Model, roofline: Roofline, batch: int, seconds: float) -> TrainingProfile:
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
        _by_layer(model, roofline, plan.ops[:split], costs[:split]),
        _by_layer(model, roofline, plan.ops[split:], costs[split:]),
        *map(roofline.bounded, time_ops(update, model.backend.compile(update), seconds / 10)),
    )


def _by_layer(model: Model, roofline: Roofline, steps: Sequence[ops.Op], costs: Sequence[Cost]) -> ByLayer:
    found: list[list[Cost]] = [[] for _ in range(len(model.architecture.nodes) + 1)]
    for op, cost in zip(steps, costs, strict=True):
        found[op.layer].append(roofline.bounded(cost))
    return [Cost.total(each) for each in found]
