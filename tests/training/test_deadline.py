"""Runs against a clock that only iterations, scorings and drawings move."""

import json
import logging
from itertools import pairwise
from pathlib import Path

import pytest

from darknet_py import DarknetError, init, train
from darknet_py.dataset.augment import Augmenter
from darknet_py.formats.durations import as_seconds, as_text
from darknet_py.project.recipe import budget
from darknet_py.project.recipe.pace import Pace
from darknet_py.runtime.solver import Solver
from darknet_py.training import deadline, trainer
from darknet_py.training.chart import Chart
from darknet_py.training.state import State
from darknet_py.training.validation import Validation
from tests.training.pets import seen, weights_in

RATE, LOWEST = 0.001, 0.00001
COSINE = {"policy": "sgdr", "learning_rate": RATE, "learning_rate_min": LOWEST, "power": 1}


class Clock:
    def __init__(self):
        self.now, self.load = 0.0, lambda now: 1

    def charging(self, seconds, function):
        def charged(*arguments, **keywords):
            self.now += seconds * self.load(self.now)
            return function(*arguments, **keywords)

        return charged


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in deadline, trainer:
        monkeypatch.setattr(module, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(trainer, "prepare", clock.charging(3, trainer.prepare))
    monkeypatch.setattr(Solver, "step", clock.charging(1, Solver.step))
    monkeypatch.setattr(Validation, "_score", clock.charging(2, Validation._score))
    monkeypatch.setattr(Chart, "draw", clock.charging(0.5, lambda *_: None))
    return clock


LOADS = {
    "steady": lambda now: 1,
    "slows": lambda now: 1 if now < 50 else 3,
    "quickens": lambda now: 3 if now < 50 else 1,
    "comes and goes": lambda now: 1 + now // 15 % 2,
}


@pytest.mark.parametrize("planned", [20, 100_000])
@pytest.mark.parametrize("load", LOADS)
def test_the_run_fills_its_time_and_goes_through_its_whole_schedule(pets, clock, load, planned):
    pets.write_cfg(max_batches=planned, burn_in=planned // 10, **COSINE)
    clock.load, events = LOADS[load], []
    result = pets.train(time="2m", map=True, callbacks=[events.append])
    assert 0.9 * 120 < clock.now <= 120
    last, rates = result.history[-1], [each.rate for each in result.history]
    peak = rates.index(max(rates))
    assert 0 < peak < len(rates) / 4 and rates[peak] > 0.9 * RATE and last.rate < 0.02 * RATE
    assert all(0 <= before - after < 0.15 * RATE for before, after in pairwise(rates[peak:]))
    assert last.map is not None and sum(each.map is not None for each in result.history) >= 3
    assert seen(result.paths["final"]) == 4 * last.iteration
    assert [each.max_batches for each in events if each.kind == "stepped"][-1] == last.iteration


def test_steps_and_the_end_of_mosaic_keep_their_shares(pets, monkeypatch):
    pets.write_cfg(max_batches=5000, policy="steps", steps="2500,4000", scales=".1,.1", close_mosaic=0.3)
    draw, mixed = Augmenter.draw, {}

    def watched(self, iteration, lost):
        drawn = draw(self, iteration, lost)
        mixed[iteration] = drawn.pieces["count"][:, 1:].any()
        return drawn

    monkeypatch.setattr(Augmenter, "draw", watched)
    rates = [round(each.rate / RATE, 2) for each in pets.train(time=104).history]
    assert [rates.count(each) for each in (1, 0.1, 0.01)] == pytest.approx([50, 30, 20], abs=2)
    assert 66 <= max(iteration for iteration in mixed if mixed[iteration]) <= 72


def test_the_average_still_replaces_the_weights_once(pets, monkeypatch):
    pets.write_cfg(max_batches=5000, ema_alpha=0.9)
    run, keys = Solver._run, []
    monkeypatch.setattr(Solver, "_run", lambda self, key, steps: (keys.append(key), run(self, key, steps)))
    pets.train(time=44)
    assert (keys.count("start"), keys.count("replace")) == (1, 1) and 10 <= keys.count("blend") <= 13


def test_a_resumed_run_has_the_time_that_was_left_and_its_place_in_the_schedule(pets, clock):
    pets.write_cfg(max_batches=1000, **COSINE)
    pets.train_until(51, time=100, save_every=10)
    clock.now, clock.load = 0, lambda now: 2
    result = pets.train(resume=True)
    assert 42 < clock.now <= 100 - 53.5
    rates = [each.rate for each in result.history]
    assert rates == sorted(rates, reverse=True) and rates[50] > 0.9 * rates[49] and rates[-1] < 0.02 * RATE


def test_a_finished_run_goes_on_only_with_more_time(pets, clock):
    pets.write_cfg(max_batches=10, **COSINE)
    first = pets.train(time=30, resume=True)
    weights = weights_in(pets.backup)
    for flags in {}, {"time": 30}, {"time": 10}:
        assert pets.train(resume=True, **flags).history == first.history
    assert weights_in(pets.backup) == weights
    more = pets.train(resume=True, time=90).history[len(first.history) :]
    assert len(more) > 40 and more[3].rate > 0.5 * RATE and more[-1].rate < 0.02 * RATE


def test_named_weights_of_a_finished_run_get_the_whole_of_a_new_time(pets, clock):
    final = pets.train().paths["final"]
    clock.now = 0
    assert pets.train(final, time=30).history[-1].iteration > 6 + 20
    assert clock.now <= 30


def test_iterations_given_to_a_resumed_run_replace_its_time(pets):
    pets.train_until(11, time=20, save_every=5)
    assert pets.train(resume=True, iterations=40).history[-1].iteration == 40


def test_a_limit_that_is_not_reached_changes_no_byte(pets):
    pets.write_cfg(max_batches=20, burn_in=4, close_mosaic=0.5, **COSINE)
    pets.train(iterations=20, map=True, time="1h")
    plain = pets.train(iterations=20, map=True, backup="plain")
    assert weights_in(pets.backup) == weights_in(Path("plain"))
    assert State.read(plain.paths["state"]).facts.timing is None


def test_too_little_time_gives_one_iteration_and_a_warning(pets, caplog):
    result = pets.train(time=2, map=True)
    assert len(result.history) == 1 and result.paths["best"].is_file()
    assert "will overrun its 2s" in caplog.text


@pytest.mark.parametrize("time", ["20", 0, float("nan"), [1]])
def test_what_is_no_length_of_time_is_refused(pets, time):
    with pytest.raises(DarknetError, match="with its unit"):
        pets.train(time=time)


@pytest.mark.parametrize("text", ["45s", "20m", "1h30m5s", "2d1s"])
def test_times_are_written_as_they_are_read(text):
    assert as_text(as_seconds(text)) == text


@pytest.fixture
def project(pets, clock, monkeypatch):
    monkeypatch.setattr(budget, "measure_pace", lambda *_: Pace(start=4, iteration=1.2, scoring=2))
    made = init(pets.folder, "made", model=pets.cfg, time="100s", device="cpu")
    recorded = json.loads((made / "project.json").read_text())["budget"]
    assert 84 <= recorded["seconds"] <= 104
    return made, recorded["seconds"], recorded["iterations"]


def test_a_project_is_held_to_its_budget_and_says_so_early(project, clock, caplog):
    folder, seconds, planned = project
    clock.load, warned = lambda now: 2, []

    def listen(event):
        if "would overrun the budget" in caplog.text:
            warned.append(clock.now)

    with caplog.at_level(logging.WARNING):
        first = train(folder, device="cpu", callbacks=[listen])
    assert 0.9 * seconds < clock.now <= seconds and warned[0] < 0.2 * seconds
    assert len(first.history) < planned / 2 + 5 and caplog.text.count("would overrun") == 1
    assert train(folder, device="cpu", resume=True).history == first.history


def test_a_project_that_keeps_its_pace_trains_as_planned(project, clock):
    folder, _, planned = project
    clock.load = lambda now: 0.8
    held = train(folder, device="cpu").history
    clock.load = lambda now: 5
    assert train(folder, device="cpu", iterations=planned).history == held


def test_the_budget_lapses_when_the_cfg_gets_another_length(project, clock):
    folder, _, planned = project
    folder.cfg.write_text(folder.cfg.read_text().replace(f"max_batches={planned}", "max_batches=30"))
    clock.load = lambda now: 10
    assert len(train(folder, device="cpu").history) == 30
