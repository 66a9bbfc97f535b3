"""Turns each instruction, once, into a Python function that does it for many threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from darknet_py.cuda.emulator import warps
from darknet_py.cuda.emulator.arithmetic import Value, formula
from darknet_py.cuda.emulator.memory import EVERYONE, GlobalMemory
from darknet_py.cuda.emulator.ptx import TYPES, Fault, Instruction, Listing
from darknet_py.cuda.emulator.shared import SharedMemory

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
    factors: warps.Factors = field(default_factory=warps.Factors)


Step = Callable[[Threads], None]


def _recast(source: np.dtype, to: np.dtype) -> Callable[[Value], Value]:
    """The same bits as another type, cut or extended if the widths differ."""
    if source.itemsize == to.itemsize:
        return lambda value: value.view(to)
    whole = source if source.kind != "f" else np.dtype(f"u{source.itemsize}")
    return lambda value: value.view(whole).astype(f"u{to.itemsize}").view(to)


class Decoder:
    """Turns one kernel's instructions into functions.

    A register always holds its declared type, so that most operands need no conversion.
    """

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.reads: set[str] = set()  # The registers that the latest instruction reads,
        self.writes: set[str] = set()  # and those that it writes.

    def decode(self, instruction: Instruction) -> Step:
        self.reads, self.writes = set(), set()
        special = {
            "ld": self._load,
            "st": self._store,
            "mov": self._move,
            "cp": self._copy,
            "ldmatrix": self._load_matrices,
            "mma": self._multiply_matrices,
        }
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
        """Return the conversion that a result needs to be kept in this register, or None if it needs none."""
        declared = self.declared(register)
        if declared is None:
            raise Fault(f"not modelled: {register}")
        self.writes.add(register)
        return None if declared == dtype else _recast(dtype, declared)

    def _arithmetic(self, instruction: Instruction) -> Step:
        target, *sources = instruction.operands
        function, result, inputs = formula(instruction)
        if len(sources) != len(inputs):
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

    def _move(self, instruction: Instruction) -> Step:
        """Decode ``mov``. With three operands, it joins the low and high halves of a word, or splits them."""
        if len(instruction.operands) != 3 or instruction.modifiers != ("b32",):
            return self._arithmetic(instruction)
        first, second, third = instruction.operands
        word, half = TYPES["u32"], TYPES["u16"]
        if self.declared(first) in (TYPES["b32"], TYPES["f32"]):
            low, high = self._reader(second, half), self._reader(third, half)
            return self._setter(
                [first], word, lambda t: [high(t.registers).astype(word) << 16 | low(t.registers)]
            )
        read = self._reader(third, word)
        return self._setter(
            [first, second], half, lambda t: [(read(t.registers) >> bits).astype(half) for bits in (0, 16)]
        )

    def _setter(self, targets: Sequence[str], dtype: np.dtype, compute: Callable[[Threads], Value]) -> Step:
        recasts = [self._into(target, dtype) for target in targets]

        def step(threads: Threads) -> None:
            for target, recast, value in zip(targets, recasts, compute(threads), strict=True):
                threads.registers[target] = value if recast is None else recast(value)

        return step

    def _address(self, instruction: Instruction, operand: str) -> Reader:
        if not set(instruction.modifiers[:-1]) <= {"global", "shared", "nc", "v2", "v4"}:
            raise Fault("not modelled")
        return self._place(operand, "shared" in instruction.modifiers)

    def _place(self, operand: str, shared: bool) -> Reader:
        base, _, text = operand.strip("[]").partition("+")
        read = self._reader(base, TYPES["s32" if shared else "s64"])
        offset = int(text or 0)
        return (lambda registers: read(registers) + offset) if offset else read

    def _load(self, instruction: Instruction) -> Step:
        *targets, source = instruction.operands
        if "param" in instruction.modifiers:
            return self._arithmetic(Instruction("mov", instruction.modifiers[1:], (*targets, source[1:-1])))
        dtype, shared = TYPES[instruction.modifiers[-1]], "shared" in instruction.modifiers
        address = self._address(instruction, source)

        def load(threads: Threads) -> Value:
            where = address(threads.registers)
            if shared:
                return threads.shared.load(where, dtype, len(targets), threads.active)
            return threads.memory.load(where, dtype, len(targets), threads.number, threads.active)

        return self._setter(targets, dtype, load)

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

    def _copy(self, instruction: Instruction) -> Step:
        form, operands = ".".join(instruction.modifiers), instruction.operands
        if form == "async.commit_group":
            return lambda threads: threads.shared.commit(threads.active)
        if form == "async.wait_group":
            return lambda threads: threads.shared.wait(int(operands[0]), threads.active)
        if form != "async.cg.shared.global" or len(operands) != 4 or operands[2] != "16":
            raise Fault("not modelled")
        target, source = self._place(operands[0], shared=True), self._place(operands[1], shared=False)
        word = TYPES["u32"]
        read_size = self._reader(operands[3], word)

        def copy(threads: Threads) -> None:
            registers = threads.registers
            size, values = read_size(registers), [word.type(0)] * 4
            if np.any(size & ~word.type(16)):
                raise Fault("not modelled: a part of the 16 bytes")
            if np.any(reading := (size != 0) & threads.active):
                found = threads.memory.load(source(registers), word, 4, threads.number, reading)
                values = [value * reading for value in found]
            threads.shared.start_copy(target(registers), values, threads.active)

        return copy

    def _load_matrices(self, instruction: Instruction) -> Step:
        *targets, source = instruction.operands
        if ".".join(instruction.modifiers).replace(".trans", "") != "sync.aligned.m8n8.x4.shared.b16":
            raise Fault("not modelled")
        address, transposed = self._place(source, shared=True), "trans" in instruction.modifiers

        def load(threads: Threads) -> Value:
            warps.check_whole(threads.active)
            rows = threads.shared.load(address(threads.registers), TYPES["u32"], 4, threads.active)
            return warps.deal_matrices(rows, transposed)

        return self._setter(targets, TYPES["u32"], load)

    def _multiply_matrices(self, instruction: Instruction) -> Step:
        dtype, depth = warps.product_form(instruction.modifiers)
        names, split = instruction.operands, 4 + depth // 4
        left, right = (tuple(part) for part in (names[4:split], names[split:-4]))
        for name in (*left, *right):
            self._reader(name, TYPES["b32"])
        sums = [self._reader(name, TYPES["f32"]) for name in names[-4:]]

        def multiply(threads: Threads) -> Value:
            warps.check_whole(threads.active)
            registers, shape = threads.registers, threads.number.shape
            a = threads.factors.matrix(registers, left, dtype, shape, left=True)
            b = threads.factors.matrix(registers, right, dtype, shape, left=False)
            return [
                read(registers) + part for read, part in zip(sums, warps.deal_sums(a @ b, shape), strict=True)
            ]

        return self._setter(names[:4], TYPES["f32"], multiply)
