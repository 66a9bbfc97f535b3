"""A run's mAP, with the validation list shared among its ranks."""

from darknet_py.evaluation.evaluate import Progress, score
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.runtime.model import Model
from darknet_py.training.distributed.solver import spread
from darknet_py.training.job import Job


def score_job(job: Job, progress: Progress, model: Model | None = None) -> Evaluation:
    """Score the run's own weights, or those of ``model``."""
    return score(
        model or job.model,
        job.valid,
        job.names,
        iou_thresh=job.settings.iou_thresh,
        thresh=job.settings.thresh,
        difficult=job.difficult,
        progress=progress,
        comm=job.comm,
    )


def score_earlier_best(job: Job, progress: Progress) -> Evaluation:
    """Score the backup folder's best weights, so that they do not give way to worse ones.

    Call it before the first step. The second model then has the room of the arena, and is gone by that step.
    """
    backend = job.model.backend
    with job.comm.collective():
        best = Model(job.model.architecture, backend.name, "half" if backend.half else "float32")
        if job.comm.is_root:
            best.load(job.backup.weights("best"))
        else:
            best.ensure_values()
    spread(job.comm, best, [best.parameters.trained, best.parameters.rolling])
    return score_job(job, progress, best)
