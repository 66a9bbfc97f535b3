"""The emulator as a device: it runs the PTX that an sm_80 GPU would be given."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from darknet_py.cuda import toolchain
from darknet_py.cuda.driver import Call, Driver, Pointer
from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.emulator.memory import Allocation, GlobalMemory
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.cuda.kernel import Kernel
from darknet_py.errors import FileError
from darknet_py.formats.atomic import write_bytes

SM = 80


def ptx_of(kernel: Kernel, sm: int = SM) -> str:
    """From the disk cache, where a file starts with the digest of the rest so that damage shows."""
    path = toolchain.cache_folder() / f"{kernel.name}.sm_{sm}.ptx"
    with suppress(OSError):
        heading, _, code = path.read_bytes().partition(b"\n")
        if heading == _heading(code):
            return code.decode()
    logging.getLogger("darknet_py.compile").info("Compiling %s", kernel.name)
    code = toolchain.to_ptx(kernel.function, kernel.signature, kernel.options, sm).encode()
    with suppress(FileError):
        write_bytes(path, _heading(code) + b"\n" + code)
    return code.decode()


def _heading(code: bytes) -> bytes:
    return f"// {hashlib.sha256(code).hexdigest()}".encode()


@cache
def _machine(kernel: Kernel) -> Machine:
    return Machine(ptx_of(kernel))


def run(
    machine: Machine, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
) -> None:
    memory = GlobalMemory()
    numbers = [memory.expose(*each) if isinstance(each, Pointer) else each for each in arguments]
    try:
        machine.launch(grid, kernel.threads, numbers, memory)
    except Fault as fault:
        raise Fault(f"{kernel.name}: {fault}") from None


class EmulatedDriver(Driver):
    name = "emulator"
    description = f"the kernels' PTX for sm_{SM}, run on the CPU"

    def allocate(self, size: int, zeroed: bool) -> Allocation:
        return Allocation(size, zeroed)

    def upload(self, memory: Allocation, start: int, data: np.ndarray) -> None:
        memory.bytes[start : start + data.size] = data

    def download(self, memory: Allocation, start: int, data: np.ndarray) -> None:
        data[:] = memory.bytes[start : start + data.size]

    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        return partial(run, _machine(kernel), kernel, grid, arguments)

    def launch(self, calls: Sequence[Call]) -> None:
        for call in calls:
            call()

    def synchronize(self) -> None:
        """Each launch has already ended."""

    def free_bytes(self) -> None:
        return None
