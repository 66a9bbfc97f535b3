"""What needs no second process."""

import inspect
import logging
import sys

import pytest

from darknet_py.cuda import nccl
from darknet_py.cuda.emulator.nccl import stand_in
from darknet_py.errors import DeviceError, OutOfMemory
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.tensor import Shape
from darknet_py.reference.backend import ReferenceBackend
from darknet_py.runtime.devices import open_backend
from darknet_py.runtime.model import Model
from darknet_py.training import memory
from darknet_py.training.distributed import resources
from darknet_py.training.distributed.communicator import Communicator
from darknet_py.training.distributed.launch import Launch, find_launch
from darknet_py.training.distributed.log_relay import LogRelay
from darknet_py.training.distributed.solver import DistributedSolver
from darknet_py.training.interrupts import StopRequest
from tests.cli.running import run
from tests.training.distributed.jobs import AWKWARD, PATIENCE, Project, needs_mpi, started
from tests.training.pets import Pets

BATCH_SCRIPT = {"SLURM_NTASKS": 8, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
SRUN = BATCH_SCRIPT | {"SLURM_STEP_NUM_TASKS": 8}


class Member(Communicator):
    def __init__(self, rank, machines, values=()):
        self.rank, self.machines, self.values = rank, machines, values

    def allgather(self, value):
        return self.values


@pytest.fixture
def pets(tmp_path):
    return Pets(tmp_path)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, None),
        ({"PMI_SIZE": 1}, None),
        ({"PMI_SIZE": ""}, None),
        ({"PMI_SIZE": 4, "MPI_LOCALRANKID": 1}, Launch(4, False, False)),
        ({"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_LOCAL_RANK": 0}, Launch(2, True, False)),
        (BATCH_SCRIPT, None),
        (SRUN, Launch(8, True, True)),
        (SRUN | {"PMI_SIZE": 8, "SLURM_LOCALID": 3}, Launch(8, False, True)),
        (SRUN | {"SLURM_STEP_NUM_TASKS": 1}, None),
        (SRUN | {"SLURM_PTY_PORT": 40000}, None),
        (SRUN | {"PMI_SIZE": 16, "MPI_LOCALRANKID": 0}, Launch(16, True, False)),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert find_launch() == expected


@pytest.mark.parametrize("command", [["train"], ["detector", "train"]])
def test_a_launch_without_the_extra_is_refused(pets, monkeypatch, command):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert 'pip install ".[mpi]"' in run(*command, pets.cfg, pets.data, status=1).stderr
    assert not pets.backup.exists()


def test_quickstart_is_not_run_several_times_into_one_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    assert "without mpiexec" in run("quickstart", "--out", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@needs_mpi
def test_one_process_never_loads_mpi_and_a_foreign_launcher_is_refused(pets):
    script = """
import os, sys
from darknet_py import train
from darknet_py.training.chart import Chart
Chart.draw = lambda *_: None
train(*sys.argv[1:], device="cpu", iterations=1)
print("loaded" if "mpi4py" in sys.modules else "spared")
os.environ["OMPI_COMM_WORLD_SIZE"] = "2"
train(*sys.argv[1:], device="cpu")
"""
    with started(sys.executable, "-c", script, pets.cfg, pets.data, cwd=pets.folder) as process:
        output = process.communicate(timeout=PATIENCE)[0]
    assert "spared" in output and "one of 2 ranks, but the MPI that mpi4py loaded counts 1" in output


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--gpus", "0,0"], 2, "names a GPU twice"),
        (["--gpus", "all"], 2, "such as 0,1"),
        (["--gpus", ""], 2, "such as 0,1"),
        (["--gpus", "0,1", "--device", "cpu"], 1, "use mpiexec -n N"),
        (["--gpus", "98, 99"], 1, "GPU|cuda:98"),
        (["--gpus", "99"], 1, "GPU|cuda:99"),
    ],
)
def test_gpus_that_cannot_be_used_are_refused(pets, flags, status, message):
    said = run("train", pets.cfg, pets.data, *flags, status=status).stderr
    assert any(each in said for each in message.split("|")) and not pets.backup.exists()


