"""The vector widths of NEON, AVX2 and AVX-512 on any machine: LLVM splits or widens what it lacks.

DARKNET_PY_LANES=4 pytest runs the whole suite at one width. This is the part that depends most on it.
"""

import os
import subprocess
import sys

import pytest

from darknet_py.cpu.target import LANES

SCRIPT = """
import re
from darknet_py.cpu.target import LANES
from darknet_py.runtime.devices import open_backend
from darknet_py.selftest.half import cases_for
from darknet_py.selftest.runner import check_case

backend = open_backend("cpu")
CASES = cases_for(backend)
pattern = "conv(?!.*(mish|logistic|many-strips))|bottleneck|copy|render|batch-stats|norm-act.*mish"
chosen = [name for name in CASES if re.match(pattern, name)]
failures = [str(result) for name in chosen if not (result := check_case(backend, CASES[name])).passed]
print(LANES, len(chosen), *failures, sep="\\n")
"""


@pytest.mark.parametrize("lanes", [lanes for lanes in (4, 8, 16) if lanes != LANES])
def test_another_width_matches_the_reference(lanes):
    environment = {**os.environ, "DARKNET_PY_LANES": str(lanes)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    used, cases, *failures = done.stdout.splitlines()
    assert (int(used), failures) == (lanes, [])
    assert int(cases) > 300
