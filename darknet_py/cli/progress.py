"""Shows a training run: a live bar on a terminal, and plain lines anywhere else."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from darknet_py.cli.console import echo, rich_console, status
from darknet_py.training import events

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def training_display() -> Iterator[events.Callback]:
    console = rich_console()
    display = _Bar() if console.is_terminal and not console.is_dumb_terminal else _Lines()
    try:
        yield display
    finally:
        display.close()


class _Lines:
    def __init__(self) -> None:
        self.first = self.total = 0
        self.latest: events.Stepped | None = None
        self.map = ""
        self._printed_at = -math.inf

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Progress():
                self.count(f"{event.task} {event.done}/{event.total}" if event.done < event.total else "")
            case events.Started() if event.iteration == event.max_batches:
                self.total = event.max_batches
                echo(f"This run has done its {self.total} iterations.", err=True)
            case events.Started():
                self.first, self.total = event.iteration + 1, event.max_batches
                span = f"iterations {self.first} to {self.total}"
                echo(
                    f"Training on {event.device}: {event.images} images, batch {event.batch}, {span}.",
                    err=True,
                )
                echo(f"Weights and the chart go to {event.backup}.", err=True)
            case events.Stepped():
                self.latest = event
                self.show(event)
            case events.Scored():
                self.map = f"  mAP {event.evaluation.map:.3f}"
                figures = f"mAP@0.5 {event.evaluation.map:.4f}  best {event.best_map:.4f}"
                echo(f"{event.iteration}/{self.total}  {figures}", err=True)
                self.count("")

    def figures(self, step: events.Stepped) -> str:
        figures = f"loss {step.average_loss:.3f}{self.map}"
        if step.iteration == self.first:
            return figures  # Its time is mostly the compiler's.
        speed = f"{step.images_per_second:.{0 if step.images_per_second >= 10 else 1}f} images/s"
        left = timedelta(seconds=round(step.seconds_left))
        return f"{figures}  {speed}  {left} left"

    def count(self, text: str) -> None:
        status(text)

    def show(self, step: events.Stepped) -> None:
        if time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES or step.iteration == self.total:
            self._printed_at = time.monotonic()
            echo(f"{step.iteration}/{self.total}  {self.figures(step)}", err=True)

    def close(self) -> None:
        status("")


class _Bar(_Lines):
    """Appears after the first iteration, which leaves the status line to the compiler until then."""

    def __init__(self) -> None:
        super().__init__()
        columns = (
            BarColumn(bar_width=None),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._bar = Progress(*columns, console=rich_console(), refresh_per_second=4, redirect_stdout=False)
        self._task = self._bar.add_task("")

    def count(self, text: str) -> None:
        if self.latest is None:
            status(text)
        else:
            self._bar.update(self._task, description=text or self.figures(self.latest))

    def show(self, step: events.Stepped) -> None:
        self._bar.update(
            self._task, total=self.total, completed=step.iteration, description=self.figures(step)
        )
        if not self._bar.live.is_started:
            status("")
            self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        super().close()
