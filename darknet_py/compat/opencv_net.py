"""``cv2.dnn.Net``, as far as OpenCV 4's YOLO scripts use it."""

import logging
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from cv2 import dnn as opencv

from darknet_py.compat.opencv_layers import Layer, RegionLayer, list_layers, unread_nodes
from darknet_py.errors import DarknetError
from darknet_py.ops.normalization import EPSILON
from darknet_py.runtime.devices import usable_gpus
from darknet_py.runtime.model import Model

log = logging.getLogger(__name__)

_OPENCV_EPSILON = 1e-6
_CPU_TARGETS = (opencv.DNN_TARGET_CPU, opencv.DNN_TARGET_CPU_FP16)
_CUDA_TARGETS = (opencv.DNN_TARGET_CUDA, opencv.DNN_TARGET_CUDA_FP16)
_BACKENDS = (opencv.DNN_BACKEND_DEFAULT, opencv.DNN_BACKEND_OPENCV, opencv.DNN_BACKEND_CUDA)


class Net:
    """A Darknet network with the interface of ``cv2.dnn.Net``."""

    def __init__(self, model: Model) -> None:
        """Takes over a loaded model on the CPU, which is where OpenCV starts too."""
        self.architecture, self._model, self._device = model.architecture, model, "cpu"
        self._regions = {node.index: RegionLayer(node) for node in self.architecture.heads}
        self._layers = list_layers(self.architecture.nodes)
        self._ids = {layer.name: number for number, layer in enumerate(self._layers)}
        self._ends = {layer.node: layer for layer in self._layers}  # Each section's last step.
        self._backend: int = opencv.DNN_BACKEND_DEFAULT
        self._target: int | None = None
        self._settled = True
        self._blob: np.ndarray | None = None
        self._ticks = 0
        # OpenCV added less to the variance than Darknet does, and a script is to keep its numbers.
        for node in self.architecture.nodes:
            if node.owner == node.index and (variance := model.parameters.of(node).get("variance")):
                model.backend.write(variance, model.backend.read(variance) + (_OPENCV_EPSILON - EPSILON))
        model.weights_changed()

    def empty(self) -> bool:
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers[1:])

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> Layer:
        number = self.getLayerId(layerId) if isinstance(layerId, str) else layerId
        if not (isinstance(number, Integral) and 0 <= number < len(self._layers)):
            outputs = ", ".join(self.getUnconnectedOutLayersNames())
            raise DarknetError(
                f"{self.architecture.path} has no layer {layerId!r}. Its outputs are {outputs}."
            )
        return self._layers[number]

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({layer.type for layer in self._layers[1:]}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getFLOPS(self, netInputShape: Any) -> int:
        """Count the operations as ``summary`` does."""
        batch, _, height, width = np.ravel(netInputShape).tolist()
        return round(batch * self.architecture.resized(width, height).bflops * 1e9)

    def setInputsNames(self, inputBlobNames: object) -> None:
        """Do nothing, as ``setInputShape`` does, since the one input takes its shape from its blob."""

    def setInputShape(self, inputName: str, shape: object) -> None:
        """See ``setInputsNames``."""

    def forwardAndRetrieve(self, outBlobNames: Iterable[str]) -> tuple[tuple[np.ndarray], ...]:
        return tuple((output,) for output in self.forward(outBlobNames))

    def __getattr__(self, name: str) -> Any:
        """Refuse the rest of OpenCV's methods, which edit or describe OpenCV's own graph."""
        if name.startswith("_") or not hasattr(opencv.Net, name):
            raise AttributeError(f"'Net' object has no attribute {name!r}")
        raise DarknetError(
            f"Net.{name} is not supported. Run darknet-py export, and read the ONNX file instead."
        )

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._ends[index].name for index in unread_nodes(self.architecture.nodes))

    def getUnconnectedOutLayers(self) -> np.ndarray:
        return np.array([self._ids[name] for name in self.getUnconnectedOutLayersNames()], np.int32)

    def setPreferableBackend(self, backendId: int) -> None:
        self._backend, self._settled = backendId, self._settled and backendId == self._backend

    def setPreferableTarget(self, targetId: int) -> None:
        self._target, self._settled = targetId, self._settled and targetId == self._target

    def enableWinograd(self, useWinograd: bool) -> None:
        """Do nothing, as ``enableFusion`` does, since both tuned OpenCV's own kernels."""

    def enableFusion(self, fusion: bool) -> None:
        """See ``enableWinograd``."""

    def setInput(self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = 0) -> None:
        blob, channels = blob.get() if isinstance(blob, cv2.UMat) else blob, self.architecture.net.channels
        if name not in ("", "data"):
            raise DarknetError(f"The network's only input is 'data', not {name!r}.")
        is_array = isinstance(blob, np.ndarray) and blob.dtype.kind in "fiu"
        if not (is_array and blob.ndim == 4 and blob.shape[1] == channels and blob.size):
            found = (
                f"{blob.dtype} shaped {blob.shape}" if isinstance(blob, np.ndarray) else type(blob).__name__
            )
            needed = f"numbers shaped (batch, {channels}, height, width), as blobFromImage gives"
            raise DarknetError(f"setInput needs {needed}, not {found}.")
        values = np.array(blob, np.float32, order="C")  # A copy, as a script may reuse its array.
        for channel, shift in enumerate(np.ravel(0 if mean is None else mean)[:channels]):
            if shift:
                values[:, channel] -= shift
        if scalefactor != 1:
            values *= scalefactor
        self._blob = values

    def forward(
        self, outputName: str | Iterable[str] | None = "", *, outBlobNames: Iterable[str] | None = None
    ) -> Any:
        """Return the output of one layer, by default the last, or a tuple of outputs for a list of names."""
        names = outputName if outBlobNames is None else outBlobNames
        if names is None or isinstance(names, str):
            return self._outputs([self.getLayer(names) if names else self._layers[-1]])[0]
        if not isinstance(names, Iterable):
            raise DarknetError(f"forward takes a layer's name or a list of names, not {names!r}.")
        return self._outputs([self.getLayer(name) for name in names])

    def getPerfProfile(self) -> tuple[int, np.ndarray]:
        """Return the last pass's time in ticks. The layers run as one, so the last is given all of it."""
        timings = np.zeros(len(self._layers) - 1)
        timings[-1] = self._ticks
        return self._ticks, timings

    def leave_suppression_to_caller(self) -> None:
        for region in self._regions.values():
            region.nms_threshold = 0

    def _outputs(self, layers: list[Layer]) -> tuple[np.ndarray, ...]:
        if (blob := self._blob) is None:
            raise DarknetError("The network has no input yet. Call setInput before forward.")
        nodes = [self._source(layer) for layer in layers]
        self._settle_device()
        start = cv2.getTickCount()
        outputs = self._model.outputs(blob, nodes, planar=True)
        size = blob.shape[3], blob.shape[2]
        results = tuple(self._laid_out(layer, y, size) for layer, y in zip(layers, outputs, strict=True))
        self._ticks = cv2.getTickCount() - start
        return results

    def _source(self, layer: Layer) -> int:
        if layer.node < 0 or (layer.type == "Permute" and layer.node == 0):
            raise DarknetError(f"{layer.name} is the network's input. Ask forward for a later layer.")
        if layer.type == "Permute":
            return layer.node - 1
        if layer != (end := self._ends[layer.node]):
            raise DarknetError(f"{layer.name} runs as one step with {end.name}. Ask forward for that.")
        return layer.node

    def _laid_out(self, layer: Layer, output: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if layer.type == "Region":
            rows = [self._regions[layer.node].rows(image, size) for image in output]
            return np.stack(rows) if len(rows) > 1 else rows[0]
        if self.architecture.nodes[layer.node].name == "connected":
            output = output[:, 0, 0]
        elif layer.type != "Permute":
            output = output.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(output, np.float32)

    def _settle_device(self) -> None:
        """Move to the chosen device. This waits for a pass, since the back end and target are set in turn."""
        if not self._settled and (device := self._wanted_device()) != self._device:
            old, new = self._model, Model(self.architecture, device)
            new.ensure_values()
            new.backend.write(new.parameters.trained, old.backend.read(old.parameters.trained))
            new.backend.write(new.parameters.rolling, old.backend.read(old.parameters.rolling))
            self._model, self._device = new, device
        self._settled = True

    def _wanted_device(self) -> str:
        backend, target = self._backend, self._target
        if target in _CUDA_TARGETS or (target is None and backend == opencv.DNN_BACKEND_CUDA):
            if gpus := usable_gpus():
                return f"cuda:{gpus[0]}"
            why = "`darknet-py selftest --device cuda` says why"
            log.warning("CUDA was asked for, but no GPU can be used; switching to the CPU. %s.", why)
        elif backend not in _BACKENDS or target not in (None, *_CPU_TARGETS):
            asked = f"back end {backend}" if backend not in _BACKENDS else f"target {target}"
            log.warning(
                "darknet-py runs on the CPU and on CUDA, not on OpenCV's %s; switching to the CPU.", asked
            )
        return "cpu"
