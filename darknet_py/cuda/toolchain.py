"""numba-cuda's compiler, with a GPU or without one, and all that is built on its extension API."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from cuda.bindings import nvjitlink
from cuda.bindings.nvvm import nvvmError
from cuda.core import Linker, LinkerOptions, ObjectCode
from llvmlite import ir
from numba import cuda, types
from numba.cuda.core import caching
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvrtc, nvvm
from numba.cuda.cudadrv.error import NvvmError
from numba.cuda.extending import intrinsic

from darknet_py.errors import DeviceError
from darknet_py.system.cache import kernel_folder
from darknet_py.system.compiling import log

vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))  # NumPy 2.5 drops it; numba-cuda needs it.

_BUILD_ERRORS = (NvvmError, nvvmError, nvjitlink.nvJitLinkError)


class Toolkit(NamedTuple):
    """The releases of the installed CUDA compiler and linker."""

    release: tuple[int, ...]  # Of NVVM, the compiler.
    linker: tuple[int, ...]  # The release of nvJitLink, whose machine code the driver must load.
    targets: list[tuple[int, int]]  # The compute capabilities that numba-cuda will ask them for.


@cache
def toolkit() -> Toolkit:
    """Return the releases of the compiler's libraries, or raise if a library is missing."""
    release = re.findall(r"release (\d+)\.(\d+)", _empty_kernel("75"))[0]
    return Toolkit(tuple(map(int, release)), tuple(nvjitlink.version()), list(nvrtc.get_supported_ccs()))


@cache
def builds_for(capability: tuple[int, int]) -> bool:
    """Whether an empty kernel compiles and links, for the target that numba-cuda gives such a GPU."""
    target = f"{capability[0]}{capability[1]}{'a' if capability >= (9, 0) else ''}"
    try:
        code = ObjectCode.from_ptx(_empty_kernel(target).encode())
        Linker(code, options=LinkerOptions(arch=f"sm_{target}", no_cache=True)).link("cubin")
    except _BUILD_ERRORS:
        return False
    return True


@cache
def _empty_kernel(target: str) -> str:
    """Return an empty kernel's PTX. Numba's front end is skipped, since every start on a GPU runs this."""
    module = ir.Module()
    module.triple, module.data_layout = "nvptx64-nvidia-cuda", nvvm.NVVM().data_layout
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), "empty")
    ir.IRBuilder(function.append_basic_block()).ret_void()
    nvvm.set_cuda_kernel(function)
    nvvm.add_ir_version(module)
    return nvvm.compile_ir(str(module), arch=f"compute_{target}").decode().rstrip("\0")


@contextmanager
def _compiling(name: str) -> Iterator[None]:
    try:
        yield
    except _BUILD_ERRORS as error:
        fix = "Use --device cpu, and report this with the output of `darknet-py selftest`."
        raise DeviceError(
            f"CUDA cannot build the kernel {name}: {' '.join(str(error).split())} {fix}"
        ) from error


@cache
def cache_folder() -> Path:
    return kernel_folder("cuda", f"{version('numba-cuda')} {toolkit().release} {toolkit().linker}")


def is_saved(name: str, capability: tuple[int, int]) -> bool:
    return any(_folder_of(name, capability).rglob("*.nbc"))


def _folder_of(name: str, capability: tuple[int, int]) -> Path:
    return cache_folder() / name / f"sm_{capability[0]}{capability[1]}"


def jit(
    function: Callable[..., None], signature: tuple, options: dict[str, Any], capability: tuple[int, int]
) -> Any:
    """``cuda.jit`` for the current GPU, with Numba's disk cache in a folder that follows our sources."""
    folder = _folder_of(function.__name__, capability)
    # With link-time optimisation the GPU would not get the PTX that the emulator has checked.
    decorator = cuda.jit(signature, lto=False, cache=True, **options)
    # Numba's own key covers a closure's pickle, which differs in every process if it holds an intrinsic.
    same_key = patch.object(
        caching.Cache, "_index_key", lambda _, types, target: (types, target.magic_tuple())
    )
    with global_compiler_lock, same_key, patch.object(caching.config, "CACHE_DIR", str(folder)):
        if is_saved(function.__name__, capability):
            with suppress(Exception):  # A damaged file can fail in any way. A real error comes again below.
                return decorator(function)
            shutil.rmtree(folder, ignore_errors=True)
        log.info("Compiling %s", function.__name__)
        with _compiling(function.__name__):
            return decorator(function)


