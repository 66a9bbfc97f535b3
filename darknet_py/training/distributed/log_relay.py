"""Makes one log out of those of all ranks."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class LogRelay(logging.Handler):
    """Relays the ranks' logs: the root passes its records on, and the others hold their warnings for it."""

    def __init__(self, speaks: bool) -> None:
        super().__init__()
        self.held: list[str] = []
        self._speaks = speaks
        self._outlet = logging.Logger(__name__)
        self._said: set[str] = set()
        self._repeated: set[str] = set()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Stand between the package's loggers and their handlers."""
        logger, outlet = logging.getLogger("darknet_py"), self._outlet
        outlet.handlers, outlet.propagate, outlet.parent = logger.handlers, logger.propagate, logger.parent
        logger.handlers, logger.propagate = [self], False
        self._said, self._repeated = set(), set()
        try:
            yield
        finally:
            logger.handlers, logger.propagate = outlet.handlers, outlet.propagate

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            text = record.getMessage()
            if text in self._repeated:
                return
            self._said.add(text)
            if not self._speaks:
                self.held.append(text)
        if self._speaks:
            self._outlet.handle(record)

    def take(self) -> list[str]:
        return [self.held.pop(0) for _ in range(len(self.held))]  # The loader's threads may be adding more.

    def repeat(self, speaker: str, warnings: Iterable[str]) -> None:
        """Log those of another rank's warnings that are new."""
        for text in warnings if self._speaks else ():
            if text not in self._said:
                self._said.add(text)
                self._repeated.add(text)
                self._outlet.warning("%s: %s", speaker, text)
