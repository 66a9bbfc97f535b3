"""The processor that Numba compiles for."""

import ctypes
import os
import sys
from functools import cache
from typing import Literal, get_args

from numba.core.registry import cpu_target

from darknet_py.errors import DeviceError

TRIPLE, NAME, FEATURES = cpu_target.target_context.codegen().magic_tuple()
IS_X86 = TRIPLE.startswith("x86_64")

# How bfloat16 is multiplied, the fastest first. The last widens it to float32, and runs on any processor.
HalfForm = Literal["amx", "avx512", "widening"]
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def _lanes() -> int:
    """Return the floats in a vector register. LLVM can compile for any width, so tests may choose one."""
    features = FEATURES.split(",")
    chosen = os.environ.get("DARKNET_PY_LANES")
    if chosen is None:
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4
    if chosen not in ("4", "8", "16"):
        raise DeviceError(f"DARKNET_PY_LANES is {chosen!r}, but it must be 4, 8 or 16, or not set.")
    return int(chosen)


LANES = _lanes()
LINE = 16  # Floats in a cache line, and a whole number of vectors on every target.


@cache
def half_forms() -> tuple[HalfForm, ...]:
    """Return the bfloat16 forms that can run here. Linux may refuse a process the use of AMX's registers."""
    features = FEATURES.split(",")
    if LANES < 16 or "+avx512bf16" not in features:
        return ("widening",)
    amx = "+amx-bf16" in features and sys.platform == "linux"
    if (
        amx
        and ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA)))
        == 0
    ):
        return get_args(HalfForm)
    return "avx512", "widening"


@cache
def half_form() -> HalfForm:
    forms, chosen = half_forms(), os.environ.get("DARKNET_PY_BFLOAT16")
    for form in forms:
        if chosen in (None, "", form):
            return form
    raise DeviceError(
        f"DARKNET_PY_BFLOAT16 is {chosen!r}, but here it must be {' or '.join(forms)}, or not set."
    )
