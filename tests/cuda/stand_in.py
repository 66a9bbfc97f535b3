"""A pytest plugin that puts two pretend GPUs underneath the real numba-cuda.

Numba's contexts, memory manager, compiler, linker, cache and argument packing all run as they are. Only the
calls that would enter the NVIDIA driver end here, to be held to CUDA's rules and run on the emulator.
It changes process-wide state, so it is loaded into a process of its own: pytest -p tests.cuda.stand_in
"""

import ctypes
import itertools
import threading
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as binding
from cuda.core import LaunchConfig
from cuda.core._kernel_arg_handler import ParamHolder
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import driver as api

from darknet_py.cuda import probe
from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.emulator.memory import Allocation, GlobalMemory
from darknet_py.cuda.emulator.ptx import parse
from tests.cuda.nvidia_library import NvidiaLibrary
from tests.cuda.stand_in_streams import Failure, Result, Streams

GPUS = [("Pretend A", (8, 0)), ("Pretend B", (9, 0))]
_LOCK = threading.RLock()


class Cuda(Streams):
    """The rest of the driver's functions: contexts, memory and kernels."""

    def __init__(self):
        super().__init__()
        self.capacity = self.pinnable = 2**30
        self.pinned = {}  # By address.
        self.calls = []  # The name of each.
        self.allocations = {}  # By address: the device and the memory.
        self.ptx = {}  # By kernel name.
        self.launches = []  # The device of each.
        self.copies = []  # The direction and size of each, and whether the host's side is pinned.
        self._thread = threading.local()
        self._addresses = itertools.count(1 << 44, 1 << 36)

    @property
    def stack(self):
        return vars(self._thread).setdefault("contexts", [])

    @property
    def device(self):
        if not self.stack:
            raise Failure(Result.CUDA_ERROR_INVALID_CONTEXT)
        return self.stack[-1]

    def cuInit(self, flags):
        pass

    def cuDeviceGetCount(self):
        return (len(GPUS),)

    def cuCtxGetCurrent(self):
        return (binding.CUcontext(self.stack[-1] + 1 if self.stack else 0),)

    def cuCtxGetDevice(self):
        return (self.device,)

    def cuCtxPushCurrent(self, context):
        self.stack.append(int(context) - 1)

    def cuCtxPopCurrent(self):
        return (binding.CUcontext(self.stack.pop() + 1),)

    def cuMemGetInfo(self):
        used = sum(memory.size for device, memory in list(self.allocations.values()) if device == self.device)
        return self.capacity - used, self.capacity

    def cuMemAlloc(self, size):
        self.refuse_in_capture()
        if size <= 0:
            raise Failure(Result.CUDA_ERROR_INVALID_VALUE)
        if size > self.cuMemGetInfo()[0]:
            raise Failure(Result.CUDA_ERROR_OUT_OF_MEMORY)
        address = next(self._addresses)
        self.allocations[address] = self.device, Allocation(size, zeroed=False)
        return (binding.CUdeviceptr(address),)

    def cuMemFree(self, address):
        self._find(int(address), self.device)
        self.finish_everything()
        del self.allocations[int(address)]

    def cuMemHostAlloc(self, size, flags):
        self.refuse_in_capture()
        assert size > 0 and self.device is not None
        if size > self.pinnable:
            raise Failure(Result.CUDA_ERROR_OUT_OF_MEMORY)
        memory = np.full(size, 0xFF, np.uint8)
        self.pinned[memory.ctypes.data] = memory
        return (memory.ctypes.data,)

    def cuMemFreeHost(self, address):
        assert self.device is not None
        self.finish_everything()
        del self.pinned[address]

    def cuMemsetD8Async(self, address, value, size, stream):
        device = self.device
        self.submit(stream, lambda: self._bytes(address, size, device).fill(value))

    def cuMemcpyHtoDAsync(self, address, source, size, stream):
        self._copy("up", address, source, size, stream)

    def cuMemcpyDtoHAsync(self, target, address, size, stream):
        self._copy("down", target, address, size, stream)

    def cuMemcpyAsync(self, target, source, size, stream):
        way = "up" if self._is_pinned(source, size) else "down" if self._is_pinned(target, size) else "across"
        self._copy(way, target, source, size, stream)

    def launch(self, stream, config, kernel, *arguments):
        """In place of cuda.core's ``launch``. The arguments are read back from cuda.core's own packing."""
        assert isinstance(config, LaunchConfig) and config.shmem_size == 0
        assert kernel.device == self.device and config.block[1:] == (1, 1)
        _, parameters = _load(self.ptx[kernel.name])
        packed, numbers = ParamHolder(arguments), []
        places = (ctypes.c_void_p * len(arguments)).from_address(packed.ptr)
        for argument, place, dtype in zip(arguments, places, parameters, strict=True):
            assert dtype.itemsize == (8 if type(argument) is int else ctypes.sizeof(argument))
            numbers.append(np.frombuffer(ctypes.string_at(place, dtype.itemsize), dtype)[0].item())
        with _LOCK:
            self.submit(stream.handle, partial(self._run, kernel, config, numbers))

    def _run(self, kernel, config, arguments):
        (machine, parameters), memory, numbers = _load(self.ptx[kernel.name]), GlobalMemory(), []
        for number, dtype in zip(arguments, parameters, strict=True):
            if dtype.itemsize == 8 and number:
                allocation, start = self._find(number, kernel.device)
                number = memory.expose(allocation, start, allocation.size - start, writable=True)
            numbers.append(number)
        self.launches.append(kernel.device)
        machine.launch(config.grid, config.block[0], numbers, memory)

    def _copy(self, way, target, source, size, stream):
        def place(address, on_host):
            return address if on_host else self._bytes(address, size, device).ctypes.data

        def copy():
            assert not pinned or self._is_pinned(host, size), "pinned memory was freed"
            ctypes.memmove(place(target, way == "down"), place(source, way == "up"), size)
            self.copies.append((way, size, pinned))

        device, host = self.device, source if way == "up" else target
        pinned = self._is_pinned(host, size)
        if way != "across" and not pinned:
            self._stream(stream).refuse_in_capture()
            assert way == "up" or not self._stream(stream).queue, "this spins a core"
        self.submit(stream, copy)

    def _is_pinned(self, address, size):
        return any(0 <= int(address) - at <= memory.size - size for at, memory in list(self.pinned.items()))

    def _find(self, address, user):
        device, allocation = self.allocations[address >> 36 << 36]
        assert device == user, "memory of another GPU"
        return allocation, address % (1 << 36)

    def _bytes(self, address, size, user):
        allocation, start = self._find(int(address), user)
        assert 0 < size <= allocation.size - start
        return allocation.bytes[start : start + size]


