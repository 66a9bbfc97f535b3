"""A list of classes, and how two lists are matched."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from darknet_py.errors import FileError

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\u200b\u202a\u202c]")
_SHOWN = 8


@dataclass
class ClassList:
    """The names of a dataset's or a model's classes, in the order of their ids."""

    names: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # Those that hold the names or their count, best first.
    first_id: int = 0  # What its file calls the first class, if it counts from 1 or starts with placeholders.
    kept: tuple[int, ...] = ()  # The ids that a model has from ``init --keep``, which need no labels.

    @classmethod
    def numbered(cls, count: int, *files: Path) -> "ClassList":
        """Make a list for classes that have no names, and so are called by their ids."""
        return cls([str(class_id) for class_id in range(count)], list(files))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    @property
    def named(self) -> bool:
        """Whether the classes have names, and not only their ids."""
        return any(name != str(class_id) for class_id, name in enumerate(self.names))

    def ids_in(self, theirs: Iterable[str]) -> dict[int, int]:
        """Map each of our ids to their id for that name. Case is ignored where no name is the same."""
        others, ours = list(theirs), set(self.names)
        exact = {name: index for index, name in reversed(list(enumerate(others)))}
        folded = {name.casefold(): index for name, index in exact.items() if name not in ours}
        ids = {}
        for index, name in enumerate(self.names):
            if index < len(others) and others[index] == name:  # A list may have one name twice.
                ids[index] = index
            elif (other := exact.get(name, folded.get(name.casefold()))) is not None:
                ids[index] = other
        return ids

    def missing_from(self, theirs: Iterable[str]) -> list[str]:
        """Return our names that they lack."""
        ids = self.ids_in(theirs)
        return [name for index, name in enumerate(self.names) if index not in ids]

    def agrees_with(self, theirs: "ClassList") -> bool:
        """Whether each id that both lists have stands for the same class."""
        ids = self.ids_in(theirs)
        return all(ids.get(index) == index for index in range(min(len(self), len(theirs))))

    def reorders(self, theirs: "ClassList") -> bool:
        """Whether some class has another id in their list."""
        return any(ours != other for ours, other in self.ids_in(theirs).items())


def class_name(value: object, path: Path, line: int | None = None) -> str:
    """Make a value fit for a line of a names file. Accents get one encoding, which differs among systems."""
    text = str(value) if isinstance(value, str | int | float) else ""
    name = " ".join(_UNWRITABLE.sub(" ", unicodedata.normalize("NFC", text)).split())
    if not name:
        raise FileError(path, "a class here has no name, or one that is not text. Give it one.", line)
    return name


def some_of(names: Iterable[str]) -> str:
    """Join the first few names, for a message."""
    listed = list(names)
    return ", ".join(listed[:_SHOWN]) + ", ..." * (len(listed) > _SHOWN)
