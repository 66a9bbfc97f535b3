"""What can be known of the kernels on a real GPU without one: their machine code, and their launches."""

import re
from functools import cache
from math import prod

import numpy as np
import pytest
from numba import types

from darknet_py import ops
from darknet_py.cuda.emulator.driver import ptx_of
from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.kernel import KERNELS, Operand
from darknet_py.cuda.kernels import SCRATCH, launches_of
from darknet_py.cuda.kernels.half.formats import FORMATS
from darknet_py.cuda.kernels.half.product import PRODUCTS as MMA
from darknet_py.cuda.kernels.product import PRODUCTS
from darknet_py.errors import DeviceError
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.plan.build import Request
from darknet_py.runtime.devices import open_backend
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.cuda.assembling import to_cubin
from tests.support import relative_error

TARGETS = {None: (75, 80, 90), "bfloat16": (80, 90), "float16": (75,)}


@cache
def cubin(name, sm):
    return to_cubin(ptx_of(KERNELS[name], sm), sm)


@pytest.mark.parametrize(
    ("name", "sm"), [(name, sm) for name in KERNELS for sm in TARGETS[KERNELS[name].half]]
)
def test_a_kernel_stays_in_registers_and_in_float32(name, sm):
    ptx, built = ptx_of(KERNELS[name], sm), cubin(name, sm)
    assert f".target sm_{sm}" in ptx and built.code.startswith(b"\x7fELF")
    assert not re.findall(r"\.local|\.f64|\b(?:div|rem)\.[su]64|\bcall\b|\batom\.|\bred\.", ptx)
    assert (built.stack_bytes, built.spilled_bytes) == (0, 0)


@pytest.mark.parametrize("kernel", PRODUCTS.values(), ids=lambda kernel: kernel.name)
def test_products_read_shared_memory_in_vectors_and_two_blocks_fit(kernel):
    ptx = ptx_of(kernel)
    assert "ld.shared.v4" in ptx and not re.search(r"ld\.shared\.[bf]32", ptx)
    assert all(2 * kernel.threads * cubin(kernel.name, sm).registers <= 65536 for sm in TARGETS[None])


@pytest.mark.parametrize(("key", "kernel"), MMA.items(), ids=[kernel.name for kernel in MMA.values()])
def test_as_many_blocks_of_a_tensor_core_product_fit_as_its_rule_counts_on(key, kernel):
    (form,), tile = (each for each in FORMATS if each.dtype == kernel.half), key[1]
    assert tile.resident(form) >= 2
    for sm in TARGETS[kernel.half]:
        ptx, built = ptx_of(kernel, sm), cubin(kernel.name, sm)
        assert tile.resident(form) * kernel.threads * built.registers <= 65536
        assert built.shared_bytes == tile.shared_bytes(form) <= (32 if sm == 75 else 48) * 1024
        assert ("cp.async" in ptx) == (sm >= 80) and "ldmatrix" in ptx
        # One whole step of 32 terms is unrolled.
        assert ptx.count("mma.sync") == tile.own_rows * tile.own_columns * 32 // (16 * 8 * form.terms)


def leaves(kinds):
    return [
        leaf for kind in kinds for leaf in (leaves(kind) if isinstance(kind, types.BaseTuple) else [kind])
    ]


@pytest.mark.parametrize("precision", ["float32", "half"])
def test_every_launch_of_yolov4_at_608_with_64_images_is_within_cudas_limits(real, precision):
    model = Model(Architecture.load(real / "cfg" / "yolov4.cfg", (608, 608)), "emulator", precision)
    solver, shape = Solver(model), Shape(64, 608, 608, 3)
    inference = Request(shape, "bytes", tuple((node.index, "y") for node in model.architecture.heads))
    steps = [*model.plan(solver.request(shape)).ops, solver.update_op(64), *model.plan(inference).ops]
    launches = [launch for op in steps for launch in launches_of(op)]
    assert len(launches) > 1000
    most_threads = max(launch.grid[0] * launch.kernel.threads for launch in launches)
    assert most_threads == 64 * 608 * 608 * 32 or precision == "half"
    most_scratch = (384 if precision == "half" else 64) * 2**20  # The largest head goes through it.

    for launch in launches:
        (x, y, z), threads = launch.grid, launch.kernel.threads
        assert 1 <= x < 2**31 and 1 <= y <= 65535 and 1 <= z <= 65535
        assert threads <= 1024 and threads % 32 == 0 and len(launch.arguments) * 8 <= 4096
        for built in (cubin(launch.kernel.name, sm) for sm in TARGETS[launch.kernel.half]):
            assert 0 < built.registers <= 255 and -(-built.registers // 8) * 8 * threads <= 65536
            assert built.shared_bytes <= 48 * 1024
        # A kernel's int32 indices number its threads, or count from the first element of one tensor.
        assert prod(launch.grid) * threads < 2**31
        for argument, kind in zip(launch.arguments, leaves(launch.kernel.signature), strict=True):
            if isinstance(argument, Operand):
                assert argument.tensor.span < 2**31
                if argument.tensor.buffer in SCRATCH:
                    assert 4 * (argument.tensor.offset + argument.tensor.span) <= most_scratch
            elif isinstance(argument, int):
                assert 0 <= argument < 2**32 if kind == types.uint32 else -(2**31) <= argument < 2**31


def test_the_last_blocks_of_yolov4s_largest_layer_reach_the_right_elements(monkeypatch):
    """Its output is 3 GB, of which only the last pages are ever touched."""
    launch, rng = Machine.launch, np.random.default_rng(0)
    monkeypatch.setattr(
        Machine, "launch", lambda self, grid, *rest: launch(self, grid, *rest, max(prod(grid) - 8, 0))
    )
    weights, rows = Tensor.constant("weights", rng.normal(size=(3, 3, 3, 32))), rng.normal(size=2 * 608 * 3)

    def last_pixels(device, shape):
        backend = open_backend(device)
        x = Tensor.new("x", shape)
        y = Tensor.new("y", shape._replace(channels=32))
        backend.upload(x.buffer, shape.size - rows.size, rows)
        backend.compile([ops.Conv(x, weights, y, ops.Window(3, 3, top=1, left=1), activation="mish")]).run()
        return backend.download(y.buffer, y.shape.size - 64 * 32, 64 * 32)

    expected = last_pixels("reference", Shape(1, 2, 608, 3))
    assert relative_error(last_pixels("emulator", Shape(64, 608, 608, 3)), expected) < 1e-5


def test_a_tensor_past_the_index_type_is_refused():
    narrow = Tensor.new("wide", Shape(64, 608, 608, 128)).channels(0, 4)
    with pytest.raises(DeviceError, match="more subdivisions"):
        launches_of(ops.Fill(narrow))
