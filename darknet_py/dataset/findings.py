"""Gathers what is wrong with a user's files, so that one run tells them everything."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.text import unreadable

log = logging.getLogger(__name__)

_PLACES_SHOWN = 3
_PROBLEMS_SHOWN = 200
_HEADING = re.compile(r"\A\d+ problems:\n")  # Of an error that is already a list.


@dataclass
class Findings:
    """The problems and warnings found so far."""

    problems: list[DarknetError] = field(default_factory=list)
    # For each kind of warning, its places. A dict, since two lists may name the same file.
    warnings: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    def warn(self, kind: str, place: object) -> None:
        """Note a warning. ``kind`` says, in the plural, what was found and what is done about it."""
        self.warnings[kind][str(place)] = None

    def bad_image(self, error: FileError, skip_bad: bool | None) -> None:
        """Note an image that cannot be used. ``skip_bad`` is None for a command that has no such flag."""
        if skip_bad:
            self.warn("Bad images, left out", error)
        else:
            hint = "" if skip_bad is None else " Or use --skip-bad."
            self.problems.append(FileError(error.path, error.problem + hint, error.line))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Keep an error raised in the block for ``report``, and go on after the block."""
        try:
            yield
        except DarknetError as error:
            self.problems.append(error)
        except OSError as error:  # Even asking whether a file exists fails in a folder that is not ours.
            if error.filename is None:
                raise
            self.problems.append(unreadable(Path(error.filename), error))

    def report(self) -> None:
        """Log one warning of each kind, then raise all the problems together."""
        self.log_warnings()
        if self.problems:
            raise self.error()

    def log_warnings(self) -> None:
        for line in self.warning_lines():
            log.warning("%s", line)
        self.warnings.clear()

    def warning_lines(self) -> Iterator[str]:
        """Give a sentence for each kind, with its count and its first places."""
        for kind, places in self.warnings.items():
            first = [place.rstrip(".") for place in list(places)[:_PLACES_SHOWN]]
            more = f"; and {len(places) - len(first)} more" if len(places) > len(first) else ""
            yield f"{kind} ({len(places)}): {'; '.join(first)}{more}."

    def lines(self) -> list[str]:
        """Return the text of each problem, once."""
        texts = (_HEADING.sub("", str(problem)) for problem in self.problems)
        return list(dict.fromkeys(line for text in texts for line in text.split("\n")))

    def error(self) -> DarknetError:
        """Return all the problems as one error, a line each."""
        if len(set(map(str, self.problems))) == 1:
            return self.problems[0]
        lines = self.lines()
        cut = f", of which these are the first {_PROBLEMS_SHOWN}" if len(lines) > _PROBLEMS_SHOWN else ""
        return DarknetError("\n".join([f"{len(lines)} problems{cut}:", *lines[:_PROBLEMS_SHOWN]]))
