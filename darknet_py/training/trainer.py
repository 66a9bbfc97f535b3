"""The training loop."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NoReturn

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import Batch, batches, loader_threads
from darknet_py.dataset.store import ImageStore
from darknet_py.errors import DarknetError
from darknet_py.evaluation.evaluate import score
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.training.chart import Chart
from darknet_py.training.divergence import blown_values, blown_weights
from darknet_py.training.events import Callback, Event, Progress, Saved, Scored, Started, Stepped
from darknet_py.training.history import Pace, Record
from darknet_py.training.interrupts import Interrupted, StopRequest
from darknet_py.training.job import prepare
from darknet_py.training.saver import Saver
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    paths: dict[str, Path]  # By suffix, such as "final", "best" and "1000"; and "state", "chart", "history".
    history: list[Record] = field(repr=False)
    best_map: float | None
    stopped_early: bool  # By ``patience``.


class Trainer:
    """One run. Making it checks everything; only ``run`` writes."""

    def __init__(self, settings: Settings, callbacks: Iterable[Callback] = ()) -> None:
        self._callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(map(callable, self._callbacks)):
            raise DarknetError("callbacks must be a list of functions that each take an event.")
        self.job = job = prepare(settings, self._notify)
        self.model, self.net, self.history = job.model, job.learner.net, job.history
        self._chart = Chart(job.backup.chart, job.backup.base, self.net)
        self._saver, self._stop = Saver(job), StopRequest()
        self._start = self.model.iteration
        self._savable = True

    def run(self) -> TrainingResult:
        """Raises ``Interrupted`` after Ctrl-C or SIGTERM, once it has saved."""
        backup = self.job.backup
        with backup.claimed(), self._stop.listening():
            self._saver.begin()
            try:
                if not self._out_of_patience():
                    self._train()
                if self._out_of_patience():
                    self._end_early()
            except (Exception, Interrupted) as error:
                self._save_what_there_is(error)
            self._chart.draw(self.history.records)
            self._stop_if_asked()
            paths = backup.checkpoints()
        paths |= {"state": backup.state, "chart": backup.chart, "history": backup.history}
        return TrainingResult(paths, self.history.records, self.history.best_map, self._out_of_patience())

    def _train(self) -> None:
        job, net = self.job, self.net
        device, batch_size = self.model.backend.name, net.images_per_iteration
        self._notify(
            Started(self._start, net.max_batches, batch_size, len(job.train), device, job.backup.folder)
        )
        if job.settings.map and self.history.best_map is None and job.backup.weights("best").is_file():
            self._score_earlier_best()
        self._score_if_due()  # The earlier run may have stopped while it was scoring.
        if self._out_of_patience():
            return
        store = ImageStore(net.channels, job.cache_bytes)
        augmenter = Augmenter(job.train, net, self.model.architecture.head, job.settings.seed, store)
        pace = Pace()
        iterations = range(self._start + 1, net.max_batches + 1)
        with closing(batches(augmenter, job.scales.shape, iterations, loader_threads(device))) as loader:
            asked_at = time.perf_counter()
            for batch in loader:
                self._step(batch, time.perf_counter() - asked_at, pace)
                del batch  # Or it would still be here when the loader makes room for another.
                self._stop_if_asked()
                if (due := self._due()) or self._next_map() == self.model.iteration:
                    self._notify(*self._write(due))
                    self._score_if_due()
                if self._out_of_patience():
                    return
                self._chart.refresh(self.history.records)
                self._stop_if_asked()
                asked_at = time.perf_counter()

    def _step(self, batch: Batch, load_seconds: float, pace: Pace) -> None:
        started_at = time.perf_counter()
        with self._unsavable():
            report = self.job.learner.step(batch.images, batch.truth, careful=True)
            if not math.isfinite(report.loss):
                layer = blown_values(self.model, batch.images, report)
                raise self._diverged(batch.iteration, f"the loss is {report.loss}", layer)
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
        if not self._saver.has("final"):
            self._notify(*self._write(["final"]))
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
            evaluation = self._score()
            best = self.history.add_map(evaluation.map)
            saved = self._write(["best"] if evaluation.map == best else [])
            self._notify(Scored(self.model.iteration, evaluation, best), *saved)

    def _score_earlier_best(self) -> None:
        """The best weights so far must not give way to worse ones, and only scoring tells their mAP."""
        model, seen = self.model, self.model.seen
        model.ensure_values()
        kept = {
            each: model.backend.read(each) for each in (model.parameters.trained, model.parameters.rolling)
        }
        try:
            model.load(self.job.backup.weights("best"))
            self.history.best_map = self._score().map
        finally:
            for tensor, values in kept.items():
                model.backend.write(tensor, values)
            model.seen = seen
            model.weights_changed()

    def _score(self) -> Evaluation:
        def progress(done: int, total: int) -> None:
            self._notify(Progress("Scoring", done, total))
            self._stop_if_asked()  # A scheduler does not wait long, and the resumed run scores again.

        job = self.job
        return score(
            self.model,
            job.valid,
            job.names,
            iou_thresh=job.settings.iou_thresh,
            thresh=job.settings.thresh,
            difficult=job.difficult,
            progress=progress,
        )

    def _due(self) -> list[str]:
        return self.job.timetable.checkpoints(self.model.iteration, self.job.learner.averaging)

    def _write(self, suffixes: list[str]) -> list[Saved]:
        with self._unsavable():
            # The loss was that of the weights before the update, so it does not vouch for these.
            if layer := blown_weights(self.model):
                raise self._diverged(self.model.iteration, "the weights overflowed", layer)
            return [Saved(self.model.iteration, path) for path in self._saver.save(suffixes)]

    def _stop_if_asked(self) -> None:
        if self._stop.signal is not None:
            raise Interrupted(self._stop.signal, self.model.iteration, self.job.backup.folder)

    def _save_what_there_is(self, cause: BaseException) -> NoReturn:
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
        raise cause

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
        for event, callback in product(events, self._callbacks):
            callback(event)
