"""The kernels against the reference: the shared cases, and the paths that only these kernels have."""

from functools import partial

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.cuda.kernels import heads, launches_of
from darknet_py.cuda.kernels.lowering import lower
from darknet_py.ops.tensor import Shape
from darknet_py.selftest import convolution, elementwise, normalization
from darknet_py.selftest.cases import CASES
from darknet_py.selftest.convolution import geometry
from darknet_py.selftest.rig import Case
from darknet_py.selftest.runner import check_case
from tests.cuda.kernel_sets import FLOAT32_KERNELS


def all_three(shapes, accumulate, rig):
    x, weights = rig.input(rig.normal(shapes.x)), rig.table(rig.normal(shapes.weights))
    forward = ops.Conv(x, weights, rig.output(shapes.y), shapes.window, shapes.groups)
    return [
        forward,
        convolution.input_gradient(shapes, accumulate, rig),
        convolution.weight_gradient(shapes, rig),
    ]


def assert_passes(backend, case):
    result = check_case(backend, case)
    assert result.passed, str(result)


def kernels_of(case):
    return [launch.kernel.name for op in case.build()[0] for launch in launches_of(op)]


@pytest.mark.parametrize("name", CASES)
def test_case_matches_the_reference(backend, name):
    assert_passes(backend, CASES[name])


def test_every_op_has_kernels_and_the_cases_run_every_kernel():
    kinds = {kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, ops.Op)}
    assert kinds - {ops.Op} <= set(lower.registry)
    assert {name for case in CASES.values() for name in kernels_of(case)} == FLOAT32_KERNELS


@pytest.mark.parametrize("seed", range(30))
def test_a_random_convolution_and_its_gradients(backend, seed):
    rng = np.random.default_rng(seed)

    def pick(low, high, count=None):
        return rng.integers(low, high + 1, count).tolist()

    groups, dilation, size, stride = pick(1, 3), pick(1, 3), tuple(pick(1, 3, 2)), tuple(pick(1, 4, 2))
    x = (pick(1, 2), *pick(7, 10, 2), groups * pick(1, 5))
    shapes = geometry(x, groups * pick(1, 20), size, stride, pick(0, 3), dilation, groups)
    assert_passes(backend, Case(f"random {shapes}", partial(all_three, shapes, bool(seed % 2))))


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(
    "shapes",
    [geometry((2, 17, 15, 32), 96, 3, 2, groups=2), geometry((1, 23, 23, 130), 130, 1, 2)],
    ids=["groups", "inputs-that-nothing-reads"],
)
def test_strided_products_that_are_split_along_their_terms(backend, shapes, accumulate):
    case = Case("split", partial(all_three, shapes, accumulate))
    assert kernels_of(case).count("add_parts") == 3
    assert_passes(backend, case)


def depthwise_gradient(shape, rig):
    return convolution.weight_gradient(geometry(shape, shape.channels, 3, groups=shape.channels), rig)


def batch_norm_gradient(shape, rig):
    z, channels = rig.normal(shape), shape.channels
    norm = ops.Norm(*map(rig.table, (rig.normal(channels), z.mean((0, 1, 2)), z.var((0, 1, 2)))))
    dbias, dscale = (rig.output([channels], accumulate=True, packed=True) for _ in range(2))
    dy, bias = rig.input(rig.normal(shape)), rig.table(rig.normal(channels))
    return ops.NormActGrad(dy, rig.input(z), rig.output(shape), "mish", bias, norm, dbias, dscale)


@pytest.mark.parametrize("make", [normalization.batch_stats, batch_norm_gradient, depthwise_gradient])
def test_sums_with_so_many_parts_that_they_are_condensed_twice(backend, make):
    side = 80 if make is depthwise_gradient else 260
    case = Case("long", partial(make, Shape(2, side, side, 2)))
    assert kernels_of(case).count("sum_products") == (1 if make is depthwise_gradient else 2)
    assert_passes(backend, case)


@pytest.mark.parametrize("name", ["yolo-loss-crowded", "region-loss-crowded"])
def test_a_head_with_more_slots_than_threads(backend, name, monkeypatch):
    monkeypatch.setattr(heads, "FULL_GPU", 17)
    assert launches_of(CASES[name].build()[0][0])[0].arguments[0] == 17
    assert_passes(backend, CASES[name])


def test_sums_repeat_bit_for_bit(backend):
    def make(rig):
        products = elementwise.sum_products(Shape(2, 30, 30, 5), rig, (0, 1, 2))
        return [*all_three(geometry((2, 20, 20, 16), 16, 3), False, rig), products]

    op_list, contents = Case("repeat", make).build()
    program, runs = backend.compile(op_list), []
    for _ in range(2):
        for buffer, values in contents.items():
            backend.upload(buffer, 0, values)
        program.run()
        runs.append([backend.read(tensor).tobytes() for op in op_list for tensor in op.writes()])
    assert runs[0] == runs[1]
