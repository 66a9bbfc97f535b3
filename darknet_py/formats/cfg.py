"""The grammar of a .cfg file: sections of keys and values, still as text."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError, raise_all
from darknet_py.formats.text import read_lines

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    value: str
    line: int


@dataclass(frozen=True)
class Section:
    path: Path
    line: int
    name: str  # In lower case, as the keys are.
    entries: dict[str, Entry] = field(default_factory=dict)

    def error(self, key: str | None, problem: str) -> FileError:
        """``problem`` continues a sentence that starts with the key and its value, or with the section."""
        if key in self.entries:
            value, line = self.entries[key]
            return FileError(self.path, f"{key}={value} {problem}", line)
        return FileError(self.path, f"[{self.name}] {f'{key} ' if key else ''}{problem}", self.line)


def read_cfg(path: Path) -> list[Section]:
    sections: list[Section] = []
    problems: list[FileError] = []
    for number, line in read_lines(path):
        text = line.partition("#")[0].strip()
        if not text or text.startswith(";"):
            continue
        if header := re.fullmatch(r"\[\s*(\w+)\s*\]", text):
            sections.append(Section(path, number, header[1].lower()))
            continue
        if not sections:
            found = f"a cfg starts with [net], but this starts with {text[:40]!r}"
            raise FileError(path, f"{found}. Is this the right file?", number)
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not key:
            problems.append(FileError(path, f"{text[:40]!r} is neither [section] nor key=value.", number))
        elif not value:
            log.warning("%s:%d: %s has no value, so its default is used.", path, number, key)
        else:
            first = sections[-1].entries.setdefault(key.lower(), Entry(value, number))
            if first.value != value:
                message = "%s:%d: %s is set twice. As in Darknet, line %d wins, with %s."
                log.warning(message, path, number, key, first.line, first.value)
    raise_all(problems[:20])
    if not sections:
        raise FileError(path, "this cfg is empty. It needs a [net] section and some layers.")
    return sections
