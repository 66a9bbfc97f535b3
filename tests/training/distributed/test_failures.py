import re
import shlex
import shutil
import signal
import sys
import time

import pytest

from darknet_py import train
from darknet_py.reference.backend import ReferenceBackend
from tests.training.distributed.jobs import (
    AWKWARD,
    MPIEXEC,
    PATIENCE,
    PLAIN,
    assert_same_change,
    needs_mpi,
    started,
)
from tests.training.pets import seen

pytestmark = needs_mpi

ENDS = {
    "first killed": {"rank 0": {"AT_SUM": 4, "SIGNAL": "SIGKILL"}},
    "second killed": {"rank 1": {"AT_SUM": 4, "SIGNAL": "SIGKILL"}},
    "second fails": {"rank 1": {"AT_SUM": 4}},
}
RESUME = {"resume": True, "weights": None, "clear": False, "seed": None}


@pytest.fixture(scope="module")
def cfg(project):
    """The saves come while a layer's gradient is still waiting for its update."""
    return project.variant("six", AWKWARD.replace("dont_update=2", "dont_update=4"), max_batches=6, decay=0)


@pytest.fixture(scope="module")
def ended(project, cfg):
    """Each job's exit status and output, and the seconds from its last save to its end."""
    found = {}
    for name, end in ENDS.items():
        with project.launch(2, {name: project.call(cfg, name, save_every=3, **end)}) as process:
            output = process.communicate(timeout=PATIENCE)[0]
        last = project.folder / name / "pets_last.weights"
        found[name] = process.returncode, output, time.time() - last.stat().st_mtime
        shutil.copytree(last.parent, project.folder / f"{name}, as it ended")
    return found


@pytest.fixture(scope="module")
def reports(project, cfg, ended):
    folder, plain = project.folder, project.variant("plain")
    other = shutil.copytree(folder / "images", folder / "other/images").parent
    for name in "pets.data", "pets.names", "train.txt", "valid.txt":
        shutil.copy(folder / name, other)
    (other / "images/2.txt").write_text("1 0.5 0.5 0.2 0.2\n")
    lossy = shutil.copytree(other, folder / "lossy")
    shutil.copytree(folder / "valid", lossy / "valid")
    (other / "start.weights").write_bytes(project.start.read_bytes()[:-4] + bytes(4))
    shutil.copytree(folder / "first killed", folder / "apart/hidden")
    shutil.copytree(folder / "first killed", other / "with best")
    shutil.copy(project.start, other / "with best/pets_best.weights")

    (folder / "often.data").write_text(f"{project.data.read_text()}saveweights=1\n")
    half = {"device": "reference", "HALF": "float16"}

    def differing(**options):
        return project.call(plain, "refused", **{"rank 1": options})

    calls = {name: project.call(cfg, name, **RESUME) for name in ENDS}
    calls |= {
        "undisturbed": project.call(cfg, "undisturbed"),
        "often": project.call(cfg, "often", **{"rank 1": {"data": folder / "often.data"}}),
        "half, stopped": project.call(cfg, "half again", **half, AT_SUM=2, SIGNAL="SIGINT"),
        "half, resumed": project.call(cfg, "half again", **half, **RESUME, SCALE=2),
        "version": differing(VERSION="0.0.1"),
        "cfg": differing(cfg=project.variant("faster", learning_rate=0.01)),
        "dataset": differing(data=other / "pets.data"),
        "weights": differing(weights=other / "start.weights"),
        "no weights": differing(weights=None),
        "flags": differing(seed=6),
        "missing": differing(data=other / "missing.data"),
        "bad everywhere": project.call(project.variant("bad", PLAIN.replace("=7", "=8")), "refused"),
        "hidden": project.call(cfg, "", **RESUME)
        | {"backup": "hidden", "rank 0": {"FOLDER": folder / "apart"}},
        "with best": project.call(cfg, other / "with best", **RESUME, map=True),
        "asked": project.call(cfg, "asked", **{"rank 1": {"AT_SUM": 1, "SIGNAL": "SIGINT"}}),
        "diverged": project.call(project.variant("wild", learning_rate=1e30), "wild"),
        "patience": project.call(
            project.variant("still", learning_rate=0, max_batches=90), "still", patience=1
        ),
        "lost": project.call(plain, "lost", map=True, data=lossy / "pets.data", LOSE=lossy / "valid/7.png"),
    }
    return project.on_ranks(2, calls)


@pytest.mark.parametrize("name", ENDS)
def test_one_rank_ends_the_job_and_the_same_ranks_resume_exactly(project, ended, reports, name):
    status, output, seconds = ended[name]
    assert status != 0 and seconds < 30
    cause = r"Rank 1 on \S+ failed:.*a fault of this rank's own" if "fails" in name else "signal 9"
    assert re.search(cause, output, re.DOTALL), output
    assert seen(project.folder / f"{name}, as it ended/pets_last.weights") == 3 * 12
    assert all(min(report["loaded"])[0] == 4 for report in reports[name])
    resumed, undisturbed = (project.folder / each / "pets_final.weights" for each in (name, "undisturbed"))
    assert resumed.read_bytes() == undisturbed.read_bytes()


