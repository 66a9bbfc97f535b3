"""Times a project's training on this machine, to fit its schedule to a budget."""

import math
import time
from bisect import bisect
from contextlib import closing
from itertools import repeat
from typing import NamedTuple

import numpy as np

from darknet_py.dataset.augment import most_pieces
from darknet_py.dataset.loader import loader_threads
from darknet_py.evaluation.scoring import tally_of
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.transfer import predictors
from darknet_py.system.progress import report
from darknet_py.training.job import Job, prepare
from darknet_py.training.settings import Settings
from darknet_py.training.timetable import ScoringIntervals, scoring_intervals

_SHARE_TIMED, _SHORTEST, _LONGEST = 0.012, 1, 15  # Of the budget, and in seconds.
_WARM_UP = 2
_SCORED, _DECODED = 16, 12
_UNTIMED = 0.02  # Saves and the chart, as a share of the run.
IMPORTING = 1  # Seconds to import the package.
_START = 2  # Seconds to import the package and load its kernels.


class Pace(NamedTuple):
    """The measured seconds of each part of a run."""

    start: float
    iteration: float
    scoring: float
    intervals: ScoringIntervals | None = None

    def seconds_for(self, iterations: int) -> float:
        scorings = math.ceil(iterations / self.intervals.in_a_run_of(iterations)) if self.intervals else 1
        scorings += 1  # Of the starting weights.
        return (self.start + iterations * self.iteration + scorings * self.scoring) / (1 - _UNTIMED)

    def iterations_in(self, budget: float) -> int:
        return bisect(range(1, int(budget / self.iteration) + 1), budget, key=self.seconds_for)


def measure_pace(settings: Settings, budget: float) -> Pace:
    """Time each part of a run. Only compiled kernels are written, which the real run then finds ready."""
    began = time.perf_counter()
    job = prepare(settings)
    start = _START + time.perf_counter() - began
    if settings.weights is None:
        give_stand_in_weights(job.model)
    iteration = _time_iterations(job, min(max(_SHARE_TIMED * budget, _SHORTEST), _LONGEST))
    once, each_time = _time_decoding(job)
    if not job.valid:
        return Pace(start + once, iteration + each_time, 0)
    intervals = scoring_intervals(job.solver.net, len(job.train), job.valid, job.model.backend.name)
    return Pace(start + once, iteration + each_time, _time_scoring(job), intervals)


def _time_iterations(job: Job, seconds: float) -> float:
    """Time a step by repeating one batch, whose images are decoded already, as most will be in the run."""
    with closing(job.batches(repeat(1))) as loader:

        def step() -> float:
            batch = next(loader)
            job.solver.step(batch.images, batch.truth)
            return time.perf_counter()

        times = [max(step() for _ in range(_WARM_UP))]
        while (spent := times[-1] - times[0]) < seconds:
            report("Timing", int(10 * spent), int(10 * seconds))
            times.append(step())
    report("Timing", 1, 1)
    return float(np.median(np.diff(times)))


def _time_decoding(job: Job) -> tuple[float, float]:
    """The seconds for the images that stay in memory, and in each iteration for those that do not."""
    sources, net = job.augmenter().sources, job.solver.net
    picks = np.linspace(0, len(sources.paths) - 1, min(_DECODED, len(sources.paths))).astype(int)
    began = time.perf_counter()
    for source in picks.tolist():
        sources.decode(source)
    each = (time.perf_counter() - began) / len(picks) / loader_threads(job.model.backend.name)
    kept = min(sum(job.image_cache) / (4 * int(sources.words.sum())), 1)
    return each * kept * len(sources.paths), each * (1 - kept) * net.batch * (1 + most_pieces(net)) / 2


def _time_scoring(job: Job) -> float:
    """Time a scoring, with weights that find nothing, since a barely trained head floods NMS with boxes."""
    model, wanted = job.model, 1 if job.solver.net.tile else _SCORED
    samples = job.valid[:: max(len(job.valid) // wanted, 1)][:wanted]
    give_stand_in_weights(model)
    for index in predictors(model.architecture):
        bias = model.parameters.of(model.architecture.nodes[index])["bias"]
        model.backend.write(bias, np.full(bias.shape, -1e4))
    model.weights_changed()
    tally_of(model, samples[:4], job.names)  # Compiles.
    began = time.perf_counter()
    tally_of(model, samples, job.names)
    return (time.perf_counter() - began) * len(job.valid) / len(samples)
