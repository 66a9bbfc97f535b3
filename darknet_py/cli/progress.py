"""Shows a training run: a live bar on a terminal, and plain lines anywhere else."""

import math
import time
from datetime import timedelta

from darknet_py.cli.console import DISPLAY, echo
from darknet_py.formats.durations import as_text
from darknet_py.training import events

_SECONDS_BETWEEN_LINES = 10


class TrainingDisplay:
    """A training callback that shows the run's progress."""

    def __init__(self) -> None:
        self.first = self.total = 0
        self.map = ""
        self._printed_at = -math.inf

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Started() if event.iteration == event.max_batches:
                self.total = event.max_batches
                echo(f"This run has done its {self.total} iterations.", err=True)
            case events.Started():
                self.first, self.total = event.iteration + 1, event.max_batches
                span = f"iterations {self.first} to {self.total}"
                if event.seconds:
                    span = f"from iteration {self.first} until it has used {as_text(event.seconds)}"
                data = f"{event.images} images, batch {event.batch}"
                echo(f"Training on {event.device}: {data}, {span}.", err=True)
                echo(f"Weights and the chart go to {event.backup}.", err=True)
            case events.Stepped():
                self.total = event.max_batches
                self.show(event)
            case events.Scored():
                self.map = f"  mAP {event.evaluation.map:.3f}"
                figures = f"mAP@0.5 {event.evaluation.map:.4f}  best {event.best_map:.4f}"
                echo(f"{event.iteration}/{self.total}  {figures}", err=True)

    def figures(self, step: events.Stepped) -> str:
        figures = f"loss {step.average_loss:.3f}{self.map}"
        if step.iteration == self.first:
            return figures  # Its time is mostly the compiler's.
        speed = f"{step.images_per_second:.{0 if step.images_per_second >= 10 else 1}f} images/s"
        left = timedelta(seconds=round(step.seconds_left))
        return f"{figures}  {speed}  {left} left"

    def show(self, step: events.Stepped) -> None:
        last = step.iteration == self.total
        DISPLAY.show("training", "" if last else self.figures(step), step.iteration, self.total)
        if last or (not DISPLAY.console and time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES):
            self._printed_at = time.monotonic()
            echo(f"{step.iteration}/{self.total}  {self.figures(step)}", err=True)
