"""Fits a project to ``--time``: first the model and its input, then the number of iterations."""

import logging
import math
import time

from darknet_py.cpu.target import half_form
from darknet_py.errors import DarknetError
from darknet_py.formats.durations import as_text
from darknet_py.formats.project import START
from darknet_py.formats.record import TimeBudget
from darknet_py.project.recipe.draft import Draft
from darknet_py.project.recipe.learning import FEWEST_ITERATIONS, FEWEST_PASSES
from darknet_py.project.recipe.pace import IMPORTING, Pace, measure_pace
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)

_LEAST_GAIN = 1.05  # For half precision. Less may be the noise of timing.
_LEAST_GROWTH, _MOST_GROWTH = 0.35, 2.25
_ITERATIONS_AT_OWN_SIZE = 700  # A budget of this many affords the model's own number of pixels.
_MOST_CHARGED = 0.5  # The largest share of the budget that init's own time takes from training.
# Shares of the budget for both commands. While a run stays between the two, its schedule is left alone.
_PLANNED, _ALLOWED = 1.01, 1.04
_PROMISED = 1.05


def fitted_to(seconds: float, draft: Draft, began: float) -> tuple[Draft, TimeBudget]:
    """Return the fitted draft, and the time that its training is held to.

    ``began`` is when init started, by ``time.perf_counter``.
    """
    pace, precision = _pace_of(draft, seconds, draft.asked.precision), draft.asked.precision
    gain = 1.0
    if precision == "auto" and draft.backend.name == "cpu" and half_form() != "widening":
        in_half = _pace_of(draft, seconds, "half")
        if (gain := pace.iteration / in_half.iteration) >= _LEAST_GAIN:
            pace, precision = in_half, "half"
    base, iterations = draft.base, float(pace.iterations_in(seconds))
    base, iterations = base.larger(iterations, draft.passes(iterations)) or (base, iterations)
    growth = _growth_for(iterations * draft.growth)
    if base is not draft.base or draft.size_at(growth) != draft.view.size:
        draft = draft.redrawn(base, growth)
        pace = _pace_of(draft, seconds, precision)
    if gain >= _LEAST_GAIN:
        draft.train_in_half(f"a step was {gain:.2f} times as fast as in float32")
    spent = IMPORTING + time.perf_counter() - began
    share = min(spent / seconds, _MOST_CHARGED)
    count = pace.iterations_in(seconds * min(_PLANNED - share, 1))
    measured = f"an iteration takes {pace.iteration:.2g} s on {draft.backend.name}"
    if count < 1:
        raise DarknetError(
            f"{seconds:g} s is too short to train: {measured}, and starting and scoring take "
            f"{pace.start + pace.scoring:.0f} s. Give a longer --time, or a smaller --model or --size."
        )
    wanted = max(FEWEST_ITERATIONS, math.ceil(FEWEST_PASSES / draft.passes(1)))
    if count < wanted:
        log.warning(
            "Only %d iterations fit, or %.1f passes, which will leave much unlearnt. --time %dm would do.",
            count,
            draft.passes(count),
            math.ceil(pace.seconds_for(wanted) / 60),
        )
    draft.schedule(count, f"{measured}, so they fit the time")
    budget = TimeBudget(round(seconds * (_ALLOWED - share), 1), count)
    if spent + budget.seconds > _PROMISED * seconds:
        message = "init itself has taken %s, so with training the budget of %s will be overrun by about %s."
        log.warning(message, *map(as_text, (spent, seconds, spent + budget.seconds - seconds)))
    return draft, budget


def _growth_for(iterations: float) -> float:
    """Return the most pixels, in the model's own, for a budget of so many iterations at its own size.

    More time goes in equal parts to more pixels and to more iterations.
    """
    return min(max(math.sqrt(iterations / _ITERATIONS_AT_OWN_SIZE), _LEAST_GROWTH), _MOST_GROWTH)


def _pace_of(draft: Draft, seconds: float, precision: str) -> Pace:
    settings = Settings(
        cfg=draft.folder.cfg,
        data=draft.folder.data,
        weights=None if draft.base.published else draft.folder / START,
        map=bool(draft.dataset.split("valid")),
        device=draft.backend.name,
        precision=precision,
    )
    return measure_pace(settings, seconds)
