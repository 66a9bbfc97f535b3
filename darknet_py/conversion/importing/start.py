"""A YOLOX in an ONNX file, as the weights that a project starts from."""

import hashlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.conversion.importing.converted import Converted, convert
from darknet_py.conversion.importing.files import headed_cfg
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.transfer import SourceWeights
from darknet_py.system.atomic import make_folder, write_bytes, write_text
from darknet_py.system.cache import cache_root


def imported_start(path: Path) -> SourceWeights:
    """Convert the file. Its network is the shipped cfg if it has the layers and the size of one."""
    converted = convert(path)
    architecture = _shipped_twin(converted) or _kept_cfg(converted, path)
    with TemporaryDirectory(prefix="darknet-py-") as folder:
        write_bytes(weights := Path(folder, "converted.weights"), converted.weights)
        start = SourceWeights.read(architecture, weights)
    return replace(start, path=path, names=converted.likely_names() or ())


def _shipped_twin(converted: Converted) -> Architecture | None:
    for cfg in sorted(shipped("cfg").glob("yolox-*.cfg")):
        other = Architecture.load(cfg)
        if converted.has_layers_of(other) and converted.architecture.net == other.net:
            return other
    return None


def _kept_cfg(converted: Converted, source: Path) -> Architecture:
    """Save the cfg in the cache, since a project's is written from its text."""
    text = headed_cfg(converted, source)
    folder = cache_root() / "models" / "imported" / hashlib.sha256(text.encode()).hexdigest()[:16]
    make_folder(folder)
    write_text(cfg := folder / f"{source.stem}.cfg", text)
    return Architecture.load(cfg)
