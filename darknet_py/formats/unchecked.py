"""The ledger of the label files that hold a model's boxes which nobody has checked.

It is a hidden file in the labels' folder, with a line of JSON for each file that a model wrote: its name,
its digest, and the first line that is the model's. A file that has changed since then counts as checked,
and so does one whose last record has a first line of 0.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from darknet_py.formats.text import read_bytes
from darknet_py.system.atomic import writing

LEDGER = ".darknet-py-unchecked"


def mark_unchecked(path: Path, content: bytes, first_line: int = 1) -> dict[str, int]:
    """Record a label file before it is written, so that a kill leaves none of a model's boxes unmarked.

    A ``first_line`` of 0 marks it as checked. The result is the new entry, as ``read_ledger`` gives it.
    """
    record = json.dumps({"file": path.name, "digest": _digest(content), "first_line": first_line})
    with writing(ledger := path.with_name(LEDGER)), ledger.open("ab") as file:
        file.write(f"\n{record}".encode())  # The line end comes first, in case the last record was cut short.
    return {_digest(content): first_line}


def first_unchecked_lines(label_files: Iterable[Path]) -> dict[Path, int]:
    """Map each unchecked file to the first line that a model wrote. The lines above it are a person's."""
    ledgers: dict[Path, dict[str, dict[str, int]]] = {}
    found = {}
    for path in label_files:
        if (folder := path.parent) not in ledgers:
            ledgers[folder] = read_ledger(folder)
        if (versions := ledgers[folder].get(path.name)) and (
            line := first_line_in(versions, read_bytes(path))
        ):
            found[path] = line
    return found


def read_ledger(folder: Path) -> dict[str, dict[str, int]]:
    """Return the first unchecked line of each file, by its name and then by its digest."""
    files: dict[str, dict[str, int]] = {}
    for line in read_bytes(folder / LEDGER).splitlines() if (folder / LEDGER).is_file() else ():
        with suppress(ValueError, KeyError, TypeError):  # A record that was cut short describes no file.
            record = json.loads(line)
            files.setdefault(record["file"], {})[record["digest"]] = int(record["first_line"])
    return files


def first_line_in(versions: dict[str, int], content: bytes) -> int | None:
    return versions.get(_digest(content))


def _digest(content: bytes) -> str:
    """Line ends do not count, since a checkout may change them."""
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()[:16]
