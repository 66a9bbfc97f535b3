"""From the arguments that name a detector to its files, checked but not yet loaded."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from darknet_py.formats.paths import PathLike
from darknet_py.formats.project import Project, weights_of
from darknet_py.inference.arguments import Size, load_detector_cfg, own_weights
from darknet_py.inference.names import class_names, own_names
from darknet_py.inference.predictor import load_model
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.signature import Signature
from darknet_py.runtime.model import Model


@dataclass(frozen=True)
class ModelFiles:
    """A cfg that has been read, and its weights: a file, or a published model's name."""

    architecture: Architecture
    weights: Path

    @classmethod
    def read(cls, cfg: Path, weights: Path | None = None, size: Size | None = None) -> "ModelFiles":
        """``cfg`` needs no ``weights`` if it is a project's folder or a published model's name."""
        if project := Project.named_by(cfg):
            cfg, weights = project.cfg, weights or project.trained_weights()
        found = weights_of(weights) if weights else own_weights(cfg)
        return cls(load_detector_cfg(cfg, size), found)

    @property
    def path(self) -> Path:
        return self.architecture.path

    @property
    def signature(self) -> Signature:
        return self.architecture.signature

    def own_names(self) -> list[str] | None:
        return own_names(self.architecture, self.weights)

    def names(self, given: PathLike | Iterable[str] | None = None) -> list[str]:
        return class_names(given, self.architecture, self.weights)

    def load(self, device: str = "auto", precision: str = "auto") -> Model:
        return load_model(self.architecture, self.weights, device, precision)
