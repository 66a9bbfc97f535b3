"""The emulator finds faults that are planted in the real kernels, and computes what PTX defines."""

import re
from dataclasses import replace

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.cuda import toolchain
from darknet_py.cuda.emulator import driver
from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.emulator.memory import Allocation, GlobalMemory
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.cuda.kernel import KERNELS
from darknet_py.ops.tensor import Shape, Tensor, to_stored, vector
from darknet_py.runtime.devices import open_backend
from darknet_py.selftest.cases import CASES
from darknet_py.selftest.runner import check_case
from tests.cuda.banks import watch_banks

CONVOLUTION, PRODUCT = CASES["conv-3x3"], "product_64x16"


def plant(monkeypatch, name, pattern, change, occurrence=0):
    """Make one edit to one kernel's PTX."""
    ptx, original = driver.ptx_of(KERNELS[name]), driver._machine
    found = list(re.finditer(pattern, ptx))[occurrence]
    broken = Machine(ptx[: found.start()] + found.expand(change) + ptx[found.end() :])
    monkeypatch.setattr(
        driver, "_machine", lambda kernel: broken if kernel.name == name else original(kernel)
    )


def assert_fault(case, message):
    with pytest.raises(Fault, match=message):
        check_case(open_backend("emulator"), case)


def test_the_case_passes_with_nothing_planted():
    result = check_case(open_backend("emulator"), CONVOLUTION)
    assert result.passed and result.kernels == (PRODUCT,)


@pytest.mark.parametrize("barrier", [0, 1])
def test_a_dropped_barrier_is_a_race(monkeypatch, barrier):
    plant(monkeypatch, PRODUCT, r"bar\.sync\s+0;", "", barrier)
    assert_fault(CONVOLUTION, f"{PRODUCT}: race: .* shared memory")


def test_a_barrier_that_some_threads_skip(monkeypatch):
    skip = r".reg .pred %odd; setp.eq.s32 %odd, %tid.x, 5; @%odd bra $past; \g<0> $past:"
    plant(monkeypatch, PRODUCT, r"bar\.sync\s+0;", skip)
    assert_fault(CONVOLUTION, "only part of a block")


@pytest.mark.parametrize("store", [0, -1])
def test_a_dropped_store_leaves_shared_memory_unwritten(monkeypatch, store):
    plant(monkeypatch, PRODUCT, r"st\.shared[^;]*;", "", store)
    assert_fault(CONVOLUTION, "shared memory is read before it is written")


def test_a_dropped_store_leaves_scratch_memory_unwritten(monkeypatch):
    plant(monkeypatch, "sum_moments", r"st\.global[^;]*;", "")
    case = next(case for name, case in CASES.items() if name.startswith("batch-stats"))
    assert_fault(case, "batch_stats: global memory is read before it is written")


@pytest.mark.parametrize("step", ["+4", "+-4"])
@pytest.mark.parametrize("access", [r"ld\.global\.[bf]32[^;]*\[%\w+", r"st\.global\.[bf]32\s+\[%\w+"])
def test_an_index_off_by_one_leaves_its_tensor_even_inside_a_buffer(monkeypatch, access, step):
    plant(monkeypatch, "add", access, rf"\g<0>{step}")
    assert_fault(
        next(case for name, case in CASES.items() if name.startswith("add")), "out of bounds in global"
    )


@pytest.mark.parametrize(("step", "message"), [(4, "misaligned"), (4096, "out of bounds in shared")])
def test_a_shifted_vector_load_from_shared_memory(monkeypatch, step, message):
    plant(monkeypatch, PRODUCT, r"(ld\.shared\.v4[^;]*\[%\w+)\]", rf"\1+{step}]")
    assert_fault(CONVOLUTION, message)


def test_one_thread_too_many(monkeypatch):
    plant(monkeypatch, "fill", r"setp\.ge\.", "setp.gt.")
    with pytest.raises(Fault, match="fill: out of bounds"):
        open_backend("emulator").compile([ops.Fill(Tensor.new("y", vector(10)))]).run()


def test_a_copy_onto_a_shifted_view_of_its_input_is_a_race():
    whole = Tensor.new("x", vector(20000))
    x, y = whole.window(0, vector(10001)), whole.window(9999, vector(10001))  # Far apart in the grid.
    with pytest.raises(Fault, match="one thread reads a word of global memory that another writes"):
        open_backend("emulator").compile([ops.Copy(x, y)]).run()


