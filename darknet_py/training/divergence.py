"""Tells when, and where, a run's values have blown up."""

import math
from contextlib import suppress

import numpy as np

from darknet_py.errors import OutOfMemory
from darknet_py.layers.nodes import Node
from darknet_py.ops.render import Scenes
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import StepReport
from darknet_py.training.job import Job

_LARGEST_VALUE = 1e19  # Its square overflows float32, so the next pass through it cannot be finite.
_LAYERS_AT_ONCE = 16  # All the outputs together might not fit in memory.


def blown_weights(model: Model) -> str | None:
    """Names the first layer whose weights or rolling statistics are NaN, infinite or nearly so."""
    return next(filter(None, (_blown_parameter(model, node) for node in model.architecture.nodes)), None)


def blown_layer(job: Job, images: Scenes, report: StepReport) -> str:
    """Names the layer at fault in a step whose loss was not finite. The rank that has the images looks."""
    subdivision, layer = _worst_loss(report)[0], ""
    if subdivision in job.comm.shard(job.solver.net.subdivisions):
        pixels = job.model.backend.render(images, subdivision * images.mini_batch.batch)
        layer = blown_values(job.model, pixels, report)
    return max(job.comm.allgather(layer))


def _worst_loss(report: StepReport) -> tuple[int, int]:
    """Return the subdivision and the head that have the highest loss."""
    costs = [[head.cost for head in heads] for heads in report.heads]
    return divmod(int(np.nan_to_num(costs, nan=math.inf).argmax()), len(costs[0]))


def blown_values(model: Model, mini_batch: np.ndarray, report: StepReport) -> str:
    """Runs the first mini-batch whose loss was not finite again, with the same weights, layer by layer."""
    nodes, (_, head) = model.architecture.nodes, _worst_loss(report)
    with suppress(OutOfMemory):
        for first in range(0, len(nodes), _LAYERS_AT_ONCE):
            some = nodes[first : first + _LAYERS_AT_ONCE]
            outputs = model.outputs(mini_batch, [node.index for node in some], training=True)
            for node, output in zip(some, outputs, strict=True):
                if found := _blown_parameter(model, node) or (_is_blown(output) and _named(node, "output")):
                    return found
    return blown_weights(model) or _named(model.architecture.heads[head], "loss")


def _blown_parameter(model: Model, node: Node) -> str | None:
    with model.lock:
        for name, tensor in model.parameters.of(node).items():
            if _is_blown(model.backend.read(tensor)):
                return _named(node, name)
    return None


def _is_blown(values: np.ndarray) -> bool:
    return not -_LARGEST_VALUE < values.min() <= values.max() < _LARGEST_VALUE


def _named(node: Node, part: str) -> str:
    return f"{node.index}, [{node.name}] at {node.section.path}:{node.section.line}, in its {part}"
