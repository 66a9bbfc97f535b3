"""The classes that a folder's labels count by, wherever its dataset names them."""

import logging
import re
from pathlib import Path

import yaml

from darknet_py.dataset.classes import ClassList
from darknet_py.formats.text import read_text
from darknet_py.system.atomic import keep_copy, make_folder, write_text

log = logging.getLogger(__name__)

_COUNT = re.compile(r"^(\s*classes\s*=\s*)\d+", re.IGNORECASE | re.MULTILINE)


class GrowingList:
    """A dataset's names, and the files that hold them. A class that it lacks is added to all of those."""

    def __init__(self, names: list[str], files: list[Path]) -> None:
        self.names, self.files = names, files
        self._unkept = {path for path in files if path.exists()}

    def id_of(self, name: str) -> int:
        """Call it before the label is written, so that a kill leaves no id without a name."""
        if (known := ClassList([name]).ids_in(self.names).get(0)) is None:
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
