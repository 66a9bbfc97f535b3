"""Times a project's training on this machine, to fit its schedule to a budget."""

import time
from contextlib import closing
from itertools import count
from typing import NamedTuple

import numpy as np

from darknet_py.evaluation.evaluate import tally_of
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.transfer import predictors
from darknet_py.system.progress import report
from darknet_py.training.job import Job, prepare
from darknet_py.training.settings import Settings

_SHARE_TIMED, _SHORTEST, _LONGEST = 0.05, 2, 30  # Of the budget, and in seconds.
_WARM_UP = 2
_SCORED = 16
_UNTIMED = 0.04  # Saves and the chart, as a share of the run.
_START = 2  # Seconds to import the package and load its kernels.


class Pace(NamedTuple):
    """The measured seconds of each part of a run."""

    start: float
    iteration: float
    scoring: float
    scored_every: int

    def iterations_in(self, budget: float) -> int:
        left = budget * (1 - _UNTIMED) - self.start - self.scoring
        return int(left / (self.iteration + self.scoring / self.scored_every))


def measure_pace(settings: Settings, budget: float) -> Pace:
    """It writes nothing but compiled kernels, which the real run then finds ready."""
    began = time.perf_counter()
    job = prepare(settings)
    start = _START + time.perf_counter() - began
    if settings.weights is None:
        give_stand_in_weights(job.model)
    iteration = _time_iterations(job, min(max(_SHARE_TIMED * budget, _SHORTEST), _LONGEST))
    return Pace(start, iteration, _time_scoring(job) if job.valid else 0, job.timetable.map_every or 1)


def _time_iterations(job: Job, seconds: float) -> float:
    with closing(job.batches(count(1))) as loader:

        def step() -> float:
            batch = next(loader)
            job.solver.step(batch.images, batch.truth)
            return time.perf_counter()

        began, done, spent = max(step() for _ in range(_WARM_UP)), 0, 0.0
        while spent < seconds:
            done, spent = done + 1, step() - began
            report("Timing", int(spent), int(seconds))
    return spent / done


def _time_scoring(job: Job) -> float:
    """With stand-in weights that find nothing: a head that has hardly trained floods NMS with boxes."""
    model, samples = job.model, job.valid[:_SCORED]
    give_stand_in_weights(model)
    for index in predictors(model.architecture):
        bias = model.parameters.of(model.architecture.nodes[index])["bias"]
        model.backend.write(bias, np.full(bias.shape, -1e4))
    model.weights_changed()
    tally_of(model, samples, job.names)  # Compiles.
    began = time.perf_counter()
    tally_of(model, samples, job.names)
    return (time.perf_counter() - began) * len(job.valid) / len(samples)
