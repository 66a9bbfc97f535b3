"""One run never takes or replaces the weights of another."""

import errno
import os
import shutil
import signal

import pytest

from darknet_py import DarknetError, train
from tests.cli.running import run

pytestmark = pytest.mark.usefixtures("no_chart")


def weights_in(folder):
    return {path.read_bytes() for path in folder.rglob("*.weights")}


@pytest.mark.parametrize("new_data", [False, True])
@pytest.mark.parametrize("suffix", ["best", "final"])
def test_the_weights_that_a_run_starts_from_are_kept(pets, suffix, new_data):
    first = pets.train(map=True, save_every=2)
    before, start = weights_in(pets.backup), first.paths[suffix].read_bytes()
    pets.write_cfg(max_batches=12)
    if new_data:
        (pets.folder / "images/0.txt").write_text("0 .5 .5 .3 .3")
    pets.train(first.paths[suffix], map=True, save_every=2)
    assert first.paths["final"].read_bytes() not in before
    assert (before if new_data else {start}) <= weights_in(pets.backup)


def test_cfgs_that_differ_only_after_a_dot_have_a_run_each(pets):
    cfgs = [shutil.copy(pets.cfg, pets.folder / f"lr0.{digits}.cfg") for digits in ("001", "01")]
    for _ in range(2):
        finals = [train(cfg, pets.data, resume=True, seed=n).paths["final"] for n, cfg in enumerate(cfgs)]
        assert [path.name for path in finals] == ["lr0_final.weights", "lr0.01_final.weights"]
        assert len({path.read_bytes() for path in finals}) == 2


def test_resume_finds_the_backup_folder_of_the_run(pets, tmp_path):
    pets.train_until(3, backup=tmp_path / "elsewhere", save_every=1)
    events = []
    result = pets.train(resume=True, callbacks=[events.append])
    assert result.paths["final"].parent == tmp_path / "elsewhere" and not pets.backup.exists()
    assert next(event.iteration for event in events if event.kind == "started") > 0


def test_resume_asks_which_run_is_meant_if_both_folders_have_one(pets, tmp_path):
    os.utime(pets.train().paths["state"], (0, 0))
    pets.train(backup=tmp_path / "elsewhere")
    with pytest.raises(DarknetError, match="Say which to resume with --backup"):
        pets.train(resume=True)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP")
def test_a_hangup_saves(pets, monkeypatch):
    monkeypatch.setattr(
        "darknet_py.cli.progress.TrainingDisplay.show", lambda *_: signal.raise_signal(signal.SIGHUP)
    )
    earlier = signal.signal(signal.SIGHUP, lambda *_: None)  # Under nohup it is ignored, and stays so.
    try:
        result = run("train", pets.cfg, pets.data, status=128 + signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, earlier)
    assert "Stopped after iteration 1" in result.stderr and "pets_last.weights" in pets.saved()


def test_where_nothing_can_be_locked_a_killed_run_still_resumes(pets, monkeypatch, caplog):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    pets.train_until(3, save_every=1)
    (pets.backup / ".darknet-py.lock").write_text("1\nanother-node\n")
    assert len(pets.train(resume=True).history) == 6 and "cannot be locked" in caplog.text
