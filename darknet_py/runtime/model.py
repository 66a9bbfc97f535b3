"""An architecture with parameters on a device, and the programs that run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from darknet_py import ops
from darknet_py.errors import DarknetError
from darknet_py.formats.limits import MOST_VALUES
from darknet_py.formats.weights import open_weights, write_weights
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.head import Candidates
from darknet_py.layers.schedule import Schedule, dropblock_ramp
from darknet_py.layers.signature import Signature
from darknet_py.ops.backend import Program
from darknet_py.ops.render import Scenes
from darknet_py.ops.tensor import Shape, Tensor, vector
from darknet_py.plan.budget import Budget, Need
from darknet_py.plan.build import ImageForm, Passes, Plan, Request, build_plan
from darknet_py.plan.half import HalfPrecision
from darknet_py.plan.parameters import Parameters, fit_file
from darknet_py.plan.programs import ProgramCache, Runnable
from darknet_py.plan.selection import Search, passing_slots, with_selection
from darknet_py.runtime.devices import open_backend
from darknet_py.system.atomic import atomic_writer
from darknet_py.system.locks import fork_safe_lock

_LARGEST_COUNTER = 2**32 - 1


class Model:
    """A network on a device: its parameters, and its compiled programs."""

    def __init__(
        self,
        architecture: Architecture,
        device: str = "auto",
        precision: str = "auto",
        seed: int = 0,
        passes: Passes = Passes(),  # noqa: B008
    ) -> None:
        if not isinstance(seed, int | np.integer) or not 0 <= seed <= _LARGEST_COUNTER:
            raise DarknetError(f"The seed must be a whole number from 0 to {_LARGEST_COUNTER}, not {seed!r}.")
        architecture.check_runnable()
        self.architecture, self.seed, self.passes = architecture, int(seed), passes
        self.backend = open_backend(device, precision)
        self.schedule = Schedule()
        self.parameters, self.clock = Parameters(architecture), ops.Clock.new()
        dtype, passes = self.backend.half, replace(passes, strips=passes.strips or self.backend.in_strips)
        self.half = HalfPrecision.of(self.parameters, dtype, not self.backend.in_strips) if dtype else None
        fix = f"That is for the weights alone: lower filters in {architecture.path}."
        Budget.of(self.backend).require(Need(4 * self.parameters.trained.shape.size), lambda budget: fix)
        self.lock = fork_safe_lock()  # All programs share the arena, so one runs at a time.
        self.seen = 0
        self._thresh = Tensor.new("thresh", vector(1))
        # A method here would make a cycle, which would hold the device's memory until a garbage collection.
        build = partial(_plan, architecture, self.parameters, self.clock, passes, self.half, self._thresh)
        self.programs = ProgramCache(self.backend, build)
        self._has_values = False
        self._packer: Program | None = None
        self._packed = False  # The 16-bit copies of the weights are current.

    @cached_property
    def signature(self) -> Signature:
        return self.architecture.signature

    @property
    def iteration(self) -> int:
        return self.seen // self.architecture.net.images_per_iteration

    @property
    def loss_scale(self) -> Tensor | None:
        """The factor that the gradients carry until the update, or None if they are not scaled."""
        return self.half.loss_scale if self.half else None

    def load(self, path: Path, partial: bool = False, fresh: bool = False) -> int:
        """Load weights, and count the layers filled. ``fresh`` honours ``dontload`` even for a whole file."""
        with self.lock, open_weights(Path(path)) as file:
            fit = fit_file(self.architecture, file, partial)
            self.parameters.initialise(
                self.backend, self.seed, self.parameters.load(self.backend, file, fit, fresh)
            )
            self.seen, self._has_values = fit.header.seen, True
            self.weights_changed()
        return fit.layers

    def save(self, path: Path, layers: int | None = None, seen: int | None = None) -> None:
        """Write a .weights file, whole or not at all."""
        with atomic_writer(Path(path)) as file:
            self.write(file, layers, seen)

    def write(
        self,
        file: BinaryIO,
        layers: int | None = None,
        seen: int | None = None,
        replaced: dict[Tensor, Tensor] | None = None,
    ) -> int:
        """Write the weights, and return their checksum. ``replaced`` maps parameters to their stand-ins."""
        with self.lock:
            self.ensure_values()
            arrays = self.parameters.file_arrays(self.backend, layers, replaced or {})
            return write_weights(file, self.seen if seen is None else seen, arrays)

    def outputs(
        self, images: np.ndarray, layers: Sequence[int], planar: bool = False, training: bool = False
    ) -> list[np.ndarray]:
        """Return the NHWC outputs of ``layers``. With ``training``, they are those of the next iteration."""
        if training:
            self.architecture.check_training_options()
        request = Request(*self.describe(images, planar), tuple((index, "y") for index in layers), training)
        with self.lock:
            plan, program = self.runnable(request)
            inputs = {plan.images: images} | (self.clock_values() if training else {})
            return self.backend.exchange(program, inputs, plan.results)

    def candidates(self, pixels: np.ndarray, thresh: float) -> list[Candidates]:
        """Return each NHWC image's boxes whose objectness is above ``thresh``."""
        self.architecture.check_classes()
        heads, size = self.architecture.heads, (pixels.shape[2], pixels.shape[1])
        request = Search(*self.describe(pixels, planar=False), tuple((node.index, "y") for node in heads))
        with self.lock:
            plan, program = self.runnable(request)
            inputs = {plan.images: pixels, self._thresh: np.array([thresh])}
            (counts,) = self.backend.exchange(program, inputs, plan.results)
            found = passing_slots(self.backend, plan, counts)
        with np.errstate(over="ignore", invalid="ignore"):
            return [
                Candidates.joined(
                    [node.head.decoded(slots, size, thresh) for node, slots in zip(heads, image, strict=True)]
                )
                for image in zip(*found, strict=True)
            ]

    def describe(self, images: np.ndarray | Scenes, planar: bool) -> tuple[Shape, ImageForm]:
        if isinstance(images, Scenes):
            return images.mini_batch, "bytes"
        shape = Shape(*(images.transpose(0, 2, 3, 1) if planar else images).shape)
        assert shape.channels == self.architecture.net.channels
        return shape, "planar" if planar else "bytes" if images.dtype == np.uint8 else "pixels"

    def plan(self, request: Request) -> Plan:
        return self.programs.plan(request)

    def runnable(self, request: Request, scene: ops.Scene | None = None) -> Runnable:
        self.ensure_values()
        if self.half and self.half.weights and not self._packed:
            self._packer = self._packer or self.backend.compile([self.half.weights.packing])
            self._packer.run()
            self._packed = True
        return self.programs.runnable(request, scene)

    def weights_changed(self, by_update: bool = False) -> None:
        """Mark what is derived from the weights as stale. An update repacks the weights by itself."""
        self._packed &= by_update
        self.programs.weights_changed()

    def ensure_values(self) -> None:
        """Draw random weights if none were loaded. This is put off, since most models load theirs."""
        if not self._has_values:
            self.parameters.initialise(self.backend, self.seed, set())
            self._has_values = True

    def set_clock(self, first_image: int = 0, images: int = 0) -> None:
        for tensor, values in self.clock_values(first_image, images).items():
            self.backend.write(tensor, values)

    def clock_values(self, first_image: int = 0, images: int = 0) -> dict[Tensor, np.ndarray]:
        """Return the clock's values for these images of the next iteration."""
        net, completed = self.architecture.net, self.iteration
        seen = completed * net.images_per_iteration + first_image + images
        counters = [self.seed, completed & _LARGEST_COUNTER, first_image, min(seen, _LARGEST_COUNTER)]
        corrections = [1 / (1 - beta ** (completed + 1)) for beta in (net.b1, net.b2)]
        ramp = dropblock_ramp(net, self.schedule.position(net, completed))
        values = [self.schedule.rate(net, completed + 1), ramp, *corrections]
        return {self.clock.counters: np.array(counters, np.uint32), self.clock.values: np.array(values)}


def _plan(
    architecture: Architecture,
    parameters: Parameters,
    clock: ops.Clock,
    passes: Passes,
    half: HalfPrecision | None,
    thresh: Tensor,
    request: Request,
) -> Plan:
    shape = request.shape
    resized = architecture.resized(shape.width, shape.height)
    # A solver refuses such a training step itself, with the subdivisions that would do.
    if shape.batch > resized.most_images and not request.boxes:
        problem = f"{shape.batch} images at once take a layer past the limit of {MOST_VALUES:,} values"
        raise DarknetError(f"{architecture.path}: {problem}. Run at most {resized.most_images} at a time.")
    plan = build_plan(resized, parameters, clock, request, passes, half)
    return with_selection(plan, architecture.heads, thresh) if isinstance(request, Search) else plan