def test_two_threads_that_write_one_element_race():
    overlapping = replace(Tensor.new("y", Shape(1, 1, 4, 4)), pitch=3)
    with pytest.raises(Fault, match="two threads write one word of global"):
        open_backend("emulator").compile([ops.Fill(overlapping)]).run()


def run(body, threads=1, blocks=1, writable=True):
    """Run PTX that leaves each thread's result in %r0."""
    ptx = f"""
    .shared .align 16 .b8 tile[4096];
    .entry test(
        .param .u64 out
    ) {{
        .reg .pred %p<4>; .reg .b32 %r<9>; .reg .f32 %f<4>; .reg .b64 %rd<4>; .reg .b16 %h<2>;
        {body}
        ld.param.u64 %rd0, [out]; mad.lo.s32 %r8, %ctaid.x, %ntid.x, %tid.x;
        mad.wide.s32 %rd0, %r8, 4, %rd0; st.global.b32 [%rd0], %r0;
        ret;
    }}"""
    memory, result = GlobalMemory(), Allocation(4 * threads * blocks, zeroed=True)
    Machine(ptx).launch((blocks, 1, 1), threads, [memory.expose(result, 0, result.size, writable)], memory)
    return result.bytes.view(np.int32).tolist()


def bits(number):
    return int(np.float32(number).view(np.int32))


def f(number):
    return f"0f{np.float32(number).view(np.uint32):08X}"


ANSWERS = {
    "div.s32 %r0, -7, 2;": -3,
    "rem.s32 %r0, -7, 2;": -1,
    "div.u32 %r0, -2, 2;": 2**31 - 1,
    "add.s32 %r0, 2147483647, 1;": -(2**31),
    "mul.hi.u32 %r0, -1, -1;": -2,
    "mul.hi.s32 %r0, -1, 5;": -1,
    "shr.s32 %r0, -8, 1;": -4,
    "shr.u32 %r0, -8, 28;": 15,
    "shr.b32 %r0, -8, 28;": 15,
    "shr.s32 %r0, -8, 40;": -1,
    "shl.b32 %r0, 1, 32;": 0,
    "bfe.s32 %r0, 0xF0, 4, 4;": -1,
    "bfe.u32 %r0, 0xF0, 4, 4;": 15,
    "bfi.b32 %r0, 5, -1, 4, 4;": ~0xA0,
    "min.u32 %r0, -1, 3;": 3,
    "cvt.s32.s8 %r0, 200;": -56,
    "cvt.u64.u32 %rd1, -1; shr.u64 %rd1, %rd1, 31; cvt.u32.u64 %r0, %rd1;": 1,
    f"cvt.rzi.s32.f32 %r0, {f(-2.7)};": -2,
    f"cvt.rzi.s32.f32 %r0, {f(1e20)};": 2**31 - 1,
    f"cvt.rzi.u32.f32 %r0, {f(-5)};": 0,
    f"cvt.rzi.s32.f32 %r0, {f(np.nan)};": 0,
    f"cvt.rni.s32.f32 %r0, {f(2.5)};": 2,
    f"cvt.sat.f32.f32 %r0, {f(np.nan)};": 0,
    f"max.f32 %r0, {f(np.nan)}, {f(2)};": bits(2),
    f"copysign.f32 %r0, {f(-1)}, {f(2)};": bits(-2),
    f"fma.rn.f32 %r0, {f(1 + 2**-12)}, {f(1 + 2**-12)}, {f(-1 - 2**-11)};": bits(2**-24),
    f"fma.rm.f32 %r0, {f(1)}, {f(1)}, {f(-(2**-30))};": bits(1 - 2**-24),
    f"setp.ne.f32 %p0, {f(np.nan)}, {f(1)}; selp.b32 %r0, 1, 0, %p0;": 0,
    f"setp.geu.f32 %p0, {f(np.nan)}, {f(1)}; selp.b32 %r0, 1, 0, %p0;": 1,
    "setp.lo.u32 %p0, -1, 1; selp.b32 %r0, 1, 0, %p0;": 0,
    "mov.b32 %r0, 1; setp.eq.s32 %p0, 1, 1; @!%p0 mov.b32 %r0, 2; @%p0 add.s32 %r0, %r0, 4;": 5,
    "mov.b32 {%h0, %h1}, 0x00120034; mov.b32 %r0, {%h1, %h0};": 0x00340012,
    f"cvt.rn.bf16x2.f32 %r0, {f(1 + 2**-8)}, {f(1 + 3 * 2**-8)};": 0x3F803F82,  # Ties go to the even one.
    f"cvt.rn.bf16x2.f32 %r0, {f(np.nan)}, {f(3.4e38)};": 0x7FFF7F80,
    f"cvt.rn.f16.f32 %h0, {f(65520)}; cvt.f32.f16 %r0, %h0;": bits(np.inf),
    f"cvt.rn.f16.f32 %h0, {f(1.6 * 2**-24)}; cvt.f32.f16 %r0, %h0;": bits(2**-23),
}


