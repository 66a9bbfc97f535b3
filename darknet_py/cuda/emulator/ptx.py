"""Reads the text of a PTX module that holds one kernel."""

import re
from dataclasses import dataclass

import numpy as np

TYPES = {
    "pred": np.dtype(bool),
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"u{8 * size}": np.dtype(f"u{size}") for size in (1, 2, 4, 8)},
    **{f"{kind}{8 * size}": np.dtype(f"i{size}") for kind in "sb" for size in (1, 2, 4, 8)},
}

_NOISE = re.compile(r"//.*|\.loc\s.*|\.pragma.*")
_LABEL = re.compile(r"([$\w]+):(?!:)")
_REGISTER = re.compile(r"\.reg\s+\.(\w+)\s+(%?\w+)")
_SHARED = re.compile(r"\.shared\s+\.align\s+(\d+)\s+\.b8\s+([$\w]+)\[(\d+)\]")
_INSTRUCTION = re.compile(r"[\s{}]*(?:@(!?%?\w+)\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)


class Fault(Exception):
    """A kernel did something that is wrong on a GPU, or that is not modelled here."""


@dataclass(frozen=True)
class Instruction:
    name: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]  # With the braces of vectors removed.
    guard: str | None = None  # A predicate, perhaps after "!".

    def __str__(self) -> str:
        return f"{'.'.join((self.name, *self.modifiers))} {', '.join(self.operands)}"


@dataclass(frozen=True)
class Listing:
    parameters: dict[str, np.dtype]
    registers: dict[str, np.dtype]  # By name, or by the prefix of a numbered family.
    shared: dict[str, int]  # The address of each shared array.
    shared_bytes: int
    statements: list[Instruction | str]  # A string is a label.


def parse(ptx: str) -> Listing:
    text = _NOISE.sub("", ptx)
    head, body = text.split(".entry")[1].split("{", 1)
    shared, shared_bytes = {}, 0
    for alignment, name, size in _SHARED.findall(text):
        shared[name] = shared_bytes + -shared_bytes % int(alignment)
        shared_bytes = shared[name] + int(size)

    statements: list[Instruction | str] = []
    for statement in body.split(";"):
        statements += _LABEL.findall(statement)
        if match := _INSTRUCTION.match(_LABEL.sub("", statement)):
            guard, opcode, operands = match.groups()
            name, *modifiers = opcode.split(".")
            words = re.findall(r"[^\s,{}]+", operands.replace(" ", ""))
            statements.append(Instruction(name, tuple(modifiers), tuple(words), guard))

    parameters = {name: TYPES[kind] for kind, name in re.findall(r"\.param\s+\.(\w+).*\s([$\w]+)", head)}
    registers = {name: TYPES[kind] for kind, name in _REGISTER.findall(body)}
    return Listing(parameters, registers, shared, shared_bytes, statements)
