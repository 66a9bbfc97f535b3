"""Decides after which iterations a run scores and saves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from darknet_py.dataset.samples import Sample
from darknet_py.formats.data import DataFile
from darknet_py.inference.tiles import windows_for
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.schedule import Schedule
from darknet_py.training.settings import Settings

_PASSES, _FEWEST_BETWEEN_SCORES = 4, 100  # As in Darknet.
_POINTS, _FEWEST_IN_A_SHORT_RUN = 10, 10  # On a short run's curve, and iterations between them.
_SCORING_SHARE = 0.1
# In the time that training takes on one input: detecting in one, and decoding as many pixels.
_DETECTING, _DECODING_ON_CPU, _DECODING_ON_GPU = 0.8, 0.06, 0.5


@dataclass(frozen=True)
class Timetable:
    """The iterations after which a run scores and saves."""

    net: NetOptions
    numbered_every: int
    last_every: int | None
    map_every: int | None
    schedule: Schedule = field(default_factory=Schedule)
    intervals: "ScoringIntervals | None" = None  # Given if ``map_every`` is to follow the run's length.
    scoring_cost: float = 0.0  # An estimate of one scoring's time, in iterations.

    @property
    def last(self) -> int:
        """The iteration that the run ends with. It moves in a run that is held to a time."""
        return self.schedule.last(self.net)

    def map_interval(self, last: int) -> int | None:
        """Return the iterations between the scorings of a run that ends with ``last``."""
        return self.intervals.in_a_run_of(last) if self.intervals else self.map_every

    def next_map(self, previous: int) -> int | None:
        """Return the iteration of the next score. ``previous`` is that of the latest, or the run's start."""
        if (every := self.map_interval(self.last)) is None:
            return None
        due = max(previous + every, self.schedule.iteration_at(self.net, self.net.burn_in))
        # Against the clock, a scoring just before the final one would only take time from training.
        return self.last if self.schedule.fitted and due > self.last - every / 2 else min(due, self.last)

    def checkpoints(self, iteration: int, averaging: bool) -> list[str]:
        """The suffixes of the weights files that are due, other than ``best``."""
        due = []
        if iteration % self.numbered_every == 0 or iteration in self.net.save_early:
            due.append(str(iteration))
        if self.last_every and iteration % self.last_every == 0:
            due += ["last", "ema"] if averaging else ["last"]
        if iteration == self.last:
            due.append("final")
        return due


class ScoringIntervals(NamedTuple):
    """The iterations between scorings: ``usual`` in a long run, and never under ``affordable``."""

    usual: int
    affordable: int

    @property
    def cost(self) -> float:
        """One scoring's time, in iterations."""
        return self.affordable * _SCORING_SHARE

    def in_a_run_of(self, iterations: int) -> int:
        return max(min(self.usual, max(iterations // _POINTS, _FEWEST_IN_A_SHORT_RUN)), self.affordable)


def darknet_interval(net: NetOptions, images: int) -> int:
    """Return the iterations between Darknet's scores, which are to be ``images`` training images apart."""
    return max(images // net.images_per_iteration, _FEWEST_BETWEEN_SCORES)


def scoring_intervals(net: NetOptions, train: int, valid: Sequence[Sample], device: str) -> ScoringIntervals:
    """Estimate the intervals without timing anything, so a run scores at the same iterations each time."""
    pixels, decoding = net.width * net.height, _DECODING_ON_CPU if device == "cpu" else _DECODING_ON_GPU
    inputs = sum(len(windows_for(net, sample.size)) for sample in valid) if net.tile else len(valid)
    images = _DETECTING * inputs + decoding * sum(math.prod(sample.size) for sample in valid) / pixels
    affordable = math.ceil(images / _SCORING_SHARE / net.images_per_iteration)
    return ScoringIntervals(darknet_interval(net, _PASSES * train), affordable)


def with_scorings(
    timetable: Timetable, settings: Settings, train: Sequence[Sample], valid: Sequence[Sample], device: str
) -> Timetable:
    """Add the scorings that the settings ask for."""
    if not settings.map:
        return timetable
    net = timetable.net
    intervals = scoring_intervals(net, len(train), valid, device)
    timetable = replace(timetable, scoring_cost=intervals.cost)
    if settings.map_every:
        return replace(timetable, map_every=settings.map_every)
    if settings.as_darknet or settings.map_epochs != Settings.map_epochs:
        return replace(timetable, map_every=darknet_interval(net, settings.map_epochs * len(train)))
    if settings.patience:  # Patience counts scorings, so more of them would end a run sooner.
        return replace(timetable, map_every=max(intervals))
    return replace(timetable, map_every=intervals.in_a_run_of(net.max_batches), intervals=intervals)


def read_timetable(
    net: NetOptions,
    data: DataFile,
    save_every: int | None,
    map_every: int | None,
    numbered_every: int | None = None,
) -> Timetable:
    """Read the intervals between saves from the .data file. ``map_every`` is None for no scores."""
    numbered = numbered_every or data.integer("saveweights", 1000 if net.max_batches < 10000 else 10000)
    last = data.integer("savelast", 100)
    # Darknet leaves out "last" when the numbered files come at least as often.
    return Timetable(net, numbered, save_every or (last if last < numbered else None), map_every)
