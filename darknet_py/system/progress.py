"""The one way in which long work reports its progress, to whoever is listening."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    """A task is part way through. It has ended once ``done`` reaches ``total``."""

    kind: ClassVar[str] = "progress"  # It is also one of training's events.
    task: str
    done: int
    total: int


Listener = Callable[[Progress], object]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


def report(task: str, done: int, total: int) -> None:
    for listener in _listeners.get():
        listener(Progress(task, done, total))


def tracked(task: str, items: Iterable[Item], total: int | None = None) -> Iterator[Item]:
    """Yield the items, reporting each once the caller is done. Give ``total`` if they have no length."""
    if total is None:
        assert isinstance(items, Sized)
        total = len(items)
    for done, item in enumerate(items, 1):
        yield item
        report(task, done, total)


@contextmanager
def listening(listener: Listener, only: str | None = None) -> Iterator[None]:
    """Call ``listener`` with the progress of this thread's work in the block, or of ``only`` one task."""

    def hear(progress: Progress) -> None:
        if only in (None, progress.task):
            listener(progress)

    token = _listeners.set((*_listeners.get(), hear))
    try:
        yield
    finally:
        _listeners.reset(token)
