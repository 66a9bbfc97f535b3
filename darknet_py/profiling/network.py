"""A network's time by layer: to detect, and forward and backward in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darknet_py.ops import Op
from darknet_py.plan.build import Request
from darknet_py.profiling.stand_in import random_batch
from darknet_py.profiling.timing import Cost, time_ops
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver

ByLayer = list[Cost]  # One for each layer. The last, at index -1, is for loading the images.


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


def _by_layer(model: Model, steps: Sequence[Op], costs: Sequence[Cost]) -> ByLayer:
    found: list[list[Cost]] = [[] for _ in range(len(model.architecture.nodes) + 1)]
    for op, cost in zip(steps, costs, strict=True):
        found[op.layer].append(cost)
    return [Cost.total(each) for each in found]
