"""OpenCV 4's functions that read Darknet's files, from paths or from memory."""

import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cv2 import dnn as opencv

from darknet_py.compat.opencv_layers import OWN_KEYS
from darknet_py.compat.opencv_net import Net
from darknet_py.errors import DarknetError
from darknet_py.formats.paths import as_path
from darknet_py.inference.arguments import load_detector_cfg
from darknet_py.inference.predictor import load_model
from darknet_py.layers import architecture
from darknet_py.system.atomic import write_bytes

_opencv_read_net = opencv.readNet  # A script may put ours in its place.
_BUFFERS = bytes | bytearray | memoryview | np.ndarray
_ROLES = {".cfg": "cfg", ".weights": "weights"}


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    """Read a network from its cfg and its weights, each given as a path or as the file's bytes."""
    cfg = cfgFile if bufferCfg is None else bufferCfg
    weights = darknetModel if bufferModel is None else bufferModel
    if any(each is None or (isinstance(each, str) and not each) for each in (cfg, weights)):
        raise DarknetError("A Darknet network needs two files: its .cfg and its .weights.")
    if not (isinstance(cfg, _BUFFERS) or isinstance(weights, _BUFFERS)):
        return _read(as_path("cfgFile", cfg), as_path("darknetModel", weights))
    with TemporaryDirectory(prefix="darknet-py-") as folder:
        return _read(_as_file(cfg, Path(folder, "bufferCfg")), _as_file(weights, Path(folder, "bufferModel")))


def readNet(*arguments: Any, **named: Any) -> Any:
    """Read Darknet's two files in either order, or "darknet" and two buffers. OpenCV reads other models."""
    files = darknet_files(*arguments, **named)
    return readNetFromDarknet(*files) if files else _opencv_read_net(*arguments, **named)


def darknet_files(*arguments: Any, **named: Any) -> tuple[Any, Any] | None:
    """The cfg and the weights, if these arguments of ``readNet`` are Darknet's."""
    in_memory = "bufferModel" in named or any(isinstance(each, _BUFFERS) for each in arguments[1:2])
    keys = ("framework", "bufferModel", "bufferConfig") if in_memory else ("model", "config", "framework")
    given = dict(zip(keys, arguments, strict=False)) | named
    is_darknet = str(given.get("framework", "")).lower() == "darknet"
    if in_memory:
        return (given.get("bufferConfig"), given.get("bufferModel")) if is_darknet else None
    model, config = given.get("model"), given.get("config")
    if _role(model) == "cfg" or _role(config) == "weights":
        return model, config
    return (config, model) if is_darknet or _role(model) or _role(config) else None


def _role(file: object) -> str | None:
    return _ROLES.get(Path(file).suffix.lower()) if isinstance(file, str | os.PathLike) else None


def _as_file(given: Any, spare: Path) -> Path:
    if not isinstance(given, _BUFFERS):
        return as_path(spare.name, given)
    write_bytes(spare, given.tobytes() if isinstance(given, np.ndarray) else bytes(given))
    return spare


def _read(cfg: Path, weights: Path) -> Net:
    def holds_here(record: logging.LogRecord) -> bool:
        """Drop the warning that OpenCV's own keys have no effect, since here they do."""
        message = record.getMessage()
        return not ("is not a key of [yolo]" in message and any(f": {key}=" in message for key in OWN_KEYS))

    architecture.log.addFilter(holds_here)
    try:
        loaded = load_detector_cfg(cfg)
    finally:
        architecture.log.removeFilter(holds_here)
    return Net(load_model(loaded, weights, "cpu", "auto"))
