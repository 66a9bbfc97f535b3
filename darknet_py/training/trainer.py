"""The training loop."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from darknet_py.dataset.loader import Batch
from darknet_py.errors import DarknetError
from darknet_py.training.chart import Chart
from darknet_py.training.checkpoints import Saver
from darknet_py.training.distributed.launch import join
from darknet_py.training.distributed.solver import DistributedSolver
from darknet_py.training.divergence import blown_values, blown_weights, worst_loss
from darknet_py.training.events import Callback, Event, Progress, Saved, Scored, Started, Stepped
from darknet_py.training.history import Pace, Record
from darknet_py.training.interrupts import Interrupted, StopRequest
from darknet_py.training.job import prepare
from darknet_py.training.settings import Settings
from darknet_py.training.validation import score_earlier_best, score_job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """What ``train`` returns."""

    paths: dict[str, Path]  # By suffix, such as "final", "best" and "1000"; and "state", "chart", "history".
    history: list[Record] = field(repr=False)
    best_map: float | None
    stopped_early: bool  # By ``patience``.


class Trainer:
    """One run. Making it checks everything; only ``run`` writes. The first rank alone saves and notifies."""

    def __init__(self, settings: Settings, callbacks: Iterable[Callback] = ()) -> None:
        self._callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(map(callable, self._callbacks)):
            raise DarknetError("callbacks must be a list of functions that each take an event.")
        self.comm = join()
        with self.comm.abort_on_error():
            self.job = job = prepare(settings, self._notify, comm=self.comm)
        self.model, self.net, self.history = job.model, job.solver.net, job.history
        self._chart = Chart(job.backup.chart, job.backup.base, self.net)
        self._saver, self._stop = Saver(job), StopRequest()
        self._start = self.model.iteration
        self._savable = True
        self._shared = job.solver if isinstance(job.solver, DistributedSolver) else None
        if self._shared:
            self._shared.own_signal = lambda: self._stop.signal

    def run(self) -> TrainingResult:
        """Raises ``Interrupted`` after Ctrl-C or SIGTERM, once it has saved."""
        with (
            closing(self._shared) if self._shared else nullcontext(),
            self.comm.abort_on_error(),
            ExitStack() as held,
        ):
            with self.comm.collective():
                if self.comm.is_root:
                    held.enter_context(self.job.backup.claimed())
                held.enter_context(self._stop.listening())
                if self.comm.is_root:
                    self._saver.begin()
            return self._run()

    def _run(self) -> TrainingResult:
        backup, comm = self.job.backup, self.comm
        try:
            if not self._out_of_patience():
                self._train()
            if self._out_of_patience():
                self._end_early()
        except (Exception, Interrupted) as error:
            with comm.collective() if comm.is_shared(error) else nullcontext():
                if comm.is_root:
                    self._save_what_there_is(error)
            raise
        if comm.is_root:
            self._chart.draw(self.history.records)
        self._stop_if_asked()
        paths = backup.checkpoints() if comm.is_root else {}
        paths |= {"state": backup.state, "chart": backup.chart, "history": backup.history}
        paths = comm.bcast(paths)
        return TrainingResult(paths, self.history.records, self.history.best_map, self._out_of_patience())

    def _train(self) -> None:
        job, net = self.job, self.net
        device, batch_size = self.model.backend.name, net.images_per_iteration
        self._notify(
            Started(self._start, net.max_batches, batch_size, len(job.train), device, job.backup.folder)
        )
        unscored = job.settings.map and self.history.best_map is None
        if unscored and self.comm.bcast(job.backup.weights("best").is_file()):
            self.history.best_map = score_earlier_best(job, self._scoring).map
        self._score_if_due()  # The earlier run may have stopped while it was scoring.
        if self._out_of_patience():
            return
        pace = Pace()
        with closing(job.batches(range(self._start + 1, net.max_batches + 1))) as loader:
            asked_at = time.perf_counter()
            for batch in loader:
                self._step(batch, time.perf_counter() - asked_at, pace)
                del batch  # Or it would still be here when the loader makes room for another.
                self._stop_if_asked()
                if (due := self._due()) or self._next_map() == self.model.iteration:
                    self._notify(*self._save(due))
                    self._score_if_due()
                if self._out_of_patience():
                    return
                if self.comm.is_root:
                    self._chart.refresh(self.history.records)
                self._stop_if_asked()
                asked_at = time.perf_counter()

    def _step(self, batch: Batch, load_seconds: float, pace: Pace) -> None:
        started_at = time.perf_counter()
        with self._unsavable():
            report = self.job.solver.step(batch.images, batch.truth)
            if not math.isfinite(report.loss):
                worst, layer = worst_loss(report)[0], ""
                if worst in self.comm.shard(self.net.subdivisions):
                    images = self.model.backend.render(batch.images, worst * batch.images.mini_batch.batch)
                    layer = blown_values(self.model, images, report)
                layers = self.comm.allgather(layer)
                raise self.comm.shared(
                    self._diverged(batch.iteration, f"the loss is {report.loss}", max(layers))
                )
            record = self.history.add_step(batch.iteration, float(report.loss), float(report.rate))
        step_seconds = time.perf_counter() - started_at
        count, height, width, _ = batch.images.shape
        images_per_second, seconds_each = pace.tick(count)
        self._notify(
            Stepped(
                iteration=record.iteration,
                loss=record.loss,
                average_loss=record.average_loss,
                rate=record.rate,
                batch=count,
                size=(width, height),
                load_seconds=load_seconds,
                step_seconds=step_seconds,
                images_per_second=images_per_second,
                seconds_left=seconds_each * (self.net.max_batches - record.iteration),
                next_map=self._next_map(),
                heads=report.heads,
            )
        )

    def _out_of_patience(self) -> bool:
        patience = self.job.settings.patience or math.inf
        return self.history.scores_since_rise >= patience and self.model.iteration < self.net.max_batches

    def _end_early(self) -> None:
        if not self.comm.bcast(self._saver.has("final")):
            self._notify(*self._save(["final"]))
        count = self.history.scores_since_rise
        log.info(
            "Stopped at iteration %d of %d: the mAP has not risen above %.4f in %s. "
            "To go on, resume with a --patience above %d.",
            self.model.iteration,
            self.net.max_batches,
            self.history.best_map,
            f"{count} scoring{'s' * (count > 1)}",
            count,
        )

    def _next_map(self) -> int | None:
        planned = self.job.timetable.next_map(self.history.scored_at)
        return None if planned is None else max(planned, self.model.iteration)

    def _score_if_due(self) -> None:
        if self._next_map() == self.model.iteration != self.history.scored_at:
            evaluation = score_job(self.job, self._scoring)
            best = self.history.add_map(evaluation.map)
            saved = self._save(["best"] if evaluation.map == best else [])
            self._notify(Scored(self.model.iteration, evaluation, best), *saved)

    def _scoring(self, done: int, own: int) -> None:
        total = len(self.job.valid)
        self._notify(Progress("Scoring", done * total // own, total))
        if self._stop.signal is not None:  # A scheduler does not wait long, and the resumed run scores again.
            raise Interrupted(self._stop.signal, self.model.iteration, self.job.backup.folder)

    def _due(self) -> list[str]:
        return self.job.timetable.checkpoints(self.model.iteration, self.job.solver.averaging)

    def _save(self, suffixes: list[str]) -> list[Saved]:
        with self.comm.collective():
            return self._write(suffixes) if self.comm.is_root else []

    def _write(self, suffixes: list[str]) -> list[Saved]:
        with self._unsavable():
            # The loss was that of the weights before the update, so it does not vouch for these.
            if layer := blown_weights(self.model):
                raise self._diverged(self.model.iteration, "the weights overflowed", layer)
            return [Saved(self.model.iteration, path) for path in self._saver.save(suffixes)]

    def _stop_if_asked(self) -> None:
        number = self._shared.agreed_signal if self._shared else self._stop.signal
        if number is not None:
            raise self.comm.shared(Interrupted(number, self.model.iteration, self.job.backup.folder))

    def _save_what_there_is(self, cause: BaseException) -> None:
        """A signal, a dataset that has gone or a closed terminal leaves weights that are worth keeping."""
        saved: list[Saved] = []
        if self._savable and self.model.iteration > self._start and not self._saver.has("last"):
            saved = self._write([*self._due(), "last", "ema"])
        self._chart.draw(self.history.records)
        if isinstance(cause, Interrupted):
            self._notify(*saved)
        elif saved:
            log.warning(
                "The run failed after iteration %d, and has saved. --resume continues it.", saved[0].iteration
            )

    @contextmanager
    def _unsavable(self) -> Iterator[None]:
        """If the block fails, what is in memory must not replace the last checkpoint."""
        self._savable = False
        yield
        self._savable = True

    def _diverged(self, iteration: int, symptom: str, layer: str) -> DarknetError:
        rate, burn_in = self.net.learning_rate, self.net.burn_in
        return DarknetError(
            f"Training diverged at iteration {iteration}: {symptom}. The first layer whose values blew up "
            f"is {layer}. {self._saver.kept()} Likely causes: learning_rate={rate:g} is too high, "
            f"burn_in={burn_in} is too short, or the starting weights are damaged."
        )

    def _notify(self, *events: Event) -> None:
        for event, callback in product(events, self._callbacks if self.comm.is_root else ()):
            callback(event)
