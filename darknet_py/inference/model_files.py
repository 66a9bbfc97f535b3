"""Finds and checks the files of the detector that a user names, without running it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.seen import provenance_of
from darknet_py.errors import DarknetError, DeviceError, FileError
from darknet_py.formats.paths import PathLike
from darknet_py.formats.project import Project, weights_of
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.text import read_bytes
from darknet_py.inference.arguments import Size, as_size, load_detector_cfg, own_weights
from darknet_py.inference.exported.model import ExportedModel
from darknet_py.inference.names import given_names, own_names
from darknet_py.inference.predictor import Detecting, load_model
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.signature import Signature
from darknet_py.runtime.model import Model
from darknet_py.system.extras import require

EXPORTED = ".onnx", ".param"


class ModelFiles(ABC):
    """A detector on disk."""

    path: Path
    weights: Path  # A file, or a published model's name.
    signature: Signature

    @staticmethod
    def read(cfg: Path, weights: Path | None = None, size: Size | None = None) -> "ModelFiles":
        """Open a model. A project, an exported file or a published model's name needs no ``weights``."""
        if cfg.suffix.lower() in EXPORTED and not cfg.is_dir():
            return ExportedFiles(cfg, weights, size)
        return DarknetFiles.read(cfg, weights, size)

    @abstractmethod
    def own_names(self) -> list[str] | None: ...

    @abstractmethod
    def load(self, device: str = "auto", precision: str = "auto") -> Detecting: ...

    @abstractmethod
    def provenance(self) -> Provenance:
        """Return the images that trained the model, as far as they are known."""

    def classes(self) -> ClassList:
        """Return the model's own names, or else its ids, with the model's file."""
        return ClassList(self.names(), [self.path])

    def names(self, given: PathLike | Iterable[str] | None = None) -> list[str]:
        if given is not None:
            return given_names(given, self.signature.classes, self.path)
        return self.own_names() or list(map(str, range(self.signature.classes)))


class DarknetFiles(ModelFiles):
    """A cfg that has been read, and its weights."""

    def __init__(self, architecture: Architecture, weights: Path) -> None:
        self.architecture, self.weights = architecture, weights
        self.path, self.signature = architecture.path, architecture.signature

    @staticmethod
    def read(cfg: Path, weights: Path | None = None, size: Size | None = None) -> "DarknetFiles":
        if project := Project.named_by(cfg):
            cfg, weights = project.cfg, weights or project.trained_weights()
        elif cfg.suffix.lower() in EXPORTED:
            raise FileError(cfg, "this is an exported model. Give the cfg and the weights, or the project.")
        found = weights_of(weights) if weights else own_weights(cfg)
        return DarknetFiles(load_detector_cfg(cfg, size), found)

    def classes(self) -> ClassList:
        return ClassList(self.names(), [self.path], kept=self.architecture.net.kept_classes)

    def own_names(self) -> list[str] | None:
        return own_names(self.architecture, self.weights)

    def provenance(self) -> Provenance:
        return provenance_of(self.weights, self.path)

    def load(self, device: str = "auto", precision: str = "auto") -> Model:
        return load_model(self.architecture, self.weights, device, precision)


class ExportedFiles(ModelFiles):
    """An .onnx file, or a .param file with the .bin file of its name."""

    def __init__(self, path: Path, weights: Path | None, size: Size | None) -> None:
        self.path, self._model = path, _opened(path)
        self.weights = path if path.suffix.lower() == ".onnx" else path.with_suffix(".bin")
        self.signature = net = self._model.signature
        if weights and weights.resolve() != self.weights.resolve():
            raise DarknetError(f"{path} is an exported model, which has its weights. Leave out {weights}.")
        if size is not None and as_size(size) != net.size:
            raise FileError(
                path, f"its input is fixed at {net.width}x{net.height}. Export it again with --size."
            )

    def own_names(self) -> list[str] | None:
        names = list(self._model.description.names)
        return names if ClassList(names).named else None

    def provenance(self) -> Provenance:
        return self._model.description.trained_on

    def load(self, device: str = "auto", precision: str = "auto") -> ExportedModel:
        if str(device).strip().lower() not in ("auto", "cpu") or precision != "auto":
            problem = f"{self.path} runs on the CPU, in the precision that it was exported with."
            raise DeviceError(
                f"{problem} Leave out the device and the precision, or give the cfg and the weights."
            )
        return self._model


def _opened(path: Path) -> ExportedModel:
    data = read_bytes(path)
    if path.suffix.lower() == ".onnx":
        require("An .onnx file", "onnx", "onnxruntime")
        from darknet_py.inference.exported.onnx_model import OnnxModel

        return OnnxModel(data, path)
    require("A .param file", "ncnn", "ncnn")
    from darknet_py.inference.exported.ncnn_model import NcnnModel

    return NcnnModel(data, read_bytes(path.with_suffix(".bin")), path)
