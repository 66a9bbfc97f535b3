"""What can go wrong around a run, through the native command, Darknet's command line and Python."""

import errno
import logging
import os
import re
import shlex
import signal
import struct
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from darknet_py import DarknetError
from darknet_py.cli.main import program
from darknet_py.runtime.solver import Solver
from tests.cli.running import run
from tests.training.pets import CONV, Killed, seen, weights_in

pytestmark = pytest.mark.usefixtures("no_chart")


@pytest.fixture(params=["train", "detector train", "python"])
def start(request, pets, caplog):
    """Trains with some flags, checks the exit status, and gives all that was said."""
    caplog.set_level(logging.INFO, "darknet_py.training")

    def by_command(weights=None, status=0, **flags):
        words = [
            pets.data,
            pets.cfg,
            *filter(None, [weights]),
            *(f"--{flag}" for flag in flags),
            "--device",
            "cpu",
        ]
        result = CliRunner().invoke(
            program, [*request.param.split(), *map(str, words)], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.stderr

    def by_python(weights=None, status=0, **flags):
        caplog.clear()
        if not status:
            pets.train(weights, **flags)
            return caplog.text
        with pytest.raises(DarknetError if status == 1 else KeyboardInterrupt) as caught:
            pets.train(weights, **flags)
        return f"{caplog.text}{caught.value}"

    return by_python if request.param == "python" else by_command


@pytest.fixture
def during(monkeypatch):
    """Arranges for something to happen, once, in the middle of an iteration."""
    actions, step = {}, Solver.step

    def stepping(self, *arguments, **options):
        actions.pop(self.model.iteration + 1, lambda: None)()
        return step(self, *arguments, **options)

    monkeypatch.setattr(Solver, "step", stepping)
    return actions.__setitem__


def die():
    raise Killed


def test_a_missing_backup_folder_is_made_at_the_start_or_refused(pets, start, during):
    pets.write_data(backup="out/deep")
    made = []
    during(1, lambda: made.append((pets.folder / "out/deep").is_dir()))
    start()
    assert made == [True]
    pets.write_data(backup="pets.names/out")
    assert "cannot be the backup folder" in start(status=1)


def test_a_loss_that_turns_nan_keeps_the_last_checkpoint(pets, start):
    pets.write_cfg(max_batches=200, learning_rate=1000)
    pets.write_data(savelast=1)
    said = start(status=1)
    found = re.search(
        r"diverged at iteration (\d+).* is \d, \[\w+\] at .*pets\.cfg:\d+.*pets_last.*learning_rate=1000",
        said,
    )
    last = pets.backup / "pets_last.weights"
    assert seen(last) == 4 * (int(found[1]) - 1)
    assert np.isfinite(np.fromfile(last, np.float32, offset=20)).all()
    assert "pets_final.weights" not in pets.saved()


def test_the_layer_whose_output_blows_up_first_is_named(pets, start):
    """Every weight is finite, and an update would have made them all NaN."""
    pets.write_cfg(subdivisions=2)
    scaled = "[upsample]\nstride=1\nscale=1e15\n"
    pets.cfg.write_text(pets.cfg.read_text().replace(CONV * 2, CONV * 2 + scaled * 3))
    assert re.search(r"iteration 1: .* is 3, \[upsample\] at .*pets\.cfg:27, in its output", start(status=1))
    assert not weights_in(pets.backup)


def test_a_failed_write_is_an_error_and_the_previous_checkpoint_stays(pets, start, during, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    pets.write_data(savelast=2)
    during(4, lambda: monkeypatch.setattr(os, "fsync", full))
    assert f"pets_last.weights: cannot be written: {os.strerror(errno.ENOSPC)}" in start(status=1)
    assert seen(pets.backup / "pets_last.weights") == 8
    assert pets.saved() == ["pets.state", "pets_history.csv", "pets_last.weights", "pets_trained_on.json"]


def test_ctrl_c_saves_and_says_how_to_resume(pets, start, during, request):
    pets.train(backup="alone", map=True)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    during(3, lambda: signal.raise_signal(signal.SIGINT))
    said = start(status=130, map=True)
    assert seen(pets.backup / "pets_last.weights") == 12
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if "resume=True" in said:
        start(resume=True)
    else:
        run(*shlex.split(said.splitlines()[-1].replace("\\", "/"))[1:])
    assert weights_in(Path("alone")).items() <= weights_in(pets.backup).items()


def test_last_weights_resume_exactly_and_nothing_is_moved(pets, start, during):
    pets.write_data(savelast=2)
    pets.train(backup="alone", map=True)
    during(4, die)
    with pytest.raises(Killed):
        start(map=True)
    assert re.search(
        r"Resuming from .*pets\.state at iteration 2, with --map", start(pets.backup / "pets_last.weights")
    )
    assert weights_in(pets.backup) == weights_in(Path("alone"))
    assert not any(path.is_dir() for path in pets.backup.iterdir())


@pytest.mark.parametrize("with_state", [True, False])
def test_a_new_batch_that_moves_the_count_warns(pets, start, with_state):
    pets.train_until(4, save_every=3)
    if not with_state:
        (pets.backup / "pets.state").unlink()
    pets.write_cfg(batch=8)
    said = start(pets.backup / "pets_last.weights")
    assert ("from iteration 3 to 1" if with_state else "another batch") in said
    assert ("Resuming as Darknet does" in said) != with_state


def test_the_same_command_again_never_overwrites_and_with_resume_continues(pets, start):
    assert "holds no earlier run" in start(resume=True)
    final = pets.backup / "pets_final.weights"
    assert "at iteration 6" in start(resume=True)
    marked = struct.pack("<3i", 0, 2, 4) + final.read_bytes()[12:]
    final.write_bytes(marked)
    assert f"moved to {pets.backup / 'pets_earlier_1'}" in start()
    assert (pets.backup / "pets_earlier_1" / final.name).read_bytes() == marked != final.read_bytes()


def test_a_batch_too_large_for_memory_is_refused_with_the_other_problems(pets, start, monkeypatch):
    monkeypatch.setattr("darknet_py.plan.budget.available_bytes", lambda: 8 * 2**30)
    pets.write_cfg(batch=512, width=1024, height=1024)
    (pets.folder / "images/1.png").unlink()
    said = start("gone.weights", status=1)
    assert re.search(
        r"3 problems:\n.*train\.txt:2.*\n.*needs \d+\.\d\d GiB.*Set subdivisions=\d+ .*\n.*gone", said
    )
    assert not pets.backup.exists()
