"""Scores a run's weights from time to time, with the validation list shared among its ranks."""

import logging
import math

from darknet_py.dataset.findings import Findings
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.evaluation.scoring import SCORING, tally_of
from darknet_py.plan.parameters import fit_weights
from darknet_py.runtime.model import Model
from darknet_py.system.progress import Progress, listening
from darknet_py.training.checkpoints import Checkpoints
from darknet_py.training.distributed.solver import broadcast_tensors
from darknet_py.training.events import Callback, Scored
from darknet_py.training.interrupts import Interrupted
from darknet_py.training.job import Job

log = logging.getLogger(__name__)


class Validation:
    """A run's scorings, its best weights and its patience."""

    def __init__(self, job: Job, checkpoints: Checkpoints, notify: Callback) -> None:
        self._job, self._history, self._checkpoints, self._notify = job, job.history, checkpoints, notify

    @property
    def next_iteration(self) -> int | None:
        planned = self._job.timetable.next_map(self._history.scored_at)
        return None if planned is None else max(planned, self._job.model.iteration)

    @property
    def due(self) -> bool:
        return self.next_iteration == self._job.model.iteration != self._history.scored_at

    @property
    def out_of_patience(self) -> bool:
        job, patience = self._job, self._job.settings.patience or math.inf
        return self._history.scores_since_rise >= patience and job.model.iteration < job.timetable.last

    def catch_up(self) -> None:
        """Score the start, or what an earlier run left unscored. Call it before the first step."""
        job = self._job
        unscored = job.settings.map and self._history.best_map is None
        if unscored and job.comm.bcast(job.backup.weights("best").is_file()):
            earlier = self._score(self._earlier_best())
            self._history.best_map, self._history.best_fitness = earlier.map, _fitness(earlier)
        elif unscored and job.settings.score_start and not self._history.records:
            self._score_start()
        self.score_if_due()

    def score_if_due(self) -> None:
        if self.due:
            evaluation = self._score(self._job.model)
            best = self._history.add_map(evaluation.map, _fitness(evaluation))
            self._save_and_tell(evaluation, best)

    def warn_if_start_is_best(self) -> None:
        job, best = self._job, self._job.backup.weights("best")
        if not (job.comm.is_root and job.settings.score_start and best.is_file()):
            return
        if not fit_weights(job.model.architecture, best).header.seen:
            log.warning("Training did not improve on the starting weights, so %s holds those.", best)

    def end_early(self) -> None:
        self._checkpoints.save_final()
        count = self._history.scores_since_rise
        log.info(
            "Stopped at iteration %d of %d: the mAP has not risen above %.4f in %s. "
            "To go on, resume with a --patience above %d.",
            self._job.model.iteration,
            self._job.timetable.last,
            self._history.best_map,
            f"{count} scoring{'s' * (count > 1)}",
            count,
        )

    def _score_start(self) -> None:
        """Make the starting weights the best so far, unless they find nothing."""
        if not _can_detect(self._job.model):
            return
        evaluation = self._score(self._job.model)
        if best := evaluation.map > 0:
            self._history.best_map, self._history.best_fitness = evaluation.map, _fitness(evaluation)
        self._save_and_tell(evaluation, best)

    def _save_and_tell(self, evaluation: Evaluation, best: bool) -> None:
        saved = self._checkpoints.save(["best"] if best else [])
        self._notify(Scored(self._job.model.iteration, evaluation, self._history.best_map or 0.0))
        self._checkpoints.announce(saved)

    def _earlier_best(self) -> Model:
        """Load the folder's best weights into a second model, which is freed before the first step."""
        job, backend = self._job, self._job.model.backend
        with job.comm.collective():
            best = Model(job.model.architecture, backend.name, "half" if backend.half else "float32")
            if job.comm.is_root:
                best.load(job.backup.weights("best"))
            else:
                best.ensure_values()
        broadcast_tensors(job.comm, best, [best.parameters.trained, best.parameters.rolling])
        return best

    def _score(self, model: Model) -> Evaluation:
        """Score the model, with each rank on a part of the list. An unreadable image only gives a warning."""
        job, comm, part = self._job, self._job.comm, self._job.comm.shard(len(self._job.valid))
        own, thresholds = slice(part.start, part.stop), (job.settings.iou_thresh, job.settings.thresh)
        with comm.collective(), listening(self._progress, SCORING):
            found = tally_of(
                model,
                job.valid[own],
                job.scored.classes.names,
                *thresholds,
                job.settings.as_darknet,
                job.solver.net.tight_best,
                columns=job.scored.columns,
                labelled_only=job.settings.labelled_only,
            )
        parts, lost = comm.gather(found), Findings()
        for tally, unreadable in parts:
            if tally is not parts[0][0]:
                parts[0][0].extend(tally)
            for error in unreadable:
                lost.warn("Validation images that cannot be read, their labels counted as missed", error)
        lost.report()
        evaluation = comm.bcast(parts[0][0].evaluation() if parts else None)
        assert evaluation
        return evaluation

    def _progress(self, own: Progress) -> None:
        job, total = self._job, len(self._job.valid)
        self._notify(Progress(SCORING, own.done * total // own.total, total))
        if job.stop.signal is not None:  # A scheduler does not wait long, and the resumed run scores again.
            raise Interrupted(job.stop.signal, job.model.iteration, job.backup.folder)


def _can_detect(model: Model) -> bool:
    """Whether every batch norm has statistics. A new layer has none, and gives boxes at random."""
    model.ensure_values()
    variances = (model.parameters.of(node).get("variance") for node in model.architecture.nodes)
    return all(model.backend.read(each).any() for each in variances if each)


def _fitness(evaluation: Evaluation) -> float:
    """Return what the best weights are chosen by: the mAP or, with ``tight_best``, its mean with COCO's."""
    return (evaluation.map + (evaluation.coco.ap or 0)) / 2 if evaluation.coco else evaluation.map
