"""The kernel cache, against everything that happens to a folder on disk."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import darknet_py
from darknet_py.system import cache

# Copies a vector with the op's own kernel, and prints the kernels that had to be compiled.
PROGRAM = """
import logging, sys
import numpy as np
from darknet_py import ops
from darknet_py.cpu.backend import CpuBackend
from darknet_py.ops.tensor import Tensor, vector
logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("darknet_py").setLevel(logging.INFO)
backend, x, y = CpuBackend(), Tensor.new("x", vector(37)), Tensor.new("y", vector(37))
backend.write(x, np.arange(37))
backend.compile([ops.Copy(x, y, 2.0)]).run()
assert backend.read(y).ravel().tolist() == list(range(0, 74, 2))
"""


def start(root, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "DARKNET_PY_CACHE"}
    environment |= {"NUMBA_DEBUG_CACHE": "1"} | variables | ({"DARKNET_PY_CACHE": str(root)} if root else {})
    command = [sys.executable, "-P", "-c", PROGRAM]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output


def compiles(root, **variables):
    """Whether a run compiled anything, by Numba's account. Users must be told if it does."""
    output = finish(start(root, **variables))
    assert ("Compiling" in output) == ("data saved" in output)
    return "Compiling" in output


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """By two processes at once."""
    root = tmp_path_factory.mktemp("cache")
    for process in [start(root), start(root)]:
        finish(process)
    return root


@pytest.fixture
def root(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_two_processes_at_once_leave_a_cache_that_works(root):
    compiles(root)  # If their saves crossed, this run repairs it.
    assert not compiles(root)


def test_damaged_files_are_replaced(root):
    first, second = sorted(root.rglob("*.nbc"))[:2]
    first.write_bytes(first.read_bytes()[:100])
    next(first.parent.glob(f"{first.name.partition('-')[0]}-*.nbi")).write_bytes(b"garbage")
    # Zeros in the machine code, as a power cut leaves them. The file still loads, and would crash.
    data = bytearray(second.read_bytes())
    code = data.index(b"\x7fELF") + 64 if b"\x7fELF" in data else len(data) // 4
    data[code : code + 200] = bytes(200)
    second.write_bytes(data)
    assert compiles(root)
    assert not compiles(root)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take the folder from HOME")
def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    (temporary := tmp_path / "tmp").mkdir()
    home = str(tmp_path / "file" / "home")
    output = finish(start(None, HOME=home, XDG_CACHE_HOME=home, TMPDIR=str(temporary)))
    assert output.count("Set DARKNET_PY_CACHE") == 1
    assert not list(temporary.iterdir())


def test_other_lanes_and_another_cpu_get_their_own_kernels(root):
    from darknet_py.cpu.target import LANES

    lanes = "16" if LANES != 16 else "4"
    assert compiles(root, DARKNET_PY_LANES=lanes)
    assert compiles(root, DARKNET_PY_LANES=lanes, NUMBA_CPU_NAME="generic")
    assert len(list(root.glob("kernels/*"))) == 3


@pytest.fixture
def folder_now(tmp_path, monkeypatch):
    monkeypatch.setenv("DARKNET_PY_CACHE", str(tmp_path))
    return lambda: cache.kernel_folder.__wrapped__("cpu")


@pytest.mark.parametrize(
    "source", ["cpu/simd.py", "cpu/kernels/sweep.py", "scalar/common.py", "ops/heads.py"]
)
def test_a_change_to_any_source_of_a_kernel_gives_a_new_folder(source, tmp_path):
    """A copy of the package finds its own sources, as an installed one must."""
    package, litter = Path(darknet_py.__file__).parent, shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(package, tmp_path / "darknet_py", ignore=litter)
    script = "from darknet_py.system.cache import kernel_folder; print(kernel_folder('cpu'))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "DARKNET_PY_CACHE": str(tmp_path / "cache")}

    def folder():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)

    before = folder()
    (copy / "errors.py").write_bytes((copy / "errors.py").read_bytes() + b"\n")
    assert folder() == before
    (copy / source).write_bytes((copy / source).read_bytes() + b"\n")
    assert folder() != before


@pytest.mark.parametrize(
    ("days", "kept"),
    [([0.5, 10, 29, 31, 400], 3), (list(range(2, 20)), 7), ([hours / 24 for hours in range(12)], 12)],
    ids=["unused-for-a-month", "too-many", "all-used-today"],
)
def test_old_folders_are_removed(days, kept, folder_now, tmp_path):
    old = [tmp_path / "kernels" / f"cpu-{index:016x}" for index in range(len(days))]
    others = [tmp_path / "kernels" / name for name in ("cpu-notes", f"cuda-{0:016x}")]
    for folder, age in zip([*old, *others], [*days, 400, 400], strict=True):
        (folder / "inner").mkdir(parents=True)
        os.utime(folder, (time.time() - age * 86400,) * 2)
    current = folder_now()
    assert set((tmp_path / "kernels").iterdir()) == {current, *old[:kept], *others}
