"""The processor that Numba compiles for."""

import os

from numba.core.registry import cpu_target

from darknet_py.errors import DeviceError

TRIPLE, NAME, FEATURES = cpu_target.target_context.codegen().magic_tuple()
IS_X86 = TRIPLE.startswith("x86_64")


def _lanes() -> int:
    """Floats in a vector register. LLVM can split or widen any of these, so tests may choose."""
    features = FEATURES.split(",")
    chosen = os.environ.get("DARKNET_PY_LANES")
    if chosen is None:
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4
    if chosen not in ("4", "8", "16"):
        raise DeviceError(f"DARKNET_PY_LANES is {chosen!r}, but it must be 4, 8 or 16, or not set.")
    return int(chosen)


LANES = _lanes()
LINE = 16  # Floats in a cache line, and a whole number of vectors on every target.
