"""The training loop."""

import math
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from darknet_py.dataset.augment import Augmenter
from darknet_py.dataset.loader import Batch, batches
from darknet_py.dataset.store import ImageStore
from darknet_py.errors import DarknetError
from darknet_py.evaluation.evaluate import score
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.inference.arguments import PathLike, as_path
from darknet_py.learner import Learner
from darknet_py.training.chart import Chart
from darknet_py.training.divergence import first_blown_layer
from darknet_py.training.events import Callback, Event, Progress, Saved, Scored, Started, Stepped
from darknet_py.training.history import History, Pace, Record
from darknet_py.training.job import Settings, prepare


@dataclass(frozen=True)
class TrainingResult:
    paths: dict[str, Path]  # By suffix, such as "final", "best" and "1000"; and "chart".
    history: list[Record] = field(repr=False)
    best_map: float | None


def train(
    cfg: PathLike,
    data: PathLike,
    weights: PathLike | None = None,
    *,
    seed: int = 0,
    callbacks: Iterable[Callback] = (),
    clear: bool = False,
    map: bool = False,
    save_every: int | None = None,
    backup: PathLike | None = None,
    iterations: int | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> TrainingResult:
    """Train the network of ``cfg`` on the images that ``data`` lists, from scratch or from ``weights``.

    ``clear`` counts iterations from 0, whatever the weights have seen. ``map`` scores the validation list
    from time to time and keeps the best weights. ``save_every`` is the number of iterations between saves
    of the last weights, and ``backup`` replaces the .data file's folder. ``iterations`` replaces
    ``max_batches``, and scales ``burn_in`` and ``steps`` with it. ``skip_bad`` leaves out images that
    cannot be read. Each of ``callbacks`` is called with every event of the run.
    """
    settings = Settings(
        cfg=as_path("cfg", cfg),
        data=as_path("data", data),
        weights=None if weights is None else as_path("weights", weights),
        seed=seed,
        clear=clear,
        map=map,
        save_every=save_every,
        backup=None if backup is None else as_path("backup", backup),
        iterations=iterations,
        skip_bad=skip_bad,
        device=device,
        precision=precision,
    )
    return Trainer(settings, callbacks).run()


class Trainer:
    """One run. Making it checks everything; only ``run`` writes."""

    def __init__(self, settings: Settings, callbacks: Iterable[Callback] = ()) -> None:
        self._callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        if not all(map(callable, self._callbacks)):
            raise DarknetError("callbacks must be a list of functions that each take an event.")
        self.job = job = prepare(settings, self._notify)
        self.model, self.net = job.model, job.model.architecture.net
        self.learner = Learner(job.model)
        if job.scales.random:
            # With dynamic_minibatch, the most pixels need not come with the largest images.
            self.learner.reserve(*max(job.scales.all_shapes(), key=math.prod))
        self.history = History()
        self._chart = Chart(job.backup.chart, job.backup.base, self.net)
        self._next_map = job.timetable.next_map(job.model.iteration)
        self._paths: dict[str, Path] = {}
        self._latest_save = settings.weights if job.resumed else None

    def run(self) -> TrainingResult:
        job, net, start = self.job, self.net, self.model.iteration
        self._open_backup()
        device, batch_size = self.model.backend.name, net.images_per_iteration
        self._notify(Started(start, net.max_batches, batch_size, len(job.train), device, job.backup.folder))
        head = self.model.architecture.head
        augmenter = Augmenter(job.train, net, head, job.settings.seed, ImageStore(net.channels))
        pace = Pace()
        with closing(batches(augmenter, job.scales.shape, range(start + 1, net.max_batches + 1))) as loader:
            asked_at = time.perf_counter()
            for batch in loader:
                self._step(batch, time.perf_counter() - asked_at, pace)
                self._save_and_score(batch.iteration)
                self._chart.refresh(self.history.records)
                asked_at = time.perf_counter()
        self._chart.draw(self.history.records)
        return TrainingResult(
            {**self._paths, "chart": self._chart.path}, self.history.records, self.history.best_map
        )

    def _open_backup(self) -> None:
        backup, settings = self.job.backup, self.job.settings
        backup.create()
        if not self.job.resumed:
            backup.move_earlier_run_aside()
        elif settings.map and settings.weights and backup.weights("best").is_file():
            # The best weights so far must not give way to worse ones, and only scoring tells their mAP.
            self.model.load(backup.weights("best"))
            self.history.best_map = self._score().map
            self._paths["best"] = backup.weights("best")
            self.model.load(settings.weights, partial=True)

    def _step(self, batch: Batch, load_seconds: float, pace: Pace) -> None:
        started_at = time.perf_counter()
        report = self.learner.step(batch.images, batch.truth)
        step_seconds = time.perf_counter() - started_at
        if not math.isfinite(report.loss):
            raise self._diverged(f"the loss is {report.loss}")
        record = self.history.add_step(batch.iteration, float(report.loss), float(report.rate))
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
                next_map=self._next_map,
                heads=report.heads,
            )
        )

    def _save_and_score(self, iteration: int) -> None:
        due = self.job.timetable.checkpoints(iteration, self.learner.averaging)
        # The loss was that of the weights before the update, so it does not vouch for these.
        if (due or iteration == self._next_map) and first_blown_layer(self.model):
            raise self._diverged("the update overflowed")
        for suffix in due:
            self._save(suffix)
        if iteration == self._next_map:
            self._keep_if_best()

    def _score(self) -> Evaluation:
        job = self.job
        return score(
            self.model,
            job.valid,
            job.names,
            iou_thresh=job.settings.iou_thresh,
            thresh=job.settings.thresh,
            difficult=job.difficult,
            progress=lambda done, total: self._notify(Progress("Scoring", done, total)),
        )

    def _keep_if_best(self) -> None:
        evaluation = self._score()
        best = self.history.add_map(evaluation.map)
        self._notify(Scored(self.model.iteration, evaluation, best))
        if evaluation.map == best:
            self._save("best")
        self._next_map = self.job.timetable.next_map(self.model.iteration)

    def _save(self, suffix: str) -> None:
        path = self.job.backup.weights(suffix)
        if suffix == "ema":
            self.learner.save_average(path)
        else:
            self.model.save(path)
            self._latest_save = path
        self._paths[suffix] = path
        self._notify(Saved(self.model.iteration, path))

    def _diverged(self, symptom: str) -> DarknetError:
        if self.history.records:
            self._chart.draw(self.history.records)
        if node := first_blown_layer(self.model):
            where = f"{node.section.path}:{node.section.line}"
            symptom += f", and the first layer whose values blew up is {node.index}, [{node.name}] at {where}"
        kept = f"The last checkpoint is {self._latest_save}." if self._latest_save else "Nothing was saved."
        return DarknetError(
            f"Training diverged at iteration {self.model.iteration}: {symptom}. {kept} Likely causes: "
            f"learning_rate={self.net.learning_rate:g} is too high, burn_in={self.net.burn_in} is too short, "
            "or the starting weights are damaged."
        )

    def _notify(self, event: Event) -> None:
        for callback in self._callbacks:
            callback(event)
