"""The public ``train``, and its progress in a notebook."""

import logging
import math
import signal
import sys
import time
from collections.abc import Iterable
from datetime import timedelta

from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.training.events import Callback, Event, Scored, Started, Stepped
from darknet_py.training.interrupts import Interrupted
from darknet_py.training.settings import Settings
from darknet_py.training.trainer import Trainer, TrainingResult

log = logging.getLogger(__name__)
_BAR, _SECONDS_APART = 24, 0.5


def train(
    cfg: PathLike,
    data: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    seed: int | None = None,
    callbacks: Iterable[Callback] = (),
    clear: bool = False,
    resume: bool = False,
    map: bool | None = None,
    map_every: int | None = None,
    patience: int | None = None,
    save_every: int | None = None,
    backup: PathLike | None = None,
    iterations: int | None = None,
    time: str | float | None = None,
    skip_bad: bool | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> TrainingResult:
    """Train the network of ``cfg`` on the images that ``data`` lists, from scratch or from ``weights``.

    A project's folder stands for all three, and turns ``map`` on.

    ``clear`` counts iterations from 0, whatever the weights have seen. ``map`` scores the validation list
    from time to time, or every ``map_every`` iterations, and keeps the best weights. ``patience`` implies it,
    and ends the run once that many scorings in a row have not beaten the best. ``save_every`` is the number
    of iterations between saves of the last weights, and ``backup`` replaces the .data file's folder.
    ``iterations`` replaces ``max_batches``, and scales ``burn_in`` and ``steps`` with it. ``skip_bad`` leaves
    out images that cannot be read. Each of ``callbacks`` is called with every event of the run.

    ``time`` is a deadline, as text such as ``"20m"`` or in seconds, and the schedule is fitted to it. With
    ``iterations`` too, the run ends at whichever comes first. Given neither, a project is held to the time
    that ``init`` was given.

    ``resume`` continues the run in the backup folder, or starts one if there is none. What is left as
    None is then as it was in that run; in a new one, ``seed`` is 0 and the rest are off. Ctrl-C and SIGTERM
    finish the iteration and save, and then take their usual course.

    Under ``mpiexec`` or ``srun``, every rank makes this call and gets the same result. They share one run,
    and only the first saves, logs and calls ``callbacks``.
    """
    settings = Settings.of(
        cfg=as_path("cfg", cfg),
        data=optional_path("data", data),
        weights=optional_path("weights", weights),
        seed=seed,
        clear=clear,
        resume=resume,
        map=map,
        map_every=map_every,
        patience=patience,
        save_every=save_every,
        backup=optional_path("backup", backup),
        iterations=iterations,
        time=time,
        skip_bad=skip_bad,
        device=device,
        precision=precision,
    )
    if in_notebook() and isinstance(callbacks, Iterable):
        callbacks = [*callbacks, NotebookProgress()]
    trainer = Trainer(settings, callbacks)
    try:
        return trainer.run()
    except Interrupted as stop:
        if trainer.comm.is_root:
            log.warning("%s Call train with resume=True to go on.", stop)
        if signal.getsignal(stop.signal) is not signal.default_int_handler:
            signal.raise_signal(stop.signal)  # For the program's own handler, which is back in place.
        raise


def in_notebook() -> bool:
    """Whether this runs in Jupyter, VS Code or Colab, which all run IPython with a kernel."""
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython.get_ipython(), "kernel")  # type: ignore[union-attr]


class NotebookProgress:
    """A training callback that shows the run's progress in a notebook, as one line that is written over."""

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
            self._total = event.max_batches
            last = event.iteration == self._total
            if last or time.monotonic() - self._shown_at > _SECONDS_APART:
                self._shown_at, bar = time.monotonic(), "\u2588" * (_BAR * event.iteration // self._total)
                left = timedelta(seconds=round(event.seconds_left))
                figures = (
                    f"{event.iteration}/{self._total}  loss {event.average_loss:.3f}{self._map}  {left} left"
                )
                print(f"\r|{bar:{_BAR}}| {figures}   ", end="\n" * last, flush=True)
