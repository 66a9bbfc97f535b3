"""Turns each instruction, once, into a Python function that does it for many threads."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from darknet_py.cuda.emulator.arithmetic import Value, formula
from darknet_py.cuda.emulator.memory import EVERYONE, GlobalMemory, SharedMemory
from darknet_py.cuda.emulator.ptx import TYPES, Fault, Instruction, Listing

Registers = dict[str, Value]
Reader = Callable[[Registers], Value]
SPECIAL = {f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}


@dataclass
class Threads:
    """The blocks that run together. Idle threads do the arithmetic too, but touch no memory."""

    registers: Registers
    number: Value  # Of each thread in the whole grid.
    memory: GlobalMemory
    shared: SharedMemory
    active: Value = EVERYONE


Step = Callable[[Threads], None]


def _recast(source: np.dtype, to: np.dtype) -> Callable[[Value], Value]:
    """The same bits as another type, cut or extended if the widths differ."""
    if source.itemsize == to.itemsize:
        return lambda value: value.view(to)
    whole = source if source.kind != "f" else np.dtype(f"u{source.itemsize}")
    return lambda value: value.view(whole).astype(f"u{to.itemsize}").view(to)


class Decoder:
    """A register always holds its declared type, so that most operands need no conversion."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.reads: set[str] = set()  # The registers that the latest instruction reads,
        self.writes: set[str] = set()  # and those that it writes.

    def decode(self, instruction: Instruction) -> Step:
        self.reads, self.writes = set(), set()
        special = {"ld": self._load, "st": self._store}
        return special.get(instruction.name, self._arithmetic)(instruction)

    def declared(self, name: str) -> np.dtype | None:
        if name in SPECIAL:
            return TYPES["b32"]
        registers = self._listing.registers
        return self._listing.parameters.get(
            name, registers.get(name, registers.get(name.rstrip("0123456789")))
        )

    def _reader(self, operand: str, dtype: np.dtype) -> Reader:
        declared = self.declared(operand)
        if declared is None:
            constant = self._constant(operand, dtype)
            return lambda registers: constant
        self.reads.add(operand)
        if declared == dtype:
            return itemgetter(operand)
        recast = _recast(declared, dtype)
        return lambda registers: recast(registers[operand])

    def _constant(self, text: str, dtype: np.dtype) -> Value:
        if text in self._listing.shared:
            return dtype.type(self._listing.shared[text])
        try:
            bits = int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0)
        except ValueError:
            raise Fault(f"not modelled: {text}") from None
        if dtype.kind == "b":
            return np.bool_(bits)
        return np.uint64(bits % 2**64).astype(f"u{dtype.itemsize}").view(dtype)

    def _into(self, register: str, dtype: np.dtype) -> Callable[[Value], Value] | None:
        """What a result must go through to be kept in this register."""
        declared = self.declared(register)
        if declared is None:
            raise Fault(f"not modelled: {register}")
        self.writes.add(register)
        return None if declared == dtype else _recast(dtype, declared)

    def _arithmetic(self, instruction: Instruction) -> Step:
        target, *sources = instruction.operands
        function, result, inputs = formula(instruction)
        if len(sources) != len(inputs) or (instruction.name == "mov" and len(sources) > 1):
            raise Fault("not modelled")
        readers = [self._reader(*pair) for pair in zip(sources, inputs, strict=True)]
        recast = self._into(target, result)
        compute = function if recast is None else lambda *values: recast(function(*values))
        a, b, c = (readers * 3)[:3]

        # Written out for the common counts of operands, since this is where the emulator spends its time.
        def binary(threads: Threads) -> None:
            registers = threads.registers
            registers[target] = compute(a(registers), b(registers))

        def ternary(threads: Threads) -> None:
            registers = threads.registers
            registers[target] = compute(a(registers), b(registers), c(registers))

        def general(threads: Threads) -> None:
            threads.registers[target] = compute(*[read(threads.registers) for read in readers])

        return {2: binary, 3: ternary}.get(len(readers), general)

    def _address(self, instruction: Instruction, operand: str) -> Reader:
        if not set(instruction.modifiers[:-1]) <= {"global", "shared", "nc", "v2", "v4"}:
            raise Fault("not modelled")
        base, _, text = operand.strip("[]").partition("+")
        read = self._reader(base, TYPES["s32" if "shared" in instruction.modifiers else "s64"])
        offset = int(text or 0)
        return (lambda registers: read(registers) + offset) if offset else read

    def _load(self, instruction: Instruction) -> Step:
        *targets, source = instruction.operands
        if "param" in instruction.modifiers:
            return self._arithmetic(Instruction("mov", instruction.modifiers[1:], (*targets, source[1:-1])))
        dtype, shared = TYPES[instruction.modifiers[-1]], "shared" in instruction.modifiers
        address = self._address(instruction, source)
        recasts = [self._into(target, dtype) for target in targets]

        def load(threads: Threads) -> None:
            where = address(threads.registers)
            if shared:
                values = threads.shared.load(where, dtype, len(targets), threads.active)
            else:
                values = threads.memory.load(where, dtype, len(targets), threads.number, threads.active)
            for target, recast, value in zip(targets, recasts, values, strict=True):
                threads.registers[target] = value if recast is None else recast(value)

        return load

    def _store(self, instruction: Instruction) -> Step:
        target, *sources = instruction.operands
        address, shared = self._address(instruction, target), "shared" in instruction.modifiers
        readers = [self._reader(source, TYPES[instruction.modifiers[-1]]) for source in sources]

        def store(threads: Threads) -> None:
            where, values = address(threads.registers), [read(threads.registers) for read in readers]
            if shared:
                threads.shared.store(where, values, threads.active)
            else:
                threads.memory.store(where, values, threads.number, threads.active)

        return store
