"""Graphs and copies that do not wait: the emulator's rules for them, and training under those rules."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.cuda import backend as cuda_backend
from darknet_py.cuda.driver import Pointer
from darknet_py.cuda.emulator.driver import EmulatedDriver
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.cuda.kernel import KERNELS
from darknet_py.cuda.kernels import launches_of
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.tensor import Tensor, vector
from darknet_py.runtime.devices import open_backend
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.selftest.runner import replay_problem
from darknet_py.training.chart import Chart
from darknet_py.training.divergence import blown_values
from tests.networks import arrays, random_batch, random_model, worst_error, write_cfg
from tests.training.pets import Pets, weights_in

SIZE = 16


def whole(memory):
    return Pointer(memory, 0, SIZE, writable=True)


def floats(driver, memory):
    data = np.empty(SIZE, np.uint8)
    driver.download(memory, 0, data)
    return data.view(np.float32).tolist()


@pytest.fixture
def driver():
    return EmulatedDriver()


FORBIDDEN = {
    "allocate": lambda driver, memory, pinned: driver.allocate(SIZE, True),
    "pin": lambda driver, memory, pinned: driver.pin(SIZE),
    "upload": lambda driver, memory, pinned: driver.upload(memory, 0, np.zeros(SIZE, np.uint8)),
    "download": lambda driver, memory, pinned: floats(driver, memory),
    "send": lambda driver, memory, pinned: driver.send(memory, pinned, SIZE),
    "synchronize": lambda driver, memory, pinned: driver.synchronize(),
    "wait": lambda driver, memory, pinned: driver.wait(driver.event()),
    "capture": lambda driver, memory, pinned: driver.capture([]),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_capture_refuses(driver, name):
    call = partial(FORBIDDEN[name], driver, driver.allocate(SIZE, True), driver.pin(SIZE))
    with pytest.raises(Fault, match="while a graph is being captured"):
        driver.capture([call])
    call()


def test_a_capture_runs_nothing_and_freezes_its_arguments_but_keeps_no_memory(driver):
    (launch,) = launches_of(ops.Fill(Tensor.new("y", vector(4)), 2.5))
    memory = driver.allocate(SIZE, True)
    arguments = [whole(memory) if isinstance(each, tuple) else each for each in launch.arguments]
    graph = driver.capture([driver.prepare(KERNELS["fill"], launch.grid, arguments)])
    arguments[arguments.index(2.5)] = 7.0
    assert floats(driver, memory) == [0] * 4
    driver.launch([graph])
    assert floats(driver, memory) == [2.5] * 4
    del memory, arguments
    with pytest.raises(Fault, match="memory that has been freed"):
        driver.launch([graph])


def test_pinned_memory_cannot_be_reused_before_its_copy_has_run(driver):
    memory, pinned = driver.allocate(SIZE, True), driver.pin(SIZE)
    kept = driver.host(pinned).view(np.float32)
    kept[:] = 1
    driver.send(memory, pinned, SIZE)
    with pytest.raises(Fault, match="before its copy has run"):
        driver.host(pinned)
    kept[:] = 2  # Behind the driver's back, this spoils the copy, as it may on a GPU.
    assert floats(driver, memory) == [2] * 4


def test_a_result_cannot_be_read_before_its_event(driver):
    memory, pinned = driver.allocate(SIZE, True), driver.pin(SIZE)
    early, late = driver.event(), driver.event()
    fetch = partial(driver.copy, whole(pinned), whole(memory))
    graph = driver.capture([partial(driver.record, early), fetch, partial(driver.record, late)])
    driver.launch([graph, graph])
    driver.wait(early)
    with pytest.raises(Fault, match="before its copy has run"):
        driver.host(pinned)
    driver.wait(late)
    assert not driver.host(pinned).any()


def test_sending_to_memory_that_queued_work_uses_is_a_race(driver):
    landing, memory = driver.allocate(SIZE, True), driver.allocate(SIZE, True)
    driver.copy(whole(memory), whole(landing))
    with pytest.raises(Fault, match="race"):
        driver.send(landing, driver.pin(SIZE), SIZE)


@pytest.mark.parametrize("most_pinned", [2**20, 1], ids=["pinned", "too large to pin"])
def test_each_exchange_gives_its_own_results_while_later_ops_go_on(backend, monkeypatch, most_pinned):
    monkeypatch.setattr(cuda_backend, "_MOST_PINNED", most_pinned)
    x, y, total = (Tensor.new(name, vector(300)) for name in ("x", "y", "total"))
    program = backend.compile([ops.Copy(x, y), ops.Copy(x, y, 2.0, True), ops.Copy(x, total, 1.0, True)])
    batches = np.arange(20 * 600).reshape(20, 600)[:, ::2]
    results = [backend.exchange(program, {x: values}, [y])[0].ravel() for values in batches]
    assert np.array_equal(results, 3 * batches)
    assert np.array_equal(backend.read(total).ravel(), batches.sum(0))


def test_an_interrupted_exchange_does_not_spoil_the_next(backend, monkeypatch):
    def interrupted(self):
        monkeypatch.undo()
        self()
        raise KeyboardInterrupt

    x, y = Tensor.new("x", vector(3)), Tensor.new("y", vector(3))
    program = backend.compile([ops.Copy(x, y)])
    monkeypatch.setattr(cuda_backend.Replay, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        backend.exchange(program, {x: np.zeros(3)}, [y])
    assert backend.exchange(program, {x: np.ones(3)}, [y])[0].ravel().tolist() == [1, 1, 1]


LAYERS = "bn | dropout dropblock=1 dropblock_size_abs=3 probability=0.9 | plain | dropout | head"
NET = {"batch": 4, "subdivisions": 2, "max_batches": 4, "burn_in": 5, "power": 1}
WARM_UP = 2  # The first run of a program is direct, and the second captures it.


def byte_batch(model, seed):
    images, truth = random_batch(model, seed)
    return (255 * images).astype(np.uint8), truth


def replayed_changes(cfg, device, seeds=range(4)):
    solver = Solver(model := random_model(cfg, device))
    for seed in seeds[:WARM_UP]:
        solver.step(*byte_batch(model, seed))
    before = arrays(model)
    for seed in seeds[WARM_UP:]:
        solver.step(*byte_batch(model, seed))
    return {key: after - before[key] for key, after in arrays(model).items()}


def test_a_replayed_step_follows_the_rate_the_random_counter_the_ramp_and_new_images(
    tmp_path, cuda_device, monkeypatch
):
    cfg, clock_values = write_cfg(tmp_path, LAYERS, **NET), Model.clock_values
    expected = replayed_changes(cfg, "reference")
    assert worst_error(replayed_changes(cfg, cuda_device), expected) < 1e-3

    # A replay that kept any one of them as it was in the capture would be far off.
    def stuck(part, index, kept, model, *arguments):
        found = clock_values(model, *arguments)
        values = found[getattr(model.clock, part)]
        if model.iteration < WARM_UP:
            kept[:] = [values[index]]
        values[index] = kept[0]
        return found

    assert worst_error(replayed_changes(cfg, "reference", [0, 1, 1, 1]), expected) > 0.05
    rate, ramp, counter = ops.base.Value.RATE, ops.base.Value.RAMP, ops.base.Counter.ITERATION
    for place in ("values", rate), ("values", ramp), ("counters", counter):
        frozen = partial(stuck, *place, [])
        monkeypatch.setattr(Model, "clock_values", lambda *arguments, frozen=frozen: frozen(*arguments))
        assert worst_error(replayed_changes(cfg, "reference"), expected) > 0.05, place


@pytest.mark.parametrize("precision", ["float32", "half"])
def test_a_step_is_a_graph_for_each_subdivision_and_the_update_with_no_allocation_or_stall(
    tmp_path, monkeypatch, precision
):
    architecture = Architecture.load(write_cfg(tmp_path, "bn filters=8 | head", **NET))
    solver = Solver(model := Model(architecture, "emulator", precision))
    driver, batch, calls, sent = model.backend.driver, byte_batch(model, 0), Counter(), []

    def counted(name, function, *arguments, **options):
        calls[name] += 1
        if name == "send":
            sent.append((arguments[2], len(driver.stream._queue)))
        return function(*arguments, **options)

    for name in (
        "allocate",
        "pin",
        "event",
        "prepare",
        "capture",
        "upload",
        "download",
        "synchronize",
        "send",
    ):
        monkeypatch.setattr(driver, name, partial(counted, name, getattr(driver, name)))
    for name in ("replay", "submit"):
        monkeypatch.setattr(driver.stream, name, partial(counted, name, getattr(driver.stream, name)))
    for _ in range(WARM_UP + 1):
        calls.clear()
        sent.clear()
        solver.step(*batch)
    # The other two graphs are the update, and a copy of the rolling statistics. A send is one piece of work.
    assert calls == {"replay": 2 + 2, "send": 2, "submit": 2}
    labels = 2 * model.architecture.head.max * 5 * 4
    for size, queued in sent:
        assert size < batch[0].size + labels + 1024  # As floats, the images would take more.
        assert queued > 5, "the backward pass before it had already ended"


def test_a_replayed_step_that_diverges_keeps_the_weights_and_names_the_layer(tmp_path, cuda_device):
    solver = Solver(model := random_model(write_cfg(tmp_path, "plain | plain | head"), cuda_device))
    images, truth = random_batch(model)
    for _ in range(WARM_UP):
        solver.step(images, truth)
    before, images[1, 2, 3] = arrays(model), np.inf
    report = solver.step(images, truth)
    assert not np.isfinite(report.loss) and model.iteration == WARM_UP
    assert all(np.array_equal(after, before[key]) for key, after in arrays(model).items())
    assert blown_values(model, images, report).startswith("0, [conv")


def test_a_run_resumed_with_no_graphs_equals_one_that_replayed(tmp_path, cuda_device, monkeypatch):
    monkeypatch.setattr(Chart, "draw", lambda *arguments: None)
    pets, flags = Pets(tmp_path / "pets"), {"device": cuda_device, "save_every": 1}
    pets.write_cfg(width=16, height=16, batch=2, max_batches=3)
    alone = pets.train(backup=tmp_path / "alone", **flags)
    pets.train_until(3, **flags)
    assert pets.train(resume=True, **flags).history == alone.history
    assert weights_in(pets.backup) == weights_in(tmp_path / "alone")


def test_the_selftest_sees_results_that_are_read_too_early(backend, monkeypatch):
    assert replay_problem(backend) is None
    careless = open_backend("emulator")
    monkeypatch.setattr(careless.driver, "wait", lambda event: None)
    monkeypatch.setattr(careless.driver.stream, "uses", lambda memory: False)  # As on a GPU.
    assert "did not give its own results" in replay_problem(careless)
