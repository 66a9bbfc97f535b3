import re
import shutil
import sys
from importlib.util import find_spec

import pytest

from darknet_py import train
from darknet_py.layers.architecture import Architecture
from darknet_py.system.threads import available_cores
from tests.training.distributed.jobs import AWKWARD, PATIENCE, PLAIN, assert_same_change, needs_mpi, started

pytestmark = needs_mpi

CFGS = {
    "plain": {},
    "awkward": {"layers": AWKWARD, "max_batches": 4, "dynamic_minibatch": 1, "ema_alpha": 0.9},
    "uneven": {"subdivisions": 3, "rolling_share": 0.05},
    "whole": {"subdivisions": 1},
}
SHARES = {  # Subdivisions for each rank.
    2: {"plain": [2, 2], "awkward": [2, 2], "uneven": [2, 1], "whole": [1, 0]},
    4: {"plain": [1, 1, 1, 1], "awkward": [1, 1, 1, 1], "uneven": [1, 1, 1, 0], "whole": [1, 0, 0, 0]},
}
each_cfg = pytest.mark.parametrize("name", CFGS)


@pytest.fixture(scope="module")
def cfgs(project):
    return {name: project.variant(name, **options) for name, options in CFGS.items()}


@pytest.fixture(scope="module")
def alone(project, cfgs):
    return {name: train(**project.call(cfg, f"{name}/1", map=True)) for name, cfg in cfgs.items()}


@pytest.fixture(scope="module", params=SHARES)
def ranks(request, project, cfgs):
    size = request.param
    return project.on_ranks(size, {n: project.call(cfg, f"{n}/{size}", map=True) for n, cfg in cfgs.items()})


def test_ranks_follow_the_first_ones_clock(project, cfgs):
    call = project.call(cfgs["plain"], "timed", map=True, time=20, TICK=1) | {"rank 1": {"TICK": 7}}
    runs = project.on_ranks(2, {"first": call, "longer": call | {"resume": True, "time": 30}})
    for (first, second), seconds in zip(runs.values(), (20, 30), strict=True):
        assert first["error"] is None and first["history"] == second["history"]
        assert seconds - 2 <= len(first["history"]) <= seconds


@each_cfg
def test_weights_losses_and_map_are_those_of_one_process(project, cfgs, alone, ranks, name):
    reports, expected = ranks[name], alone[name]
    found = project.folder / name / str(len(reports)) / "pets_final.weights"
    assert_same_change(cfgs[name], project.start, found, expected.paths["final"])
    history = reports[0]["history"]
    assert all(report["history"] == history and "best" in report["paths"] for report in reports)
    assert [row[1] for row in history] == pytest.approx([row.loss for row in expected.history], rel=1e-4)
    assert history[-1][-1] == pytest.approx(expected.best_map, abs=0.001)
    assert name == "awkward" or 0.05 < expected.best_map < 0.99


def test_the_awkward_cfg_has_a_frozen_layer(cfgs):
    assert Architecture.load(cfgs["awkward"]).frozen_layers == 1


@each_cfg
def test_each_rank_does_its_share_and_no_more(ranks, name):
    reports, first = ranks[name], 0
    shares, iterations = SHARES[len(reports)][name], range(1, len(reports[0]["history"]) + 1)
    for report, share in zip(reports, shares, strict=True):
        places = range(first, first := first + share * 12 // sum(shares))
        assert sorted(report["loaded"]) == [[i, place] for i in iterations for place in places]
        assert len(report["sums"]) == len(iterations)
    scored = [sorted(set(report["scored"])) for report in reports]
    assert [image for part in scored for image in part] == [f"{number}.png" for number in range(1, 8)]
    assert list(map(len, scored)) == {2: [4, 3], 4: [2, 2, 2, 1]}[len(reports)]


def test_only_the_first_rank_is_heard(ranks):
    for first, *others in ranks.values():
        assert {"started", "stepped", "scored", "saved"} <= set(first["events"])
        assert len(set(first["log"])) == len(first["log"])
        assert not any(other["log"] or other["events"] for other in others)


def test_shares_that_are_not_even_are_explained(ranks):
    size = len(ranks["plain"])
    plain, uneven, whole = ("\n".join(ranks[name][0]["log"]) for name in ("plain", "uneven", "whole"))
    assert f"{size} ranks on 1 machine share 4 subdivisions" in plain and "divide" not in plain
    assert {2: "some run 2 and the others run 1", 4: "only 3 of them can train"}[size] in uneven
    assert re.search(rf"pets.cfg:6: .*only 1 of them can train.*set subdivisions={size},", whole)


def test_busy_ranks_split_the_cores(ranks):
    size, cores = len(ranks["plain"]), available_cores()
    assert [report["threads"] for report in ranks["plain"]] == [max(cores // size, 1)] * size
    assert [report["threads"] for report in ranks["whole"]] == [cores] + [1] * (size - 1)


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs numba-cuda, which macOS lacks")
def test_gpus_starts_two_emulated_ranks_with_the_result_of_one(project):
    cfg = project.variant("emulated", PLAIN, batch=4, subdivisions=2, width=16, height=16)
    expected = train(**project.call(cfg, "emulated/1", map=True, device="emulator"))
    backup = project.folder / "emulated" / "a b; $HOME `c`"
    flags = "--clear", "--map", "--seed", 5, "--device", "emulator", "--gpus", "0,1", "--backup", backup
    shutil.copy(project.start, project.folder / ":")  # mpiexec takes this word for its own.
    command = sys.executable, "-m", "darknet_py", "train", cfg, project.data, ":", *flags
    with started(*command, cwd=project.folder) as process:
        output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0, output
    assert "2 ranks on 1 machine" in output and output.count("Final weights") == 1
    assert_same_change(cfg, project.start, backup / "pets_final.weights", expected.paths["final"])
    score = (backup / "pets_history.csv").read_text().split(",")[-1]
    assert float(score) == pytest.approx(expected.best_map, abs=0.001)
