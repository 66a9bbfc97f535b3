"""Where compiled kernels are kept between runs."""

import atexit
import hashlib
import os
import shutil
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent


@cache
def kernel_folder(backend: str, target: str = "") -> Path:
    """A writable folder for the kernels of the subpackage ``backend``, compiled for ``target``.

    Its name covers every source that a kernel can use, because Numba notices a change only in the
    file of the function that it cached.
    """
    digest = hashlib.sha256(f"{target} {version('numba')}".encode())
    for subpackage in (backend, "scalar", "ops"):
        for source in sorted((_PACKAGE / subpackage).rglob("*.py")):
            digest.update(source.read_bytes())
    root = os.environ.get("DARKNET_PY_CACHE") or platformdirs.user_cache_dir("darknet-py", appauthor=False)
    folder = Path(root) / "kernels" / f"{backend}-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="darknet-py-"))
        atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves it to its parent.
        shutil.rmtree(folder, ignore_errors=True)
