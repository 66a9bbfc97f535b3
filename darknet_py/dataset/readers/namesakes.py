"""Files that share a name, indexed so that the nearest to a path are found without trying them all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from darknet_py.dataset.readers.naming import folded

_FEW = 8
# Label Studio puts a hash before an uploaded file's name, and Roboflow the old suffix and a hash after it.
_ADDED = re.compile(
    r"^([0-9a-f]{8}|[0-9a-f]{32})(-|__)|(_(jpe?g|png|bmp|webp))?\.rf\.\w+$|\.(jpe?g|png|bmp|webp)$",
    re.IGNORECASE,
)


class Namesakes:
    """Files by their stems. Thousands of folders may each have a ``1.jpg``."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stems: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._stems[stem_of(path.stem)].append(path)
        self._indexes: dict[str, dict[object, list[Path]]] = {}

    def __contains__(self, stem: str) -> bool:
        return stem_of(stem) in self._stems

    def near(self, stem: str, folder: Path) -> list[Path]:
        """Return the files with this stem or, if they are many, a few of those nearest to ``folder``."""
        if len(paths := self._stems.get(stem := stem_of(stem), [])) <= _FEW:
            return paths
        if stem not in self._indexes:
            self._indexes[stem] = defaultdict(list)
            for path in paths:
                for key in _keys(path.parent):
                    self._indexes[stem][key].append(path)
        groups = sorted(filter(None, map(self._indexes[stem].get, _keys(folder))), key=len) or [paths]
        return list(dict.fromkeys(path for group in groups[:_FEW] for path in group[:_FEW]))


def stem_of(stem: str) -> str:
    """Fold a stem's case and undo the percent escapes that Label Studio writes."""
    return folded(unquote(stem))


def first_stem(stem: str) -> str:
    """Return a stem without what Label Studio or Roboflow added to it."""
    return _ADDED.sub("", stem)


def _keys(folder: Path) -> Iterator[object]:
    """Give the folder itself, each start and each end of its path, and each name in it."""
    parts = tuple(map(folded, folder.parts))
    yield "in", parts
    for count in range(len(parts)):
        yield from (("under", parts[: count + 1]), ("ending", parts[count:]), parts[count])


class Renamed:
    """Files by their names as exporters change them. Only one of two names that match has been changed."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._as_named: dict[str, list[Path]] = defaultdict(list)
        self._as_first_named: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._as_named[_plain(path.stem)].append(path)
            self._as_first_named[_plain(first_stem(path.stem))].append(path)

    def matching(self, stem: str) -> list[Path]:
        plain, first = _plain(stem), _plain(first_stem(stem))
        return self._as_named.get(plain) or self._as_named.get(first) or self._as_first_named.get(plain, [])


def _plain(stem: str) -> str:
    """Drop the punctuation that uploading drops, and make spaces, dots and hyphens all underscores."""
    return re.sub(r"[\s_.-]+", "_", re.sub(r"[^\w\s.-]", "", stem_of(stem))).strip("_")
