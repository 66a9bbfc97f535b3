"""Kills, signals, full disks and rival runs."""

import errno
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from darknet_py import DarknetError
from darknet_py.formats.state import file_checksum
from darknet_py.runtime.solver import Solver
from darknet_py.training.backup import LOCK_NAME
from darknet_py.training.state import State
from tests.cli.running import run
from tests.training.pets import seen, weights_in

KILLS = int(os.environ.get("DARKNET_PY_KILLS", 3))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
pytestmark = pytest.mark.usefixtures("no_chart")


def launch(pets, *flags, prelude=""):
    """A real process, once it has finished an iteration."""
    # Whatever started the tests may have left Ctrl-C ignored.
    script = f"import signal; signal.signal(2, signal.default_int_handler)\n{prelude}\n"
    script += "from darknet_py.cli.main import main; main()"
    words = [sys.executable, "-c", script, "train", pets.cfg, pets.data, "--device", "cpu", *map(str, flags)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_for(process, " loss ")
    return process


def wait_for(process, text):
    lines = []
    for line in process.stderr:
        lines.append(line)
        if text in line:
            return
    pytest.fail("".join(lines))


def on_step(iteration, action):
    return lambda event: event.kind == "stepped" and event.iteration == iteration and action()


@pytest.mark.parametrize("by_name", [False, True], ids=["resume", "last-weights"])
def test_a_kill_at_any_rename_resumes_to_the_same_bytes(pets, monkeypatch, by_name):
    pets.write_cfg(max_batches=5, ema_alpha=0.5)
    pets.write_data(saveweights=4)
    moments, rename = [], Path.replace

    def copy_then_rename(source, target):
        moments.append(shutil.copytree(pets.backup, f"killed {len(moments)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        alone = pets.train(map=True, save_every=2)
    assert len(moments) > 12
    for folder in map(Path, moments):
        last = folder / "pets_last.weights"
        if by_name and not last.exists():
            continue
        start = {"weights": last} if by_name else {"resume": True}
        assert pets.train(backup=folder, map=True, save_every=2, **start).history == alone.history
        assert weights_in(folder) == weights_in(pets.backup)
        assert (folder / "pets_history.csv").read_bytes() == alone.paths["history"].read_bytes()
        assert {path.name for path in folder.iterdir()} - {LOCK_NAME} == set(pets.saved())


def test_a_save_writes_each_file_once_and_reads_none_back(pets, monkeypatch):
    pets.write_cfg(ema_alpha=0.5)
    opened, plain_open = [], Path.open

    def noted(path, mode="r", *rest, **options):
        if path.suffix == ".partial":
            opened.append((path.name.count(".partial"), path.name.rsplit(".", 2)[0], mode))
        return plain_open(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", noted)
    paths = pets.train(save_every=1).paths
    assert {(depth, mode) for depth, _, mode in opened} == {(1, "wb")}
    assert opened.count((1, ".pets_final.weights", "wb")) == 1
    written = State.read(paths["state"]).facts.written
    assert {"final", "ema"} <= set(written)
    assert written == {suffix: file_checksum(paths[suffix]) for suffix in written}


@posix_only
def test_a_process_killed_at_random_moments_ends_on_the_same_bytes(pets):
    """DARKNET_PY_KILLS=30 is the long form. Every iteration saves, so most kills come during a save."""
    pets.write_cfg({"random": 1}, max_batches=20 * KILLS + 5, resize_step=8, ema_alpha=0.9)
    pets.write_data(saveweights=50)
    alone = pets.train(backup="alone", seed=4, map=True, save_every=1)
    flags, rng = ["--seed", 4, "--map", "--save-every", 1], random.Random(0)
    reached = during_saves = 0
    for _ in range(KILLS):
        goal = reached + rng.randint(2, 11)
        # It waits there at the latest, so that no machine is fast enough to finish first.
        prelude = (
            "import time; from darknet_py.runtime.solver import Solver; step = Solver.step\n"
            f"wait = lambda solver: time.sleep(600 * (solver.model.iteration > {goal + 8}))\n"
            "Solver.step = lambda self, *a, **k: wait(self) or step(self, *a, **k)"
        )
        with launch(pets, *flags, prelude=prelude) as process:
            last = pets.backup / "pets_last.weights"
            while process.poll() is None and not (last.exists() and seen(last) >= 4 * goal):
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        facts = State.read(pets.backup / "pets.state").facts
        assert file_checksum(last) in facts.last
        during_saves += any(pets.backup.glob("*.partial"))
        flags, reached = ["--resume"], facts.iteration
    resumed = pets.train(resume=True)
    print(f"{during_saves} of {KILLS} kills came during a save.")
    assert weights_in(pets.backup) == weights_in(Path("alone"))
    assert (resumed.history, resumed.best_map) == (alone.history, alone.best_map)
    assert not any(pets.backup.glob("*.partial"))


@posix_only
def test_a_disk_that_fills_up_is_an_error_and_leaves_the_last_pair(pets):
    import resource

    alone = pets.train(backup="alone")
    before, limits = {}, resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_up():
        before.update({path: path.read_bytes() for path in pets.backup.iterdir()})
        room = len(before[pets.backup / "pets_last.weights"])  # For the weights, but not for the state.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    message = rf"pets\.state: cannot be written: {os.strerror(errno.EFBIG)}\. .*pets_last\.weights, is whole"
    try:
        with pytest.raises(DarknetError, match=message):
            pets.train(save_every=2, callbacks=[on_step(4, fill_up)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in pets.backup.iterdir()} == before
    assert pets.train(resume=True).paths["final"].read_bytes() == alone.paths["final"].read_bytes()


@posix_only
def test_sigterm_saves_and_prints_a_command_that_resumes_while_a_rival_is_kept_out(pets):
    pets.write_cfg(max_batches=10**6)
    with launch(pets, "--seed", 2, "--backup", "it's here") as process:
        try:
            with pytest.raises(DarknetError, match="while another run is training into it"):
                pets.train(backup="it's here")
        finally:
            process.terminate()
        output = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM and "Traceback" not in output
    stopped_at = seen(Path("it's here/pets_last.weights")) // 4
    assert f"Stopped after iteration {stopped_at}," in output
    pets.write_cfg(max_batches=stopped_at + 2)
    run(*shlex.split(output.splitlines()[-1])[1:])
    alone = pets.train(seed=2)
    assert Path("it's here/pets_final.weights").read_bytes() == alone.paths["final"].read_bytes()


@posix_only
def test_a_second_ctrl_c_leaves_at_once_even_from_native_code(pets):
    # The second iteration is one native call that takes many minutes.
    prelude = (
        "import hashlib, sys; from darknet_py.runtime.solver import Solver; step = Solver.step\n"
        "def stuck(s, *a, **k):\n"
        "    if s.model.iteration:\n"
        "        print('stuck', file=sys.stderr); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)\n"
        "    return step(s, *a, **k)\n"
        "Solver.step = stuck"
    )
    with launch(pets, "--save-every", 1, prelude=prelude) as process:
        try:
            wait_for(process, "stuck")
            process.send_signal(signal.SIGINT)
            wait_for(process, "Finishing this iteration")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert len(pets.train(resume=True).history) == 6


@pytest.fixture
def handlers():
    """Python's own for Ctrl-C, and a program's own for SIGTERM."""
    received = []
    mine = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: lambda number, _: received.append(number),
    }
    earlier = {number: signal.signal(number, handler) for number, handler in mine.items()}
    yield received
    assert {number: signal.signal(number, handler) for number, handler in earlier.items()} == mine


def test_sigterm_reaches_the_programs_own_handler_after_the_save(pets, handlers):
    with pytest.raises(KeyboardInterrupt):
        pets.train(callbacks=[on_step(n, lambda: signal.raise_signal(signal.SIGTERM)) for n in (3, 3)])
    assert handlers == [signal.SIGTERM] and seen(pets.backup / "pets_last.weights") == 12


def test_a_second_ctrl_c_does_not_save(pets, handlers):
    with pytest.raises(KeyboardInterrupt):
        pets.train(callbacks=[on_step(n, lambda: signal.raise_signal(signal.SIGINT)) for n in (3, 3)])
    assert not weights_in(pets.backup)


def test_scoring_is_cut_short_by_ctrl_c_and_done_on_resume(pets, handlers):
    alone = pets.train(backup="alone", map=True)

    def interrupt(event):
        if event.kind == "progress" and event.task == "Scoring":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        pets.train(map=True, callbacks=[interrupt])
    assert "pets_best.weights" not in pets.saved()
    resumed = pets.train(resume=True)
    assert resumed.history == alone.history and resumed.paths["best"].is_file()


def test_another_thread_can_train(pets):
    results = []
    thread = threading.Thread(target=lambda: results.append(pets.train()))
    thread.start()
    thread.join()
    assert len(results[0].history) == 6


def test_a_failure_between_iterations_saves_and_one_inside_does_not(pets, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        pets.train(callbacks=[on_step(3, lambda: 1 / 0)])
    assert seen(pets.backup / "pets_last.weights") == 12
    update = Solver._update
    monkeypatch.setattr(Solver, "_update", lambda self, n: update(self, n) or 1 / (self.model.iteration - 5))
    with pytest.raises(ZeroDivisionError):
        pets.train(resume=True)
    assert State.read(pets.backup / "pets.state").facts.iteration == 3
