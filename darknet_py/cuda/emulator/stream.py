"""The emulator's queue of work, with CUDA's rules for graphs and for copies that run beside the host.

Once a copy is queued, nothing runs until the host waits for it. A GPU may be that late, so code that
forgets to wait fails here every time.
"""

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from darknet_py.cuda.driver import Memory, Pointer
from darknet_py.cuda.emulator.ptx import Fault


class Work(NamedTuple):
    function: Callable[[Sequence[Any]], None]
    arguments: tuple[Any, ...]

    def with_memory(self, change: Callable[[Any], Any]) -> "Work":
        changed = (
            a._replace(memory=change(a.memory)) if isinstance(a, Pointer) else a for a in self.arguments
        )
        return Work(self.function, tuple(changed))


class Stream:
    """A CUDA stream, which runs its work as late as it may."""

    def __init__(self) -> None:
        self._queue: deque[Work] = deque()
        self._graph: list[Work] | None = None

    def submit(
        self, function: Callable[[Sequence[Any]], None], arguments: Sequence[Any], late: bool = False
    ) -> None:
        work = Work(function, tuple(arguments))
        if self._graph is not None:
            self._graph.append(work.with_memory(weakref.ref))  # A graph keeps no memory alive.
        elif late or self._queue:
            self._queue.append(work)
        else:
            function(work.arguments)

    @contextmanager
    def capturing(self) -> Iterator[list[Work]]:
        self.refuse_in_capture("a second capture")
        self._graph = []
        try:
            yield self._graph
        finally:
            self._graph = None

    def replay(self, graph: Sequence[Work]) -> None:
        self.refuse_in_capture("a graph's launch")
        self._queue.extend([work.with_memory(_alive) for work in graph])

    def finish(self, action: str, event: object = None) -> None:
        """Do all the work, or no more than it takes to pass the last mention of ``event``."""
        self.refuse_in_capture(action)
        while self._queue and (event is None or any(event in work.arguments[:1] for work in self._queue)):
            function, arguments = self._queue.popleft()
            try:
                function(arguments)
            except Fault:
                self._queue.clear()
                raise

    def uses(self, memory: Memory) -> bool:
        return any(isinstance(a, Pointer) and a.memory is memory for w in self._queue for a in w.arguments)

    def refuse_in_capture(self, action: str) -> None:
        if self._graph is not None:
            raise Fault(f"{action} while a graph is being captured")


def _alive(reference: weakref.ref) -> Memory:
    if (memory := reference()) is None:
        raise Fault("a graph uses memory that has been freed")
    return memory