def test_one_process_resumes_what_two_ranks_began(project, cfg, reports):
    backup = shutil.copytree(project.folder / "second killed, as it ended", project.folder / "alone")
    found = train(**project.call(cfg, backup, **RESUME)).paths["final"]
    start = project.folder / "second killed, as it ended/pets_last.weights"
    assert_same_change(cfg, start, found, project.folder / "undisturbed/pets_final.weights")


def test_only_the_first_rank_needs_the_backup_folder(project, reports):
    resumed, undisturbed = (
        project.folder / each / "pets_final.weights" for each in ("apart/hidden", "undisturbed")
    )
    assert resumed.read_bytes() == undisturbed.read_bytes()


def test_the_first_ranks_data_file_says_when_to_save(project, reports):
    assert [path.name for path in (project.folder / "often").glob("*.weights")] == ["pets_final.weights"]


def test_all_ranks_resume_with_the_saved_loss_scale(project, cfg, reports, monkeypatch):
    """The resumed ranks begin with another one, as they would if the scale had moved."""
    assert min(reports["half, resumed"][1]["loaded"])[0] == 4
    monkeypatch.setattr(ReferenceBackend, "half", "float16")
    alone = train(**project.call(cfg, "half alone", device="reference")).paths["final"]
    assert_same_change(cfg, project.start, project.folder / "half again/pets_final.weights", alone)


def test_scoring_an_earlier_best_leaves_the_weights_of_every_rank(project, reports):
    first, second = reports["with best"]
    assert first["history"] == second["history"] and len(second["scored"]) > 3
    resumed, undisturbed = (
        project.folder / each / "pets_final.weights" for each in ("other/with best", "undisturbed")
    )
    assert resumed.read_bytes() == undisturbed.read_bytes()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("version", r"Rank 1 on .*version of darknet-py: \(0.0.1\) here"),
        ("cfg", r"Rank 1 on .*cfg's learning_rate in \[net\]: \(0.01\) here, but \(0.003\) on rank 0"),
        ("dataset", "Rank 1 on .*dataset's training list"),
        ("weights", r"Rank 1 on .*weights file: \(checksum"),
        ("no weights", r"Rank 1 on .*weights: \(none\) here, but \(start.weights\)"),
        ("flags", r"Rank 1 on .*flags: \(seed=6"),
        ("missing", "Rank 1 on .*missing.data"),
        ("bad everywhere", "^(?!Rank).*Set filters=7"),
    ],
)
def test_ranks_that_disagree_all_stop_before_anything_is_written(project, reports, name, message):
    first, second = reports[name]
    assert re.search(message, first["error"]) and second["error"] == first["error"]
    assert not (project.folder / "refused").exists()


def test_a_signal_to_one_rank_stops_all_after_the_same_iteration(project, reports):
    assert all("Stopped after iteration 2," in report["error"] for report in reports["asked"])
    assert seen(project.folder / "asked/pets_last.weights") == 2 * 12


def test_all_ranks_see_a_divergence(reports):
    assert all(
        re.search(r"diverged at iteration 2.* is \d", report["error"]) for report in reports["diverged"]
    )


def test_all_ranks_run_out_of_patience(project, reports):
    first, second = reports["patience"]
    assert first["early"] and second["early"] and first["history"] == second["history"]
    assert seen(project.folder / "still/pets_final.weights") == 12 * len(first["history"]) < 12 * 90


def test_an_image_that_another_rank_cannot_score_is_reported(reports):
    first, second = reports["lost"]
    assert "7.png" in second["scored"] and not second["log"]
    assert any("cannot be read" in line and "7.png" in line for line in first["log"])


def test_sigterm_saves_and_the_command_says_everything_once(project):
    cfg, backup = project.variant("long", batch=13, max_batches=10**6), project.folder / "long"
    words = "train", cfg, project.data, "--device", "cpu", "--backup", backup
    with started(MPIEXEC, "-n", 2, sys.executable, "-m", "darknet_py", *words) as process:
        lines = []
        while not lines or not lines[-1].startswith("1/"):
            lines.append(process.stdout.readline())
            assert lines[-1], lines
        process.send_signal(signal.SIGTERM)
        lines += process.stdout.readlines()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert len(set(lines)) == len(lines) and sum("does not divide by" in line for line in lines) == 1
    resume = ["train", cfg, project.data, "--resume", "--backup", backup, "--device", "cpu"]
    assert f"  mpiexec -n 2 darknet-py {shlex.join(map(str, resume))}\n" in lines
    stopped = int(re.search(r"Stopped after iteration (\d+)", "".join(lines))[1])
    assert seen(backup / "pets_last.weights") == 12 * stopped


def test_a_wrong_flag_is_refused_once():
    with started(
        MPIEXEC, "-n", 2, sys.executable, "-m", "darknet_py", "train", "a", "b", "--sead", 1
    ) as process:
        output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 1 and output == "Error: No such option: --sead. Did you mean --seed?\n"
