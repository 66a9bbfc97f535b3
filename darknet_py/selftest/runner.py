"""Runs a case on a back end and on the reference, and compares every element of every buffer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from darknet_py import ops
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.convolution import Product
from darknet_py.ops.half import MeasuredConv
from darknet_py.ops.strips import Bottleneck, StripConv, StripConvGrads
from darknet_py.ops.tensor import HALVES, Buffer, DType, Tensor, rounded, vector
from darknet_py.reference.backend import ReferenceBackend
from darknet_py.selftest.rig import Case

PLAIN_TOLERANCE = 1e-5
LONG_SUM_TOLERANCE = 1e-4
LONG_SUMS = Product, Bottleneck, StripConvGrads, ops.BatchStats, ops.YoloLoss, ops.RegionLoss

Contents = dict[Buffer, np.ndarray]
_REPLAY_LENGTH = 2**22  # Sending this takes long enough that a missing wait shows.
_REPLAYS = 6


@dataclass(frozen=True)
class Result:
    name: str
    errors: dict[str, float]  # The worst relative L2 error of each output, by "Op.field".
    tolerance: float
    guards_intact: bool  # Nothing outside the tensors changed.
    inputs_intact: bool
    kernels: Sequence[str]

    @property
    def problems(self) -> list[str]:
        problems = [
            f"{output} is off by {error:.1e}, which is over {self.tolerance:.0e}"
            for output, error in self.errors.items()
            if not error <= self.tolerance
        ]
        if not self.guards_intact:
            problems.append("memory outside the tensors was written")
        if not self.inputs_intact:
            problems.append("an input was changed")
        return problems

    @property
    def passed(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.kernels)}): {'; '.join(self.problems) or 'passed'}"


def check_case(backend: Backend, case: Case, tolerance: float | None = None) -> Result:
    """Compare a back end with the reference. Masks, indices and guards must be exact at any tolerance."""
    op_list, before = case.build()
    reference = ReferenceBackend()
    program, reference_program = backend.compile(op_list, case.constant_weights), reference.compile(op_list)
    written = _cells(before, (tensor for op in op_list for tensor in op.writes()))
    operands = _cells(before, (tensor for op in op_list for _, tensor in op.tensors()))
    errors: dict[str, float] = {}
    guards_intact = inputs_intact = True
    for run in range(1 + case.rerun):
        if run:
            before = dict(zip(before, case.build(run)[1].values(), strict=True))
        actual = _run(backend, program, before, refresh=case.constant_weights)
        expected = _run(reference, reference_program, before, refresh=False)
        expected |= _statistics_of_stored(op_list, before, actual)
        for output, error in _errors(op_list, actual, expected):
            errors[output] = max(error, errors.get(output, 0.0))
        for buffer, values in before.items():
            changed = ~_same(actual[buffer], values)
            guards_intact &= not (changed & ~operands[buffer]).any()
            inputs_intact &= not (changed & operands[buffer] & ~written[buffer]).any()
    if tolerance is None:
        tolerance = max(map(_tolerance, op_list))
    return Result(case.name, errors, tolerance, guards_intact, inputs_intact, tuple(program.kernels))


def _tolerance(op: ops.Op) -> float:
    batch_norm = isinstance(op, ops.NormAct | ops.NormActGrad) and op.norm is not None
    return LONG_SUM_TOLERANCE if batch_norm or isinstance(op, LONG_SUMS) else PLAIN_TOLERANCE


def _run(backend: Backend, program: Program, before: Contents, refresh: bool) -> Contents:
    for buffer, values in before.items():
        backend.upload(buffer, 0, values)
    if refresh:
        program.refresh()
    program.run()
    return {buffer: backend.download(buffer, 0, buffer.size) for buffer in before}


def _statistics_of_stored(op_list: Sequence[ops.Op], before: Contents, actual: Contents) -> Contents:
    """The right statistics of what the back end stored, where one near tie may have rounded the other way."""
    merged = [op.statistics for op in op_list if isinstance(op, StripConv | MeasuredConv) and op.statistics]
    if not merged:
        return {}
    reference, stored = ReferenceBackend(), {op.z.buffer: actual[op.z.buffer] for op in merged}
    expected = _run(reference, reference.compile(merged), before | stored, refresh=False)
    return {each.buffer: expected[each.buffer] for op in merged for each in op.writes()}


def _view(contents: Contents, tensor: Tensor) -> np.ndarray:
    return tensor.view_of(contents[tensor.buffer][tensor.offset :])


def _cells(buffers: Iterable[Buffer], tensors: Iterable[Tensor]) -> Contents:
    """Mark which elements of each buffer belong to one of the tensors."""
    cells = {buffer: np.zeros(buffer.size, bool) for buffer in buffers}
    for tensor in tensors:
        _view(cells, tensor)[...] = True
    return cells


def _same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _errors(op_list: Sequence[ops.Op], actual: Contents, expected: Contents) -> Iterator[tuple[str, float]]:
    for op in op_list:
        for field, tensor in op.tensors():
            if field in op.outputs:
                error = _error(op, field, _view(actual, tensor), _view(expected, tensor), tensor.buffer.dtype)
                yield f"{type(op).__name__}.{field}", error


def _error(op: ops.Op, field: str, actual: np.ndarray, expected: np.ndarray, dtype: DType) -> float:
    """Return the relative error, or infinity if an index, a mask or the place of a NaN is wrong."""
    exact = ~np.isfinite(expected) | ~np.isfinite(actual) | (field == "winners" or dtype == "uint8")
    if isinstance(op, ops.Dropout | ops.DropBlock):
        exact |= (expected == 0) | (actual == 0)
    if not _same(actual, expected)[exact].all():
        return np.inf
    actual, expected = actual[~exact].astype(float), expected[~exact].astype(float)
    if field == "totals":  # One by one, because the largest would hide the rest.
        return float(np.max(np.abs(actual - expected) / np.maximum(np.abs(expected), 1), initial=0))
    misses = np.abs(actual - expected)
    if dtype in HALVES:  # Only what goes beyond the rounding of the right value counts.
        misses = np.maximum(misses - np.abs(rounded(expected, dtype) - expected), 0)
    return float(np.linalg.norm(misses) / (np.linalg.norm(expected) or 1))


def replay_problem(backend: Backend) -> str | None:
    """Check what no op's case can: that each replay of a program takes its inputs and gives its results."""
    x = Tensor.new("x", vector(_REPLAY_LENGTH))
    tail = x.window(_REPLAY_LENGTH - 4, vector(4))
    y = Tensor.new("y", vector(4))
    total = Tensor.new("sum", vector(4))
    program = backend.compile([ops.Copy(tail, y), ops.Copy(tail, total, accumulate=True)])
    for run in range(1, _REPLAYS + 1):
        (result,) = backend.exchange(program, {x: np.full(_REPLAY_LENGTH, run, np.float32)}, [y])
        if (result != run).any():
            return f"replay: run {run} did not give its own results"
    if (backend.read(total) != sum(range(_REPLAYS + 1))).any():
        return "replay: the work after a run's results did not get that run's inputs"
    return None
