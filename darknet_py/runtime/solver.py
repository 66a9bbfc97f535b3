"""One iteration of training: the mini-batches, the update, and the running average of the weights."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from darknet_py import ops
from darknet_py.errors import DarknetError, OutOfMemory
from darknet_py.formats.limits import MOST_VALUES
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.nodes import Node
from darknet_py.ops.backend import Program
from darknet_py.ops.render import Scenes
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.plan.budget import Budget, Need, advised
from darknet_py.plan.build import Request, training_request, untrained_layers
from darknet_py.plan.footprint import Footprint
from darknet_py.runtime.model import Model

Images = np.ndarray | Scenes

_AVERAGE_REPLACES_WEIGHTS = 1000  # This many iterations before the end.


class HeadReport(NamedTuple):
    node: Node
    cost: float
    totals: np.ndarray  # Indexed by ``ops.Total``.


class StepReport(NamedTuple):
    loss: float
    rate: float
    heads: list[list[HeadReport]]  # For each subdivision.


class Solver:
    def __init__(self, model: Model) -> None:
        architecture = model.architecture
        architecture.check_trainable()
        self.model, self.net, self.nodes = model, architecture.net, architecture.nodes
        self.averaging = False
        self._untrained = untrained_layers(architecture)
        self._most_sharing = max(Counter(node.owner for node in self.nodes).values())
        # With ``averaging`` and the model, these are all that a resumed run needs.
        self.buffers = {
            "gradients": model.parameters.gradients,
            "velocity": self._like_parameters("velocity"),
        }
        if self.net.adam:
            self.buffers["squares"] = self._like_parameters("squares")
        if self.net.ema_alpha:
            self.buffers["average"] = self._like_parameters("average")
        self._rolling_before = Tensor.new("rolling statistics before", model.parameters.rolling.shape)
        self._programs: dict[Hashable, Program] = {}

    def step(self, images: Images, truth: np.ndarray, planar: bool = False) -> StepReport:
        """Run one iteration. If it is cut short, or its loss is not finite, the model stays as it was."""
        model, heads = self.model, self.model.architecture.heads
        size, left_over = divmod(len(images), self.net.subdivisions)
        assert size and not left_over and len(truth) == len(images)
        shape, form = model.describe(images if isinstance(images, Scenes) else images[:size], planar)
        with model.lock:
            request = replace(self.request(shape, truth.shape[1]), form=form)
            self._reserve(request)
            try:
                with self._undone_unless_updated():
                    reports = self._accumulate_all(request, images, truth)
                    loss = sum(head.cost for report in reports for head in report) / len(heads) / len(images)
                    if math.isfinite(loss):
                        self._hasten_statistics()
                        self._update(len(images))
            except OutOfMemory as error:
                footprint = self._footprint(request)
                raise advised(error, footprint.bytes_for(size), footprint.advice) from None
        return StepReport(loss, model.schedule.rate(self.net, model.iteration), reports)

    def request(self, shape: Shape, boxes: int = 0) -> Request:
        """The next iteration's request for a mini-batch of this shape."""
        return training_request(self.model.architecture, shape, boxes, self.model.iteration)

    def reserve(self, width: int, height: int, batch: int, boxes: int = 0) -> None:
        """Size the arena now for the largest shape to come, or say which ``subdivisions`` would fit."""
        request = self.request(Shape(batch // self.net.subdivisions, height, width, self.net.channels), boxes)
        with self.model.lock:
            self._reserve(request)

    def update_op(self, batch: int) -> ops.Update:
        net, state = self.net, self.buffers
        update = ops.Update(
            self.model.parameters.trained,
            state["gradients"],
            state["velocity"],
            tuple(self._segments()),
            self.model.clock,
            batch,
            net.momentum,
            net.nesterov,
            state.get("squares"),
            net.b1,
            net.b2,
            net.eps,
        )
        return self.model.half.update(update) if self.model.half else update

    def close(self) -> None:
        """Release what a run holds besides memory."""

    def _like_parameters(self, name: str) -> Tensor:
        return Tensor.new(name, self.model.parameters.trained.shape)

    @contextmanager
    def _undone_unless_updated(self) -> Iterator[None]:
        """Restore the rolling statistics and clear the gradients, unless the block reaches the update."""
        model, rolling, seen = self.model, self.model.parameters.rolling, self.model.seen
        model.ensure_values()
        self._run("remember", lambda: [ops.Copy(rolling, self._rolling_before)])
        try:
            yield
        finally:
            if model.seen == seen:
                undo = [ops.Copy(self._rolling_before, rolling), ops.Fill(self.buffers["gradients"])]
                self._run("undo", lambda: undo)

    def _accumulate_all(self, request: Request, images: Images, truth: np.ndarray) -> list[list[HeadReport]]:
        firsts = range(0, len(images), request.shape.batch)
        return [self._accumulate(request, images, truth, first) for first in firsts]

    def _accumulate(
        self, request: Request, images: Images, truth: np.ndarray, first: int
    ) -> list[HeadReport]:
        """Add a mini-batch's gradients. A GPU returns once the loss is known, while backward still runs."""
        model, size = self.model, request.shape.batch
        plan, program = model.runnable(request, images.scene if isinstance(images, Scenes) else None)
        assert plan.truth is not None
        padded = np.zeros((size, request.boxes, 5), np.float32)
        padded[:, : truth.shape[1]] = truth[first : first + size]
        inputs = images.inputs(first) if isinstance(images, Scenes) else {plan.images: images[first:][:size]}
        inputs |= {plan.truth: padded} | model.clock_values(first, size)
        results = model.backend.exchange(program, inputs, plan.results)
        totals = [result.ravel().astype(np.float64) for result in results]
        return [
            HeadReport(node, node.head.cost(sums), sums)
            for node, sums in zip(model.architecture.heads, totals, strict=True)
        ]

    def _hasten_statistics(self) -> None:
        """Lengthen this iteration's move of the rolling statistics, as ``rolling_share`` asks."""
        gain = self.model.schedule.rolling_gain(self.net, self.net.subdivisions * self._most_sharing)
        if gain > 1:
            rolling, before = self.model.parameters.rolling, self._rolling_before
            move = [ops.Copy(before, rolling, -1.0, True), ops.Copy(rolling, rolling, gain)]
            self._run(("hasten", gain), lambda: [*move, ops.Copy(before, rolling, 1.0, True)])

    def _update(self, batch: int) -> None:
        model, net = self.model, self.net
        update = self._program(("update", batch), lambda: [self.update_op(batch)])
        # It is counted first, since a Ctrl-C that comes during a kernel is raised right after it.
        model.weights_changed(by_update=True)
        model.seen = (model.iteration + 1) * net.images_per_iteration
        update.run()
        before, position = (model.schedule.position(net, model.iteration - back) for back in (1, 0))
        if not net.ema_alpha or position < net.max_batches // 2:
            return
        weights, average, alpha = model.parameters.trained, self.buffers["average"], net.ema_alpha
        if not self.averaging:
            self._run("start", lambda: [ops.Copy(weights, average)])
            self.averaging = True
        if position < net.max_batches - _AVERAGE_REPLACES_WEIGHTS:
            self._run(
                "blend",
                lambda: [ops.Copy(average, average, alpha), ops.Copy(weights, average, 1 - alpha, True)],
            )
        elif before < net.max_batches - _AVERAGE_REPLACES_WEIGHTS:
            self._run("replace", lambda: [ops.Copy(mean, live) for live, mean in self.averages()])
            model.weights_changed()

    def _run(self, key: Hashable, steps: Callable[[], list[ops.Op]]) -> None:
        self._program(key, steps).run()

    def _program(self, key: Hashable, steps: Callable[[], list[ops.Op]]) -> Program:
        if key not in self._programs:
            self._programs[key] = self.model.backend.compile(steps())
        return self._programs[key]

    def _trained(self) -> Iterator[tuple[Node, str, Tensor]]:
        for node in self.nodes[self._untrained :]:
            for parameter in node.parameters:
                if not parameter.rolling:
                    yield node, parameter.name, self.model.parameters.of(node)[parameter.name]

    def averages(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each tensor that Darknet averages, with its average."""
        for node, _, tensor in self._trained():
            if isinstance(node.layer, Convolutional):
                yield tensor, replace(tensor, buffer=self.buffers["average"].buffer)

    def _segments(self) -> Iterator[ops.Segment]:
        for node, name, tensor in self._trained():
            layer, convolution = node.layer, isinstance(node.layer, Convolutional)
            adam = self.net.adam and convolution
            yield ops.Segment(
                tensor.offset,
                tensor.shape.size,
                rate=layer.learning_rate,
                decay=self.net.decay if name == "weights" or adam else 0.0,
                adam=int(adam),
                wait=min(max(layer.dont_update, layer.burnin_update * self.net.burn_in - 1), 2**31 - 1),
                step_limit=1.0 if name == "shares" else math.inf,
                weight_limit=layer.clip if layer.clip and convolution and name == "weights" else math.inf,
            )

    def _reserve(self, request: Request) -> None:
        """Grow the memory that the model's programs share, unless the step could not run."""
        model, batch, plan = self.model, request.shape.batch, self.model.plan(request)
        if model.programs.has_room(plan.layout.size, plan.image_bytes):
            return
        # What is free leaves out the old arena, the weights and, after a first step, the optimiser.
        copies = 1 + len(self.buffers) * bool(self._programs)
        held = model.programs.shared_bytes + 4 * copies * model.parameters.trained.shape.size
        held += model.half.bytes if model.half and self._programs else 0
        footprint, budget = self._footprint(request), Budget.of(model.backend).with_held(held)
        budget.require(Need(footprint.bytes_for(batch)), footprint.advice)
        if batch > footprint.architecture.most_images:
            problem = f"A mini-batch of {batch} takes a layer past the limit of {MOST_VALUES:,} values"
            raise DarknetError(f"{problem}. {footprint.advice(budget)}")
        model.programs.reserve(plan.layout.size, plan.image_bytes)

    def _footprint(self, request: Request) -> Footprint:
        model = self.model
        return Footprint.of_plan(model.plan(request), model.architecture, model.parameters, model.half)
