"""The few ops, out of all the cases, that check some CUDA kernels without launching any other."""

from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from darknet_py.cuda.kernel import Kernel
from darknet_py.cuda.kernels import launches_of
from darknet_py.ops import Op
from darknet_py.ops.tensor import HALVES, Buffer, DType, rounded
from darknet_py.reference.backend import ReferenceBackend
from darknet_py.selftest.cases import CASES
from darknet_py.selftest.half import half_cases
from darknet_py.selftest.rig import Case


@dataclass(frozen=True)
class OneOp(Case):
    """One of a case's ops. The reference does those before it."""

    index: int = 0

    def build(self, run: int = 0) -> tuple[list[Op], dict[Buffer, np.ndarray]]:
        """Build the op, with the same values in every run. A GPU makes the second run as a graph."""
        ops, contents = super().build()
        reference = ReferenceBackend()
        for buffer, values in contents.items():
            reference.upload(buffer, 0, values)
        reference.compile(ops[: self.index]).run()
        for buffer in {tensor.buffer for op in ops[: self.index] for tensor in op.writes()}:
            values, dtype = reference.download(buffer, 0, buffer.size), buffer.dtype
            contents[buffer] = rounded(values, dtype) if dtype in HALVES else values.astype(dtype)
        return [ops[self.index]], contents


class Trial(NamedTuple):
    case: OneOp
    kernels: frozenset[Kernel]


@cache
def all_trials(half: DType | None) -> list[Trial]:
    """The ops of the quick cases, and then the lightest op for each other set of kernels.

    Half precision leaves some ops in float32, so the ordinary cases follow its own.
    """
    trials: list[Trial] = []
    seen: set[frozenset[Kernel]] = set()
    for case in sorted(
        (half_cases(half) if half else CASES).values(), key=lambda case: (not case.quick, case.heavy)
    ):
        for index, op in enumerate(case.build()[0]):
            kernels = frozenset(launch.kernel for launch in launches_of(op))
            if case.quick or kernels not in seen:
                seen.add(kernels)
                trials.append(Trial(replace(OneOp(**vars(case)), index=index, rerun=case.quick), kernels))
    return trials + [trial for trial in (all_trials(None) if half else ()) if trial.kernels not in seen]


def trials_for(kernels: Set[Kernel], usable: Set[Kernel], half: DType | None) -> list[Trial]:
    """Choose trials that launch all ``kernels``, and others outside ``usable`` only where unavoidable."""
    chosen, left = [], set(kernels)
    for trial in sorted(all_trials(half), key=lambda trial: len(trial.kernels - usable)):
        if trial.kernels & left or (trial.case.quick and trial.kernels & kernels and trial.kernels <= usable):
            chosen.append(trial)
            left -= trial.kernels
    assert not left, f"No case has {sorted(kernel.name for kernel in left)}"
    return chosen
