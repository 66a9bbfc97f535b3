"""Prints results to standard output, and warnings and progress to standard error."""

import logging
import math
import re
import shutil
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_BAR_WIDTH = 30
_SECONDS_BETWEEN_BARS = 0.1
_lock = threading.RLock()  # Images are read, and so warned about, on other threads.
_status_width = 0


def printable(text: str) -> str:
    """Spell out the control characters that a file's name or contents could send to the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def echo(text: str = "", *, err: bool = False, end: str = "\n") -> None:
    """Print plain text, to standard error if ``err``. No markup is read in it."""
    with _lock:
        status("")
        print(printable(text), end=end, file=sys.stderr if err else sys.stdout, flush=True)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    """The lines of a table. ``sides`` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()


def status(text: str) -> None:
    """On a terminal, show one line that the next output replaces."""
    global _status_width
    with _lock:
        if (text or _status_width) and _owns_terminal():
            line = printable(text)[: shutil.get_terminal_size().columns - 1]
            print(f"\r{' ' * _status_width}\r{line}", end="", file=sys.stderr, flush=True)
            _status_width = len(line)


def counter(label: str) -> Callable[[int, int], None]:
    """A ``progress(done, total)`` callback that draws a bar on the status line."""
    drawn_at = -math.inf

    def draw(done: int, total: int) -> None:
        nonlocal drawn_at
        if done >= total:
            status("")
        elif not _status_width or time.monotonic() - drawn_at > _SECONDS_BETWEEN_BARS:
            drawn_at = time.monotonic()
            status(f"{label} [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] {done}/{total}")

    return draw


@cache
def rich_console() -> "Console":
    """For live displays on standard error. Markup is off, so that users' text is shown as it is."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False)


@contextmanager
def showing_log() -> Iterator[None]:
    logger = logging.getLogger("darknet_py")
    handler, level = _Handler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            # Pillow remarks on large and damaged files, which get our own message where it matters.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        status("")
        logger.setLevel(level)
        logger.removeHandler(handler)


def _owns_terminal() -> bool:
    # A live display of rich's puts its own stream in sys.stderr for as long as it runs.
    return sys.stderr is sys.__stderr__ and sys.stderr is not None and sys.stderr.isatty()


class _Handler(logging.Handler):
    """Prints the package's log."""

    def __init__(self) -> None:
        super().__init__()
        self._told = False
        self._draw_compiling = counter("Compiling kernels")
        self._draw_download = counter("Downloading, in kB")

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            echo(f"{'Error' if record.levelno >= logging.ERROR else 'Warning'}: {message}", err=True)
        elif record.name == "darknet_py.runtime.pretrained.progress":
            self._draw_download(record.__dict__["done"], record.__dict__["total"])
        elif record.name.startswith("darknet_py.compile"):
            if not self._told:
                self._told = True
                echo("Compiling kernels for this machine. Later runs reuse them.", err=True)
            if record.name == "darknet_py.compile.progress":
                self._draw_compiling(record.__dict__["done"], record.__dict__["total"])
        else:
            echo(message, err=True)
