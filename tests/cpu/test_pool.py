import pytest

from darknet_py.cpu.pool import _new_scratch
from darknet_py.cpu.target import LINE


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_a_scratch_owns_the_line_before_it_where_its_flag_is_written(size):
    scratch = _new_scratch(size)
    assert len(scratch) >= size
    assert scratch.ctypes.data - scratch.base.ctypes.data >= LINE * scratch.itemsize
