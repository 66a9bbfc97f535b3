"""Runs a .param file and its .bin file in NCNN."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from darknet_py.errors import FileError
from darknet_py.inference.exported.description import AGAIN, BOXES, INPUT, SCORES, Description
from darknet_py.inference.exported.model import ExportedModel
from darknet_py.system.threads import thread_count

_LAST_LINE = (
    b"# darknet-py "  # NCNN reads only as many lines as there are layers, so the metadata follows them.
)


def sealed(layers: str, weights: bytes, metadata: dict[str, Any]) -> bytes:
    """Add the metadata to a .param file's text, with checksums, since NCNN itself checks nothing."""
    sums = {"sha256": {"layers": _checksum(layers.encode()), "bin": _checksum(weights)}}
    return layers.encode() + _LAST_LINE + json.dumps(metadata | sums).encode() + b"\n"


def unsealed(text: bytes, weights: bytes, path: Path) -> tuple[str, dict[str, Any]]:
    """Check a .param file's checksums, whatever its line ends, and return its layers and its metadata."""
    layers, found, last = b"\n".join(text.splitlines()).partition(_LAST_LINE)
    if not found:
        problem = "it lacks the last line that darknet-py writes: it is cut short, or from another program."
        raise FileError(path, f"{problem} {AGAIN}")
    try:
        metadata = json.loads(last)
        same_layers, same_weights = (
            metadata["sha256"][key] == _checksum(each) for key, each in [("layers", layers), ("bin", weights)]
        )
    except (ValueError, KeyError, TypeError):
        raise FileError(path, f"its last line is cut short or damaged. {AGAIN}") from None
    if not same_layers:
        raise FileError(path, f"its layers have been changed since it was exported. {AGAIN}")
    if not same_weights:
        problem = f"it is cut short, or belongs to another export than {path.name}."
        raise FileError(path.with_suffix(".bin"), f"{problem} Copy both files again.")
    return layers.decode(), metadata


class NcnnNet:
    """A loaded NCNN network. It computes in float32, even where NCNN would choose 16 bits."""

    def __init__(self, layers: str, weights: bytes, path: Path) -> None:
        self._net, self._path, self._weights = ncnn.Net(), path, weights  # NCNN keeps pointers into these.
        options = self._net.opt
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = options.use_vulkan_compute = False
        options.num_threads = thread_count()
        if self._net.load_param_mem(layers):
            raise self._refusal()
        self._net.load_model_mem(weights)

    def run(self, images: np.ndarray, outputs: Sequence[str]) -> dict[str, np.ndarray]:
        found: dict[str, list[np.ndarray]] = {name: [] for name in outputs}
        for image in images:
            with self._net.create_extractor() as extractor:
                extractor.input(INPUT, ncnn.Mat(image).clone())
                for name in outputs:
                    failed, values = extractor.extract(name)
                    if failed:
                        raise self._refusal()
                    found[name].append(np.array(values))
        return {name: np.stack(values) for name, values in found.items()}

    def _refusal(self) -> FileError:
        return FileError(self._path, f"NCNN {ncnn.__version__} cannot run it. Upgrade the ncnn package.")


class NcnnModel(ExportedModel):
    """A .param file that ``export`` wrote, with its .bin file."""

    def __init__(self, text: bytes, weights: bytes, path: Path) -> None:
        layers, metadata = unsealed(text, weights, path)
        super().__init__(path, Description.of(metadata, path))
        net = self.signature
        if f" {INPUT} 0={net.width} 1={net.height} 2={net.channels}\n" not in layers:
            raise self.mismatch()
        self._net = NcnnNet(layers, weights, path)

    def run(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return self._net.run(images, (BOXES, SCORES))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
