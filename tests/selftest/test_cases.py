"""The case list is complete and fair, and its runner sees the faults that kernels have."""

from collections import Counter, defaultdict
from dataclasses import MISSING, fields, replace

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.reference.backend import ReferenceBackend
from darknet_py.selftest.cases import CASES, SUBJECTS
from darknet_py.selftest.runner import check_case

OP_TYPES = {kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, ops.Op)} - {
    ops.Op
}


@pytest.fixture(scope="module")
def all_ops():
    return [op for case in CASES.values() for op in case.build()[0]]


def test_no_two_cases_share_a_name():
    assert len(CASES) == sum(len(list(subject.cases())) for subject in SUBJECTS)


def test_the_quick_cases_have_each_op_once():
    counts = Counter(type(op) for case in CASES.values() if case.quick for op in case.build()[0])
    assert counts == dict.fromkeys(OP_TYPES, 1)


def test_every_option_of_every_op_is_set_in_some_case(all_ops):
    defaults = {
        kind: {f.name: f.default for f in fields(kind) if f.default is not MISSING} for kind in OP_TYPES
    }
    defaults |= {
        kind: kind._field_defaults for kind in (ops.YoloRules, ops.RegionRules, ops.Segment, ops.Window)
    }
    parts = [*all_ops, *(getattr(op, name, None) for op in all_ops for name in ("rules", "window"))]
    parts += [segment for op in all_ops for segment in getattr(op, "segments", ())]
    used = defaultdict(lambda: {"layer"})
    for part in parts:
        used[type(part)] |= {k for k, v in defaults.get(type(part), {}).items() if getattr(part, k) != v}
    assert not [(kind, name) for kind, options in defaults.items() for name in options.keys() - used[kind]]


class Rounding(ReferenceBackend):
    """Disturbs what each program reads by a few float32 roundings. Ties and whole numbers stay."""

    def compile(self, op_list, constant_weights=False):
        # The truth's cell is decided in float32 on purpose, and so is DropBlock's side.
        exact = [tensor for op in op_list for name, tensor in op.tensors() if name in ("truth", "clock")]
        self.exact = {tensor.buffer for tensor in exact}
        return super().compile(op_list)

    def upload(self, buffer, start, values):
        if buffer.dtype == "float32" and buffer not in self.exact:
            values = values.astype(float)
            with np.errstate(invalid="ignore"):
                values *= 1 + 3e-7 * np.nan_to_num(np.sin(1e5 * values)) * (values % 1 != 0)
        super().upload(buffer, start, values)


def test_no_case_sits_on_a_kink_or_a_threshold():
    results = [check_case(Rounding(), case) for case in CASES.values()]
    assert not [(r.name, r.errors) for r in results if max(r.errors.values()) > r.tolerance / 2]


def test_the_reference_passes_its_own_check():
    for case in CASES.values():
        if not case.heavy:
            assert check_case(ReferenceBackend(), case).passed


class Faulty(ReferenceBackend):
    """After each run, applies ``fault`` to one element of the last op's tensor ``field``."""

    def __init__(self, field, place, fault):
        super().__init__()
        self.field, self.place, self.fault = field, place, fault

    def compile(self, op_list, constant_weights=False):
        tensor = next(getattr(op, self.field) for op in reversed(op_list) if self.field in vars(op))
        program, index = super().compile(op_list), tensor.offset + self.place(tensor)

        def run():
            before = self.download(tensor.buffer, index, 1)
            program.profile()
            self.upload(tensor.buffer, index, self.fault(before, self.download(tensor.buffer, index, 1)))

        program.run = run
        return program


PLACES = {
    "before": lambda tensor: -1,
    "between pixels": lambda tensor: tensor.shape.channels,
    "after": lambda tensor: tensor.span,
}


def first(tensor):
    return 0


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("stray", [0.0, np.nan, None], ids=["zero", "nan", "sum"])
def test_a_write_outside_a_slice_fails(place, stray):
    backend = Faulty("y", PLACES[place], lambda before, _: before + 1 if stray is None else np.array([stray]))
    result = check_case(backend, CASES["conv-3x3"])
    assert result.problems == ["memory outside the tensors was written"]
    assert not result.passed


def test_a_changed_input_fails():
    result = check_case(Faulty("x", first, lambda before, _: before + 1), CASES["copy"])
    assert result.problems == ["an input was changed"]


@pytest.mark.parametrize(
    ("name", "field", "fault"),
    [
        pytest.param("conv-3x3", "y", lambda before, after: before, id="unwritten"),
        pytest.param("add", "y", lambda before, after: after + 0.001, id="wrong value"),
        pytest.param("copy-accumulate", "y", lambda before, after: after - before, id="not accumulated"),
        pytest.param("yolo-loss-mse", "totals", lambda before, after: after * 1.001, id="one total"),
        pytest.param("update-sgd-nan", "parameters", lambda before, after: before, id="lost NaN"),
        pytest.param("drop-block-everything", "y", lambda before, after: (after == 0) * 1e-20, id="mask"),
    ],
)
def test_a_wrong_output_fails(name, field, fault):
    result = check_case(Faulty(field, first, fault), CASES[name])
    assert [output.split(".")[1] for output, error in result.errors.items() if error > result.tolerance] == [
        field
    ]
    assert result.guards_intact and not result.passed


def test_a_wrong_winner_fails_at_any_tolerance():
    backend = Faulty("winners", first, lambda before, after: after + 1)
    assert not check_case(backend, CASES["max-pool-and-grad-13-spp"], tolerance=0.5).passed


class Caching(ReferenceBackend):
    """Its programs keep a copy of a convolution's weights, made at the first run or ``refresh``."""

    def __init__(self, heeds_refresh):
        super().__init__()
        self.heeds_refresh = heeds_refresh

    def compile(self, op_list, constant_weights=False):
        (conv,) = op_list
        kept = replace(conv.weights, buffer=replace(conv.weights.buffer))
        program, copies = super().compile([replace(conv, weights=kept)]), []

        def run():
            copies.append(self.read(conv.weights))
            self.write(kept, copies[0])
            program.profile()

        program.run = run
        if self.heeds_refresh:
            program.refresh = copies.clear
        return program


def test_stale_weights_fail():
    changing, constant = CASES["conv-3x3-leaky-bias-norm"], CASES["conv-3x3-leaky-bias-norm-constant"]
    assert check_case(Caching(heeds_refresh=True), constant).passed
    assert not check_case(Caching(heeds_refresh=False), constant).passed
    assert not check_case(Caching(heeds_refresh=True), changing).passed
