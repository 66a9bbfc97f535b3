"""Compiling on several cores. Most jobs here only write down which process did them."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from rich.console import Console

from darknet_py.cli.console import showing_log
from darknet_py.system import cache, compiling
from darknet_py.system.compiling import Job, compile_all
from darknet_py.system.progress import listening

ROOT = Path(__file__).parents[2]


def leave_all_to_another_process(monkeypatch):
    take = compiling._Work.take

    def late(work):
        deadline = time.monotonic() + 120
        while threading.current_thread() is threading.main_thread() and work._waiting:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return take(work)

    monkeypatch.setattr(compiling._Work, "take", late)
    monkeypatch.setattr(compiling, "_process_count", lambda jobs: 1)


def sign(path):
    print("Noise, with no line end", end="", flush=True)
    with path.open("a") as file:
        print(os.getpid(), os.environ.get("DARKNET_PY_CACHE"), file=file)


def jobs_in(folder, count, elsewhere=None):
    signs = [partial(sign, folder / f"job{index}") for index in range(count)]
    return [Job(f"job{index}", here, elsewhere or here) for index, here in enumerate(signs)]


def signers(folder):
    return [int(line.split()[0]) for path in folder.glob("job*") for line in path.read_text().splitlines()]


def test_another_process_does_each_job_once_in_our_cache_and_is_gone(tmp_path, monkeypatch):
    leave_all_to_another_process(monkeypatch)
    reports = []
    with listening(reports.append):
        compile_all(jobs_in(tmp_path, 4), tmp_path / "kernels" / "cpu-0")
    assert len(found := signers(tmp_path)) == 4 and os.getpid() not in found
    assert not psutil.pid_exists(found[0])
    assert (tmp_path / "job0").read_text().endswith(f" {tmp_path}\n")
    assert [each.done for each in reports] == [0, 1, 2, 3, 4]


def test_the_job_of_a_process_that_dies_is_done_here(tmp_path, monkeypatch):
    leave_all_to_another_process(monkeypatch)
    compile_all(jobs_in(tmp_path, 1, partial(os._exit, 1)), tmp_path)
    assert signers(tmp_path) == [os.getpid()]


def test_all_is_done_here_if_no_process_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_process_count", lambda jobs: 2)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    compile_all(jobs_in(tmp_path, 9), tmp_path)
    assert signers(tmp_path) == [os.getpid()] * 9


@pytest.mark.parametrize(
    ("threads", "cores", "jobs", "gigabytes", "processes"),
    [
        (1, 8, 30, 64, 0),
        (None, 2, 30, 64, 1),
        (1024, 2, 30, 64, 1),
        (None, 8, 30, 64, 7),
        (None, 8, 2, 64, 0),
        (None, 64, 9, 64, 4),
        (None, 8, 30, 2, 2),
        (None, 256, 200, 999, 15),
    ],
)
def test_processes_keep_to_the_threads_the_ranks_cores_the_work_and_the_memory(
    threads, cores, jobs, gigabytes, processes, monkeypatch
):
    monkeypatch.setattr("darknet_py.system.threads._chosen", threads)
    monkeypatch.setattr("darknet_py.system.threads._share", cores)
    monkeypatch.setattr("darknet_py.system.threads.allowed_cores", lambda: set(range(256)))
    monkeypatch.setattr("darknet_py.system.threads.core_quota", lambda: 256)
    monkeypatch.setattr(compiling, "available_bytes", lambda: gigabytes * 2**30)
    assert compiling._process_count(jobs) == processes


def count_starts(folder):
    """Compiles in turn, on what seems a large machine, and writes down how many processes it would start."""
    starts = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiling, "_process_count", lambda jobs: 3)
        patch.setattr(compiling, "_Process", lambda *_: starts.append(1) or SimpleNamespace(end=int))
        compile_all([Job("nothing", int, int)] * 9, folder / "kernels" / "cpu-0")
    (folder / "starts").write_text(f"{len(starts)} {os.getpid()}")


def test_a_compiling_process_starts_none_of_its_own(tmp_path, monkeypatch):
    count_starts(tmp_path)
    assert (tmp_path / "starts").read_text() == f"3 {os.getpid()}"
    leave_all_to_another_process(monkeypatch)
    compile_all(jobs_in(tmp_path, 1, partial(count_starts, tmp_path)), tmp_path)
    starts, process = map(int, (tmp_path / "starts").read_text().split())
    assert starts == 0 and process != os.getpid()


def test_only_one_thread_at_a_time_has_processes(tmp_path):
    def meanwhile():
        with ThreadPoolExecutor() as pool:
            pool.submit(count_starts, tmp_path).result()

    compile_all([Job("first", meanwhile, int)], tmp_path)
    assert (tmp_path / "starts").read_text().startswith("0 ")


def test_a_cache_that_cannot_be_written_is_still_shared(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DARKNET_PY_CACHE", str(tmp_path / "file" / "cache"))
    folder = cache.kernel_folder.__wrapped__("cpu")
    for name, value in cache.environment_for(folder).items():
        monkeypatch.setenv(name, value)
    assert cache.kernel_folder.__wrapped__("cpu") == folder


UNGUARDED = """
import time
from functools import partial
from pathlib import Path
from darknet_py.system import compiling
print("started", flush=True)
compiling._process_count = lambda jobs: 1
here, elsewhere = partial(time.sleep, 100), partial(exec, "open('busy', 'w'); import time; time.sleep(100)")
try:
    compiling.compile_all([compiling.Job("slow", here, elsewhere)] * 2, Path.cwd())
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a process group")
@pytest.mark.parametrize(("end", "last_words"), [("SIGINT", b"interrupted\n"), ("SIGKILL", b"")])
def test_a_script_without_a_guard_runs_once_and_its_end_leaves_no_process(end, last_words, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    process = subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "busy").exists() and process.poll() is None:
        time.sleep(0.02)
    (child,) = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.Signals[end])
    assert process.communicate(timeout=60)[0] == b"started\n" + last_words
    deadline = time.monotonic() + 30  # Its job would take longer.
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)


SCALING = """
import numpy as np, pytest
from darknet_py import ops
from darknet_py.cpu.backend import CpuBackend
from darknet_py.ops.tensor import Tensor, vector
from tests.system.test_compiling import leave_all_to_another_process
leave_all_to_another_process(pytest.MonkeyPatch())
backend, x, y = CpuBackend(), Tensor.constant("x", np.arange(3)), Tensor.new("y", vector(3))
backend.compile([ops.Copy(x, y, 2.0)]).run()
assert backend.read(y).ravel().tolist() == [0, 2, 4]
"""


def test_plain_and_specialised_cpu_kernels_come_from_the_other_process(tmp_path):
    environment = os.environ | {"DARKNET_PY_CACHE": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    output = subprocess.check_output([sys.executable, "-c", SCALING], cwd=ROOT, env=environment, text=True)
    assert output.count("data loaded") == 2 and "data saved" not in output


def test_the_command_line_says_so_once_and_draws_a_bar(tmp_path, monkeypatch, capsys):
    console = Console(stderr=True, force_terminal=True, width=100, _environ={"TERM": "xterm"})
    monkeypatch.setattr("darknet_py.cli.console.terminal", lambda: console)
    with showing_log():
        for _ in range(2):
            compiling.log.info("Compiling a kernel")
            compile_all(jobs_in(tmp_path, 2), tmp_path)
    shown = capsys.readouterr().err
    assert shown.count("Later runs reuse them") == 1 and shown.count(" 0/2 Compiling kernels") >= 2
