"""The errors that users can act on. Anything else that escapes is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike


class DarknetError(Exception):
    """A problem with the user's files, arguments or machine. The message gives the cause and the fix."""


class FileError(DarknetError):
    """A problem in one file, and at one line of it where that is known."""

    def __init__(self, path: str | PathLike[str], problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path, self.problem, self.line = path, problem, line

    def __str__(self) -> str:
        return f"{self.path}{'' if self.line is None else f':{self.line}'}: {self.problem}"


class DeviceError(DarknetError):
    """The chosen device is missing, unusable or too small."""


class OutOfMemory(DeviceError):
    """Some work needs more memory than is free."""

    def __init__(self, needed_bytes: int, free_bytes: int, fix: str = "Use a smaller input size.") -> None:
        super().__init__(needed_bytes, free_bytes, fix)
        self.needed_bytes, self.free_bytes, self.fix = needed_bytes, free_bytes, fix

    def __str__(self) -> str:
        needed, free = self.needed_bytes / 2**30, self.free_bytes / 2**30
        return f"Not enough memory: this needs {needed:.2f} GiB, and {free:.2f} GiB is free. {self.fix}"


def raise_all(problems: Iterable[DarknetError]) -> None:
    """Raise the problems as one error, a line each, so that one run shows everything to fix."""
    found = list(problems)
    if len(found) == 1:
        raise found[0]
    if found:
        raise DarknetError("\n".join([f"{len(found)} problems:", *map(str, found)]))


def first_line(error: Exception) -> str:
    """The start of a library's message, to quote within a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest known word; empty if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
