"""The kernels of half precision against the reference, on inputs that are rounded to their type."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.cuda.emulator import driver
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.cuda.kernel import KERNELS
from darknet_py.cuda.kernels.half import convolution as lowering
from darknet_py.cuda.kernels.half.pipeline import divisor
from darknet_py.cuda.kernels.half.product import TILES
from darknet_py.ops.tensor import HALVES, rounded
from darknet_py.runtime.devices import open_backend
from darknet_py.selftest import convolution
from darknet_py.selftest.convolution import EPILOGUES, geometry
from darknet_py.selftest.half import WIDE, half_cases, in_half, with_batch_stats
from darknet_py.selftest.rig import Case
from darknet_py.selftest.runner import check_case
from tests.cuda.banks import watch_banks
from tests.cuda.kernel_sets import HALF_KERNELS
from tests.cuda.test_emulator import plant
from tests.cuda.test_kernels import all_three, assert_passes, kernels_of

# Each awkward shape's three products, and all that is only in half precision. The cases that are large enough
# to pick the wide tiles take long here, so those tiles are forced in a test of their own.
OWN = re.compile(r"chunked|batch-stats$|update|scaled|first-layer|^copy-aligned|3x3-(rgb|stride-2)$")
CHOSEN = [
    name for name in half_cases("bfloat16") if OWN.search(name) and not any(wide in name for wide in WIDE)
]


@pytest.fixture
def backend(half_device):
    return open_backend(half_device, "half")


def case_of(make_ops, backend, layout="aligned"):
    return Case("half", partial(in_half, make_ops, backend.half), layout)


@pytest.mark.parametrize("name", CHOSEN)
def test_case_matches_the_reference(backend, name):
    assert_passes(backend, half_cases(backend.half)[name])


@pytest.mark.parametrize("dtype", HALVES)
def test_the_cases_run_every_kernel(dtype):
    own = {name for name in HALF_KERNELS if KERNELS[name].half in (None, dtype)}
    left = own - {kernel for name in CHOSEN for kernel in kernels_of(half_cases(dtype)[name])}
    assert all("mma" in name for name in left)
    assert left <= {
        kernel for case in half_cases(dtype).values() if case.heavy for kernel in kernels_of(case)
    }


def every_use(rig):
    """With ragged edges in every direction, and more steps than stages."""
    shapes, strided = geometry((1, 11, 13, 24), 136, 3), geometry((1, 9, 8, 136), 24, 3, 2)
    return [
        *with_batch_stats(shapes, rig),
        convolution.forward(shapes, EPILOGUES[2], rig),
        convolution.forward(geometry((1, 11, 13, 8), 133, 1), EPILOGUES[0], rig),
        convolution.input_gradient(strided, True, rig),
        convolution.weight_gradient(shapes, rig),
    ]


@pytest.mark.parametrize("tile", TILES, ids=lambda tile: str(tile.columns))
def test_each_tile_is_right_and_has_no_bank_conflicts(backend, tile, monkeypatch):
    monkeypatch.setattr(lowering, "TILES", (tile,))
    case = case_of(every_use, backend)
    names = {name for name in kernels_of(case) if "mma" in name}
    assert len(names) == 2 and all(f"x{tile.columns}_" in name for name in names)
    conflicts = watch_banks(monkeypatch)
    assert_passes(backend, case)
    if backend.name == "emulator":
        counted = [conflicts[driver._machine(KERNELS[name])] for name in names]
        assert all(len(counts) > 50 and not any(counts) for counts in counted)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_convolution_and_its_gradients(backend, seed):
    rng = np.random.default_rng(seed)

    def pick(low, high, count=None):
        return rng.integers(low, high + 1, count).tolist()

    unit, size, stride = 8 if seed % 2 else 3, tuple(pick(1, 3, 2)), tuple(pick(1, 4, 2))
    x = (pick(1, 2), *pick(7, 10, 2), unit * pick(1, 5))
    shapes = geometry(x, unit * pick(1, 6), size, stride, pick(0, 3), pick(1, 3))
    assert_passes(backend, case_of(partial(all_three, shapes, seed % 4 < 2), backend))


def test_products_with_few_tiles_share_out_their_terms(backend):
    case = case_of(partial(all_three, geometry((2, 17, 16, 64), 64, 3), True), backend)
    grids = [launch.grid for op in case.build()[0] for launch in lowering.lower(op, lowering.Scratch())]
    assert sum(grid[1] > 1 for grid in grids) == 3
    assert_passes(backend, case)


def test_a_constant_channel_has_no_variance_whatever_its_rounding(backend):
    """Statistics of the sums before rounding would leave an error that batch norm multiplies by 316."""

    def make(rig):
        x, y = rig.input(np.ones((1, 16, 16, 8))), rig.output((1, 16, 16, 8))
        conv = ops.Conv(x, rig.table(rig.normal((1, 1, 8, 8))), y, ops.Window(1, 1))
        return [conv, ops.BatchStats(y, rig.output([8], packed=True), rig.output([8], packed=True))]

    steps, contents = case_of(make, backend).build()
    for buffer, values in contents.items():
        backend.upload(buffer, 0, values)
    backend.compile(steps).run()
    z, mean = (backend.read(tensor) for tensor in (steps[-1].y, steps[-1].statistics.mean))
    np.testing.assert_allclose(mean.ravel(), z[0, 0, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("pattern", "change", "occurrence", "fault"),
    [
        (r"cp\.async\.wait_group 1;", "cp.async.wait_group 2;", 0, "before the copy into it is waited for"),
        (r"cp\.async\.wait_group 0;", "", 0, "before the copy into it is waited for"),
        (r"bar\.sync\s+0;", "", 1, "race"),
    ],
)
def test_the_emulator_finds_a_fault_in_the_pipeline(monkeypatch, pattern, change, occurrence, fault):
    plant(monkeypatch, "mma_128x32_bf16", pattern, change, occurrence)
    with pytest.raises(Fault, match=fault):
        check_case(
            open_backend("emulator", "half"), half_cases("bfloat16")["conv-3x3-stride-2-and-batch-stats"]
        )


def test_the_runner_forgives_rounding_and_nothing_more(backend):
    case = half_cases(backend.half)["copy-aligned"]

    class Truncating:
        """It stores values a quarter of a unit in the last place too small."""

        def __getattr__(self, name):
            return getattr(backend, name)

        def compile(self, steps, constant_weights):
            shrink = 1 - 2.0 ** (-9 if backend.half == "bfloat16" else -12)
            return backend.compile([replace(op, scale=op.scale * shrink) for op in steps])

    def scaled(rig):
        return [replace(op, scale=0.7) for op in case.make_ops(rig)]

    assert check_case(backend, replace(case, make_ops=scaled)).passed
    assert not check_case(Truncating(), replace(case, make_ops=scaled)).passed


def test_rounding_to_16_bits():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 3.4e38, 1e-30, np.nan], np.float32)
    np.testing.assert_allclose(
        rounded(values, "bfloat16"), [1, 1 + 2**-6, -1 - 2**-7, np.inf, 1e-30, np.nan], 2e-3
    )
    assert rounded(values, "bfloat16")[:3].tolist() == [1, 1 + 2**-6, -1 - 2**-7]
    assert rounded(values, "float16")[3:5].tolist() == [np.inf, 0]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 13, 608, 641, 173056, 2**30 + 1])
def test_division_by_multiplication_is_exact(size):
    _, multiplier, shift = divisor(size)
    last = (2**31 - 1) // size * size
    for index in 0, size - 1, size, last - 1, last, 2**31 - 1:
        assert 2 * index * int(multiplier) >> 32 >> shift == index // size
