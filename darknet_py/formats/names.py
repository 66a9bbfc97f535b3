"""A file of class names: one to a line, the first being class 0, unless each has its id beside it."""

import csv
import re
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.text import read_lines

BACKGROUND = "_background_"
# LabelMe, PyTorch's detectors and TensorFlow Lite start their lists with these, which are no classes.
_PLACEHOLDER = re.compile(r"_{1,2}(ignore|background)_{1,2}|\?\?\?", re.IGNORECASE)
# A comment at the top, or the header of a table of ids and names.
_TITLE = re.compile(
    r"#\s+\S.*|(class[_ ]?)?(id|index)[,;:\s].*(name|label|class)|(name|label|class)\w*[,;:\t].*(id|index)",
    re.IGNORECASE,
)
_WITH_IDS = (
    re.compile(r"(?P<id>[0-9]{1,6})(\s*[:,;=]\s*|[.)]\s+|\s+(-\s+)?)(?P<name>\S.*)"),
    re.compile(r"(?P<name>.{,300}\S)\s?[:,;=\t]\s*(?P<id>[0-9]{1,6})"),
)


class NamesFile(NamedTuple):
    """The classes in a file, and what comes before the first of them."""

    names: list[str]
    placeholders: list[str]
    first_id: int  # The id that the file gives to its first class.
    without_gaps: list[str]  # The names, without the ids that the file skips or fills with a placeholder.


def read_names(path: str | Path, count: int = 0) -> list[str]:
    """Return the names by id. Placeholders and gaps keep their ids, unless ``count`` is right without."""
    listed = read_names_file(Path(path))
    fitting = (names for names in (listed.names, listed.without_gaps) if len(names) == count > 0)
    return next(fitting, listed.placeholders + listed.names)


def read_names_file(path: Path) -> NamesFile:
    lines = [text for _, text in read_lines(path)]
    if path.suffix.lower() == ".csv":
        lines = [*filter(None, map(_id_and_name, lines))] or lines
    lines = list(dropwhile(lambda line: _TITLE.fullmatch(line[:300]), lines)) or lines
    if not lines:
        raise FileError(path, "this names file is empty. Write one class name on each line.")
    by_id = next(filter(None, (_by_id(lines, pattern) for pattern in _WITH_IDS)), dict(enumerate(lines)))
    names = [by_id.get(class_id, str(class_id)) for class_id in range(min(by_id), max(by_id) + 1)]
    placeholders = list(takewhile(is_placeholder, names[:-1]))
    without_gaps = [name for _, name in sorted(by_id.items()) if not is_placeholder(name)]
    return NamesFile(names[len(placeholders) :], placeholders, min(by_id) + len(placeholders), without_gaps)


def lines_to_add(path: Path, names: list[str]) -> list[str]:
    """Return lines for the ``names`` that come after the file's own, in the form of its last line."""
    listed, last = read_names_file(path), read_lines(path)[-1].text
    new = list(dropwhile(is_placeholder, names))[len(listed.names) :]
    if last == listed.names[-1] or not (
        row := next(filter(None, (each.fullmatch(last) for each in _WITH_IDS)), None)
    ):
        return new
    numbered = enumerate(new, listed.first_id + len(listed.names))
    if row.start("id") == 0:
        return [f"{class_id}{last[row.end('id') : row.start('name')]}{name}" for class_id, name in numbered]
    return [f"{name}{last[row.end('name') : row.start('id')]}{class_id}" for class_id, name in numbered]


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name))


def _id_and_name(line: str) -> str | None:
    """Return a table's row as ``id: name``, or None for a title, a header or a row of empty cells."""
    separator = next((each for each in "\t;" if each in line), ",")
    cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator))]
    ids = [cell for cell in cells if re.fullmatch(r"[0-9]{1,6}(\.0+)?", cell)]
    names = [cell for cell in cells if cell and cell not in ids]
    return f"{ids[0].partition('.')[0]}: {names[0]}" if ids and names else None


def _by_id(lines: list[str], pattern: re.Pattern[str]) -> dict[int, str]:
    """Return the names by their ids, or nothing if the numbers are part of the names, as in "2 euro"."""
    rows = [row for row in map(pattern.fullmatch, lines) if row]
    by_id = {int(row["id"]): row["name"].rstrip(",").strip("\"'") for row in rows}
    names = set(by_id.values())
    if len(by_id) < len(lines) or not all(re.search(r"[^\W\d]|\?", name) for name in names):
        return {}
    if min(by_id) == 0:  # Such a list may have gaps and repeats, as COCO's has in TensorFlow.
        are_ids = max(by_id) < 2 * len(by_id) and 2 * len(names) > len(by_id)
    else:
        are_ids = max(by_id) == len(names) == len(by_id) > 1
    return by_id if are_ids else {}
