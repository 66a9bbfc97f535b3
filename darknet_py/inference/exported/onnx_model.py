"""Runs an ONNX file in ONNX Runtime."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from darknet_py.errors import FileError
from darknet_py.inference.exported.description import AGAIN, BOXES, DETECTIONS, INPUT, SCORES, Description
from darknet_py.inference.exported.model import ExportedModel
from darknet_py.system.threads import thread_count

_KEYS = "names", "trained_on", "preprocessing", "nms", "heads", "tiles"
_ONLY_FATAL = 4


def session_of(data: bytes, path: Path, exact_products: bool = False) -> Any:
    """Open an ONNX Runtime session on the CPU, which computes as a default one does.

    ``path`` names the file in messages. ``exact_products`` avoids the 8-bit products that can overflow.
    """
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = thread_count(), _ONLY_FATAL
    if exact_products:
        settings.add_session_config_entry("session.x64quantprecision", "1")
    try:
        return onnxruntime.InferenceSession(data, settings, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        cause = str(error).strip().splitlines()[0].split(" : ")[-1][-300:].rstrip(".")
        problem = f"ONNX Runtime {onnxruntime.__version__} cannot load it: {cause}."
        raise FileError(path, f"{problem} It may be cut short, or of too new an opset. {AGAIN}") from None


class OnnxModel(ExportedModel):
    """An ONNX file that ``export`` wrote."""

    def __init__(self, data: bytes, path: Path) -> None:
        self._session = session = session_of(data, path)
        texts = session.get_modelmeta().custom_metadata_map
        if "int8" not in texts and b"DequantizeLinear" in data:  # Earlier releases gave weights all 8 bits.
            self._session = session_of(data, path, exact_products=True)
        try:
            metadata = {
                key: json.loads(texts[key]) for key in _KEYS if key in texts and "preprocessing" in texts
            }
        except ValueError:
            raise FileError(path, f"its metadata is damaged. {AGAIN}") from None
        super().__init__(path, Description.of(metadata, path))
        net = self.signature
        self._outputs = [BOXES, SCORES] if net.nms_inside is None else [DETECTIONS]
        inputs = {each.name: (each.type, each.shape[1:]) for each in session.get_inputs()}
        outputs = {each.name for each in session.get_outputs()}
        if inputs != {
            INPUT: ("tensor(float)", [net.channels, net.height, net.width])
        } or not outputs.issuperset(self._outputs):
            raise self.mismatch()

    def run(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._session.run(self._outputs, {INPUT: images}), strict=True))
