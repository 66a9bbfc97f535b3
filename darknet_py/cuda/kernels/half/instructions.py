"""PTX instructions that Numba does not offer. Addresses in shared memory are 32-bit numbers."""

from darknet_py.cuda.toolchain import assembly

half_address = assembly("mad.wide.s32 $0, $2, 2, $1;", "l", "lr", pure=True)  # (pointer, index)
float_address = assembly("mad.wide.s32 $0, $2, 4, $1;", "l", "lr", pure=True)
multiply_high = assembly("mul.hi.u32 $0, $1, $2;", "r", "rr", pure=True)

# These are within a few units of float32's last place, which is far finer than 16 bits.
exp2 = assembly("ex2.approx.ftz.f32 $0, $1;", "f", "f", pure=True)
reciprocal = assembly("rcp.approx.ftz.f32 $0, $1;", "f", "f", pure=True)
inverse_root = assembly("rsqrt.approx.ftz.f32 $0, $1;", "f", "f", pure=True)

# (address, condition): 16 bytes, or zeros.
load_global_if = assembly(
    "{ .reg .pred wanted; setp.ne.b32 wanted, $5, 0;"
    " mov.b32 $0, 0; mov.b32 $1, 0; mov.b32 $2, 0; mov.b32 $3, 0;"
    " @wanted ld.global.v4.b32 {$0, $1, $2, $3}, [$4]; }",
    "rrrr",
    "lr",
)
store_global = assembly("st.global.v4.b32 [$0], {$1, $2, $3, $4};", "", "lrrrr")
store_global_pair = assembly("st.global.v2.f32 [$0], {$1, $2};", "", "lff")

load_shared_float = assembly("ld.shared.f32 $0, [$1];", "f", "r")
load_shared_floats = assembly("ld.shared.v4.f32 {$0, $1, $2, $3}, [$4];", "ffff", "r")
store_shared = assembly("st.shared.v4.b32 [$0], {$1, $2, $3, $4};", "", "rrrrr")
store_shared_float = assembly("st.shared.f32 [$0], $1;", "", "rf")
store_shared_pair = assembly("st.shared.v2.f32 [$0], {$1, $2};", "", "rff")

# (target, source, size): copies that many of 16 bytes, and fills the rest with zeros. From sm_80 on.
start_copy = assembly("cp.async.cg.shared.global [$0], [$1], 16, $2;", "", "rlr")
commit_copies = assembly("cp.async.commit_group;", "", "")
wait_for_all_but = [assembly(f"cp.async.wait_group {groups};", "", "") for groups in range(3)]

load_matrices = assembly("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];", "rrrr", "r")
load_transposed = assembly(
    "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {$0, $1, $2, $3}, [$4];", "rrrr", "r"
)
multiply_bfloat16 = assembly(
    "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
    " {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
    "ffff",
    "rrrrrrffff",
)
multiply_float16 = assembly(
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5}, {$6}, {$7, $8, $9, $10};",
    "ffff",
    "rrrffff",
)

# Between two floats and one word, whose low half is the first.
pack_bfloat16 = assembly("cvt.rn.bf16x2.f32 $0, $2, $1;", "r", "ff", pure=True)
pack_float16 = assembly(
    "{ .reg .b16 low; .reg .b16 high;"
    " cvt.rn.f16.f32 low, $1; cvt.rn.f16.f32 high, $2; mov.b32 $0, {low, high}; }",
    "r",
    "ff",
    pure=True,
)
unpack_float16 = assembly(
    "{ .reg .b16 low; .reg .b16 high; mov.b32 {low, high}, $2; cvt.f32.f16 $0, low; cvt.f32.f16 $1, high; }",
    "ff",
    "r",
    pure=True,
)