def to_ptx(function: Callable[..., None], signature: tuple, options: dict[str, Any], sm: int) -> str:
    # numba-cuda asks the driver for the target of each function that a kernel calls, so answer in its place.
    device = SimpleNamespace(compute_capability=divmod(sm, 10))
    with (
        global_compiler_lock,
        patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        _compiling(function.__name__),
    ):
        return cuda.compile_ptx(function, signature, cc=device.compute_capability, **options)[0]


@intrinsic
def present(typing_context: Any, pointer: Any) -> Any:
    """Whether a pointer is not null, which is how a kernel is passed a tensor that is ``None``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("!=", arguments[0], arguments[0].type(None))

    return types.boolean(pointer), generate


@intrinsic
def as_halves(typing_context: Any, pointer: Any) -> Any:
    """The same address, as a pointer to 16-bit values."""
    result = types.CPointer(types.uint16)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(pointer), generate


@intrinsic
def member_or_zero(typing_context: Any, values: Any, index: Any) -> Any:
    """An int32 from a tuple. If the tuple is too short it is a constant 0, and tests of it cost nothing."""
    if not isinstance(index, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if index.literal_value < len(values):
            return builder.extract_value(arguments[0], index.literal_value)
        return context.get_constant(types.int32, 0)

    return types.int32(values, index), generate


_OPERANDS = {"h": types.uint16, "r": types.uint32, "l": types.uint64, "f": types.float32}


def assembly(text: str, outputs: str, inputs: str, pure: bool = False) -> Any:
    """PTX as a device function. Several outputs, which must be of one type, come back as a tuple.

    Each operand has a letter: h, r and l for 16, 32 and 64 bits, and f for a float32. A pointer can be an l.
    """
    item = _OPERANDS[outputs[0]] if outputs else types.void
    result = types.UniTuple(item, len(outputs)) if len(outputs) > 1 else item
    constraints = ",".join([*(f"={letter}" for letter in outputs), *inputs, *([] if pure else ["~{memory}"])])

    @intrinsic
    def instruction(typing_context: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [builder.extract_value(arguments[0], index) for index in range(len(given))]
            values = [
                value
                if isinstance(kind, types.CPointer)
                else context.cast(builder, value, kind, _OPERANDS[to])
                for value, kind, to in zip(values, given, inputs, strict=True)
            ]
            returned = context.get_value_type(item) if outputs else ir.VoidType()
            returned = ir.LiteralStructType([returned] * len(outputs)) if len(outputs) > 1 else returned
            code = ir.InlineAsm(
                ir.FunctionType(returned, [v.type for v in values]), text, constraints, not pure
            )
            call = builder.call(code, values, attrs=() if pure else ("convergent",))
            if len(outputs) > 1:
                members = [builder.extract_value(call, index) for index in range(len(outputs))]
                return context.make_tuple(builder, result, members)
            return call if outputs else context.get_dummy_value()

        return result(types.StarArgTuple.from_types(given)), generate

    return instruction


def shared_memory(size: int) -> Any:
    """A device function that gives the address of ``size`` bytes of shared memory. A kernel calls it once."""

    @intrinsic
    def address(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            memory = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), size), "tiles", 3)
            memory.align, memory.initializer = 128, ir.Constant(memory.value_type, ir.Undefined)
            memory.linkage = "internal"
            return builder.ptrtoint(memory, ir.IntType(32))

        return types.int32(), generate

    return address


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
