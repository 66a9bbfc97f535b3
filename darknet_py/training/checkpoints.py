"""When a run saves and draws its chart. All ranks make these calls, and the root alone writes."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from darknet_py.errors import DarknetError
from darknet_py.training.chart import Chart
from darknet_py.training.divergence import blown_weights
from darknet_py.training.events import Callback, Saved
from darknet_py.training.interrupts import Interrupted
from darknet_py.training.job import Job
from darknet_py.training.saver import Saver

log = logging.getLogger(__name__)


class Checkpoints:
    """The files of a run in its backup folder."""

    def __init__(self, job: Job, notify: Callback) -> None:
        self._job, self._comm, self._notify = job, job.comm, notify
        self._saver = Saver(job)
        self._chart = Chart(job.backup.chart, job.backup.base, job.solver.net, job.model.schedule)
        self._start = job.model.iteration
        self._savable = True

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder. However the block ends, what is worth keeping is saved."""
        with ExitStack() as held:
            with self._comm.collective():
                if self._comm.is_root:
                    held.enter_context(self._job.backup.claimed())
                    self._saver.begin()
            try:
                yield
            except (Exception, Interrupted) as error:
                with self._comm.collective() if self._comm.is_shared(error) else nullcontext():
                    if self._comm.is_root:
                        self._save_what_there_is(error)
                raise
            self.draw_chart()

    def draw_chart(self) -> None:
        if self._comm.is_root:
            self._chart.draw(self._job.history)

    @contextmanager
    def unsavable(self) -> Iterator[None]:
        """Turn saving off if the block fails, so that what is in memory cannot replace the checkpoint."""
        self._savable = False
        yield
        self._savable = True

    def save_if_due(self, state_too: bool) -> None:
        """Save the weights that are due. With ``state_too``, save the state even if no weights are."""
        if (due := self._due()) or state_too:
            self.announce(self.save(due))
        if self._comm.is_root:
            self._chart.refresh(self._job.history)

    def save(self, suffixes: list[str]) -> list[Saved]:
        with self._comm.collective():
            return self._write(suffixes) if self._comm.is_root else []

    def save_final(self) -> None:
        if not self._comm.bcast(self._saver.has("final")):
            self.announce(self.save(["final"]))

    def announce(self, saved: list[Saved]) -> None:
        for event in saved:
            self._notify(event)

    def paths(self) -> dict[str, Path]:
        backup = self._job.backup
        weights = backup.checkpoints() if self._comm.is_root else {}
        return self._comm.bcast(
            weights
            | {
                "state": backup.state,
                "trained_on": backup.trained_on,
                "chart": backup.chart,
                "history": backup.history,
            }
        )

    def diverged(self, iteration: int, symptom: str, layer: str) -> DarknetError:
        rate, burn_in = self._job.solver.net.learning_rate, self._job.solver.net.burn_in
        return DarknetError(
            f"Training diverged at iteration {iteration}: {symptom}. The first layer whose values blew up "
            f"is {layer}. {self._saver.kept()} Likely causes: learning_rate={rate:g} is too high, "
            f"burn_in={burn_in} is too short, or the starting weights are damaged."
        )

    def _due(self) -> list[str]:
        return self._job.timetable.checkpoints(self._job.model.iteration, self._job.solver.averaging)

    def _write(self, suffixes: list[str]) -> list[Saved]:
        model = self._job.model
        with self.unsavable():
            # The loss was that of the weights before the update, so it does not vouch for these.
            if layer := blown_weights(model):
                raise self.diverged(model.iteration, "the weights overflowed", layer)
            return [Saved(model.iteration, path) for path in self._saver.save(suffixes)]

    def _save_what_there_is(self, cause: BaseException) -> None:
        """Save after a signal, a lost dataset or a closed terminal, since the weights are still good."""
        saved: list[Saved] = []
        if self._savable and self._job.model.iteration > self._start and not self._saver.has("last"):
            saved = self._write([*self._due(), "last", "ema"])
        self._chart.draw(self._job.history)
        if isinstance(cause, Interrupted):
            self.announce(saved)
        elif saved:
            message = "The run failed after iteration %d, and has saved. --resume continues it."
            log.warning(message, saved[0].iteration)
