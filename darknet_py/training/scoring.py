"""A run's mAP, with the validation list shared among its ranks."""

from darknet_py.evaluation.evaluate import Progress, score
from darknet_py.evaluation.metrics import Evaluation
from darknet_py.ranks.learner import SharedLearner
from darknet_py.training.job import Job


def score_job(job: Job, progress: Progress) -> Evaluation:
    return score(
        job.model,
        job.valid,
        job.names,
        iou_thresh=job.settings.iou_thresh,
        thresh=job.settings.thresh,
        difficult=job.difficult,
        progress=progress,
        team=job.team,
    )


def score_earlier_best(job: Job, progress: Progress) -> Evaluation:
    """The best weights so far must not give way to worse ones, and only scoring tells their mAP."""
    model, seen = job.model, job.model.seen
    model.ensure_values()
    kept = {each: model.backend.read(each) for each in (model.parameters.trained, model.parameters.rolling)}
    try:
        with job.team.together():
            if job.team.leads:
                model.load(job.backup.weights("best"))
        if isinstance(job.learner, SharedLearner):
            job.learner.spread(list(kept))
        return score_job(job, progress)
    finally:
        for tensor, values in kept.items():
            model.backend.write(tensor, values)
        model.seen = seen
        model.weights_changed()
