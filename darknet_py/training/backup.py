"""The backup folder: Darknet's names for checkpoints, and care for those already there."""

import itertools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from darknet_py.dataset.seen import run_record
from darknet_py.errors import FileError
from darknet_py.system.atomic import remove_partials

log = logging.getLogger(__name__)

SUFFIX = re.compile(r"[0-9]{1,20}|last|best|ema|final")
LOCK_NAME = ".darknet-py.lock"
_LONGEST_NAME = 255
_FIX = "Choose another with backup = in the .data file, or with --backup."


@dataclass(frozen=True)
class Backup:
    """The paths of one run's files in its backup folder."""

    folder: Path
    base: str

    @classmethod
    def for_cfg(cls, folder: Path, cfg: Path) -> "Backup":
        return cls(folder, cfg.name.lstrip(".").partition(".")[0])  # Darknet stops at the first dot.

    @property
    def chart(self) -> Path:
        return self.folder / f"chart_{self.base}.png"

    @property
    def state(self) -> Path:
        return self.folder / f"{self.base}.state"

    @property
    def history(self) -> Path:
        return self.folder / f"{self.base}_history.csv"

    @property
    def trained_on(self) -> Path:
        return run_record(self.weights("last"))

    def weights(self, suffix: str) -> Path:
        return self.folder / f"{self.base}_{suffix}.weights"

    def checkpoints(self) -> dict[str, Path]:
        """Return the run's weights files by their suffixes, such as ``best``."""
        # Any case, since on Windows and macOS another case is the same file.
        name = re.compile(rf"{re.escape(self.base)}_({SUFFIX.pattern})\.weights", re.IGNORECASE)
        with self._errors():
            paths = sorted(self.folder.iterdir()) if self.folder.is_dir() else ()
            return {
                found[1]: path for path in paths if (found := name.fullmatch(path.name)) and path.is_file()
            }

    def holds(self, weights: Path) -> bool:
        return weights.is_file() and any(map(weights.samefile, self.checkpoints().values()))

    def check(self) -> None:
        """Refuse a folder that plainly cannot be used, without making it."""
        if any(len(part) > _LONGEST_NAME for part in self.folder.parts):
            raise FileError(self.folder, f"cannot be the backup folder: its name is too long. {_FIX}")
        with self._errors():
            nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise FileError(self.folder, f"cannot be the backup folder: {nearest} is a file. {_FIX}")
        if not os.access(nearest, os.W_OK):
            raise FileError(self.folder, f"cannot be the backup folder: {nearest} is not writable. {_FIX}")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder, and keep other runs out of it. The system frees the lock of a killed process."""
        from filelock import FileLock, Timeout  # Late, because it is slow and a refusal should not be.

        with self._errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        # Its fallback is a file that outlives a kill, and would keep a cluster's job from resuming.
        lock = FileLock(self.folder / LOCK_NAME, timeout=0, fallback_to_soft=False)
        try:
            lock.acquire()
        except Timeout:
            problem = f"cannot be the backup folder while another run is training into it. {_FIX}"
            raise FileError(self.folder, problem) from None
        except (OSError, NotImplementedError) as error:
            log.warning("%s cannot be locked (%s). Make sure that no other run uses it.", self.folder, error)
        try:
            remove_partials(self.folder, f"{self.base}_", self.state.name, self.chart.name)
            yield
        finally:
            lock.release()

    def move_earlier_run_aside(self) -> None:
        if (earlier := list(self.checkpoints().values())) or self.history.is_file() or self.chart.is_file():
            aside = self._move_aside([*earlier, self.chart, self.history, self.state, self.trained_on])
            log.warning("%s held the files of an earlier run. They were moved to %s.", self.folder, aside)

    def move_history_aside(self) -> None:
        if self.history.is_file():
            aside = self._move_aside([self.history])
            log.warning("Without its state, %s cannot be continued. It was moved to %s.", self.history, aside)

    def copy_aside(self, paths: list[Path]) -> None:
        aside = self._move_aside([*paths, self.trained_on], shutil.copy2)
        log.info("This run replaces %s. The earlier weights are kept in %s.", paths[0].name, aside)

    def _move_aside(self, paths: list[Path], move: Callable[[Path, Path], object] = os.rename) -> Path:
        folders = (self.folder / f"{self.base}_earlier_{number}" for number in itertools.count(1))
        with self._errors():
            aside = next(folder for folder in folders if not os.path.lexists(folder))
            aside.mkdir()
            for path in filter(Path.is_file, paths):
                move(path, aside / path.name)
        return aside

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(self.folder, f"cannot be the backup folder: {error.strerror}. {_FIX}") from None