@pytest.mark.parametrize("body", ANSWERS)
def test_arithmetic_follows_the_ptx_manual(body):
    assert run(body) == [ANSWERS[body]]


def test_threads_that_leave_a_loop_early_keep_their_values():
    body = """mov.b32 %r0, 0; mov.b32 %r1, 0;
    $top: setp.lt.s32 %p0, %r1, %tid.x; @!%p0 bra $end;
    add.s32 %r1, %r1, 1; add.s32 %r0, %r0, %r1; bra.uni $top; $end:"""
    assert run(body, threads=6) == [0, 1, 3, 6, 10, 15]


def test_a_barrier_in_one_block_does_not_hide_a_race_in_another():
    body = """mov.u32 %r1, tile; mad.lo.s32 %r2, %tid.x, 4, %r1; st.shared.b32 [%r2], %ctaid.x;
    setp.eq.s32 %p0, %ctaid.x, {}; @%p0 bra $past; bar.sync 0; $past: ld.shared.b32 %r0, [%r1];"""
    assert run(body.format(9), threads=2, blocks=2) == [0, 0, 1, 1]
    with pytest.raises(Fault, match="race"):
        run(body.format(1), threads=2, blocks=2)


@pytest.mark.parametrize(
    ("load", "step", "extra"),
    [("b32 %r0", 4, 0), ("b32 %r0", 0, 0), ("b32 %r0", 8, 1), ("b32 %r0", 128, 31)]
    + [
        ("v4.b32 {%r0, %r3, %r4, %r5}", step, extra) for step, extra in [(16, 0), (32, 4), (80, 0), (128, 28)]
    ],
)
def test_bank_conflicts_are_counted(load, step, extra, monkeypatch):
    fill = "".join(f"st.shared.b32 [%r1+{128 * line}], 7;" for line in range(32))
    body = f"""mad.lo.s32 %r1, %tid.x, 4, tile; {fill} bar.sync 0;
    mad.lo.s32 %r2, %tid.x, {step}, tile; ld.shared.{load}, [%r2];"""
    conflicts = watch_banks(monkeypatch)
    assert run(body, threads=32) == [7] * 32
    assert list(conflicts.values()) == [[0] * 32 + [extra]]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("matrix", range(4))
