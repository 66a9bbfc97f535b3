"""Cuts a kernel into stretches of instructions with no branch, and finds the registers that each needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from darknet_py.cuda.emulator.decoder import Decoder, Step
from darknet_py.cuda.emulator.ptx import Fault, Instruction, Listing

EXIT = -1


@dataclass
class Stretch:
    """A basic block: instructions with no branch among them.

    Threads whose ``condition`` is true go on to ``taken``, and the rest to ``otherwise``.
    """

    otherwise: int
    taken: int = EXIT
    condition: str | None = None
    barrier: bool = False  # It starts with one.
    steps: list[tuple[Step, Instruction]] = field(default_factory=list)
    writes: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)  # Registers whose values on entry may yet be read.


def build(listing: Listing, decoder: Decoder) -> list[Stretch]:
    stretches = [Stretch(otherwise=1)]
    labels: dict[str | None, int] = {None: EXIT}
    jumps: list[tuple[Stretch, str, str | None]] = []  # Which of its exits leads to which label.

    def begin() -> None:
        stretches.append(Stretch(otherwise=len(stretches) + 1))

    for statement in _without_guards(listing.statements):
        current = stretches[-1]
        if isinstance(statement, str):
            if current.steps or current.barrier:
                begin()
            labels[statement] = len(stretches) - 1
        elif statement.name in ("bra", "ret"):
            way = "otherwise"
            if statement.guard:
                current.condition, current.taken = statement.guard.lstrip("!"), current.otherwise
                current.needs |= {current.condition} - current.writes
                way = "otherwise" if statement.guard.startswith("!") else "taken"
            jumps.append((current, way, statement.operands[0] if statement.operands else None))
            begin()
        elif str(statement) == "bar.sync 0":
            begin()
            stretches[-1].barrier = True
        else:
            _append(current, statement, decoder)

    stretches[-1].otherwise = EXIT
    for stretch, way, label in jumps:
        setattr(stretch, way, labels[label])
    _spread_needs(stretches)
    return stretches


def _without_guards(statements: list[Instruction | str]) -> Iterator[Instruction | str]:
    """Replace the guard on each instruction other than a jump with a jump over that instruction."""
    for place, statement in enumerate(statements):
        if isinstance(statement, str) or not statement.guard or statement.name in ("bra", "ret"):
            yield statement
            continue
        opposite = statement.guard[1:] if statement.guard.startswith("!") else f"!{statement.guard}"
        past = f"past {place}"
        yield from (Instruction("bra", (), (past,), opposite), replace(statement, guard=None), past)


def _append(stretch: Stretch, instruction: Instruction, decoder: Decoder) -> None:
    try:
        stretch.steps.append((decoder.decode(instruction), instruction))
    except Fault as fault:
        raise Fault(f"{fault}: {instruction}") from None
    stretch.needs |= decoder.reads - stretch.writes
    stretch.writes |= decoder.writes


def _spread_needs(stretches: list[Stretch]) -> None:
    changed = True
    while changed:
        changed = False
        for stretch in reversed(stretches):
            before = len(stretch.needs)
            for following in {stretch.taken, stretch.otherwise} - {EXIT}:
                stretch.needs |= stretches[following].needs - stretch.writes
            changed |= len(stretch.needs) > before
