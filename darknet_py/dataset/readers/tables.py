"""Reads a CSV file as programs write it, and as spreadsheets save it again."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE, LARGEST_TEXT_FILE
from darknet_py.formats.text import read_text

_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE = 30

# Given a row's cells, this returns the columns' names if the table starts at that row.
Recogniser = Callable[[list[str]], list[str] | None]
Row = tuple[int, dict[str, str]]  # Its line, and its cells by their columns.


class Start(NamedTuple):
    """Where a table starts, below any title."""

    line: int
    separator: str
    columns: list[str]


def plain(cells: list[str]) -> list[str]:
    """Spell a header's names in one way: ``X_Min`` and ``x min (px)`` are both ``xmin``."""
    names = (re.sub(r"\((px|pixels)\)|[^a-z0-9]", "", cell.lower()) for cell in cells)
    return [name or f"unnamed{index}" for index, name in enumerate(names)]


def is_title(line: str) -> bool:
    """Whether a line has too few numbers to be the row of a box."""
    return len(re.findall(r"(?:^|[\s,;|])\"?-?\d", line)) < 3 or not re.search(r"\d\"?\s?[,;\t|]", line)


def table_start(text: str, recognise: Recogniser) -> Start | None:
    """Find the header or, in a table that has none, the first row, even if that one is damaged."""
    first_of_numbers = 0
    for index, line in enumerate(text.split("\n", _MOST_LINES_ABOVE)[:_MOST_LINES_ABOVE], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if columns := recognise([cell.strip() for cell in cells]):
                is_header = plain(cells[:2]) == columns[:2]
                return Start(index if is_header else first_of_numbers or index, separator, columns)
        if not first_of_numbers and not is_title(line):
            first_of_numbers = index
    return None


def read_table(path: Path, recognise: Recogniser) -> tuple[list[str], list[Row]]:
    """Return the columns, and the rows that are neither blank nor a header."""
    text = read_text(path, LARGEST_LIST_FILE)
    if not (start := table_start(text, recognise)):
        raise FileError(path, "this table has no header that names its columns. Export it again.")
    rows = []
    for line, cells in _rows(path, text, start):
        if not any(cells) or plain(cells[:2]) == start.columns[:2] or _is_comment(cells):
            continue
        if any(cells[len(start.columns) :]):
            problem = f"this row has {len(cells)} cells, but the table has {len(start.columns)} columns."
            raise FileError(path, f"{problem} Put quotes around a cell that holds {start.separator!r}.", line)
        rows.append((line, dict.fromkeys(start.columns, "") | dict(zip(start.columns, cells, strict=False))))
    return start.columns, rows


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[2:])


def _rows(path: Path, text: str, start: Start) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_TEXT_FILE))  # One cell may hold many polygons.
    lines = io.StringIO(text.split("\n", start.line - 1)[-1])
    reader, line = csv.reader(lines, delimiter=start.separator, skipinitialspace=True), start.line
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start.line + reader.line_num
    except csv.Error as error:
        raise FileError(path, f"this CSV is malformed: {error}. Is a quote left open?", line) from None
