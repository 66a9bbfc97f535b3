import os
import subprocess
import sys
from pathlib import Path

from darknet_py.system.cache import kernel_folder


def test_the_real_driver_under_numba_cuda_with_pretend_gpus():
    cache = kernel_folder("cuda", "stand-in")  # Apart from what a real GPU has cached and passed.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.cuda.stand_in", "tests/cuda/on_stand_in.py"]
    environment = os.environ | {"DARKNET_PY_CACHE": str(cache)}
    run = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
