import gc
import tracemalloc
import weakref
from collections import Counter
from functools import partial
from itertools import groupby
from unittest.mock import Mock

import numpy as np
import pytest

from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.backend import Backend
from darknet_py.ops.tensor import Shape
from darknet_py.plan import footprint, programs
from darknet_py.plan.build import Request
from darknet_py.runtime import model as models
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.training.chart import Chart
from tests.networks import arrays, random_model, write_cfg
from tests.training.pets import Pets

LARGEST = 160, 160


def step(solver, size):
    """Returns the names of the kernels that it ran."""
    images = np.random.default_rng(0).integers(256, size=(1, *size, 3), dtype=np.uint8)
    assert np.isfinite(solver.step(images, np.array([[[1, 0.5, 0.5, 0.4, 0.4]]])).loss)
    _, program = solver.model.runnable(solver.request(solver.model.describe(images, planar=False)[0]))
    return {name for names in program.kernels for name in names.split(" + ")}


def test_resizing_needs_no_other_kernel_and_no_more_memory(tmp_path):
    cfg = tmp_path / "net.cfg"
    cfg.write_text((shipped("cfg") / "yolov4-tiny.cfg").read_text().replace("batch=64", "batch=1"))
    first_kernels = step(Solver(Model(Architecture.load(cfg), "cpu")), LARGEST)
    sizes = (64, 64), (128, 128), (96, 160), (32, 32), (160, 128), (96, 96), LARGEST
    gc.collect()
    tracemalloc.start()
    try:
        solver = Solver(Model(Architecture.load(cfg), "cpu"))
        step(solver, LARGEST)
        first_peak = tracemalloc.get_traced_memory()[1]
        kernels = set().union(*(step(solver, size) for size in sizes))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert kernels <= first_kernels
    # One more workspace would be over 20 MiB.
    assert peak < first_peak + len(sizes) * footprint.Footprint.of(solver.model.architecture).program


SIDES = 16, 8, 12, 10, 14  # The largest is first, as in a run.


def small_solver(tmp_path, device):
    return Solver(random_model(write_cfg(tmp_path, "bn | bn | head", batch=1), device))


def spy(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, called := Mock(wraps=getattr(owner, name)))
    return called


def test_a_run_plans_and_compiles_each_size_once(tmp_path, monkeypatch):
    monkeypatch.setattr(Chart, "draw", lambda *arguments: None)
    pets = Pets(tmp_path / "pets")
    pets.write_cfg({"random": 1}, width=32, height=32, resize_step=8, batch=2, max_batches=220)
    planned, steps = spy(monkeypatch, models, "build_plan"), []
    estimated, exchange = spy(monkeypatch, footprint, "build_plan"), Backend.exchange

    def recorded(backend, program, inputs, results):
        steps.append(program)
        return exchange(backend, program, inputs, results)

    monkeypatch.setattr(Backend, "exchange", recorded)
    events = []
    pets.train(callbacks=[events.append])
    steps = list(zip([event.size for event in events if event.kind == "stepped"], steps, strict=True))
    visits = Counter(shape for shape, _ in groupby(shape for shape, _ in steps))
    assert len(visits) > 2 and visits.total() > len(visits) + 2
    assert planned.call_count == len(set(steps)) == len(visits)
    assert estimated.call_count == 1  # For the run's memory, before there is a model to ask.


@pytest.mark.parametrize("device", ["emulator"], indirect=True)
def test_each_size_is_captured_once_and_adds_only_its_constants(tmp_path, device, monkeypatch):
    solver = small_solver(tmp_path, device)
    step(solver, (SIDES[0], SIDES[0]))
    driver = solver.model.backend.driver
    calls = {name: spy(monkeypatch, driver, name) for name in ("capture", "allocate", "pin", "prepare")}
    for side in SIDES * 2:
        step(solver, (side, side))
    assert calls["capture"].call_count == len(SIDES) + 2  # The update's, and that of the undo copy.
    assert not calls["pin"].called
    assert max(call.args[0] for call in calls["allocate"].call_args_list) < 3 * min(SIDES) ** 2
    for called in calls.values():
        called.reset_mock()
    for side in reversed(SIDES):
        step(solver, (side, side))
    assert not any(called.called for called in calls.values())


@pytest.mark.parametrize("device", ["cpu", "emulator"], indirect=True)
def test_kept_programs_give_the_bytes_of_new_ones(tmp_path, device):
    def trained(keep):
        solver = small_solver(tmp_path, device)
        model, found = solver.model, []
        for side in (8, 8, 12, 8, 12, 8, 12, 10, 12):  # The shared memory has to grow, too.
            if not keep:
                model.programs._entries.clear()
            step(solver, (side, side))
            found += model.outputs(np.full((1, side, side, 3), side, np.uint8), [1])
        return [each.tobytes() for each in (*found, *arrays(model).values())]

    assert trained(keep=True) == trained(keep=False)


@pytest.mark.parametrize("device", ["emulator"], indirect=True)
def test_outgrown_memory_is_freed_and_the_plans_stay(tmp_path, device, monkeypatch):
    solver, planned = small_solver(tmp_path, device), spy(monkeypatch, models, "build_plan")
    driver, allocations = solver.model.backend.driver, weakref.WeakSet()

    def watched(allocate, *arguments, **options):
        allocations.add(memory := allocate(*arguments, **options))
        return memory

    for name in "allocate", "pin":
        monkeypatch.setattr(driver, name, partial(watched, getattr(driver, name)))

    def held_after(sides):
        for side in sides:
            step(solver, (side, side))
        driver.synchronize()
        return sum(memory.size for memory in allocations)

    growing = held_after([*sorted(SIDES), *SIDES])
    assert planned.call_count == len(SIDES)
    solver.model.programs = programs.ProgramCache(solver.model.backend, solver.model.programs._build)
    assert growing == held_after(SIDES)


def test_a_larger_workspace_replaces_the_one_that_programs_shared(tmp_path):
    model = random_model(write_cfg(tmp_path, "bn filters=8 | bn filters=256 | head"), "cpu")
    model.programs.reserve(2**20, 0)
    first, all_layers = (Request(Shape(1, 8, 8, 3), results=((last, "y"),), training=True) for last in (0, 2))
    small = weakref.ref(model.runnable(first).program)
    assert 0 < small().workspace < model.runnable(all_layers).program.workspace
    assert (
        small() is None
        and model.runnable(first).program.workspace == model.runnable(all_layers).program.workspace
    )
    assert len(model.backend._workspaces) == 1


def test_only_the_latest_sizes_are_kept_and_detections_do_not_evict_them(tmp_path):
    solver = small_solver(tmp_path, "reference")
    shapes = [Shape(1, 8, 8 + 2 * n, 3) for n in range(programs.KEPT_STEPS + 3)]
    plans = [weakref.ref(solver.model.plan(solver.request(shape))) for shape in shapes]
    others = [weakref.ref(solver.model.plan(Request(shape, results=((1, "y"),)))) for shape in shapes]
    assert [plan() is not None for plan in plans] == [False] * 3 + [True] * programs.KEPT_STEPS
    assert sum(plan() is not None for plan in others) == 4
