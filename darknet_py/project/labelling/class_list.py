"""The classes that a folder's labels count by, wherever its dataset names them."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.names import read_names, shared_classes
from darknet_py.formats.text import read_text
from darknet_py.project.importers.class_lists import CLASS_LISTS, disagree
from darknet_py.project.importers.naming import split_named
from darknet_py.project.importers.ultralytics import is_dataset_yaml, yaml_names
from darknet_py.system.atomic import keep_copy, make_folder, write_text

log = logging.getLogger(__name__)

_INNER_FOLDER = re.compile(r"(jpeg)?images|labels|imgs?|obj|dataset-[0-9a-f]{6}", re.IGNORECASE)
_COUNT = re.compile(r"^(\s*classes\s*=\s*)\d+", re.IGNORECASE | re.MULTILINE)


class ClassList:
    """A dataset's names, and the files that hold them. A class that it lacks is added to all of those."""

    def __init__(self, names: list[str], files: list[Path]) -> None:
        self.names, self.files = names, files
        self._unkept = {path for path in files if path.exists()}

    @classmethod
    def near(cls, folder: Path) -> "ClassList | None":
        """In the folder of the labels, or above it as far as the folders are a dataset's inner ones."""
        lists: dict[Path, list[str]] = {}
        for place in folder.absolute(), *folder.absolute().parents:
            lists |= dict(_lists_in(place))
            if not (_INNER_FOLDER.fullmatch(place.name) or split_named(place.name)):
                break
        if not lists:
            return None
        first, names = max(lists.items(), key=lambda item: len(item[1]))
        for path, theirs in lists.items():
            if disagree(names, theirs):
                problem = (
                    f"its classes differ from those in {first}, so new labels would have no one meaning."
                )
                raise FileError(path, f"{problem} Remove the list that is wrong, or make them the same.")
        return cls(names, list(lists))

    def id_of(self, name: str) -> int:
        """Call it before the label is written, so that a kill leaves no id without a name."""
        if (known := shared_classes([name], self.names).get(0)) is None:
            self.names.append(name)
            log.info("%s is added to the classes in %s.", name, self.files[0])
            self._save()
        return len(self.names) - 1 if known is None else known

    def ensure_saved(self) -> None:
        if not self.files[0].exists():
            self._save()

    def _save(self) -> None:
        for path in self.files:
            make_folder(path.parent)
            if path in self._unkept:
                keep_copy(path)
                self._unkept.remove(path)
            write_text(path, self._text(path))

    def _text(self, path: Path) -> str:
        if path.suffix.lower() == ".data":
            return _COUNT.sub(lambda found: f"{found[1]}{len(self.names)}", read_text(path))
        if path.suffix.lower() in (".yaml", ".yml"):
            keys = yaml.safe_load(read_text(path)) | {"nc": len(self.names), "names": self.names}
            return yaml.safe_dump(keys, allow_unicode=True, sort_keys=False)
        return "".join(f"{name}\n" for name in self.names)


def _lists_in(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        suffix = path.suffix.lower()
        if path.name.lower() in CLASS_LISTS[:2] or (
            suffix == ".names" and not path.with_suffix(".cfg").exists()
        ):
            yield path, read_names(path)
        elif suffix in (".yaml", ".yml") and is_dataset_yaml(path) and (names := yaml_names(path)):
            yield path, names
        elif suffix == ".data" and (data := read_data(path)).has("names"):
            with suppress(FileError):  # Stock files name lists that were never made.
                yield from (
                    (each, read_names(data.path_of("names")))
                    for each in (data.path_of("names").absolute(), path)
                )
