"""The network that a new project is made from, and the weights that it starts with."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.seen import provenance_of
from darknet_py.errors import DarknetError, FileError, suggestion
from darknet_py.formats.project import Project, cfg_of, weights_of
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.shipped import find_cfg, shipped
from darknet_py.inference.names import own_names
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.yolo import Yolo
from darknet_py.runtime.pretrained import PUBLISHED, coco_names, is_published, published_name
from darknet_py.runtime.transfer import SourceWeights, is_anchor_free, predictors


class Upgrade(NamedTuple):
    """A larger model that takes the place of a default one if the budget is long enough."""

    name: str
    cost: float  # Of a step, in those of the default model.
    iterations: int  # Both of these must still fit.
    passes: int


SCALE_OF_YOLOX = 4  # At this scale_x_y the sigmoid has a slope of 1, so a centre moves as it does in YOLOX.
_FOR_CPU, _FOR_GPU = "yolox-nano", "yolox-tiny"
_UPGRADES = {_FOR_GPU: Upgrade("yolox-s", 4, 2000, 30)}
# These have no weights of their own, but their leading layers are those of a model that has.
_RELATIVES = {"yolov4-tiny-3l": "yolov4-tiny", "yolov4-tiny-dropblock": "yolov4-tiny"}


@dataclass(frozen=True)
class Base:
    """The cfg and the weights that a project starts from."""

    architecture: Architecture
    cfg: Path  # That of the model, before --keep adds to it.
    reason: str
    donor: SourceWeights | None  # Weights that are at hand.
    published: str | None  # Or those that training will download.
    continued: bool = False  # It is an earlier project's, whose network stays as it is.
    upgrade: Upgrade | None = None  # Given if nobody asked for this model.
    kept: tuple[str, ...] = ()  # The classes that frozen heads go on detecting.
    warns_of_loss: bool = False  # --from named it, so its classes matter to the user.

    @property
    def pretrained(self) -> bool:
        return bool(self.donor or self.published)

    @property
    def shipped(self) -> bool:
        """Whether the cfg comes with the package. A cfg of the user's own keeps its layers as they are."""
        return self.cfg.parent == shipped("cfg")

    @property
    def anchor_free(self) -> bool:
        """Whether the starting heads have learnt to do without anchors, as those of a YOLOX have."""
        heads = self.architecture.heads
        return self.covers(heads[-1].sources[0] - 1) and all(is_anchor_free(node.head) for node in heads)

    @property
    def has_batch_norm(self) -> bool:
        return any(each.rolling for node in self.architecture.nodes for each in node.parameters)

    @property
    def unfolds(self) -> bool:
        """Whether it is a converted model, whose batch norm is to be put back for training."""
        imported = self.donor and self.donor.path.suffix.lower() == ".onnx"
        return bool(self.shipped or imported) and self.anchor_free and not self.has_batch_norm

    @property
    def trains_as_yolox(self) -> bool:
        """Whether it gets the recipe for a YOLOX: it is a converted one, or has trained by that recipe."""
        heads = (node.layer for node in self.architecture.trained_heads)
        scaled = all(isinstance(head, Yolo) and head.scale_x_y == SCALE_OF_YOLOX for head in heads)
        return self.unfolds or (scaled and self.anchor_free and self.has_batch_norm)

    def provenance(self) -> Provenance:
        """The images that the starting weights have seen. COCO's own are not counted."""
        if self.donor is None or is_published(self.donor.path):
            return Provenance()
        return provenance_of(self.donor.path, self.donor.architecture.path)

    def renamed(self, new_names: Callable[[Sequence[str]], list[str]]) -> "Base":
        """Return the base with its classes renamed, so that each keeps what the weights know of it."""
        donor = self.donor and replace(self.donor, names=new_names(self.donor.names))
        return replace(self, donor=donor, kept=tuple(dict.fromkeys(new_names(self.kept))))

    def downloaded(self) -> "Base":
        """Return this base with its published weights at hand."""
        if not self.published:
            return self
        return replace(self, donor=SourceWeights.published(self.published), published=None)

    def covers(self, layer: int) -> bool:
        """Whether the starting weights reach past this layer."""
        return bool(
            self.published or (self.donor and any(node.index > layer for node, _ in self.donor.layers()))
        )

    def larger(self, iterations: float, passes: float) -> "tuple[Base, float] | None":
        """Return a larger model and its number of iterations, if the budget is long enough for one."""
        if not (up := self.upgrade) or iterations < up.cost * up.iterations or passes < up.cost * up.passes:
            return None
        reason = f"the time allows it, and it is more accurate than {self.cfg.stem}, which detects faster"
        return Base(
            Architecture.load(up.name), find_cfg(up.name), reason, None, up.name
        ), iterations / up.cost

    def forgetting(self, names: Sequence[str]) -> str | None:
        """Return a warning if the model that --from named has classes that are not among these."""
        earlier = self.donor.names if self.donor else coco_names()
        if not (self.warns_of_loss and (lost := ClassList(list(earlier)).missing_from(names))):
            return None
        loss = f"The new model will not know {some_of(lost)}, which no dataset here has."
        if self.continued:
            return f"{loss} To keep every class, give {self.cfg.parent} as a dataset too, or use --keep."
        return None if self.kept else f"{loss} Name those that you need with --keep."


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
        cfg, reason = find_cfg(_FOR_GPU), "it suits a GPU. yolox-s is slower and more accurate"
    else:
        cfg, reason = (
            find_cfg(_FOR_CPU),
            "it learns the most in a CPU's time. yolo-fastest-1.1 detects faster",
        )
    architecture = Architecture.load(cfg)
    _check_adaptable(architecture)
    if weights and not published:
        return Base(architecture, cfg, reason, _read_donor(architecture, weights), None)
    if not published and cfg.parent == shipped("cfg"):
        published = cfg.stem if cfg.stem in PUBLISHED else _RELATIVES.get(cfg.stem)
    return Base(
        architecture,
        cfg,
        reason,
        None,
        published,
        upgrade=None if model or weights else _UPGRADES.get(cfg.stem),
    )


def _imported_base(model: Path | None, weights: Path) -> Base:
    from darknet_py.conversion.importing.start import imported_start

    donor = imported_start(weights)
    architecture = Architecture.load(_named_cfg(model)) if model else donor.architecture
    _check_adaptable(architecture)
    reason = "as asked" if model else "the weights are this model's"
    return Base(architecture, architecture.path, reason, donor, None)


def continued_base(folder: Path, weights: Path | None) -> Base:
    """Return the base for --from, which names a project or a published model."""
    if not Project.owning(folder) and (name := published_name(folder)):
        return replace(choose_base(Path(name), weights, on_gpu=False), warns_of_loss=True)
    project = Project.at(folder)
    architecture = Architecture.load(project.cfg)
    _check_adaptable(architecture)
    donor = _named(SourceWeights.read(architecture, weights_of(weights or project.folder)))
    kept = tuple(name for index, name in enumerate(donor.names) if index in architecture.net.kept_classes)
    reason = f"that of {folder}"
    return Base(architecture, project.cfg, reason, donor, None, continued=True, kept=kept, warns_of_loss=True)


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
