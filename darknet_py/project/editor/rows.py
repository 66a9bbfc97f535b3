"""The rows of one label file, which can be changed while the others keep their bytes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from darknet_py.formats.labels import LabelReader, Labels, Oddity
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.text import lines_of
from darknet_py.project.labelling.editing import TextFile

_LINE = re.compile(r"[^\r\n]*(?:\r{1,2}\n|\r|\n)|[^\r\n]+")
_FIRST_NUMBER = re.compile(r"\d+(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE)


class EditedBox(NamedTuple):
    """A box as the page has it."""

    class_id: int
    box: list[float] | None  # Centre and size, as fractions of the image. None keeps those of ``row``.
    row: int | None = None  # Its index among the file's boxes, or None for a new one.


class Rows:
    """The boxes in a label file's bytes."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._path, self._file = path, TextFile(path, content)
        self.labels = self._parsed(self._file.text)

    def _parsed(self, text: str) -> Labels:
        return LabelReader(MOST_CHANNELS).parse(self._path, lines_of(text))

    def edited(self, boxes: Sequence[EditedBox]) -> bytes:
        """Return the bytes of the file once it has these boxes and no others."""
        text, line_end = self._file.text.lstrip("\ufeff"), self._file.line_end
        lines, kept = _LINE.findall(text), {each.row: each for each in boxes}
        rows_by_line = defaultdict(list)
        for row, number in enumerate(self.labels.lines):
            rows_by_line[number].append(row)
        touched = [row for row in range(len(self.labels.boxes)) if not self._is_untouched(kept.get(row))]
        for number in {self.labels.lines[row] for row in touched}:
            rows = rows_by_line[number]
            left = [kept[row] for row in rows if row in kept]
            if len(rows) == len(left) == 1 and left[0].box is None:  # A polygon keeps its points.
                lines[number - 1] = _FIRST_NUMBER.sub(str(left[0].class_id), lines[number - 1], count=1)
            else:
                lines[number - 1] = "".join(self._line(each) + line_end for each in left)
        for oddity, number in self.labels.oddities:
            # Readers show a repeated row once, so its twin would come back in its place.
            if oddity is Oddity.DUPLICATE and number not in rows_by_line:
                twins = self._parsed(lines[number - 1]).boxes
                if len(twins) == 1 and (self.labels.boxes[touched] == twins[0]).all(axis=1).any():
                    lines[number - 1] = ""
        text, added = "".join(lines), [self._line(each) + line_end for each in boxes if each.row is None]
        if added and text and not text.endswith(("\r", "\n")):
            text += line_end
        return self._file.encoded("\ufeff" * self._file.text.startswith("\ufeff") + text + "".join(added))

    def _is_untouched(self, box: EditedBox | None) -> bool:
        return box is not None and box.box is None and box.class_id == self.labels.boxes[box.row, 0]

    def _line(self, edited: EditedBox) -> str:
        box = edited.box or np.ravel(self.labels.boxes[edited.row, 1:]).tolist()
        return " ".join([str(edited.class_id), *(f"{value:.6f}" for value in box)])
