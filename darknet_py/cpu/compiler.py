"""Turns a Python function into machine code that the thread pool can call, and keeps that on disk.

A kernel is ``function(task, scratch, *arguments)``: it does one task of a step, with the calling thread's
scratch memory. The annotations of the other arguments say how they are packed into 64-bit words.
"""

import inspect
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import Any, get_type_hints

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from darknet_py.cpu import target
from darknet_py.cpu.bfloat16 import HALF_POINTER
from darknet_py.cpu.linking import as_one_unit
from darknet_py.cpu.pointers import FLOATS, I32, I64, POINTERS, WORDS, Floats, View, Words
from darknet_py.scalar.common import inlined
from darknet_py.system.cache import SavedKernel, kernel_folder
from darknet_py.system.compiling import Job, compile_all, log
from darknet_py.system.locks import fork_safe_lock

_SIGNATURE = types.void(types.int64, FLOATS, WORDS)
_lock = fork_safe_lock()


class Kernel:
    """A function that is compiled, or loaded from the disk cache, when its address is first wanted."""

    def __init__(
        self,
        function: Callable[..., None],
        variant: Sequence[object] = (),
        factory: str | None = None,
        halves: tuple[int, ...] = (),
    ) -> None:
        """``halves`` says which of the kernel's pointers, by position, point to bfloat16."""
        self.function, self._halves = function, halves
        self._typed: Callable[[tuple[int, ...]], Kernel] = cache(partial(Kernel, function, variant, factory))
        self._origin = function.__module__, factory or function.__name__, variant if factory else None, halves
        self.name = function.__name__.strip("_") + (f"[{','.join(map(str, variant))}]" if variant else "")
        self.name += f"[{target.half_form()} at {','.join(map(str, halves))}]" if halves else ""
        self.kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()][
            2:
        ]

    def __reduce__(self) -> tuple:
        return _find, self._origin

    def for_arguments(self, arguments: Sequence[Any]) -> "Kernel":
        """The same function, compiled for the types of these tensors."""
        dtypes = (tensor and tensor.buffer.dtype for tensor in _tensors(self.kinds, arguments))
        return self.with_halves(tuple(place for place, dtype in enumerate(dtypes) if dtype == "bfloat16"))

    def with_halves(self, halves: tuple[int, ...]) -> "Kernel":
        return self._typed(halves) if halves else self

    def words(self, arguments: Sequence[Any], resolve: Callable[[Any, Any], Any]) -> Iterator[int]:
        """Pack the arguments into words. ``resolve`` turns a tensor into an address, or a tuple with one."""
        return _words(self.kinds, arguments, resolve)

    @property
    def address(self) -> int:
        with _lock:
            return self._compiled.address

    @property
    def missing(self) -> bool:
        return "_compiled" not in vars(self) and not self._saved.intact()

    @cached_property
    def _saved(self) -> SavedKernel:
        # Specialisations that share a name get each other's code from the cache and from the linker.
        symbol = "".join(letter if letter.isalnum() else "_" for letter in self.name)
        return SavedKernel(cpu_folder(), symbol, f"*/compiler.{symbol}-*.nb[ic]")

    @cached_property
    def _compiled(self) -> Any:
        saved, symbol = self._saved, self._saved.name
        self.function.__qualname__ = f"{symbol}_body"
        # As globals, unlike in a closure, these stay out of Numba's key, where they would differ every run.
        names = {
            "__name__": __name__,
            "body": inlined(self.function),
            "unpack": _unpacker(self.kinds, self._halves),
        }
        entry = FunctionType(_entry.__code__, names, symbol)
        entry.__qualname__ = symbol

        if not saved.intact():
            saved.discard()
            log.info("Compiling %s", self.name)
        try:
            compiled = _compile(entry, saved.folder)
        except Exception:
            # A full disk fails in any of several ways. A real fault comes again.
            saved.discard()
            return _compile(entry, None)
        if not compiled.cache_hits:
            saved.seal()
        return compiled


def specialised(factory: Callable[..., Callable[..., None]]) -> Callable[..., Kernel]:
    """Decorate a factory of kernel functions, so that it gives one ``Kernel`` for each set of constants."""
    return cache(lambda *variant: Kernel(factory(*variant), variant, factory.__name__))


def compile_missing(kernels: Iterable[Kernel]) -> None:
    """Compile the kernels that the disk cache lacks, using all cores."""
    loads = {kernel.name: partial(getattr, kernel, "address") for kernel in set(kernels) if kernel.missing}
    compile_all((Job(name, load, load) for name, load in loads.items()), cpu_folder())


def _find(module: str, name: str, variant: Sequence[object] | None, halves: tuple[int, ...]) -> Kernel:
    found = getattr(import_module(module), name)
    return (found if variant is None else found(*variant)).with_halves(halves)


def cpu_folder() -> Path:
    return kernel_folder("cpu", f"{target.TRIPLE} {target.NAME} {target.FEATURES} {target.LANES}")


def _entry(task: int, scratch: Floats, words: Words) -> None:
    body(task, scratch, *unpack(words))  # type: ignore[name-defined]  # noqa: F821


def _compile(entry: Callable, folder: Path | None) -> Any:
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        with as_one_unit(entry.__qualname__):
            return numba.cfunc(_SIGNATURE, cache=folder is not None, error_model="numpy")(entry)
    finally:
        numba.config.CACHE_DIR = users_folder


def _words(kinds: Sequence[Any], values: Sequence[Any], resolve: Callable[[Any, Any], Any]) -> Iterator[int]:
    for kind, value in zip(kinds, values, strict=True):
        if kind is int:
            yield int(value)
        elif kind is float:
            yield struct.unpack("<I", struct.pack("<f", value))[0]
        elif kind in POINTERS:
            yield resolve(kind, value)
        else:
            yield from _words(_fields(kind), resolve(kind, value), resolve)


def _tensors(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """Yield the tensor behind each pointer argument, in order."""
    for kind, value in zip(kinds, values, strict=True):
        if kind in POINTERS or kind is View:
            yield value
        elif kind not in (int, float):
            yield from _tensors(_fields(kind), value)


@cache
def _fields(named_tuple: type) -> list[Any]:
    return list(get_type_hints(named_tuple, include_extras=True).values())


def _numba_type(kind: Any, halves: Iterator[bool]) -> types.Type:
    if kind in POINTERS:
        return HALF_POINTER if next(halves) else POINTERS[kind]
    if kind in (int, float):
        return types.int64 if kind is int else types.float32
    return types.BaseTuple.from_types([_numba_type(each, halves) for each in _fields(kind)], kind)


def _unpacker(kinds: Sequence[Any], halves: tuple[int, ...]) -> Callable:
    @intrinsic
    def unpack(typer: Any, words: Any) -> tuple:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list) -> ir.Value:
            places = count()

            def read(kind: types.Type) -> ir.Value:
                if isinstance(kind, types.BaseTuple):
                    return context.make_tuple(builder, kind, [read(each) for each in kind])
                word = builder.load(builder.gep(values[0], [I64(next(places))]))
                if kind == types.float32:
                    return builder.bitcast(builder.trunc(word, I32), ir.FloatType())
                return word if kind == types.int64 else builder.inttoptr(word, context.get_value_type(kind))

            return read(signature.return_type)

        flags = (place in halves for place in count())
        return types.Tuple([_numba_type(kind, flags) for kind in kinds])(words), generate

    return unpack
