"""The grammar of a .cfg file: sections of keys and values, still as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError, raise_all
from darknet_py.formats.text import read_lines

# Darknet stops reading a number at any other sign, so people also put notes behind ; and //.
_COMMENT = re.compile(r"#|^;|(^|\s)(;|//)(?!\s*[-\d.])")
_SHOWN = 40  # Characters of a value or a line that a message repeats.


class Assignment(NamedTuple):
    value: str
    line: int


@dataclass(frozen=True)
class Section:
    path: Path
    line: int
    name: str  # In lower case, as the keys are.
    entries: dict[str, Assignment] = field(default_factory=dict)

    def error(self, key: str | None, problem: str) -> FileError:
        """Make an error whose ``problem`` follows the key and its value, or else the section's name."""
        if key in self.entries:
            value, line = self.entries[key]
            shown = value if len(value) <= _SHOWN else f"{value[:_SHOWN]}..."
            return FileError(self.path, f"{key}={shown} {problem}", line)
        return FileError(self.path, f"[{self.name}] {f'{key} ' if key else ''}{problem}", self.line)


@dataclass
class Problems:
    """Gathers a cfg's errors, so that all are shown at once."""

    always: list[FileError] = field(default_factory=list)
    in_training: list[FileError] = field(default_factory=list)
    warnings: list[FileError] = field(default_factory=list)


def merge_repeats(problems: Iterable[FileError]) -> list[FileError]:
    """Merge the messages of a problem that several layers have into one."""
    groups: dict[str, list[FileError]] = {}
    for problem in problems:
        groups.setdefault(problem.problem, []).append(problem)
    merged = []
    for first, *others in groups.values():
        lines = ", ".join(str(other.line) for other in others[:5]) + (", ..." if others[5:] else "")
        also = f" ({len(others) + 1} times; also at line {lines})" if others else ""
        merged.append(FileError(first.path, first.problem + also, first.line))
    return merged


def read_cfg(path: Path, warnings: list[FileError] | None = None) -> list[Section]:
    """Read a cfg's sections, and add whatever deserves a warning to ``warnings``."""
    warnings = [] if warnings is None else warnings
    sections: list[Section] = []
    problems: list[FileError] = []
    for number, line in read_lines(path):
        if not (text := _COMMENT.split(line, maxsplit=1)[0].strip()):
            continue
        if header := re.fullmatch(r"\[\s*(\w+)\s*\]", text):
            sections.append(Section(path, number, header[1].lower()))
            continue
        if not sections:
            found = f"a cfg starts with [net], but this starts with {text[:_SHOWN]!r}"
            raise FileError(path, f"{found}. Is this the right file?", number)
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not key:
            problem = f"{text[:_SHOWN]!r} is neither [section] nor key=value."
            if text.isalpha():  # Such as "Training", which lost its # along with the lines below it.
                warnings.append(FileError(path, f"{problem} As in Darknet, it is skipped.", number))
            else:
                problems.append(FileError(path, f"{problem} Correct it, or start it with #.", number))
        elif not value:
            warnings.append(FileError(path, f"{key} has no value, so its default is used.", number))
        else:
            first = sections[-1].entries.setdefault(key.lower(), Assignment(value, number))
            if first.value != value:
                winner = f"As in Darknet, line {first.line} wins, with {first.value}."
                warnings.append(FileError(path, f"{key} is set twice. {winner}", number))
    raise_all(problems[:20])
    if not sections:
        raise FileError(path, "this cfg is empty. It needs a [net] section and some layers.")
    return sections
