"""Compiles a GPU's kernels into the disk cache from processes that never open the GPU."""

from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from darknet_py.cuda import toolchain
from darknet_py.cuda.kernel import Kernel
from darknet_py.system.compiling import Job, compile_all


def compile_for(
    capability: tuple[int, int], kernels: Iterable[Kernel], load: Callable[[Kernel], object]
) -> None:
    """Compile the kernels that the disk cache lacks, on all cores. ``load`` compiles one in this process."""
    jobs = [
        Job(kernel.name, partial(load, kernel), partial(_save, kernel, capability))
        for kernel in kernels
        if not toolchain.is_saved(kernel.name, capability)
    ]
    compile_all(jobs, toolchain.cache_folder())


def _save(kernel: Kernel, capability: tuple[int, int]) -> None:
    """Compile a kernel to disk with no CUDA context, which would take hundreds of MB of the GPU's memory."""
    device = SimpleNamespace(compute_capability=capability)
    with (
        patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        patch("numba.cuda.cudadrv.devices.get_context", lambda: SimpleNamespace(device=device)),
        patch("numba.cuda.dispatcher._Kernel.bind", lambda compiled: compiled.library.get_cubin()),
    ):
        toolchain.jit(kernel.function, kernel.signature, kernel.options, capability)
