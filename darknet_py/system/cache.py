"""Where compiled kernels and downloaded models are kept between runs."""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

from darknet_py.errors import FileError
from darknet_py.system.atomic import write_bytes

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_DIGITS = 16
_KEPT_FOLDERS = 8  # For each back end. Several installs, or machines with one home, each need their own.
_DAY = 24 * 3600


def cache_root() -> Path:
    root = os.environ.get("DARKNET_PY_CACHE") or platformdirs.user_cache_dir("darknet-py", False)
    return Path(root).expanduser().absolute()


@cache
def kernel_folder(backend: str, target: str = "") -> Path:
    """A writable folder for the kernels of the subpackage ``backend``, compiled for ``target``.

    Its name covers every source that a kernel can use, because Numba notices a change only in the
    file of the function that it cached.
    """
    sources = (path for part in (backend, "scalar", "ops") for path in (_PACKAGE / part).rglob("*.py"))
    digest = _digest(sources, f"{target} {version('numba')} {version('llvmlite')}")
    place = Path("kernels", f"{backend}-{digest[:_DIGITS]}")
    try:
        folder = cache_root() / place
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:  # The second is for a user with no home.
        fix = "Set DARKNET_PY_CACHE to a folder that can be written."
        log.warning("Kernels cannot be kept, so every run compiles them (%s). %s", error, fix)
        root = Path(tempfile.mkdtemp(prefix="darknet-py-"))
        atexit.register(_remove, root, os.getpid())
        (root / place).mkdir(parents=True)
        return root / place
    with suppress(OSError):  # Another process may be tidying too.
        os.utime(folder)
        _remove_unused(folder.parent.glob(f"{backend}-{'[0-9a-f]' * _DIGITS}"))
    return folder


def environment_for(folder: Path) -> dict[str, str]:
    """The variables with which another process gets this ``kernel_folder``, even if it is a temporary one."""
    return {"DARKNET_PY_CACHE": str(folder.parents[1])}


@dataclass(frozen=True)
class SavedKernel:
    """One kernel's files and their digest. Numba would run damaged machine code without noticing."""

    folder: Path
    name: str
    pattern: str

    def intact(self) -> bool:
        with suppress(OSError):
            return self._seal.read_bytes() == self._digest()
        return False

    def seal(self) -> None:
        with suppress(OSError, FileError):
            write_bytes(self._seal, self._digest())

    def discard(self) -> None:
        for path in [self._seal, *self.folder.glob(self.pattern)]:
            with suppress(OSError):
                path.unlink()

    @property
    def _seal(self) -> Path:
        return self.folder / f"{self.name}.sha256"

    def _digest(self) -> bytes:
        return _digest(self.folder.glob(self.pattern)).encode()


def _digest(files: Iterable[Path], start: str = "") -> str:
    digest = hashlib.sha256(start.encode())
    for path in sorted(files):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _remove_unused(folders: Iterable[Path]) -> None:
    """Remove folders unused for a month, and all but the latest few. Any that was used today is kept."""
    idle = sorted((time.time() - folder.stat().st_mtime, folder) for folder in folders)
    for place, (seconds, folder) in enumerate(idle):
        if seconds > (30 * _DAY if place < _KEPT_FOLDERS else _DAY):
            shutil.rmtree(folder, ignore_errors=True)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves it to its parent.
        shutil.rmtree(folder, ignore_errors=True)
