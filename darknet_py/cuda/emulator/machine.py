"""Runs a kernel over a grid. Threads at the same place move together, and barriers go last."""

from collections.abc import Sequence
from math import prod

import numpy as np

from darknet_py.cuda.emulator import flow
from darknet_py.cuda.emulator.arithmetic import Value
from darknet_py.cuda.emulator.decoder import Decoder, Registers, Threads
from darknet_py.cuda.emulator.memory import EVERYONE, GlobalMemory
from darknet_py.cuda.emulator.ptx import Fault, parse
from darknet_py.cuda.emulator.shared import SharedMemory

_THREADS_AT_ONCE = 8192  # Enough to hide Python's overhead, and few enough to stay in the CPU's cache.


class Machine:
    """One decoded kernel, ready to launch."""

    def __init__(self, ptx: str) -> None:
        self._listing = parse(ptx)
        decoder = Decoder(self._listing)
        self._stretches = flow.build(self._listing, decoder)
        # The compiler copies registers that it has not set, where it knows that the value is never used.
        self._unset = {
            name: np.array(-1).astype(decoder.declared(name))[()] for name in self._stretches[0].needs
        }

    def launch(
        self,
        grid: tuple[int, int, int],
        block: int,
        arguments: Sequence[int | float],
        memory: GlobalMemory,
        first_block: int = 0,
    ) -> None:
        """Run the kernel.

        ``arguments`` has a number for each parameter, and pointers are addresses in ``memory``.
        """
        thread = np.arange(block, dtype=np.int32)[None]
        common: Registers = self._unset | {"%tid.x": thread, "%ntid.x": np.int32(block)}
        for (name, dtype), value in zip(self._listing.parameters.items(), arguments, strict=True):
            common[name] = np.array(value).astype(dtype)[()]
        common |= {f"%tid.{axis}": np.int32(0) for axis in "yz"} | {f"%ntid.{a}": np.int32(1) for a in "yz"}
        common |= {f"%nctaid.{axis}": np.int32(extent) for axis, extent in zip("xyz", grid, strict=True)}

        together = max(1, _THREADS_AT_ONCE // block)
        for first in range(first_block, prod(grid), together):
            blocks = np.arange(first, min(first + together, prod(grid)))[:, None]
            registers = dict(common)
            for axis, place in zip("xyz", np.unravel_index(blocks, grid, order="F"), strict=True):
                same = (place == place[0, 0]).all()
                registers[f"%ctaid.{axis}"] = np.int32(place[0, 0]) if same else place.astype(np.int32)
            shared = SharedMemory(len(blocks), self._listing.shared_bytes, thread)
            with np.errstate(all="ignore"):
                self._run(Threads(registers, blocks * block + thread, memory, shared))
        memory.finish()

    def _run(self, threads: Threads) -> None:
        stretches, registers = self._stretches, threads.registers
        waiting: dict[int, Value] = {0: EVERYONE}
        while waiting:
            place = min(waiting, key=lambda at: (stretches[at].barrier, at))
            stretch, active = stretches[place], waiting.pop(place)
            threads.active = active
            if stretch.barrier:
                _pass_barrier(threads)

            # Idle threads get back the values that they still need.
            kept = {name: registers[name] for at in waiting for name in stretch.writes & stretches[at].needs}
            try:
                for step, instruction in stretch.steps:  # noqa: B007
                    step(threads)
            except Fault as fault:
                raise Fault(f"{fault}: {instruction}") from None
            for name, before in kept.items():
                registers[name] = np.where(active, registers[name], before)

            for following, going in _exits(stretch, registers, active):
                if following in waiting:
                    going = going | waiting[following]
                    going = EVERYONE if going.all() else going
                if following != flow.EXIT:
                    waiting[following] = going
        threads.shared.synchronize(EVERYONE)


def _exits(stretch: flow.Stretch, registers: Registers, active: Value) -> list[tuple[int, Value]]:
    if stretch.condition is None:
        return [(stretch.otherwise, active)]
    condition = registers[stretch.condition]
    if condition.ndim == 0:
        return [(stretch.taken if condition else stretch.otherwise, active)]
    taking = condition & active
    if not np.count_nonzero(taking):
        return [(stretch.otherwise, active)]
    staying = taking ^ active
    if not np.count_nonzero(staying):
        return [(stretch.taken, active)]
    return [(stretch.taken, taking), (stretch.otherwise, staying)]


def _pass_barrier(threads: Threads) -> None:
    arrived = threads.active
    if arrived is not EVERYONE:
        arrived = threads.active.any(axis=1, keepdims=True)
        if (arrived != threads.active).any():
            raise Fault("only part of a block reaches a barrier")
    threads.shared.synchronize(arrived)
