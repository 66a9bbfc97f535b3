"""The real device. This is the only code that a machine with no GPU cannot run as it is, so it stays short.

A driver has one stream for its work and one for sending. Nothing here uses the default stream or waits for
the whole device, since either can break a capture that another thread is making.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np
from cuda.bindings import driver as binding
from cuda.core._utils.cuda_utils import CUDAError
from numba import cuda
from numba.cuda.cudadrv import driver as api
from numba.cuda.cudadrv.error import CudaDriverError, CudaSupportError

from darknet_py.cuda import ahead, toolchain
from darknet_py.cuda.driver import Call, Driver, Event, Memory, Pointer
from darknet_py.cuda.kernel import Kernel
from darknet_py.errors import DeviceError, OutOfMemory, first_line

_cu = api.driver  # cuda-bindings' functions, which here raise on an error.
_NON_BLOCKING = binding.CUstream_flags.CU_STREAM_NON_BLOCKING.value
_THIS_THREAD = binding.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
_EXTERNAL = binding.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL.value  # The host can wait for it.
_SLEEPING = binding.CUevent_flags.CU_EVENT_BLOCKING_SYNC | binding.CUevent_flags.CU_EVENT_DISABLE_TIMING
_freeing = threading.RLock()  # A capture stops Numba freeing memory, in every thread.


@cache
def _compiled(kernel: Kernel, device: int) -> Any:
    return toolchain.jit(kernel.function, kernel.signature, kernel.options, _capability())


def _capability() -> tuple[int, int]:
    major, minor = cuda.current_context().device.compute_capability
    return major, minor


def _address(pointer: Pointer) -> int:
    memory = pointer.memory
    base = memory.ctypes.data if isinstance(memory, np.ndarray) else api.device_pointer(memory)
    return base + pointer.start


def _owning(context: Any, owner: Any, destroy: Callable, handle: Any) -> Any:
    weakref.finalize(owner, context.deallocations.add_item, destroy, handle)
    return owner


def _free_pending(handle: Any, queue: Any) -> None:
    """Empty one of Numba's queues of things to free, with their context current.

    Numba does it from a finalizer, in a thread that may have no context or another GPU's.
    """
    with suppress(api.CudaAPIError):  # Only a GPU that has failed refuses, and its next use reports that.
        _cu.cuCtxPushCurrent(handle)
        try:
            type(queue).clear(queue)
        finally:
            _cu.cuCtxPopCurrent()


def _new_stream(context: Any) -> Any:
    handle = _cu.cuStreamCreate(_NON_BLOCKING)
    return _owning(context, api.Stream(handle), _cu.cuStreamDestroy, handle)


class GpuDriver(Driver):
    """A driver for a real GPU, through numba-cuda."""

    def __init__(self, index: int) -> None:
        self._index, self.name = index, f"cuda:{index}"
        with self._context() as context:
            major, minor = context.device.compute_capability
            total = context.get_memory_info().total / 2**30
            self.description = f"{context.device.name}, sm_{major}{minor}, {total:.1f} GiB"
            for queue in (context.deallocations, context.memory_manager.deallocations):
                queue.clear = partial(_free_pending, context.handle, queue)
            self.stream, self._side = _new_stream(context), _new_stream(context)
        self._sent, self._idle, self._capturing = self.event(), self.event(), False

    @contextmanager
    def _context(self) -> Iterator[Any]:
        """Make this GPU the calling thread's current device, and turn CUDA's errors into ``DeviceError``."""
        try:
            with cuda.gpus[self._index]:
                yield cuda.current_context()
        except (CudaDriverError, CudaSupportError, CUDAError) as error:  # cuda.core loads and launches.
            fix = f"Run `darknet-py selftest --device {self.name}`, or use --device cpu."
            raise DeviceError(f"The GPU reported an error: {first_line(error)}. {fix}") from error

    @contextmanager
    def _allocating(self, size: int) -> Iterator[Any]:
        with _freeing, self._context() as context:
            try:
                yield context
            except api.CudaAPIError as error:
                if error.code != binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                    raise
                raise OutOfMemory(size, min(context.get_memory_info().free, size - 1)) from None

    def current(self) -> AbstractContextManager[Any]:
        return self._context()

    def address(self, pointer: Pointer) -> int:
        return _address(pointer)

    def allocate(self, size: int, zeroed: bool) -> Memory:
        with self._allocating(size) as context:
            memory = context.memalloc(size)
            if zeroed:
                api.device_memset(memory, 0, size, self.stream)
            return memory

    def pin(self, size: int) -> np.ndarray:
        with self._allocating(size) as context:
            return np.ndarray(size, np.uint8, context.memhostalloc(size))

    def host(self, pinned: np.ndarray) -> np.ndarray:
        return pinned

    def upload(self, memory: Memory, start: int, data: np.ndarray) -> None:
        with self._context():
            api.host_to_device(memory.view(start, start + data.size), data, data.size, self.stream)
            self.synchronize()

    def download(self, memory: Memory, start: int, data: np.ndarray) -> None:
        with self._context():
            self.synchronize()  # A copy to memory that is not pinned would spin until its turn came.
            api.device_to_host(data, memory.view(start, start + data.size), data.size, self.stream)
            self.synchronize()

    def copy(self, target: Pointer, source: Pointer) -> None:
        with self._context():
            _cu.cuMemcpyAsync(_address(target), _address(source), source.size, self.stream.handle)

    def send(self, memory: Memory, pinned: np.ndarray, size: int) -> None:
        with self._context():
            api.host_to_device(memory, pinned, size, self._side)
            self._sent.record(self._side)
            self._sent.wait(self.stream)

    def compile(self, kernels: Iterable[Kernel]) -> None:
        with self._context():
            ahead.compile_for(_capability(), kernels, lambda kernel: _compiled(kernel, self._index))

    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        numbers = [_address(a) if isinstance(a, Pointer) else a for a in arguments]
        with self._context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # Small layers have small grids.
            configured = _compiled(kernel, self._index)[grid, kernel.threads, self.stream]
            return partial(configured, *kernel.nest(numbers))

    def launch(self, calls: Sequence[Call]) -> None:
        with self._context():
            for call in calls:
                call()

    def capture(self, calls: Sequence[Call]) -> Call:
        stream = self.stream.handle
        # The garbage collector may run at any time, and freeing memory would break the capture.
        with _freeing, self._context() as context, context.defer_cleanup():
            _cu.cuStreamBeginCapture(stream, _THIS_THREAD)
            try:
                self._capturing = True
                self.launch(calls)
            finally:
                self._capturing = False
                graph = _cu.cuStreamEndCapture(stream)
            try:
                ready = _cu.cuGraphInstantiate(graph, 0)
            finally:
                _cu.cuGraphDestroy(graph)
            return _owning(context, partial(_cu.cuGraphLaunch, ready, stream), _cu.cuGraphExecDestroy, ready)

    def event(self) -> Event:
        with self._context() as context:
            handle = _cu.cuEventCreate(_SLEEPING)  # Numba's events spin, on a core that the loader needs.
            return _owning(context, api.Event(handle), _cu.cuEventDestroy, handle)

    def record(self, event: Event) -> None:
        with self._context():
            _cu.cuEventRecordWithFlags(event.handle, self.stream.handle, _EXTERNAL if self._capturing else 0)

    def wait(self, event: Event) -> None:
        with self._context():
            event.synchronize()

    def synchronize(self) -> None:
        self.record(self._idle)  # Waiting for the stream itself would spin.
        self.wait(self._idle)

    def free_bytes(self) -> int:
        with _freeing, self._context() as context:
            context.deallocations.clear()  # Numba puts off freeing.
            context.memory_manager.deallocations.clear()
            return context.get_memory_info().free
