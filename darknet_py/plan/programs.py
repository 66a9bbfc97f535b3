"""A model's plans and compiled programs, kept by request, and the memory that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from darknet_py.ops import Render, Scene
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.tensor import Buffer
from darknet_py.plan.build import Plan, Request

KEPT_STEPS = 32  # Of training. random=1 picks from about 15 sizes, or 25 if width and height differ.
_KEPT_OTHERS = 4  # On the CPU, each of these has its own packed copy of the weights.


class Runnable(NamedTuple):
    plan: Plan  # With its tensors where the program finds them.
    program: Program


@dataclass
class _Cached:
    plan: Plan
    runnable: Runnable | None = None
    scene: Scene | None = None
    stale: bool = False  # It has not run since the weights changed.


class ProgramCache:
    """Plans and compiles each request once, and keeps those that were used last.

    All the programs share one arena, one buffer of images and the back end's workspace, so that a device's
    memory does not grow with their number. When one of the three has to grow, the programs are dropped with
    the old one, and compiled again from their plans when they are next wanted.
    """

    def __init__(self, backend: Backend, build: Callable[[Request], Plan]) -> None:
        self._backend, self._build = backend, build
        self._entries: dict[Request, _Cached] = {}  # The most recently used is last.
        self.arena, self._images = Buffer("arena", 0), Buffer("images", 0, "uint8")

    @property
    def shared_bytes(self) -> int:
        return sum(buffer.size * buffer.itemsize for buffer in (self.arena, self._images))

    def plan(self, request: Request) -> Plan:
        return self._entry(request).plan

    def runnable(self, request: Request, scene: Scene | None = None) -> Runnable:
        """Return a request's compiled program. With a ``scene``, it starts by rendering its images."""
        entry = self._entry(request)
        if entry.runnable is None or entry.scene != scene:
            self.reserve(entry.plan.layout.size, entry.plan.image_bytes)
            plan = entry.plan.placed(self.arena, self._images)
            rendering = [Render(scene, plan.images)] if scene else []
            program = self._backend.compile([*rendering, *plan.ops], constant_weights=not request.training)
            self._drop_programs(lambda other: other.workspace < program.workspace)
            entry.runnable, entry.scene = Runnable(plan, program), scene
        elif entry.stale:
            entry.runnable.program.refresh()
        entry.stale = False
        return entry.runnable

    def has_room(self, floats: int, image_bytes: int) -> bool:
        return floats <= self.arena.size and image_bytes <= self._images.size

    def reserve(self, floats: int, image_bytes: int) -> None:
        """Make the arena and the buffer of images at least this large. Nothing is allocated yet."""
        if not self.has_room(floats, image_bytes):
            self._drop_programs(lambda program: True)
            self.arena = replace(self.arena, size=max(floats, self.arena.size))
            self._images = replace(self._images, size=max(image_bytes, self._images.size))

    def weights_changed(self) -> None:
        for entry in self._entries.values():
            entry.stale = True

    def _entry(self, request: Request) -> _Cached:
        if (entry := self._entries.pop(request, None)) is None:
            entry = _Cached(self._build(request))
            alike = [other for other in self._entries if bool(other.boxes) == bool(request.boxes)]
            for oldest in alike[: 1 - (KEPT_STEPS if request.boxes else _KEPT_OTHERS)]:
                del self._entries[oldest]
        self._entries[request] = entry
        return entry

    def _drop_programs(self, outgrown: Callable[[Program], bool]) -> None:
        for entry in self._entries.values():
            if entry.runnable and outgrown(entry.runnable.program):
                entry.runnable = None
