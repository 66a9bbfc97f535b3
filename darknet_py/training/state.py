"""A run's state: the weights, and all else that makes a resumed run equal to one that never stopped."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

import numpy as np

from darknet_py.formats.state import StateFile, damaged, read_state, write_state
from darknet_py.ops.half import Scaling
from darknet_py.ops.tensor import Tensor
from darknet_py.plan.half import SCALE_RULE
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.training.history import Record

_WEIGHTS, _GRADIENTS, _LOSS_SCALE = "weights", "gradients", "loss_scale"
# Not every state of format 1 has these.
_OPTIONAL: dict[str, Any] = {"scores_since_rise": 0, "cfg": "", "best_fitness": None, "timing": None}


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The JSON of format 1. Random streams need no place: they follow from the seed and the iteration."""

    cfg: str  # Its file's name.
    seen: int
    batch: int
    flags: dict[str, Any]
    averaging: bool
    buffers: list[str]  # The optimiser's. An array of theirs that is all zeros is not stored.
    best_map: float | None
    best_fitness: float | None
    scored_at: int  # The iteration of the latest score, or the one that the run started from.
    scores_since_rise: int
    timing: dict[str, float] | None  # Of a run with a time limit. ``deadline.py`` explains it.
    written: dict[str, int]  # The weights files of this iteration, by suffix, and their checksums.
    last: list[int]  # Checksums that this run's _last.weights has, or has if a kill cut this save short.
    layers: list[str]  # These four are explained in ``changes.py``.
    options: list[dict[str, str]]
    train: str
    valid: str

    @property
    def iteration(self) -> int:
        return self.seen // self.batch


@dataclass(frozen=True)
class State:
    """A state file that has been read and checked."""

    file: StateFile
    facts: Metadata

    @classmethod
    def read(cls, path: Path) -> State:
        file = read_state(path)
        found = _OPTIONAL | file.facts if isinstance(file.facts, dict) else {}
        for name, kind in get_type_hints(Metadata).items():
            if name not in found or not _is(found[name], kind):
                raise damaged(path, f"its {name} is missing or of the wrong kind")
        facts = Metadata(**{field.name: found[field.name] for field in fields(Metadata)})
        if not (facts.batch and facts.scored_at <= facts.iteration and 0 <= (facts.best_map or 0) <= 1):
            raise damaged(path, "its counts do not agree")
        timing = facts.timing or {}
        if not all(0 <= each < 2**31 for each in timing.values()) or timing.get("share", 0) > 1:
            raise damaged(path, "its timing is impossible")
        return cls(file, facts)

    def records(self) -> list[Record]:
        values = self.file.read("history")
        if len(values) % len(Record._fields):
            raise damaged(self.file.path, "its history is cut short")
        rows = values.reshape(-1, len(Record._fields))
        if not (np.abs(rows[:, :-1]) < 1e100).all() or (np.abs(rows[:, -1]) > 1).any():
            raise damaged(self.file.path, "its history holds impossible values")
        return [
            Record(int(iteration), loss, average, rate, None if math.isnan(score) else score)
            for iteration, loss, average, rate, score in rows.tolist()
        ]

    def restore(self, solver: Solver) -> None:
        """Restore the state into a new solver. What the cfg has since turned on starts from zeros."""
        model, buffers = solver.model, {_WEIGHTS, *self.facts.buffers}
        if ("squares" in buffers) != ("squares" in solver.buffers):
            buffers.discard("velocity")  # Adam's is on another scale than SGD's.
        with model.lock:
            model.ensure_values()
            if model.loss_scale and _LOSS_SCALE in self.file.places:
                model.backend.write(model.loss_scale, self._scaling())
            scale = _scale_of(model)
            for buffer, name, tensor in _tensors(solver):
                if buffer == _WEIGHTS or (buffer in buffers and name in self.file.places):
                    values = self.file.read(name, tensor.shape.size)
                    model.backend.write(tensor, values * scale if buffer == _GRADIENTS else values)
            model.seen = self.facts.seen
            model.weights_changed()
        solver.averaging = self.facts.averaging and "average" in solver.buffers

    def _scaling(self) -> np.ndarray:
        scale, clean_steps = values = self.file.read(_LOSS_SCALE, len(Scaling))
        if not (SCALE_RULE.lowest <= scale <= SCALE_RULE.highest and 0 <= clean_steps < math.inf):
            raise damaged(self.file.path, "its loss scale is impossible")
        return values


def save_state(file: BinaryIO, facts: Metadata, solver: Solver, history: np.ndarray) -> None:
    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        yield "history", history
        model, scale = solver.model, _scale_of(solver.model)
        if model.loss_scale:
            yield _LOSS_SCALE, model.backend.read(model.loss_scale).ravel()
        for buffer, name, tensor in _tensors(solver):
            values = np.ascontiguousarray(model.backend.read(tensor), np.float32)
            if buffer == _WEIGHTS or values.view(np.uint32).any():
                yield name, values / scale if buffer == _GRADIENTS else values

    with solver.model.lock:
        solver.model.ensure_values()
        write_state(file, vars(facts), arrays())


def _scale_of(model: Model) -> float:
    """Return the loss scale. Waiting gradients are stored without it, so that any precision can resume."""
    return float(model.backend.read(model.loss_scale).flat[Scaling.SCALE]) if model.loss_scale else 1.0


def _tensors(solver: Solver) -> Iterator[tuple[str, str, Tensor]]:
    """Yield each parameter's tensors, so that the file does not depend on how the buffers are padded."""
    for node in solver.nodes:
        for parameter in node.parameters:
            tensor, name = solver.model.parameters.of(node)[parameter.name], f"{node.index}/{parameter.name}"
            yield _WEIGHTS, f"{_WEIGHTS}/{name}", tensor
            for buffer, whole in () if parameter.rolling else solver.buffers.items():
                yield buffer, f"{buffer}/{name}", replace(tensor, buffer=whole.buffer)


def _is(value: Any, kind: Any) -> bool:
    """Whether a value from JSON has this type. Every integer here is a count."""
    container, parts = get_origin(kind), get_args(kind)
    if container is UnionType:
        return any(_is(value, part) for part in parts)
    if container:
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, container) and all(_is(item, parts[-1]) for item in items)
    return kind is Any or (type(value) is kind and (kind is not int or 0 <= value < 2**63))
