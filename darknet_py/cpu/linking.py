"""Makes Numba optimise a kernel and generate its machine code only once.

Left alone, it does both for every function that a kernel calls, and again for each caller up the chain,
though only the outermost copy ever runs. That is half of its time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_WRAPPER = "cfunc."  # How Numba's name for a ``cfunc``'s entry point starts.


class _Whole(JITCodeLibrary):
    """A kernel with all that it calls. Only the entry point is exported, so no other copy is kept."""

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if not function.name.startswith(_WRAPPER):
                function.linkage = "internal"
        super()._optimize_final_module()


class _Part(JITCodeLibrary):
    """A function that is only ever linked into others."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @cached_property
    def codegen(self) -> Any:
        """Return a stub, since without machine code there is no variable for the Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)


@contextmanager
def as_one_unit(name: str) -> Iterator[None]:
    """Compile the ``cfunc`` of this qualified name, and all that it calls, as one unit inside the block."""
    context = cpu_target.target_context
    codegen = context.codegen()
    with global_compiler_lock:
        context.refresh()  # The first time, this compiles Numba's own runtime, which must be left as it is.
        codegen.create_library = lambda each: (_Whole if each == name else _Part)(codegen, each)
        wrap = context.create_cfunc_wrapper  # Only the kernel itself is ever called from C.
        context.create_cfunc_wrapper = lambda each, *rest: (
            None if isinstance(each, _Part) else wrap(each, *rest)
        )
        try:
            yield
        finally:
            del codegen.create_library, context.create_cfunc_wrapper