def test_a_rank_picks_its_gpu_by_its_place_on_its_machine(monkeypatch):
    def devices(visible, device="auto", gpus=()):
        monkeypatch.setattr(resources, "usable_gpus", lambda: visible)
        return [resources.own_device(Member(rank, "ababa"), device, gpus) for rank in range(5)]

    assert devices([0, 2, 3, 4]) == ["cuda:0", "cuda:0", "cuda:2", "cuda:2", "cuda:3"]
    assert devices([0, 1, 2], gpus=(2, 1, 0)) == ["cuda:2", "cuda:2", "cuda:1", "cuda:1", "cuda:0"]
    assert devices([0]) == ["cuda:0"] * 5
    assert devices([]) == ["auto"] * 5 and devices([0, 1, 2], "cpu") == ["cpu"] * 5
    with pytest.raises(DeviceError, match="3 ranks run on this machine, but it has 2 GPUs"):
        devices([0, 1])


@pytest.mark.parametrize(
    ("bindings", "machines", "quota", "expected"),
    [
        ([range(12)] * 3, "aaa", 99, [4, 4, 4]),
        ([range(12)] * 3, "aab", 99, [6, 6, 12]),
        ([range(12)] * 3, "aaa", 6, [2, 2, 2]),
        ([range(4), range(4, 12), range(4, 12)], "aaa", 99, [4, 4, 4]),
        ([range(2)] * 3, "aaa", 99, [1, 1, 1]),
    ],
)
def test_cores_are_split_within_the_launchers_binding(monkeypatch, bindings, machines, quota, expected):
    monkeypatch.setattr(resources, "core_quota", lambda: quota)
    assert [resources.own_cores(Member(rank, machines, bindings), 6) for rank in range(3)] == expected


def test_ranks_on_one_machine_split_its_memory(pets, monkeypatch):
    architecture, backend = Architecture.load(pets.cfg), open_backend("cpu")
    monkeypatch.setattr("darknet_py.plan.budget.available_bytes", lambda: 600 * 2**20)
    assert memory.MemoryNeed.of(architecture).of_rank(1, 2).check(backend, scoring=False).device > 0
    with pytest.raises(OutOfMemory, match="split among the 4 ranks"):
        memory.MemoryNeed.of(architecture).of_rank(1, 4).check(backend, scoring=False)


@pytest.mark.parametrize("half", [None, "bfloat16"])
def test_a_statistic_of_two_layers_is_shrunk_twice_in_any_precision(tmp_path, monkeypatch, half):
    monkeypatch.setattr(ReferenceBackend, "half", half)
    model = Model(Architecture.load(Project(tmp_path).variant("awkward", AWKWARD)), "reference")
    solver = DistributedSolver(model, Member(0, "aa"), StopRequest())
    moves = solver._weighed_moves(solver.request(Shape(3, 32, 32, 3)))
    shared = model.parameters.of(model.architecture.nodes[3])
    assert {op.x: op.scale for op in moves[2:]} == pytest.approx(
        {shared["mean"]: 0.99**4, shared["variance"]: 0.99**4}
    )


def test_a_warning_of_any_rank_is_said_once(caplog):
    log = logging.getLogger("darknet_py.dataset")
    first = LogRelay(speaks=True)
    second = LogRelay(speaks=False)
    with second.alone():
        for text in "common", "lost", "own":
            log.warning(text)
    with first.alone():
        log.warning("common")
        first.repeat("Rank 1", second.take())
        first.repeat("Rank 2", ["lost"])
        log.warning("lost")
    log.warning("lost")
    assert caplog.messages == ["common", "Rank 1: lost", "Rank 1: own", "lost"] and not second.held


def test_a_missing_nccl_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nccl.core", None)
    with pytest.raises(DeviceError, match=r'pip install "\.\[nccl12\]"'):
        nccl.load()


def test_the_stand_in_has_the_signatures_of_nccl():
    real, ours = pytest.importorskip("nccl.core"), stand_in(allreduce=None)
    pairs = [(ours.get_unique_id, real.get_unique_id)]
    names = [name for name in vars(ours.Communicator) if not name.startswith("_")]
    pairs += [(getattr(ours.Communicator, name), getattr(real.Communicator, name)) for name in names]
    assert len(pairs) == 4 and all(hasattr(real, name) for name in vars(ours))
    for pair in pairs:
        used, offered = (list(inspect.signature(each).parameters.values()) for each in pair)
        assert [(p.name, p.kind) for p in used] == [(p.name, p.kind) for p in offered[: len(used)]]
        assert all(p.default is not p.empty for p in offered[len(used) :])
