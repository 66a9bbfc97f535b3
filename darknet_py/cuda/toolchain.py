"""numba-cuda's compiler, with a GPU or without one, and all that is built on its extension API."""

import logging
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from llvmlite import ir
from numba import cuda, types
from numba.cuda.core import caching
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvrtc, nvvm, runtime
from numba.cuda.extending import intrinsic

from darknet_py.cache import kernel_folder

vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))  # NumPy 2.5 drops it; numba-cuda needs it.


class Toolkit(NamedTuple):
    release: tuple[int, ...]
    targets: list[tuple[int, int]]  # The compute capabilities that it compiles for.


class Cubin(NamedTuple):
    code: bytes
    registers: int
    stack_bytes: int
    spilled_bytes: int
    shared_bytes: int


@cache
def toolkit() -> Toolkit:
    """Raises if one of the compiler's libraries is missing."""
    nvvm.NVVM()
    nvvm.LibDevice()
    return Toolkit(tuple(runtime.get_version()), list(nvrtc.get_supported_ccs()))


@cache
def cache_folder() -> Path:
    return kernel_folder("cuda", f"{version('numba-cuda')} {toolkit().release}")


def jit(function: Callable[..., None], signature: tuple, options: dict[str, Any]) -> Any:
    """``cuda.jit`` for the current GPU, with Numba's disk cache in a folder that follows our sources."""
    folder = cache_folder() / function.__name__
    # With link-time optimisation the GPU would not get the PTX that the emulator has checked.
    decorator = cuda.jit(signature, lto=False, cache=True, **options)
    with global_compiler_lock, patch.object(caching.config, "CACHE_DIR", str(folder)):
        if folder.exists():
            with suppress(Exception):  # A damaged file can fail in any way. A real error comes again below.
                return decorator(function)
            shutil.rmtree(folder, ignore_errors=True)
        logging.getLogger("darknet_py.compile").info("Compiling %s", function.__name__)
        return decorator(function)


def to_ptx(function: Callable[..., None], signature: tuple, options: dict[str, Any], sm: int) -> str:
    # numba-cuda asks the driver for the target of each function that a kernel calls, so answer in its place.
    device = SimpleNamespace(compute_capability=divmod(sm, 10))
    with global_compiler_lock, patch("numba.cuda.dispatcher.get_current_device", lambda: device):
        return cuda.compile_ptx(function, signature, cc=device.compute_capability, **options)[0]


def to_cubin(ptx: str, sm: int) -> Cubin:
    options = LinkerOptions(arch=f"sm_{sm}", ptxas_options=["-v"], no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    code, log = linker.link("cubin").code, linker.get_info_log()
    assert "registers" in log and "spill stores" in log, (
        log
    )  # Only shared memory goes unmentioned when it is 0.
    figures = ("registers", "bytes stack", "bytes spill stores", "bytes smem")
    return Cubin(code, *(max(map(int, re.findall(rf"(\d+) {figure}", log)), default=0) for figure in figures))


@intrinsic
def present(typing_context: Any, pointer: Any) -> Any:
    """Whether a pointer is not null, which is how a kernel is passed a tensor that is ``None``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("!=", arguments[0], arguments[0].type(None))

    return types.boolean(pointer), generate


@intrinsic
def unroll(typing_context: Any) -> Any:
    """As the last statement of a loop's body, this is ``#pragma unroll``.

    A large body otherwise stays rolled, and the arrays that it indexes move from registers to local memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def mark_back_edge(target: Any) -> Any:
            del builder.branch
            module, jump = builder.module, builder.branch(target)
            hint = module.add_metadata(["llvm.loop.unroll.full"])
            loop = ir.MDValue(module, [], name=str(len(module.metadata)))
            loop.operands = (loop, hint)
            jump.set_metadata("llvm.loop", loop)
            return jump

        builder.branch = mark_back_edge
        return context.get_dummy_value()

    return types.void(), generate
