"""A pytest plugin that puts two pretend GPUs underneath the real numba-cuda.

Numba's contexts, memory manager, compiler, linker, cache and argument packing all run as they are. Only the
calls that would enter the NVIDIA driver end here, to be held to CUDA's rules and run on the emulator.
It changes process-wide state, so it is loaded into a process of its own: pytest -p tests.cuda.stand_in
"""

import ctypes
import itertools
import threading
from functools import cache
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

GPUS = [("Pretend A", (8, 0)), ("Pretend B", (9, 0))]
Result = binding.CUresult


class Failure(Exception):
    pass


class Cuda:
    """The driver's functions, with the signatures that cuda-bindings gives them."""

    def __init__(self):
        self.capacity = 2**30
        self.allocations = {}  # By address: the device and the memory.
        self.ptx = {}  # By kernel name.
        self.launches = []  # The device of each.
        self.copies = []  # The direction and size of each.
        self.failure = None  # What the next wait reports.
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

    def cuCtxSynchronize(self):
        self._wait()

    def cuMemGetInfo(self):
        used = sum(memory.size for device, memory in self.allocations.values() if device == self.device)
        return self.capacity - used, self.capacity

    def cuMemAlloc(self, size):
        if size <= 0:
            raise Failure(Result.CUDA_ERROR_INVALID_VALUE)
        if size > self.cuMemGetInfo()[0]:
            raise Failure(Result.CUDA_ERROR_OUT_OF_MEMORY)
        address = next(self._addresses)
        self.allocations[address] = self.device, Allocation(size, zeroed=False)
        return (binding.CUdeviceptr(address),)

    def cuMemFree(self, address):
        del self.allocations[int(address)]

    def cuMemsetD8(self, address, value, size):
        self._bytes(address, size)[:] = value

    def cuMemcpyHtoD(self, address, source, size):
        self.copies.append(("up", size))
        ctypes.memmove(self._bytes(address, size).ctypes.data, source, size)

    def cuMemcpyDtoH(self, target, address, size):
        self._wait()
        self.copies.append(("down", size))
        ctypes.memmove(target, self._bytes(address, size).ctypes.data, size)

    def launch(self, stream, config, kernel, *arguments):
        """In place of cuda.core's ``launch``. The arguments are read back from cuda.core's own packing."""
        assert isinstance(config, LaunchConfig) and int(stream.handle) == 0 and config.shmem_size == 0
        assert kernel.device == self.device and config.block[1:] == (1, 1)
        machine, parameters = _load(self.ptx[kernel.name])
        packed, memory, numbers = ParamHolder(arguments), GlobalMemory(), []
        places = (ctypes.c_void_p * len(arguments)).from_address(packed.ptr)
        for argument, place, dtype in zip(arguments, places, parameters, strict=True):
            assert dtype.itemsize == (8 if type(argument) is int else ctypes.sizeof(argument))
            number = np.frombuffer(ctypes.string_at(place, dtype.itemsize), dtype)[0].item()
            if dtype.itemsize == 8 and number:
                allocation, start = self._find(number)
                number = memory.expose(allocation, start, allocation.size - start, writable=True)
            numbers.append(number)
        self.launches.append(self.device)
        machine.launch(config.grid, config.block[0], numbers, memory)

    def _wait(self):
        assert self.device is not None
        failure, self.failure = self.failure, None
        if failure:
            raise Failure(failure)

    def _find(self, address):
        device, allocation = self.allocations[address >> 36 << 36]
        assert device == self.device, "memory of another GPU"
        return allocation, address % (1 << 36)

    def _bytes(self, address, size):
        allocation, start = self._find(int(address))
        assert 0 < size <= allocation.size - start
        return allocation.bytes[start : start + size]


CUDA = Cuda()


@cache
def _load(ptx):
    return Machine(ptx), list(parse(ptx).parameters.values())


def _as_binding(function):
    def call(*arguments):
        try:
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