def test_ldmatrix_follows_the_ptx_manual(matrix, transposed):
    """Each 16-bit value is its own index, and lane n names row 31 - n."""
    fill = "".join(f"st.shared.b32 [%r1+{128 * n}], %r2; add.s32 %r2, %r2, 0x400040;" for n in range(4))
    body = f"""mad.lo.s32 %r1, %tid.x, 4, tile; mad.lo.s32 %r2, %tid.x, 0x20002, 0x10000; {fill} bar.sync 0;
    mad.lo.s32 %r1, %tid.x, -16, 496;
    ldmatrix.sync.aligned.m8n8.x4{".trans" * transposed}.shared.b16 {{%r2, %r3, %r4, %r5}}, [%r1];
    mov.b32 %r0, %r{2 + matrix};"""

    def element(row, column):
        row, column = (column, row) if transposed else (row, column)
        return 8 * (31 - 8 * matrix - row) + column

    pairs = [(element(lane // 4, lane % 4 * 2), element(lane // 4, lane % 4 * 2 + 1)) for lane in range(32)]
    assert run(body, threads=32) == [low | high << 16 for low, high in pairs]


@pytest.mark.parametrize(("dtype", "name", "depth"), [("bfloat16", "bf16", 16), ("float16", "f16", 8)])
@pytest.mark.parametrize("result", range(4))
def test_mma_follows_the_ptx_manual(dtype, name, depth, result):
    """The places of a lane's values are the manual's formulas, one value at a time."""
    rng = np.random.default_rng(0)
    a, b, body = rng.integers(-9, 10, (16, depth)), rng.integers(-9, 10, (depth, 8)), ""
    for lane in range(32):
        group, pair = lane >> 2, lane % 4 * 2
        values = [a[group + 8 * (i >> 1 & 1), pair + (i & 1) + 8 * (i >> 2)] for i in range(depth // 2)]
        values += [b[pair + (i & 1) + 8 * (i >> 1), group] for i in range(depth // 4)]
        for number, word in enumerate(to_stored(np.array(values), dtype).view(np.uint32), 1):
            body += f"setp.eq.s32 %p0, %tid.x, {lane}; selp.b32 %r{number}, {word}, %r{number}, %p0;"
    factors = ", ".join(f"%r{number}" for number in range(1, 1 + 3 * depth // 8))
    body += f"""mma.sync.aligned.m16n8k{depth}.row.col.f32.{name}.{name}.f32 {{%f0, %f1, %f2, %f3}},
    {factors}, {{{f(0)}, {f(1000)}, {f(2000)}, {f(3000)}}}; cvt.rzi.s32.f32 %r0, %f{result};"""
    places = [((lane >> 2) + 8 * (result >> 1), lane % 4 * 2 + (result & 1)) for lane in range(32)]
    assert run(body, threads=32) == [(a @ b)[place] + 1000 * result for place in places]


def test_a_warps_instruction_that_some_lanes_skip():
    body = """setp.lt.s32 %p0, %tid.x, {}; @%p0 mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
    %f0, %f1, %f2, %f3, %r1, %r2, %r3, %f0, %f1, %f2, %f3; mov.b32 %r0, 0;"""
    assert run(body.format(32), threads=64) == [0] * 64
    with pytest.raises(Fault, match="only part of a warp"):
        run(body.format(33), threads=64)


COPIES = """mad.lo.s32 %r1, %tid.x, 16, tile; ld.param.u64 %rd1, [out];
cp.async.cg.shared.global [%r1], [%rd1], 16, 0; cp.async.commit_group;
cp.async.cg.shared.global [%r1+64], [%rd1], 16, 0; cp.async.commit_group;"""


@pytest.mark.parametrize(
    ("rest", "fault"),
    [
        ("cp.async.wait_group 1; ld.shared.b32 %r0, [%r1];", None),
        ("cp.async.wait_group 0; bar.sync 0; ld.shared.b32 %r0, [tile+64];", None),
        (
            "cp.async.wait_group 1; bar.sync 0; ld.shared.b32 %r0, [%r1+64];",
            "before the copy into it is waited",
        ),
        ("bar.sync 0; st.shared.b32 [%r1], 1;", "before the copy into it is waited"),
        ("bar.sync 0; cp.async.wait_group 0; ld.shared.b32 %r0, [tile];", "race"),
    ],
)
def test_a_copy_arrives_only_when_it_is_waited_for(rest, fault):
    if fault is None:
        assert run(COPIES + rest, threads=4) == [0] * 4
    else:
        with pytest.raises(Fault, match=fault):
            run(COPIES + rest, threads=4)


def test_a_write_to_an_input():
    with pytest.raises(Fault, match="write to an input"):
        run("mov.b32 %r0, 0;", writable=False)


@pytest.mark.parametrize(
    "body", ["popc.b32 %r0, 1;", "add.rz.f32 %f0, %f1, %f1;", "ld.local.b32 %r0, [%rd1];"]
)
def test_what_is_not_modelled_is_refused(body):
    with pytest.raises(Fault, match=f"not modelled: {body.split()[0]}"):
        run(body)


def test_a_damaged_ptx_file_is_compiled_again(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(toolchain, "cache_folder", lambda: tmp_path)
    caplog.set_level("INFO", "darknet_py.compile")
    first = driver.ptx_of(KERNELS["fill"])
    assert driver.ptx_of(KERNELS["fill"]) == first and len(caplog.records) == 1
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    assert driver.ptx_of(KERNELS["fill"]).count(";") == first.count(";") and len(caplog.records) == 2
