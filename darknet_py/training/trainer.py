"""The training loop."""

import math
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import perf_counter

from darknet_py.dataset.loader import Batch
from darknet_py.dataset.migration import migrate
from darknet_py.dataset.samples import CHECKING
from darknet_py.errors import DarknetError
from darknet_py.formats.project import Project
from darknet_py.system.display import Block, Displayed, Picture, Table, figure
from darknet_py.system.progress import listening
from darknet_py.training.checkpoints import Checkpoints
from darknet_py.training.deadline import Deadline
from darknet_py.training.distributed.launch import join
from darknet_py.training.divergence import blown_layer
from darknet_py.training.events import Callback, Event, Started, Stepped
from darknet_py.training.history import Record, Throughput
from darknet_py.training.interrupts import Interrupted
from darknet_py.training.job import prepare
from darknet_py.training.settings import Settings
from darknet_py.training.validation import Validation


@dataclass(frozen=True, repr=False)
class TrainingResult(Displayed):
    """What ``train`` returns."""

    paths: dict[str, Path]  # By suffix, such as "final", "best" and "1000"; and "state", "chart", "history".
    history: list[Record]
    best_map: float | None
    stopped_early: bool  # By ``patience``.

    def _brief(self) -> str:
        return f"{len(self.history)} iterations, best mAP@0.5 {figure(self.best_map, 4)}"

    def _blocks(self) -> list[Block]:
        rows = [("Final weights:", str(self.paths["final"]))]
        if self.best_map is not None:
            rows.append(("Best weights:", f"{self.paths['best']} (mAP@0.5 {self.best_map:.4f})"))
        rows += [("Chart:", str(self.paths["chart"])), ("History:", str(self.paths["history"]))]
        return [Table(rows, "<<", heading=False)]

    def _pictures(self) -> list[Picture]:
        chart = self.paths["chart"]
        return [Picture(chart.read_bytes())] if chart.is_file() else []


class Trainer:
    """One training run. Making it locks its project and checks everything, and only ``run`` writes."""

    def __init__(
        self, settings: Settings, callbacks: Iterable[Callback] = (), began: float | None = None
    ) -> None:
        """``began`` is when the run's time started, by ``time.perf_counter``, if that was before now."""
        began = perf_counter() if began is None else began
        callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(map(callable, callbacks)):
            raise DarknetError("callbacks must be a list of functions that each take an event.")
        self.comm = join()
        self._callbacks = callbacks if self.comm.is_root else []
        owners = filter(None, map(Project.owning, (settings.cfg, settings.data) if self.comm.is_root else ()))
        self._projects = {each for each in owners if each.made_by_init}
        with ExitStack() as locks, self.comm.abort_on_error(), listening(self._notify, CHECKING):
            with self.comm.collective():
                for project in self._projects:
                    locks.enter_context(project.locked(alone=False))
            self.job = prepare(settings, comm=self.comm)
            self._locks = locks.pop_all()
        self.model, self.net, self.history = self.job.model, self.job.solver.net, self.job.history
        if self.job.deadline:
            self.job.deadline.count_from(began)
        self.checkpoints = Checkpoints(self.job, self._notify)
        self.validation = Validation(self.job, self.checkpoints, self._notify)

    def run(self) -> TrainingResult:
        """Train to the end, or until patience runs out. A signal saves, and raises ``Interrupted``."""
        with self._locks, closing(self.job.solver), self.comm.abort_on_error(), self.job.stop.listening():
            for project in self._projects:
                migrate(project)
            with self.checkpoints.opened():
                if not self.validation.out_of_patience:
                    self._train()
                if early := self.validation.out_of_patience:
                    self.validation.end_early()
            self._stop_if_asked()
            self.validation.warn_if_start_is_best()
            return TrainingResult(
                self.checkpoints.paths(), self.history.records, self.history.best_map, early
            )

    def _train(self) -> None:
        job, net, first = self.job, self.net, self.model.iteration
        images, device = len(job.train), self.model.backend.name
        if job.deadline:
            job.deadline.begin(first)
        last, limit = job.timetable.last, job.deadline.limit if job.deadline else None
        seconds = limit.seconds if limit and limit.fills else None
        self._notify(
            Started(first, last, net.images_per_iteration, images, device, job.backup.folder, seconds)
        )
        self.validation.catch_up()
        throughput = Throughput()
        with closing(job.batches(count(first + 1) if limit else range(first + 1, last + 1))) as batches:
            while self.model.iteration < job.timetable.last and not self.validation.out_of_patience:
                asked_at = perf_counter()
                self._step(next(batches), asked_at, throughput)
                self._stop_if_asked()
                with job.deadline.saving() if job.deadline else nullcontext():
                    self.checkpoints.save_if_due(state_too=self.validation.due)
                with job.deadline.scoring() if job.deadline and self.validation.due else nullcontext():
                    self.validation.score_if_due()
                self._stop_if_asked()

    def _step(self, batch: Batch, asked_at: float, throughput: Throughput) -> None:
        started_at = perf_counter()
        with self.checkpoints.unsavable():
            report = self.job.solver.step(batch.images, batch.truth)
            if not math.isfinite(report.loss):
                layer = blown_layer(self.job, batch.images, report)
                error = self.checkpoints.diverged(batch.iteration, f"the loss is {report.loss}", layer)
                raise self.comm.shared(error)
            record = self.history.add_step(batch.iteration, float(report.loss), float(report.rate))
        step_seconds = perf_counter() - started_at
        images, height, width, _ = batch.images.shape
        if self.job.deadline:
            self._keep_time(self.job.deadline)
        images_per_second, seconds_each = throughput.tick(images)
        last = self.job.timetable.last
        self._notify(
            Stepped(
                iteration=record.iteration,
                loss=record.loss,
                average_loss=record.average_loss,
                rate=record.rate,
                batch=images,
                size=(width, height),
                load_seconds=started_at - asked_at,
                step_seconds=step_seconds,
                images_per_second=images_per_second,
                seconds_left=seconds_each * (last - record.iteration),
                next_map=self.validation.next_iteration,
                max_batches=last,
                heads=report.heads,
            )
        )

    def _keep_time(self, deadline: Deadline) -> None:
        """Move the run's end to where the first rank's clock puts it."""
        iteration = self.model.iteration
        if not deadline.has_begun:  # The first drawing is slow, and must not come as a surprise at the end.
            with deadline.saving():
                self.checkpoints.draw_chart()
        last = deadline.last_iteration(iteration, self.history.scored_at) if self.comm.is_root else 0
        self.model.schedule.fit(self.net, iteration, self.comm.bcast(last))

    def _stop_if_asked(self) -> None:
        if (number := self.job.stop.agreed) is not None:
            raise self.comm.shared(Interrupted(number, self.model.iteration, self.job.backup.folder))

    def _notify(self, event: Event) -> None:
        for callback in self._callbacks:
            callback(event)
