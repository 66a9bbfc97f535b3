"""A run's progress in a notebook, as one line that is written over."""

import math
import sys
import time
from datetime import timedelta

from darknet_py.training.events import Event, Scored, Started, Stepped

_BAR, _SECONDS_APART = 24, 0.5


def in_notebook() -> bool:
    """Whether this runs in Jupyter, VS Code or Colab, which all run IPython with a kernel."""
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython.get_ipython(), "kernel")  # type: ignore[union-attr]


class NotebookProgress:
    """A training callback that shows the run's progress in a notebook."""

    def __init__(self) -> None:
        self._total, self._map, self._shown_at = 1, "", -math.inf

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._total = event.max_batches
        elif isinstance(event, Scored):
            self._map = f"  mAP {event.evaluation.map:.3f}"
            if event.iteration == self._total:
                print(f"mAP@0.5 {event.evaluation.map:.4f}, and {event.best_map:.4f} with the best weights")
        elif isinstance(event, Stepped):
            last = event.iteration == self._total
            if last or time.monotonic() - self._shown_at > _SECONDS_APART:
                self._shown_at, bar = time.monotonic(), "\u2588" * (_BAR * event.iteration // self._total)
                left = timedelta(seconds=round(event.seconds_left))
                figures = (
                    f"{event.iteration}/{self._total}  loss {event.average_loss:.3f}{self._map}  {left} left"
                )
                print(f"\r|{bar:{_BAR}}| {figures}   ", end="\n" * last, flush=True)
