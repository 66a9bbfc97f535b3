"""Asks the layers for their ops, and runs the passes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from darknet_py import ops
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.base import LayerContext
from darknet_py.layers.reorg import from_planar
from darknet_py.ops.tensor import Buffer, Shape, Tensor
from darknet_py.plan.arena import Layout, lay_out
from darknet_py.plan.copies import without_copies
from darknet_py.plan.fuse import fuse
from darknet_py.plan.gradients import Gradients
from darknet_py.plan.half import HalfPrecision
from darknet_py.plan.parameters import Parameters
from darknet_py.plan.prune import prune
from darknet_py.plan.recompute import recompute
from darknet_py.plan.strips import (
    with_bottlenecks,
    with_merged_gradients,
    with_prologues,
    with_shared_sums,
    with_strip_statistics,
)
from darknet_py.plan.views import place_outputs

# How the images arrive: float32 NHWC, uint8 NHWC or float32 NCHW.
ImageForm = Literal["pixels", "bytes", "planar"]


@dataclass(frozen=True)
class Passes:
    """Which of the optional passes to run."""

    views: bool = True
    prune: bool = True
    fuse: bool = True
    overwrite: bool = True
    recompute: bool = True
    arena: bool = True
    strips: bool = False  # For a back end that is ``in_strips``.


@dataclass(frozen=True)
class Request:
    """What a plan is to do with one mini-batch."""

    shape: Shape
    form: ImageForm = "pixels"
    results: tuple[tuple[int, str], ...] = ()  # A layer, and "y" or the name of one of its temporaries.
    training: bool = False
    boxes: int = 0  # Rows of truth for each image. With any, the plan has the loss and the backward pass.
    stop: int = -1  # The backward pass leaves out this layer and all before it.


@dataclass(frozen=True)
class Plan:
    """The ops of one request, with its inputs, its results and its arena's layout."""

    ops: list[ops.Op]
    backward_from: int  # The index of the first op of the backward pass.
    images: Tensor
    truth: Tensor | None
    results: list[Tensor]
    layout: Layout

    @property
    def image_bytes(self) -> int:
        """The size of images that arrive as bytes. The arena holds those of any other form."""
        return self.images.shape.size if self.images.buffer.dtype == "uint8" else 0

    def placed(self, arena: Buffer, images: Buffer) -> Plan:
        """Move the plan into memory that others may share: an arena, and a buffer for ``image_bytes``."""
        into_arena, own = self.layout.mover(arena), self.images.buffer if self.image_bytes else None

        def move(tensor: Tensor) -> Tensor:
            return replace(tensor, buffer=images) if tensor.buffer is own else into_arena(tensor)

        return replace(
            self,
            ops=[op.map_tensors(move) for op in self.ops],
            images=move(self.images),
            truth=self.truth and move(self.truth),
            results=[move(tensor) for tensor in self.results],
        )


def training_request(
    architecture: Architecture, shape: Shape, boxes: int = 0, completed: float = math.inf
) -> Request:
    """The request for a mini-batch after ``completed`` iterations, or past every ``stopbackward=N``."""
    stops = [
        node.index
        for node in architecture.nodes
        if node.layer.stopbackward == 1 or node.layer.stopbackward > max(completed, 1)
    ]
    totals = tuple((node.index, "totals") for node in architecture.heads)
    stop = max([untrained_layers(architecture) - 1, *stops])
    return Request(shape, "bytes", totals, True, max(boxes, architecture.head.max), stop)


def build_plan(
    architecture: Architecture,
    parameters: Parameters,
    clock: ops.Clock,
    request: Request,
    passes: Passes = Passes(),
    half: HalfPrecision | None = None,
) -> Plan:
    architecture = architecture.resized(request.shape.width, request.shape.height)
    nodes, batch = architecture.nodes, request.shape.batch
    images, pixels, forward = _load_images(request)
    truth = Tensor.new("truth", Shape(batch, 1, request.boxes, 5), temporary=True) if request.boxes else None
    gradients = Gradients({parameters.trained.buffer: parameters.gradients.buffer})
    outputs = [*place_outputs(nodes, batch, request.training, passes.views), pixels]
    frozen = architecture.frozen_layers
    read = {source for node in nodes for source in node.sources}
    contexts = [
        LayerContext(
            node.index,
            architecture.net,
            [outputs[source] for source in node.sources],
            outputs[node.index],
            parameters.of(node),
            gradients.of,
            clock,
            truth,
            training=request.training,
            batch_statistics=request.training and node.index >= frozen,
            has_readers=node.index in read,
        )
        for node in nodes
    ]

    backward: list[ops.Op] = []
    for node, ctx in zip(nodes, contexts, strict=True):
        forward += [replace(op, layer=node.index) for op in node.layer.forward(ctx)]
    for node in reversed(nodes[request.stop + 1 :] if truth else ()):
        if not node.layer.onlyforward:
            backward += [replace(op, layer=node.index) for op in node.layer.backward(contexts[node.index])]
    results = [
        contexts[index].y if name == "y" else contexts[index].temporaries[name]
        for index, name in request.results
    ]

    if passes.prune:
        backward = prune(backward, results)
    backward = gradients.start_sums(backward, passes.overwrite)
    if strips := passes.strips and passes.fuse:
        forward, backward = with_prologues(forward, backward, results, bool(half))
    if passes.recompute:
        backward = recompute(forward, backward)
    needed = [*results, *(x for op in backward for x in op.reads())]
    if passes.prune:
        forward = prune(forward, needed)
    if passes.fuse:
        forward = fuse(forward, needed)
    if strips:
        forward = with_bottlenecks(forward, needed)
    if half:
        forward, backward, results = half.narrowed(forward, backward, images, results, passes.fuse)
    if strips:
        forward = with_strip_statistics(forward, bool(half))
        backward = without_copies(with_shared_sums(with_merged_gradients(backward, bool(half))), results)
    steps = forward + backward
    lasting = [truth] if truth else []  # So that a program can be run again on the same labels.
    layout = lay_out(steps, [images, *lasting], [*results, *lasting]) if passes.arena else Layout({}, 0)
    return Plan(steps, len(forward), images, truth, results, layout)


def untrained_layers(architecture: Architecture) -> int:
    """Count the frozen layers and those up to a ``train_only_bn``, which move only rolling statistics."""
    ends = [node.index + 1 for node in architecture.nodes if node.layer.train_only_bn]
    return max([architecture.frozen_layers, *ends])


def _load_images(request: Request) -> tuple[Tensor, Tensor, list[ops.Op]]:
    """Return the tensor that the host fills, the one that the first layer reads, and the ops between."""
    pixels = Tensor.new("pixels", request.shape, temporary=True)
    if request.form == "bytes":
        images = Tensor.new("images", request.shape, "uint8")
        return images, pixels, [ops.LoadImage(images, pixels)]
    if request.form == "planar":
        images = Tensor.new("images", request.shape, temporary=True)
        return images, pixels, [from_planar(images, pixels)]
    return pixels, pixels, []
