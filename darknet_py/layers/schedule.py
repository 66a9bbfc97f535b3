"""What changes with the iteration: the learning rate, batch norm's pace and the strength of DropBlock."""

import math
from dataclasses import dataclass

import numpy as np

from darknet_py.layers.net_options import NetOptions
from darknet_py.ops.normalization import ROLLING_RATE

_RAMP_END = 0.85  # As a share of max_batches.
_FEWEST_AVERAGED = 5  # Iterations. The statistics of fewer are too noisy.


@dataclass
class Schedule:
    """Maps a run's iterations to positions in the cfg's schedule, which ends at ``max_batches``.

    The two are equal unless the run is fitted to a time. Then what is left of the schedule is spread evenly
    over the iterations that are left, so the rate never jumps when their number changes.
    """

    start: int = 0  # The iteration of the latest fit, and its position.
    reached: float = 0.0
    end: int | None = None

    @property
    def fitted(self) -> bool:
        return self.end is not None

    def last(self, net: NetOptions) -> int:
        """Return the iteration that the run is to end with."""
        return net.max_batches if self.end is None else self.end

    def position(self, net: NetOptions, iteration: int) -> float:
        if self.end is None:
            return iteration
        if iteration >= self.end:
            return net.max_batches
        share = (iteration - self.start) / max(self.end - self.start, 1)
        return self.reached + share * (net.max_batches - self.reached)

    def rate(self, net: NetOptions, iteration: int) -> float:
        """Return the learning rate of one of the run's iterations."""
        eased = min(iteration / net.ease_in, 1) if net.ease_in else 1
        return eased * learning_rate(net, self.position(net, iteration))

    def rolling_gain(self, net: NetOptions, updates: int) -> float:
        """Return how many times further than in Darknet the rolling statistics move in an iteration.

        ``updates`` is the number of times that the iteration's forward passes move one statistic.
        """
        if not net.rolling_share:
            return 1.0
        rate = 1 / max(round(net.rolling_share * self.last(net)), _FEWEST_AVERAGED)
        return max(rate / (1 - (1 - ROLLING_RATE) ** updates), 1.0)

    def iteration_at(self, net: NetOptions, position: int) -> int:
        """Return the first iteration that reaches a position, or 0 if the latest fit was past it."""
        if self.end is None:
            return position
        if min(position, net.max_batches) <= self.reached:
            return 0
        share = (position - self.reached) / (net.max_batches - self.reached)
        return self.start + math.ceil(share * (self.end - self.start))

    def place(self, iteration: int, position: float, end: int | None) -> None:
        self.start, self.reached, self.end = iteration, position, end

    def fit(self, net: NetOptions, iteration: int, end: int) -> None:
        """Make the run end with ``end``, now that ``iteration`` is done."""
        if end != self.last(net):
            # A run that goes on after its end rejoins the schedule where a run of the new length would be.
            over = self.reached >= net.max_batches
            self.place(
                iteration, net.max_batches * iteration / end if over else self.position(net, iteration), end
            )


def learning_rate(net: NetOptions, iteration: float) -> float:
    """Return the learning rate of an iteration, counted from 1."""
    if iteration < net.burn_in:
        return net.learning_rate * (iteration / net.burn_in) ** net.power
    if net.policy == "sgdr":
        return net.learning_rate_min + (net.learning_rate - net.learning_rate_min) * _cosine(net, iteration)
    with np.errstate(over="ignore"):
        return net.learning_rate * float(_factor(net, iteration))


def _factor(net: NetOptions, iteration: float) -> float:
    match net.policy:
        case "steps":
            reached = next((i for i, step in enumerate(net.steps) if step > iteration), len(net.steps))
            return math.prod(net.scales[:reached])
        case "step":
            return np.float64(net.scale) ** (iteration // net.step)
        case "exp":
            return np.float64(net.gamma) ** iteration
        case "poly":
            return max(1 - iteration / max(net.max_batches, 1), 0) ** net.power
        case "sigmoid":
            return 1 / (1 + np.exp(net.gamma * (iteration - net.step)))
    return 1.0


def _cosine(net: NetOptions, iteration: float) -> float:
    start, length = 0.0, net.sgdr_cycle or max(net.max_batches, 1)
    if net.sgdr_mult == 1:
        start = (math.ceil(iteration) - 1) // length * length
    while start + length < iteration:
        start, length = start + length, length * net.sgdr_mult
    return (1 + math.cos(math.pi * (iteration - start) / length)) / 2


def dropblock_ramp(net: NetOptions, completed: float) -> float:
    return min(1.0, completed / (_RAMP_END * max(net.max_batches, 1)))