CUDA = Cuda()


@cache
def _load(ptx):
    return Machine(ptx), list(parse(ptx).parameters.values())


def _as_binding(function):
    def call(*arguments):
        try:
            with _LOCK:
                CUDA.calls.append(function.__name__)
                return Result.CUDA_SUCCESS, *(function(*arguments) or ())
        except Failure as failure:
            return (failure.args[0],)

    call.__name__ = function.__name__
    return call


class Device:
    """In place of cuda.core's."""

    def __init__(self, device_id):
        self.device_id, self.uuid = device_id, str(device_id)
        self.name, self.compute_capability = GPUS[device_id]
        self.context = SimpleNamespace(handle=binding.CUcontext(device_id + 1))

    def set_current(self):
        CUDA.stack[-1:] = [self.device_id]


class Module:
    """In place of a cubin that the driver has loaded."""

    initialized = True

    def __init__(self, context, image, setup_callbacks=None, teardown_callbacks=None):
        CUDA.refuse_in_capture()
        assert image.code.startswith(b"\x7fELF")
        self.handle, self.code, self.device = id(self), image.code, CUDA.device

    def get_function(self, name):
        assert name.encode() in self.code
        return SimpleNamespace(module=self, kernel=SimpleNamespace(name=name, device=self.device))


def _remembering_ptx(get_cubin):
    def wrapper(library, cc=None):
        CUDA.ptx[library._entry_name] = library.get_asm_str(cc)
        return get_cubin(library, cc)

    return wrapper


def pytest_configure():
    for name in dir(Cuda):
        if name.startswith("cu"):
            assert hasattr(binding, name)
            setattr(binding, name, _as_binding(getattr(CUDA, name)))
    api.driver.is_initialized, api.driver.initialization_error = False, None
    api.ExperimentalDevice, api.load_module_image, dispatcher.launch = Device, Module, CUDA.launch
    codegen.CUDACodeLibrary.get_cubin = _remembering_ptx(codegen.CUDACodeLibrary.get_cubin)
    probe._load_driver = lambda: NvidiaLibrary(GPUS)
    probe.survey.cache_clear()
