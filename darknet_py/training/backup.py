"""The backup folder: Darknet's names for checkpoints, and care for those already there."""

import itertools
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from darknet_py.errors import FileError

log = logging.getLogger(__name__)

_FIX = "Choose another with backup = in the .data file, or with --backup."


@dataclass(frozen=True)
class Backup:
    folder: Path
    base: str

    @classmethod
    def for_cfg(cls, folder: Path, cfg: Path) -> "Backup":
        return cls(folder, cfg.name.lstrip(".").partition(".")[0])  # Darknet stops at the first dot.

    @property
    def chart(self) -> Path:
        return self.folder / f"chart_{self.base}.png"

    def weights(self, suffix: str) -> Path:
        return self.folder / f"{self.base}_{suffix}.weights"

    def checkpoints(self) -> list[Path]:
        # Any case, since on Windows and macOS another case is the same file.
        name = re.compile(rf"{re.escape(self.base)}_(\d+|last|best|ema|final)\.weights", re.IGNORECASE)
        with self._errors():
            found = self.folder.iterdir() if self.folder.is_dir() else ()
            return sorted(path for path in found if name.fullmatch(path.name) and path.is_file())

    def holds(self, weights: Path) -> bool:
        return weights.is_file() and any(map(weights.samefile, self.checkpoints()))

    def check(self) -> None:
        """Refuse a folder that plainly cannot be used, without making it."""
        with self._errors():
            nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise FileError(self.folder, f"cannot be the backup folder: {nearest} is a file. {_FIX}")
        if not os.access(nearest, os.W_OK):
            raise FileError(self.folder, f"cannot be the backup folder: {nearest} is not writable. {_FIX}")

    def create(self) -> None:
        with self._errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder, buffering=0) as probe:
                probe.write(b"\0")

    def move_earlier_run_aside(self) -> None:
        if not (earlier := self.checkpoints()):
            return
        folders = (self.folder / f"{self.base}_earlier_{number}" for number in itertools.count(1))
        with self._errors():
            aside = next(folder for folder in folders if not os.path.lexists(folder))
            aside.mkdir()
            for path in filter(Path.is_file, [*earlier, self.chart]):
                path.rename(aside / path.name)
        log.warning("%s held the weights of an earlier run. They were moved to %s.", self.folder, aside)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(self.folder, f"cannot be the backup folder: {error.strerror}. {_FIX}") from None
