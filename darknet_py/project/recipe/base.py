"""The network that a new project is made from, and the weights that it starts with."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from darknet_py.errors import DarknetError, FileError, suggestion
from darknet_py.formats.shipped import find_cfg, shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.pretrained import PUBLISHED, published_name
from darknet_py.runtime.transfer import SourceWeights, predictors

_FOR_CPU, _FOR_GPU = "yolo-fastest-1.1", "yolov4-tiny"
# These have no weights of their own, but their leading layers are those of a model that has.
_RELATIVES = {"yolov4-tiny-3l": "yolov4-tiny", "yolov4-tiny-dropblock": "yolov4-tiny"}


@dataclass(frozen=True)
class Base:
    """The cfg and the weights that a project starts from."""

    architecture: Architecture
    reason: str
    donor: SourceWeights | None  # Weights that are at hand.
    published: str | None  # Or those that training will download.

    @property
    def pretrained(self) -> bool:
        return bool(self.donor or self.published)


def choose_base(model: Path | None, weights: Path | None, on_gpu: bool) -> Base:
    published = published_name(weights) if weights else None
    if model:
        cfg, reason = _named_cfg(model), "as asked"
    elif weights and (owner := published or _model_of(weights)):
        cfg, reason = find_cfg(owner), "the weights are this model's"
    elif on_gpu:
        cfg, reason = find_cfg(_FOR_GPU), "it suits a GPU. yolov4 is slower and more accurate"
    else:
        cfg, reason = find_cfg(_FOR_CPU), "it is small enough to train on a CPU"
    architecture = Architecture.load(cfg)
    _check_adaptable(architecture)
    if weights and not published:
        return Base(architecture, reason, _read_donor(architecture, weights), None)
    if not published and cfg.parent == shipped("cfg"):
        published = cfg.stem if cfg.stem in PUBLISHED else _RELATIVES.get(cfg.stem)
    return Base(architecture, reason, None, published)


def _named_cfg(model: Path) -> Path:
    for spelling in model, str(model).lower():
        if os.path.isfile(cfg := find_cfg(spelling)):  # noqa: PTH113  (pathlib's raises on a long name)
            return cfg
    names = sorted(path.stem for path in shipped("cfg").glob("*.cfg"))
    raise DarknetError(
        f"The model {model} is neither a cfg file nor a known name.{suggestion(str(model), names)} "
        f"The names are {', '.join(names)}."
    )


def _model_of(weights: Path) -> str | None:
    """The published model that a file is, by its length, or is a backbone of, by its name."""
    with suppress(OSError):
        length = weights.stat().st_size
        for name in PUBLISHED:
            if Architecture.load(name).weights_bytes == length or weights.name.startswith(f"{name}.conv."):
                return name
    return None


def _read_donor(architecture: Architecture, weights: Path) -> SourceWeights:
    try:
        return SourceWeights.read(architecture, weights)
    except FileError:
        owner = _model_of(weights)
        if owner is None or find_cfg(owner) == architecture.path:
            raise
    return SourceWeights.read(Architecture.load(owner), weights)


def _check_adaptable(architecture: Architecture) -> None:
    _ = architecture.head  # Refuses a network that detects nothing.
    architecture.check_runnable()
    architecture.check_training_options()
    for node in architecture.heads:
        if node.sources[0] not in predictors(architecture):
            raise node.section.error(None, "must follow a [convolutional], whose filters can be set.")
