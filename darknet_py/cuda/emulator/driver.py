"""The emulator as a device: it runs the PTX that an sm_80 GPU would be given."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from darknet_py.cuda import toolchain
from darknet_py.cuda.driver import Call, Driver, Event, Pointer
from darknet_py.cuda.emulator.machine import Machine
from darknet_py.cuda.emulator.memory import Allocation, GlobalMemory
from darknet_py.cuda.emulator.ptx import Fault
from darknet_py.cuda.emulator.stream import Stream
from darknet_py.cuda.kernel import Kernel
from darknet_py.errors import FileError
from darknet_py.system.atomic import write_bytes
from darknet_py.system.compiling import Job, compile_all, log

SM = 80  # A test may set another, before it opens the emulator.


def ptx_of(kernel: Kernel, sm: int = SM) -> str:
    """Return a kernel's PTX, cached on disk under a first line whose digest reveals any damage."""
    path = _path(kernel, sm)
    with suppress(OSError):
        heading, _, code = path.read_bytes().partition(b"\n")
        if heading == _heading(code):
            return code.decode()
    log.info("Compiling %s", kernel.name)
    code = toolchain.to_ptx(kernel.function, kernel.signature, kernel.options, sm).encode()
    with suppress(FileError):
        write_bytes(path, _heading(code) + b"\n" + code)
    return code.decode()


def _path(kernel: Kernel, sm: int) -> Path:
    return toolchain.cache_folder() / f"{kernel.name}.sm_{sm}.ptx"


def _heading(code: bytes) -> bytes:
    return f"// {hashlib.sha256(code).hexdigest()}".encode()


@cache
def machine_for(kernel: Kernel, sm: int) -> Machine:
    return Machine(ptx_of(kernel, sm))


def _machine(kernel: Kernel) -> Machine:
    return machine_for(kernel, SM)


def run(
    machine: Machine, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
) -> None:
    memory = GlobalMemory()
    numbers = [memory.expose(*each) if isinstance(each, Pointer) else each for each in arguments]
    try:
        machine.launch(grid, kernel.threads, numbers, memory)
    except Fault as fault:
        raise Fault(f"{kernel.name}: {fault}") from None


class Pinned(Allocation):
    """Page-locked host memory."""


def _copy(pair: Sequence[Pointer]) -> None:
    target, source = (each.memory.bytes[each.start : each.start + each.size] for each in pair)
    if not target.size == source.size == pair[0].size == pair[1].size:
        raise Fault("a copy is out of bounds")
    target[:] = source


class EmulatedDriver(Driver):
    name = "emulator"
    description = f"the kernels' PTX for sm_{SM}, run on the CPU"

    def __init__(self) -> None:
        self.stream = Stream()

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    def address(self, pointer: Pointer) -> int:
        return pointer.memory.bytes.ctypes.data + pointer.start

    def allocate(self, size: int, zeroed: bool) -> Allocation:
        self.stream.refuse_in_capture("an allocation")
        return Allocation(size, zeroed)

    def upload(self, memory: Allocation, start: int, data: np.ndarray) -> None:
        self.stream.finish("a blocking copy")
        memory.bytes[start : start + data.size] = data

    def download(self, memory: Allocation, start: int, data: np.ndarray) -> None:
        self.stream.finish("a blocking copy")
        data[:] = memory.bytes[start : start + data.size]

    def compile(self, kernels: Iterable[Kernel]) -> None:
        jobs = [
            Job(kernel.name, partial(machine_for, kernel, SM), partial(ptx_of, kernel, SM))
            for kernel in kernels
            if not _path(kernel, SM).exists()
        ]
        compile_all(jobs, toolchain.cache_folder())

    def prepare(
        self, kernel: Kernel, grid: tuple[int, int, int], arguments: Sequence[Pointer | float]
    ) -> Call:
        return partial(self.stream.submit, partial(run, _machine(kernel), kernel, grid), arguments)

    def launch(self, calls: Sequence[Call]) -> None:
        for call in calls:
            call()

    def capture(self, calls: Sequence[Call]) -> Call:
        with self.stream.capturing() as graph:
            self.launch(calls)
        return partial(self.stream.replay, graph)

    def pin(self, size: int) -> Pinned:
        self.stream.refuse_in_capture("an allocation")
        return Pinned(size, zeroed=False)

    def host(self, pinned: Pinned) -> np.ndarray:
        if self.stream.uses(pinned):
            raise Fault("the host touches pinned memory before its copy has run")
        return pinned.bytes

    def copy(self, target: Pointer, source: Pointer) -> None:
        self.stream.submit(_copy, (target, source), late=True)

    def send(self, memory: Allocation, pinned: Pinned, size: int) -> None:
        self.stream.refuse_in_capture("a copy on another stream")
        if not isinstance(pinned, Pinned):
            raise Fault("only pinned memory can be sent")
        if self.stream.uses(memory):
            raise Fault("race: a copy is sent to memory that queued work still uses")
        self.copy(Pointer(memory, 0, size, True), Pointer(pinned, 0, size, False))

    def event(self) -> Event:
        return object()

    def record(self, event: Event) -> None:
        self.stream.submit(lambda arguments: None, (event,))

    def wait(self, event: Event) -> None:
        self.stream.finish("a wait", event)

    def synchronize(self) -> None:
        self.stream.finish("a wait")

    def free_bytes(self) -> None:
        return None
