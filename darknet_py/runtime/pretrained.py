"""The published models that can be asked for by name, and their download."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.errors import DarknetError, FileError, safe_address
from darknet_py.formats.names import read_names
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.system.atomic import write_bytes, write_text
from darknet_py.system.cache import cache_root
from darknet_py.system.progress import report

log = logging.getLogger(__name__)

_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0"
_ALEXEY = "https://github.com/AlexeyAB/darknet/releases/download/darknet_yolo_v3_optimal"
_FASTEST = (
    "https://raw.githubusercontent.com/dog-qiuqiu/Yolo-Fastest/96a2900d163196c396e73f3fdab04ca4dd9a2f70"
    "/ModelZoo/yolo-fastest-1.1_coco"
)
_MEGVII = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
_CHUNK, _RETRIES = 2**18, 2


class Published(NamedTuple):
    """COCO weights for the shipped cfg of the same name."""

    folder: str
    checksum: str
    onnx: str | None = None  # The file's name, if it is one that must be converted.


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
    "yolox-nano": Published(
        _MEGVII, "sha256:c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d", "yolox_nano.onnx"
    ),
    "yolox-tiny": Published(
        _MEGVII, "sha256:427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7", "yolox_tiny.onnx"
    ),
    "yolox-s": Published(
        _MEGVII, "sha256:c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063", "yolox_s.onnx"
    ),
}


def coco_names() -> list[str]:
    return read_names(shipped("data") / "coco.names")


def published_name(weights: Path) -> str | None:
    """Return the model that ``weights`` names, unless a file has that name."""
    name = str(weights).lower()
    return name if name in PUBLISHED and not weights.is_file() else None


def is_published(weights: Path) -> bool:
    """Whether ``weights`` names a published model, or is the file of one."""
    if published_name(weights):
        return True
    checksums = {model.checksum for model in PUBLISHED.values()}
    for algorithm in {checksum.partition(":")[0] for checksum in checksums} if weights.is_file() else ():
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, algorithm)
        if f"{algorithm}:{digest.hexdigest()}" in checksums:
            return True
    return any(_is_conversion(weights, name) for name, model in PUBLISHED.items() if model.onnx)


def find_weights(weights: str | Path) -> Path:
    """Return a published model's file, downloaded if need be. Any other path is returned as it is."""
    if not (name := published_name(Path(weights))):
        return Path(weights)
    model, path = PUBLISHED[name], cache_root() / "models" / f"{name}.weights"
    if not model.onnx:
        return _fetched(model, path)
    if not _is_conversion(path, name):
        _convert(_fetched(model, path.with_name(model.onnx)), name, path)
    return path


def _convert(source: Path, name: str, path: Path) -> None:
    from darknet_py.conversion.importing.converted import convert

    log.info("Converting %s to Darknet's form. Later runs reuse it.", source.name)
    converted = convert(source, "bgr")
    if not converted.has_layers_of(Architecture.load(_shipped_cfg(name))):
        raise FileError(source, f"its layers are not those of {name}. Convert it with darknet-py import.")
    write_bytes(path, converted.weights)
    write_text(_receipt_file(name), _receipt(path, name))


def _is_conversion(weights: Path, name: str) -> bool:
    """Whether this file is whole, and was converted from the published one for the cfg that ships today."""
    with suppress(OSError):
        return weights.is_file() and _receipt_file(name).read_bytes() == _receipt(weights, name).encode()
    return False


def _receipt(weights: Path, name: str) -> str:
    digest = hashlib.sha256(PUBLISHED[name].checksum.encode() + _shipped_cfg(name).read_bytes())
    with weights.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _receipt_file(name: str) -> Path:
    return cache_root() / "models" / f"{name}.converted"


def _shipped_cfg(name: str) -> Path:
    return shipped("cfg") / f"{name}.cfg"


def _fetched(model: Published, path: Path) -> Path:
    import pooch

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
    """Give a download its folder's mode, less execution, since pooch lets only its owner read it."""
    if action != "fetch":
        Path(name).chmod(Path(name).parent.stat().st_mode & 0o666)


def _cause(error: Exception) -> str:
    """Give the cause in our own words, since those of requests repeat the address."""
    if not isinstance(error, OSError):
        return "it is not the published file: its hash differs"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror if isinstance(error.strerror, str) else type(error).__name__


class _Progress:
    """Reports a download's progress, with the methods that pooch calls on a progress bar."""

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
