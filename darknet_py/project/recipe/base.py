"""The network that a new project is made from, and the weights that it starts with."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.seen import provenance_of
from darknet_py.errors import DarknetError, FileError, suggestion
from darknet_py.formats.project import Project, cfg_of, weights_of
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.shipped import find_cfg, shipped
from darknet_py.inference.names import own_names
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.pretrained import PUBLISHED, is_published, published_name
from darknet_py.runtime.transfer import SourceWeights, predictors

_FOR_CPU, _LARGER, _FOR_GPU = "yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yolov4-tiny"
# These have no weights of their own, but their leading layers are those of a model that has.
_RELATIVES = {"yolov4-tiny-3l": "yolov4-tiny", "yolov4-tiny-dropblock": "yolov4-tiny"}


@dataclass(frozen=True)
class Base:
    """The cfg and the weights that a project starts from."""

    architecture: Architecture
    reason: str
    donor: SourceWeights | None  # Weights that are at hand.
    published: str | None  # Or those that training will download.
    continued: bool = False  # It is an earlier project's, whose network stays as it is.
    may_grow: bool = False  # Nobody asked for this one.

    @property
    def pretrained(self) -> bool:
        return bool(self.donor or self.published)

    @property
    def shipped(self) -> bool:
        """A cfg of the user's own keeps its layers as they are."""
        return self.architecture.path.parent == shipped("cfg")

    def provenance(self) -> Provenance:
        """The images that the starting weights have seen. COCO's own are not counted."""
        if self.donor is None or is_published(self.donor.path):
            return Provenance()
        return provenance_of(self.donor.path, self.donor.architecture.path)

    def renamed(self, new_names: Callable[[Sequence[str]], list[str]]) -> "Base":
        """A class that is renamed keeps what the starting weights know of it."""
        return replace(self, donor=self.donor and replace(self.donor, names=new_names(self.donor.names)))

    def covers(self, layer: int) -> bool:
        """Whether the starting weights reach past this layer."""
        return bool(
            self.published or (self.donor and any(node.index > layer for node, _ in self.donor.layers()))
        )

    def larger(self) -> "Base | None":
        if not self.may_grow:
            return None
        reason = f"the time allows it, and it is more accurate than {_FOR_CPU}, which detects twice as fast"
        return Base(Architecture.load(_LARGER), reason, None, _LARGER)

    def forgetting(self, names: Sequence[str]) -> str | None:
        """A warning, if the earlier project has classes that are not among these."""
        earlier = self.donor.names if self.donor and self.continued else ()
        if not (lost := ClassList(list(earlier)).missing_from(names)):
            return None
        return (
            f"The new model will not know {some_of(lost)}, which no dataset "
            f"here has. To keep every class, give {self.architecture.path.parent} as a dataset too."
        )


def choose_base(model: Path | None, weights: Path | None, on_gpu: bool) -> Base:
    model, weights = model and cfg_of(model), weights and weights_of(weights)
    if weights and weights.suffix.lower() == ".onnx":
        return _imported_base(model, weights)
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
    return Base(architecture, reason, None, published, may_grow=not (model or weights or on_gpu))


def _imported_base(model: Path | None, weights: Path) -> Base:
    from darknet_py.conversion.importing.start import imported_start

    donor = imported_start(weights)
    architecture = Architecture.load(_named_cfg(model)) if model else donor.architecture
    _check_adaptable(architecture)
    return Base(architecture, "as asked" if model else "the weights are this model's", donor, None)


def continued_base(folder: Path, weights: Path | None) -> Base:
    project = Project.at(folder)
    architecture = Architecture.load(project.cfg)
    _check_adaptable(architecture)
    donor = _named(SourceWeights.read(architecture, weights_of(weights or project.folder)))
    return Base(architecture, f"that of {folder}", donor, None, continued=True)


def _named(donor: SourceWeights) -> SourceWeights:
    return replace(donor, names=own_names(donor.architecture, donor.path) or ())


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
        return _named(SourceWeights.read(architecture, weights))
    except FileError:
        owner = _model_of(weights)
        if owner is None or find_cfg(owner) == architecture.path:
            raise
    return _named(SourceWeights.read(Architecture.load(owner), weights))


def _check_adaptable(architecture: Architecture) -> None:
    _ = architecture.head  # Refuses a network that detects nothing.
    architecture.check_runnable()
    architecture.check_training_options()
    for node in architecture.heads:
        if node.sources[0] not in predictors(architecture):
            raise node.section.error(None, "must follow a [convolutional], whose filters can be set.")
