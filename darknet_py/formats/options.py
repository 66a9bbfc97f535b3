"""Turns a cfg section into a dataclass, guided by the annotations of its fields."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from types import UnionType
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform, get_args, get_origin

from darknet_py.errors import suggestion
from darknet_py.formats.cfg import Problems, Section

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?f?", re.IGNORECASE | re.ASCII)
_MISSING_COMMA = re.compile(r"(?<=\d)\s+(?=[-\d.])")
_LARGEST = {int: 2**31 - 1, float: 3.4e38}
_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "maximum": (operator.le, "at most"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
}
# Keys that would change Darknet's result and that we lack: (key, its harmless value, the reason).
Refusals = tuple[tuple[str, int | None, str], ...]


class OptionError(Exception):
    """A wrong value in a cfg section.

    Raised by code that knows the options but not the file. See ``Section.error`` for the wording.
    """

    def __init__(self, key: str | None, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem


def option(default: Any = MISSING, **rules: Any) -> Any:
    """Declare a key with the bounds of ``_BOUNDS`` or ``choices``. Without a default, it must be given."""
    return field(default=default, metadata=rules, kw_only=True)


def trained(default: Any, **rules: Any) -> Any:
    """Declare a key that only training reads, so that a fault in it never stops detection."""
    return option(default, training=True, **rules)


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class Options:
    """The keys of one section. A subclass is a frozen dataclass, whose field ``from_`` reads ``from``."""

    ignored: ClassVar[frozenset[str]] = frozenset()  # Keys that have no effect in Darknet either.
    unread: ClassVar[frozenset[str]] = frozenset()  # Inherited fields that are not keys of this section.
    refused: ClassVar[Refusals] = ()
    refused_in_training: ClassVar[Refusals] = ()

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True)

    def check_training(self) -> None:
        """Raise ``OptionError`` if the options that only training reads do not fit together."""


Kind = TypeVar("Kind", bound=Options)


def read_options(kind: type[Kind], section: Section, problems: Problems) -> Kind | None:
    """The section's options, or None if a problem that stops every use of the cfg was found."""
    known = {each.name.rstrip("_"): each for each in fields(kind) if each.name not in kind.unread}
    before = len(problems.always)
    _check_other_keys(kind, section, known, problems)
    values = {}
    for key, each in known.items():
        found = problems.in_training if each.metadata.get("training") else problems.always
        if key in section.entries:
            text = section.entries[key].value
            if get_origin(each.type) is tuple and (gap := _MISSING_COMMA.search(text)):
                where = f"lacks a comma before {text[gap.end() :][:12]!r}"
                effect = "It is read as if it had one; Darknet would join the digits."
                problems.warnings.append(section.error(key, f"{where}. {effect}"))
                text = _MISSING_COMMA.sub(",", text)
            try:
                values[each.name] = _convert(text, each.type, each.metadata)
            except ValueError as error:
                found.append(section.error(key, str(error)))
        elif each.default is MISSING:
            found.append(section.error(None, f"needs a line {key}=..."))
    if len(problems.always) > before:
        return None
    options = kind(**values)
    try:
        options.check_training()
    except OptionError as error:
        problems.in_training.append(section.error(error.key, error.problem))
    return options


def _check_other_keys(
    kind: type[Options], section: Section, known: dict[str, Field], found: Problems
) -> None:
    for refused, problems in (kind.refused, found.always), (kind.refused_in_training, found.in_training):
        for key, harmless, reason in refused:
            entry = section.entries.get(key)
            if entry and not (_NUMBER.fullmatch(entry.value) and _number(entry.value) == harmless):
                problems.append(section.error(key, f"is not supported: {reason}. Remove the line."))
    keys = {*known, *kind.ignored, *(key for key, _, _ in kind.refused + kind.refused_in_training)}
    for key in section.entries:
        if key not in keys:
            problem = f"is not a key of [{section.name}], so it has no effect.{suggestion(key, known)}"
            found.warnings.append(section.error(key, problem))


def _convert(text: str, kind: Any, rules: Mapping[str, Any]) -> Any:
    if isinstance(kind, UnionType):
        return _convert(text, get_args(kind)[0], rules)
    if get_origin(kind) is tuple:
        return tuple(
            _convert(item.strip(), get_args(kind)[0], rules) for item in text.rstrip(", ").split(",")
        )
    if choices := (get_args(kind) if get_origin(kind) is Literal else rules.get("choices")):
        if why := rules.get("refused", {}).get(text.lower()):
            raise ValueError(f"is not supported: {why}.")
        if text.lower() not in choices:
            fix = suggestion(text.lower(), choices) or f" Use: {', '.join(choices)}."
            raise ValueError(f"is unknown.{fix}")
        return text.lower()
    if kind is str:
        return text
    if not _NUMBER.fullmatch(text):
        hint = " Write decimals with a point." if re.fullmatch(r"-?\d*,\d+", text) else ""
        raise ValueError(f"cannot be read: {text[:40]!r} is not a number.{hint}")
    number = _number(text)
    if abs(number) > (largest := _LARGEST[float if kind is float else int]):
        raise ValueError(f"is too large: the limit is {largest}.")
    if kind is not float and not re.fullmatch(r"[+-]?\d+(\.0*)?", text):
        raise ValueError(f"must be a whole number in plain digits, such as {math.trunc(number)}.")
    for rule, (holds, words) in _BOUNDS.items():
        if rule in rules and not holds(number, rules[rule]):
            raise ValueError(f"is out of range: it must be {words} {rules[rule]}.")
    return kind(number)


def _number(text: str) -> float:
    return float(text.rstrip("fF"))
