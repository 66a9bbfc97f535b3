"""Gives buffers memory on a driver's device, and turns ops into launches on it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import numpy as np

from darknet_py.cuda.driver import Call, Driver, Memory, Pointer
from darknet_py.cuda.kernel import Kernel, Launch, Operand
from darknet_py.cuda.kernels import SCRATCH, launches_of
from darknet_py.cuda.replay import Exchange, Replay, Staging, packed_size
from darknet_py.errors import OutOfMemory
from darknet_py.ops import Op
from darknet_py.ops.backend import Backend, Program
from darknet_py.ops.tensor import Buffer, DType, Tensor, from_stored, stored_type, to_stored
from darknet_py.system.locks import fork_safe_lock

# Raises unless the first kernels give right results. The second are all that have been compiled.
Check = Callable[[Set[Kernel], Set[Kernel]], None]

_MOST_PINNED = 2**29  # Bytes each way. The system cannot page them out, so more go by plain copies.


def _bytes(buffer: Buffer) -> int:
    return max(buffer.size, 1) * buffer.itemsize


def _pointer(memory: Memory, tensor: Tensor, writable: bool) -> Pointer:
    itemsize = tensor.buffer.itemsize
    assert 0 <= tensor.offset <= tensor.buffer.size - tensor.span
    return Pointer(memory, tensor.offset * itemsize, tensor.span * itemsize, writable)


def _values(data: np.ndarray, dtype: DType) -> np.ndarray:
    return from_stored(data.view(stored_type(dtype)), dtype)


def _overlap(a: Tensor, b: Tensor) -> bool:
    return a.buffer is b.buffer and a.offset < b.offset + b.span and b.offset < a.offset + a.span


@dataclass(eq=False)
class CudaProgram(Program):
    """A list of launches, which becomes a CUDA graph on its second run."""

    driver: Driver
    lock: threading.RLock  # Programs share scratch memory, so their launches must not interleave.
    kernels: Sequence[str]
    calls: list[list[Call]]  # For each op.
    writes: list[list[Tensor]]  # Likewise.
    buffers: list[Buffer]
    memory: list[Memory]  # Kept here too, in case the program outlives its back end.
    workspace: int

    def __post_init__(self) -> None:
        self._replay = Replay(self.driver, [call for calls in self.calls for call in calls])

    def run(self) -> None:
        with self.lock:
            self._replay()

    def split(self, results: Sequence[Tensor]) -> tuple[list[Call], list[Call]]:
        """Split the calls after the last op that writes one of ``results``."""
        writers = (
            index
            for index, written in enumerate(self.writes)
            if any(_overlap(tensor, result) for tensor in written for result in results)
        )
        end = max(writers, default=-1) + 1
        before, after = self.calls[:end], self.calls[end:]
        return [call for calls in before for call in calls], [call for calls in after for call in calls]

    def profile(self) -> list[float]:
        seconds = []
        with self.lock:
            self.driver.synchronize()
            for calls in self.calls:
                start = time.perf_counter()
                self.driver.launch(calls)
                self.driver.synchronize()
                seconds.append(time.perf_counter() - start)
        return seconds


class CudaBackend(Backend):
    def __init__(self, driver: Driver, half: DType | None = None, check: Check | None = None) -> None:
        self.driver, self.name, self.half = driver, driver.name, half
        self._check = check
        self._kernels: set[Kernel] = set()  # Those that are compiled and checked.
        self._lock = fork_safe_lock()
        self._memory: WeakKeyDictionary[Buffer, Memory] = WeakKeyDictionary()
        self._scratch: WeakValueDictionary[int, Buffer] = WeakValueDictionary()  # Those in use, by size.
        # Each program's, by their inputs and results. They share the staging area, and keep it alive.
        self._exchanges: WeakKeyDictionary[CudaProgram, dict[tuple, Exchange]] = WeakKeyDictionary()
        self._staging: ref[Staging] | None = None

    def compile(self, ops: Sequence[Op], constant_weights: bool = False) -> Program:
        lowered = [launches_of(op) for op in ops]
        self._admit({launch.kernel for launches in lowered for launch in launches})
        arguments = (each for launches in lowered for launch in launches for each in launch.arguments)
        tensors = [each.tensor for each in arguments if isinstance(each, Operand)]
        with self._lock:
            needed = max((t.offset + t.span for t in tensors if t.buffer in SCRATCH), default=0)
            scratch = self._scratch_of(needed)
            homes = {t.buffer: scratch if t.buffer in SCRATCH else t.buffer for t in tensors}
            self._allocate(homes.values())
            memory = {buffer: self._memory[home] for buffer, home in homes.items()}
            calls = [[self._prepare(launch, memory) for launch in launches] for launches in lowered]
        names = [" + ".join(dict.fromkeys(launch.kernel.name for launch in launches)) for launches in lowered]
        writes, kept = [op.writes() for op in ops], (list(homes.values()), list(memory.values()))
        return CudaProgram(self.driver, self._lock, names, calls, writes, *kept, scratch.size)

    def prepare(self, ops: Sequence[Op]) -> None:
        self._admit({launch.kernel for op in ops for launch in launches_of(op)})

    def exchange(
        self, program: Program, inputs: Mapping[Tensor, np.ndarray], results: Sequence[Tensor]
    ) -> list[np.ndarray]:
        assert isinstance(program, CudaProgram)
        key = tuple(inputs), tuple(results)
        if any(sum(t.span * t.buffer.itemsize for t in tensors) > _MOST_PINNED for tensors in key):
            return super().exchange(program, inputs, results)
        with self._lock:
            if (exchange := self._exchanges.get(program, {}).get(key)) is None:
                self._allocate(tensor.buffer for tensor in (*inputs, *results))
                into, out_of = ([_pointer(self._memory[t.buffer], t, True) for t in each] for each in key)
                before, after = program.split(results)
                staging = self._staging_for(packed_size(into), packed_size(out_of))
                exchange = Exchange(self.driver, staging, into, before, out_of, after)
                self._exchanges.setdefault(program, {})[key] = exchange
            for data, (tensor, values) in zip(exchange.inputs(), inputs.items(), strict=True):
                assert tensor.contiguous
                data.view(tensor.buffer.dtype).reshape(values.shape)[...] = values
            found = zip(results, exchange.run(), strict=True)
            return [tensor.view_of(_values(data.copy(), tensor.buffer.dtype)) for tensor, data in found]

    def synchronize(self) -> None:
        with self._lock:
            self.driver.synchronize()

    def upload(self, buffer: Buffer, start: int, values: np.ndarray) -> None:
        data = to_stored(values, buffer.dtype).reshape(-1)
        assert 0 <= start <= start + data.size <= buffer.size
        with self._lock:
            self._allocate([buffer])
            if data.size:
                self.driver.upload(self._memory[buffer], start * data.itemsize, data.view(np.uint8))

    def download(self, buffer: Buffer, start: int, count: int) -> np.ndarray:
        data = np.empty(count, stored_type(buffer.dtype))
        assert 0 <= start <= start + count <= buffer.size
        with self._lock:
            self._allocate([buffer])
            if count:
                self.driver.download(self._memory[buffer], start * data.itemsize, data.view(np.uint8))
        return from_stored(data, buffer.dtype)

    @contextmanager
    def lent(self, tensor: Tensor) -> Iterator[Pointer]:
        """Lend a tensor's memory to another library, which may queue work on our stream inside the block."""
        with self._lock:
            self._allocate([tensor.buffer])
            yield _pointer(self._memory[tensor.buffer], tensor, True)

    def free_bytes(self) -> int | None:
        with self._lock:
            return self.driver.free_bytes()

    def _staging_for(self, inputs: int, results: int) -> Staging:
        """The staging area, with room for these bytes. Growing it drops the graphs of the old one."""
        if staging := self._staging and self._staging():
            if inputs <= staging.input_bytes and results <= staging.result_bytes:
                return staging
            inputs, results = max(inputs, staging.input_bytes), max(results, staging.result_bytes)
            self._exchanges.clear()
            del staging
        staging = Staging(self.driver, inputs, results)
        self._staging = ref(staging)
        return staging

    def _admit(self, kernels: set[Kernel]) -> None:
        with self._lock:
            if new := kernels - self._kernels:
                self.driver.compile(new)
                if self._check:
                    self._check(new, self._kernels | new)
                self._kernels |= new

    def _scratch_of(self, size: int) -> Buffer:
        """Return a scratch buffer. Its size is a power of two, so that multi-scale programs share a few."""
        size = max([1 << size.bit_length(), *self._scratch])
        return self._scratch.setdefault(size, Buffer("scratch", size))

    def _allocate(self, buffers: Iterable[Buffer]) -> None:
        """Allocate all the buffers or none, so a failure reports the whole need and keeps no memory."""
        homes = {buffer: buffer.within or buffer for buffer in buffers}
        missing = [buffer for buffer in dict.fromkeys(homes.values()) if buffer not in self._memory]
        fresh: dict[Buffer, Memory] = {}
        try:
            for buffer in missing:
                zeroed = buffer not in self._scratch.values()
                fresh[buffer] = self.driver.allocate(_bytes(buffer), zeroed)
        except OutOfMemory:
            fresh.clear()
            raise OutOfMemory(sum(map(_bytes, missing)), self.free_bytes() or 0) from None
        self._memory.update(fresh)
        self._memory.update({buffer: self._memory[home] for buffer, home in homes.items()})
        for buffer in missing:
            if buffer.initial is not None:
                self.upload(buffer, 0, buffer.initial)

    def _prepare(self, launch: Launch, memory: dict[Buffer, Memory]) -> Call:
        arguments = [
            _pointer(memory[each.tensor.buffer], *each) if isinstance(each, Operand) else each
            for each in launch.arguments
        ]
        return self.driver.prepare(launch.kernel, launch.grid, arguments)
