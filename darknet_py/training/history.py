"""What a run has done so far, and how fast."""

import time
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_PACE_WINDOW = 100


class Record(NamedTuple):
    """One iteration's row of the history."""

    iteration: int
    loss: float
    average_loss: float
    rate: float
    map: float | None = None


@dataclass
class History:
    records: list[Record] = field(default_factory=list)
    best_map: float | None = None
    scored_at: int = 0  # The iteration of the latest score, or the one that the run started from.
    scores_since_rise: int = 0
    best_fitness: float | None = None  # What the best weights were chosen by.
    _settled: array = field(default_factory=lambda: array("d"), repr=False)

    def table(self) -> np.ndarray:
        """Return a row for each record, with NaN for None. Only records new since the last call are read."""
        width = len(Record._fields)
        del self._settled[-width:]  # The last one may since have got its mAP.
        new = np.array(self.records[len(self._settled) // width :], np.float64)
        self._settled.frombytes(new.tobytes())
        return np.array(self._settled).reshape(-1, width)

    def add_step(self, iteration: int, loss: float, rate: float) -> Record:
        average = 0.9 * self.records[-1].average_loss + 0.1 * loss if self.records else loss
        self.records.append(Record(iteration, loss, average, rate))
        return self.records[-1]

    def add_map(self, value: float, fitness: float) -> bool:
        """Put the mAP on the latest record. Returns whether its weights are now the best."""
        self.records[-1] = self.records[-1]._replace(map=value)
        self.scored_at = self.records[-1].iteration
        rose = self.best_fitness is None or fitness > self.best_fitness
        self.scores_since_rise = 0 if rose else self.scores_since_rise + 1
        if best := rose or fitness == self.best_fitness:
            self.best_map, self.best_fitness = value, fitness
        return best


class Throughput:
    """Wall-clock speed over the latest iterations, scoring and saving included."""

    def __init__(self) -> None:
        self._marks = deque([(time.perf_counter(), 0)], maxlen=_PACE_WINDOW + 1)
        self._ticks = 0

    def tick(self, images: int) -> tuple[float, float]:
        """Call at the end of an iteration. Gives images per second, and seconds per iteration."""
        self._ticks += 1
        if self._ticks == 2:
            self._marks.popleft()  # The first iteration compiles kernels.
        self._marks.append((time.perf_counter(), self._marks[-1][1] + images))
        (start, before), (end, after) = self._marks[0], self._marks[-1]
        return (after - before) / (end - start), (end - start) / (len(self._marks) - 1)
