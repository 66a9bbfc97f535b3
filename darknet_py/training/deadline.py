"""Holds a run to a time limit, by moving its last iteration as the machine's pace changes."""

import logging
import math
from array import array
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

from darknet_py.formats.durations import as_text
from darknet_py.layers.net_options import NetOptions
from darknet_py.training.settings import Settings
from darknet_py.training.state import State
from darknet_py.training.timetable import Timetable

log = logging.getLogger(__name__)

_FEWEST_TIMED = 3  # Iterations that a pace is measured on.
_SETTLING = 0.1  # The share of the time that passes before a planned run is cut. The first epoch is slow.
_SPARE = 1.25  # The last scoring and saving may take this many times as long as expected.
_LARGE_CUT = 0.9  # Keeping less than this share of the planned iterations draws a warning.
_UNTIL_TIMED = (
    1000  # The least that a run expects to be left, so the untimed start uses little of its schedule.
)
_MOST_ITERATIONS = 2**31 - 1


class Limit(NamedTuple):
    """The time that a run may take."""

    seconds: float
    fills: bool  # Whether the run grows to use all of it. Otherwise it can only get shorter.

    @classmethod
    def of(cls, settings: Settings, net: NetOptions) -> "Limit | None":
        """Return the limit, if there is one. A project's budget lapses when its run gets another length."""
        if settings.time:
            return cls(settings.time, fills=settings.iterations is None)
        if settings.budget and settings.iterations is None and settings.budget.iterations == net.max_batches:
            return cls(settings.budget.seconds, fills=False)
        return None


class Deadline:
    """Measures what a run's parts take, and works out the last iteration that fits its limit."""

    def __init__(self, limit: Limit, timetable: Timetable) -> None:
        self.limit, self._timetable, self._net = limit, timetable, timetable.net
        self._began = self._lap_began = perf_counter()
        self._earlier = 0.0  # The seconds that the run had used before it was resumed.
        self._totals = array("d")  # The seconds in training after each iteration, less those of the first.
        self._scoring: float | None = None  # The seconds of the latest scoring.
        self._pace_at_scoring: float | None = None
        self._saving = 0.0
        self._said: set[str] = set()

    @property
    def used(self) -> float:
        return self._earlier + perf_counter() - self._began

    @property
    def has_begun(self) -> bool:
        """Whether an iteration has been timed."""
        return bool(self._totals)

    def count_from(self, began: float) -> None:
        """Charge the run with the time since ``began``, a reading of ``perf_counter``."""
        self._began = began

    def as_json(self, iteration: int) -> dict[str, float]:
        """Return what the state keeps: the seconds used and, once it has moved, the schedule."""
        schedule, timing = self._timetable.schedule, {"seconds": self.used}
        if schedule.fitted:
            timing["share"] = min(schedule.position(self._net, iteration) / self._net.max_batches, 1.0)
            timing["left"] = float(self._timetable.last - iteration)
        return timing

    def resume(self, state: State, settings: Settings) -> None:
        """Go on from a state's time and schedule. A finished run goes on only if it is given more time."""
        facts, net, schedule = state.facts, self._net, self._timetable.schedule
        iteration, timing = facts.seen // net.images_per_iteration, facts.timing or {}
        finished = "final" in facts.written
        anew = finished and not settings.resume  # The weights of a finished run were named.
        self._earlier = 0.0 if anew else timing.get("seconds", 0.0)
        more = anew or self.limit.seconds > max(facts.flags.get("time", 0), self._earlier)
        if finished and more and self.limit.fills:
            schedule.place(iteration, net.max_batches, iteration + 2)  # Two iterations show the pace.
        elif "share" in timing and not anew and facts.flags.get("iterations") == settings.iterations:
            left = max(int(timing.get("left", 0)), not finished)
            schedule.place(iteration, timing["share"] * net.max_batches, iteration + left)

    def begin(self, iteration: int) -> None:
        """Call before the first step."""
        schedule, planned = self._timetable.schedule, self._net.max_batches
        if self.limit.fills and not schedule.fitted and iteration < planned:
            schedule.place(iteration, iteration, max(planned, iteration + _UNTIL_TIMED))

    @contextmanager
    def scoring(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self._scoring, self._pace_at_scoring = perf_counter() - began, self._pace(0)
        self._lap_began += self._scoring

    @contextmanager
    def saving(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self._saving = max(self._saving, perf_counter() - began)

    def last_iteration(self, iteration: int, scored_at: int) -> int:
        """Call after each iteration. Returns the one that the run should end with, which may be this one."""
        now, planned, last = perf_counter(), self._net.max_batches, self._timetable.last
        self._totals.append(self._totals[-1] + now - self._lap_began if self._totals else 0.0)
        self._lap_began, left = now, self.limit.seconds - self.used
        if (pace := self._pace(left)) is None:  # The first iteration's time is mostly the compiler's.
            fitting = last if left > self._saving else iteration
        else:
            most = _MOST_ITERATIONS if self.limit.fills else max(planned, iteration)
            ends = range(iteration + 1, most + 1)
            fitting = iteration + bisect(
                ends, left, key=lambda end: self._seconds_to(end, iteration, scored_at, pace)
            )
        if (
            fitting == iteration
            and (over := self._seconds_to(iteration, iteration, scored_at, pace) - left) > 0
        ):
            self._say_overrun(over)
        if self.limit.fills or fitting >= planned:
            return fitting
        settling = self.used < _SETTLING * self.limit.seconds or len(self._totals) <= _FEWEST_TIMED
        if settling and fitting > iteration + _FEWEST_TIMED:
            return last
        self._say_cut(fitting)
        return fitting

    def _pace(self, seconds: float) -> float | None:
        """Return the mean seconds of an iteration, looking about as far back as it is to predict ahead."""
        totals, latest = self._totals, len(self._totals) - 1
        if latest < 1:
            return None
        first = max(min(bisect(totals, totals[-1] - seconds), latest - _FEWEST_TIMED), 0)
        return (totals[-1] - totals[first]) / (latest - first)

    def _seconds_to(self, end: int, iteration: int, scored_at: int, pace: float | None) -> float:
        """Estimate the time until the run is over, if ``end`` is its last iteration."""
        timetable, pace = self._timetable, pace or 0.0
        scoring, between = 0.0, 0
        if every := timetable.map_interval(end):
            between = max(math.ceil((end - scored_at) / every) - 1, 0)
            scoring = self._scoring if self._scoring is not None else timetable.scoring_cost * pace
            if self._pace_at_scoring:  # A load that has since slowed training slows scoring too.
                scoring *= pace / self._pace_at_scoring
        return (end - iteration) * pace + between * scoring + _SPARE * (scoring + self._saving)

    def _say_cut(self, fitting: int) -> None:
        planned = self._net.max_batches
        large = fitting < _LARGE_CUT * planned
        if self._first_time("large cut" if large else "cut") and (large or "large cut" not in self._said):
            log.log(
                logging.WARNING if large else logging.INFO,
                "At this pace, %d iterations would overrun the budget of %s, so the schedule is shortened "
                "to about %d. With --iterations %d and no --time, a run does them all.",
                *(planned, as_text(self.limit.seconds), fitting, planned),
            )

    def _say_overrun(self, seconds: float) -> None:
        if seconds > 0.05 * self.limit.seconds and self._first_time("overrun"):
            log.warning(
                "The run will overrun its %s by about %s, though it now only scores and saves. "
                "Give it a longer --time.",
                *map(as_text, (self.limit.seconds, seconds)),
            )

    def _first_time(self, subject: str) -> bool:
        new = subject not in self._said
        self._said.add(subject)
        return new
