"""The real device. This is the only code that a machine with no GPU cannot run as it is, so it stays short.

Everything goes to CUDA's default stream, which keeps the work of all threads in order.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.cudadrv import driver as api
from numba.cuda.cudadrv.error import CudaDriverError, CudaSupportError

from darknet_py.cuda import toolchain
from darknet_py.cuda.driver import Call, Driver, Memory, Pointer
from darknet_py.cuda.kernel import Kernel
from darknet_py.errors import DeviceError, OutOfMemory

_OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY


@cache
def _compiled(kernel: Kernel, device: int) -> Any:
    return toolchain.jit(kernel.function, kernel.signature, kernel.options)


class GpuDriver(Driver):
    def __init__(self, index: int) -> None:
        self._index, self.name = index, f"cuda:{index}"
        with self._context() as context:
            major, minor = context.device.compute_capability
            total = context.get_memory_info().total / 2**30
            self.description = f"{context.device.name}, sm_{major}{minor}, {total:.1f} GiB"

    @contextmanager
    def _context(self) -> Iterator[Any]:
        """Each thread has its own current device."""
        try:
            with cuda.gpus[self._index]:
                yield cuda.current_context()
        except (CudaDriverError, CudaSupportError) as error:
            fix = f"Run `darknet-py selftest --device {self.name}`, or use --device cpu."
            raise DeviceError(f"The GPU reported an error: {error}. {fix}") from error

    def allocate(self, size: int, zeroed: bool) -> Memory:
        with self._context() as context:
            try:
                memory = context.memalloc(size)
            except api.CudaAPIError as error:
                if error.code != _OUT_OF_MEMORY:
                    raise
                raise OutOfMemory(size, context.get_memory_info().free) from None
            if zeroed:
                api.device_memset(memory, 0, size)
            return memory

    def upload(self, memory: Memory, start: int, data: np.ndarray) -> None:
        with self._context():
            api.host_to_device(memory.view(start, start + data.size), data, data.size)

    def download(self, memory: Memory, start: int, data: np.ndarray) -> None:
        with self._context():
            api.device_to_host(data, memory.view(start, start + data.size), data.size)

    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        numbers = [api.device_pointer(a.memory) + a.start if isinstance(a, Pointer) else a for a in arguments]
        with self._context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # Small layers have small grids.
            return partial(_compiled(kernel, self._index)[grid, kernel.threads], *kernel.nest(numbers))

    def launch(self, calls: Sequence[Call]) -> None:
        with self._context():
            for call in calls:
                call()

    def synchronize(self) -> None:
        with self._context() as context:
            context.synchronize()

    def free_bytes(self) -> int:
        with self._context() as context:
            context.memory_manager.deallocations.clear()  # Numba puts off freeing.
            return context.get_memory_info().free
