"""Kernels are compiled as one unit, and Numba is left as it was for the user's own functions."""

import re
from pathlib import Path

import numba
import numpy as np

from darknet_py import cpu
from darknet_py.cpu import compiler
from darknet_py.cpu.pool import KERNEL_TYPE
from darknet_py.scalar.common import inlined


@inlined
def larger_part(number):
    return max(divmod(number, 5))


def test_one_function_is_exported_and_what_it_called_still_serves_the_users_code():
    def entry(task, scratch, words):
        words[0] = larger_part(task)

    compiled, words = compiler._compile(entry, None), np.zeros(1, np.int64)
    KERNEL_TYPE(compiled.address)(36, None, words.ctypes.data)
    assert words[0] == 7
    defined = [line for line in compiled.inspect_llvm().splitlines() if line.startswith("define ")]
    assert [" internal " in line for line in defined].count(False) == 1
    assert not any("larger_part" in line for line in defined)
    assert numba.njit(lambda number: np.ones(larger_part(number)).sum())(36) == 7


def test_no_two_kernels_share_a_name():
    """The name finds a kernel's code in the cache."""
    pattern = r"^@Kernel\ndef _?(\w+)|^    def (\w+)\(\s*\w+: int,\s*scratch"
    sources = (path.read_text() for path in Path(cpu.__file__).parent.rglob("*.py"))
    names = ["".join(found) for text in sources for found in re.findall(pattern, text, re.MULTILINE)]
    assert len(set(names)) == len(names) > 40
