"""Prints results to standard output, and warnings and progress to standard error."""

import logging
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from darknet_py.system.progress import Progress, listening

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SECONDS_BETWEEN_DRAWINGS = 0.1
_copies: list[TextIO] = []
_lock = threading.RLock()  # Images are read, and so warned about, on other threads.


def terminal() -> "Console | None":
    """Return a console on standard error if that can be drawn on. It shows users' text without markup."""
    if not (sys.stderr and sys.stderr.isatty()):
        return None
    from rich.console import Console

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    return None if console.is_dumb_terminal else console


class _Display:
    """The rows at the foot of a terminal, one for each task under way. Other output goes above them."""

    def __init__(self) -> None:
        self.console: Console | None = None
        self._rows: dict[str, tuple[str, int, int]] = {}
        self._live: Live | None = None
        self._drawn_at = 0.0

    def show(self, key: str, text: str = "", done: int = 0, total: int = 0) -> None:
        """Set a row. A row with no text is removed, and one with no ``total`` has no bar."""
        with _lock:
            settled = (key in self._rows) == bool(text)
            if text:
                self._rows[key] = printable(text), done, total
            else:
                self._rows.pop(key, None)
            if not settled or time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_DRAWINGS:
                self.draw()

    def draw(self) -> None:
        if not (self.console and self._rows):
            self.hide()
            return
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table

        table = Table.grid(Column(ratio=1), Column(), Column(no_wrap=True), padding=(0, 1), expand=True)
        for text, done, total in self._rows.values():
            table.add_row(*(ProgressBar(total, done), f"{done}/{total}", text) if total else (text,))
        if not self._live:
            plain = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
            self._live = Live(console=self.console, transient=True, **plain)  # type: ignore[arg-type]
            self._live.start()
        self._live.update(table, refresh=True)
        self._drawn_at = time.monotonic()

    def hide(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    def close(self) -> None:
        with _lock:
            self._rows.clear()
            self.hide()


DISPLAY = _Display()


def printable(text: str) -> str:
    """Spell out the control characters that a file's name or contents could send to the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def echo(text: str = "", *, err: bool = False, end: str = "\n") -> None:
    """Print plain text, to standard error if ``err``. No markup is read in it."""
    with _lock:
        DISPLAY.hide()
        for copy in _copies:
            print(printable(text), end=end, file=copy, flush=True)
        if stream := sys.stderr if err else sys.stdout:  # Given None, print would write to standard output.
            print(printable(text), end=end, file=stream, flush=True)
        DISPLAY.draw()


@contextmanager
def copying_output(path: Path) -> Iterator[None]:
    """Add all that is printed in the block to a file too."""
    with path.open("a", encoding="utf-8") as file:
        _copies.append(file)
        try:
            yield
        finally:
            _copies.remove(file)


def status(text: str) -> None:
    """On a terminal, show one line until the next. An empty one removes it."""
    DISPLAY.show("status", text)


def _draw(progress: Progress) -> None:
    DISPLAY.show(
        progress.task, progress.task * (progress.done < progress.total), progress.done, progress.total
    )


@contextmanager
def showing_log() -> Iterator[None]:
    """Print the package's log, and draw its progress."""
    DISPLAY.console = terminal()
    logger = logging.getLogger("darknet_py")
    handler, level = _Handler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), listening(_draw):
            # Pillow remarks on large and damaged files, which get our own message where it matters.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        DISPLAY.close()
        logger.setLevel(level)
        logger.removeHandler(handler)


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._told = False

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            echo(f"{'Error' if record.levelno >= logging.ERROR else 'Warning'}: {message}", err=True)
        elif record.name != "darknet_py.compile":
            echo(message, err=True)
        elif not self._told:
            self._told = True
            echo("Compiling kernels for this machine. Later runs reuse them.", err=True)
