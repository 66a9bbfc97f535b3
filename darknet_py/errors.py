"""The errors that users can act on. Anything else that escapes is a bug."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike

# A path that was made from an address has lost one of its slashes.
_ADDRESS = re.compile(r"(?<![\w+.-])[a-z][a-z0-9+.-]+:[/\\]\S*(\.\.\.|[^\s:.,)'\"])", re.IGNORECASE)
_PLAIN_START = re.compile(r"(?:[^/?#]*@)?([\w.-]+(?::\d{1,5})?|\[[\da-fA-F:]+\](?::\d{1,5})?)([/?#][^@]*)?")


class DarknetError(Exception):
    """A problem with the user's files, arguments or machine. The message gives the cause and the fix."""


class ArgumentError(DarknetError):
    """The arguments of a command or a function do not go together."""


class FileError(DarknetError):
    """A problem in one file, and at one line of it where that is known."""

    def __init__(self, path: str | PathLike[str], problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path, self.problem, self.line = path, problem, line

    def __str__(self) -> str:
        line = "" if self.line is None else f":{self.line}"
        return f"{without_secrets(str(self.path))}{line}: {without_secrets(self.problem)}"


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
    """Return a space and a sentence that names the nearest known word, or nothing if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def safe_address(address: str) -> str:
    """The scheme and the host, since a path or a query may be a key.

    People type passwords with their @, / and ? unescaped. If that leaves the host in doubt, it is hidden too.
    """
    scheme, _, rest = address.partition(":")
    if found := _PLAIN_START.fullmatch(re.sub(r"^//?", "", rest.replace("\\", "/"))):
        return f"{scheme}://{found[1]}" + "/..." * (found[2] not in (None, "/"))
    return f"{scheme}://..."


def without_secrets(text: str) -> str:
    """The text, with each address in it cut down to what is safe to show."""
    return _ADDRESS.sub(lambda found: safe_address(found[0]), text)
