"""Every case, by name. A name starts with the op that it is about."""

from darknet_py.selftest import (
    convolution,
    dropout,
    elementwise,
    heads,
    normalization,
    pooling,
    render,
    update,
)
from darknet_py.selftest.rig import Case

SUBJECTS = (elementwise, convolution, normalization, pooling, dropout, heads, update, render)
CASES: dict[str, Case] = {case.name: case for subject in SUBJECTS for case in subject.cases()}
