"""The published models that can be asked for by name, and their download."""

import hashlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import DarknetError, safe_address
from darknet_py.formats.names import read_names
from darknet_py.formats.shipped import shipped
from darknet_py.system.cache import cache_root
from darknet_py.system.progress import report

log = logging.getLogger(__name__)

_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0"
_ALEXEY = "https://github.com/AlexeyAB/darknet/releases/download/darknet_yolo_v3_optimal"
_FASTEST = (
    "https://raw.githubusercontent.com/dog-qiuqiu/Yolo-Fastest/96a2900d163196c396e73f3fdab04ca4dd9a2f70"
    "/ModelZoo/yolo-fastest-1.1_coco"
)
_CHUNK, _RETRIES = 2**18, 2


class Published(NamedTuple):
    """COCO weights for the shipped cfg of the same name."""

    folder: str
    checksum: str


PUBLISHED = {
    "yolo-fastest-1.1": Published(
        _FASTEST, "sha256:1c445c42bbd6df63edea2cc69f99667b5650d663ca11e34b116240740cd42890"
    ),
    "yolo-fastest-1.1-xl": Published(
        _FASTEST, "sha256:fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5"
    ),
    "yolov3-tiny": Published(_HANK, "md5:3bcd6b390912c18924b46b26a9e7ff53"),
    "yolov3": Published(_HANK, "md5:c84e5b99d0e52cd466ae710cadf6d84c"),
    "yolov4-tiny": Published(_HANK, "md5:8911bf808aed305d6854c4ea48fcc731"),
    "yolov4": Published(_ALEXEY, "md5:00a4878d05f4d832ab38861b32061283"),
}


def coco_names() -> list[str]:
    return read_names(shipped("data") / "coco.names")


def published_name(weights: Path) -> str | None:
    """The model that ``weights`` names, unless a file has that name."""
    name = str(weights).lower()
    return name if name in PUBLISHED and not weights.is_file() else None


def is_published(weights: Path) -> bool:
    """Whether it names a published model, or is the file of one."""
    if published_name(weights):
        return True
    checksums = {model.checksum for model in PUBLISHED.values()}
    for algorithm in {checksum.partition(":")[0] for checksum in checksums} if weights.is_file() else ():
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, algorithm)
        if f"{algorithm}:{digest.hexdigest()}" in checksums:
            return True
    return False


def find_weights(weights: str | Path) -> Path:
    """A published model's file, downloaded if need be. Any other path is returned as it is."""
    name = published_name(Path(weights))
    return _fetched(name) if name else Path(weights)


def _fetched(name: str) -> Path:
    import pooch

    model, path = PUBLISHED[name], cache_root() / "models" / f"{name}.weights"
    mirror = os.environ.get("DARKNET_PY_MIRROR")
    address = f"{(mirror or model.folder).rstrip('/')}/{path.name}"
    files = {"registry": {path.name: model.checksum}, "urls": {path.name: address}}
    download = pooch.HTTPDownloader(progressbar=_Progress(path.name), chunk_size=_CHUNK)
    pooch.get_logger().setLevel(logging.WARNING)  # It prints by itself.
    try:
        pooch.Pooch(path.parent, "", **files, retry_if_failed=_RETRIES).fetch(path.name, _shared, download)
    except (OSError, ValueError) as error:  # The errors of requests are OSErrors.
        damaged = " The file that is there now has the wrong hash." * path.is_file()
        raise DarknetError(
            f"Could not download {safe_address(address) if mirror else address} ({_cause(error)}).\n"
            f"Get it another way and save it as {path}, or give the path of a weights file.{damaged}"
        ) from None
    return path


def _shared(name: str, action: str, _: object) -> None:
    """pooch leaves a download for its owner alone. It gets the mode that its folder has, less execution."""
    if action != "fetch":
        Path(name).chmod(Path(name).parent.stat().st_mode & 0o666)


def _cause(error: Exception) -> str:
    """In our own words, since those of requests repeat the address."""
    if not isinstance(error, OSError):
        return "it is not the published file: its hash differs"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror if isinstance(error.strerror, str) else type(error).__name__


class _Progress:
    """What pooch needs of a progress bar."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.done = name, 0, 0

    def update(self, count: int) -> None:
        if not self.done:
            log.info("Downloading %s. Later runs reuse it.", self.name)
        self.done += count
        report("Downloading, in kB", self.done // 1024, self.total // 1024)

    def reset(self) -> None:
        """pooch then counts the whole file once more."""

    def close(self) -> None:
        """The last update has ended the bar."""
