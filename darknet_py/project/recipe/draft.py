"""A project's cfg and starting weights, with the reason for each choice."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.examples import example_inputs
from darknet_py.formats.project import CFG, NAMES, START, Project
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.backend import Backend
from darknet_py.project.recipe import augmentation, geometry, learning
from darknet_py.project.recipe.base import Base
from darknet_py.project.recipe.cfg_text import Keys, cfg_text, head_keys, id_list
from darknet_py.project.recipe.finer_head import with_finer_head
from darknet_py.runtime.transfer import write_start
from darknet_py.system.atomic import write_text

_ROOM_TO_GROW = 1.25  # Objects may come larger than any that was labelled.


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """What the user asked of the recipe."""

    size: tuple[int, int] | None = None
    tile: bool | None = None
    seed: int = 0
    precision: str = "auto"


class Draft:
    """The cfg and the starting weights of a project that is still being made."""

    def __init__(
        self,
        folder: Project,
        base: Base,
        dataset: Dataset,
        asked: InitOptions,
        backend: Backend,
        growth: float = geometry.USUAL_GROWTH,
    ) -> None:
        """``growth`` is the most pixels that the input may have, in those of the model's own."""
        self.folder, self.base, self.dataset, self.asked, self.backend = folder, base, dataset, asked, backend
        self._samples, self._model = dataset.split("train"), base.architecture
        self._net: Keys = {"cpu_half": None}  # An earlier project's was measured for that one.
        self._layers: dict[int, Keys] = defaultdict(dict)
        self.choices = {"Model": f"{base.cfg.stem}: {base.reason}"}
        self._keep_classes()
        self.batch = learning.batch_size(on_gpu=backend.name != "cpu")
        self.view = self._choose_view(growth)
        self.boxes, self.examples = self.view.boxes(self._samples), self.view.examples(self._samples)
        self._labelled = [dataset.classes.names[each] for each in np.unique(self.boxes[:, 0]).astype(int)]
        self._choose_heads()
        self._choose_training()
        iterations = learning.default_iterations(self.examples, self.batch, base.pretrained)
        self.schedule(iterations, "--time fits it to a budget")
        parts = self._net["subdivisions"] = learning.fitting_subdivisions(self._written(), backend)
        self.choices["Batch"] = f"{self.batch}, with subdivisions={parts}: the fewest that fit in memory"
        self._write_start()

    def passes(self, iterations: float) -> float:
        return iterations * self.batch / self.examples

    @property
    def growth(self) -> float:
        """The input's pixels, in those of the model's own."""
        own = self.base.architecture.net
        return math.prod(self.view.size) / (own.width * own.height)

    def size_at(self, growth: float) -> tuple[int, int]:
        """Return the size that ``redrawn`` would give this model."""
        if self.asked.size or self.view.tile or self.base.continued or self.base.kept:
            return self.view.size
        return self._free_size(growth)[0]

    def _free_size(self, growth: float) -> tuple[tuple[int, int], str]:
        return geometry.choose_size(self.base.architecture, self._samples, growth, self.base.trains_as_yolox)

    def schedule(self, iterations: int, why: str) -> None:
        passes = self.passes(iterations)
        boost = learning.yolox_boost(len(self.boxes), passes)
        rate, why_low = learning.choose_rate(self.base, self._labelled, boost)
        keys = learning.net_keys(self._model, iterations) | rate
        if self.base.unfolds:
            self._set(learning.slower_backbone(self._model, self._frozen, boost))
        mixing, why_mixing = augmentation.choose_mixing(self._model, self._samples, passes)
        self._net |= keys | mixing | learning.early_keys(iterations, passes)
        over = "objects" if self.view.tile else "images"
        self.choices["Length"] = (
            f"{iterations} iterations, or {passes:.{passes < 10:d}f} passes over the {over}: {why}"
        )
        self.choices["Rate"] = (
            f"Adam at {keys['learning_rate']}, with a burn-in of {keys['burn_in']} and a cosine: "
            "it learns sooner than SGD with steps"
        ) + (why_low and f". {why_low}")
        self.choices["Mixing"] = why_mixing
        self._written()

    def train_in_half(self, why: str) -> None:
        self._net["cpu_half"], self.choices["Precision"] = 1, f"half, for training on a CPU: {why}"
        self._written()

    def _keep_classes(self) -> None:
        ids = ClassList(list(self.base.kept)).ids_in(self.dataset.classes)
        self._net["kept_classes"] = id_list(ids.values()) or None
        if ids:
            self.choices["Kept"] = (
                f"{some_of(self.base.kept)}: the starting model is frozen to detect them, "
                "and a copy of its last layers learns the rest"
            )

    def _choose_view(self, growth: float) -> geometry.View:
        model, asked = self._model, self.asked
        own = model.net.width, model.net.height
        if self.base.continued:
            size, why = own, "as in the earlier project"
        elif self.base.kept:
            size, why = own, "the model's own, at which the kept classes are as they were"
        else:
            size, why = self._free_size(growth)
        tile = asked.tile
        if tile is None:
            settled = self.base.continued or self.base.kept
            needed = not settled and geometry.needs_tiles(self._samples, asked.size or size)
            tile = model.net.tile or needed
        if tile:
            size, why = own, "the model's own, for each tile"
            self.choices["Tiles"] = (
                "on: the network sees windows of each image, so small objects keep their pixels"
            )
        if asked.size:
            size, why = asked.size, "as asked"
        self.choices["Size"] = f"{size[0]}x{size[1]}: {why}"
        self._net |= {"width": size[0], "height": size[1], "batch": self.batch, "subdivisions": 1}
        return geometry.View(size, tile)

    def _choose_heads(self) -> None:
        largest = round(_ROOM_TO_GROW * self.boxes[:, 1:].max())
        self._net |= (
            {"tile": 1, "largest_object": largest}
            if self.view.tile
            else dict.fromkeys(("tile", "largest_object"))
        )
        if self.base.shipped and (
            finer := with_finer_head(self._model, self.boxes, self.folder / "finer.cfg")
        ):
            self._model = finer
            self.choices["Heads"] = (
                f"one more, of stride {geometry.finest_stride(finer)}, for the small objects"
            )
        anchors, why = None, "the earlier model has learnt with them"
        if self.base.anchor_free and not self.base.continued:
            why = "each of its cells finds boxes of any shape"
        elif not self.base.continued:
            anchors, why = geometry.choose_anchors(self._model.resized(*self.view.size), self.boxes)
        self.choices["Anchors"] = why if anchors else f"the model's: {why}"
        self._set(head_keys(self._model, len(self.dataset.classes.names), anchors))

    def _choose_training(self) -> None:
        model, names = self._model, self.dataset.classes.names
        counters = learning.class_counters(model, self._samples, len(names))
        if counters:
            self.choices["Balance"] = "rare classes count for more, by the square root of their rarity"
        yolox = self.base.trains_as_yolox
        zoom, self.choices["Zoom"] = augmentation.choose_zoom(model, self._samples, yolox)
        mirror, self.choices["Mirror"] = augmentation.choose_mirror(self._labelled)
        colour, self.choices["Colour"] = augmentation.choose_colour(self._labelled)
        self._net |= mirror | colour
        self._set(learning.loss_keys(model, self._samples, counters, yolox), zoom)
        if self.base.shipped:
            self._set(learning.without_dropout(model))
        self._frozen = model.frozen_layers if self.base.kept else self._freeze()
        if self.base.unfolds:
            self._set(learning.with_batch_norm(model, self._frozen))
            self.choices["Norm"] = (
                "batch norm is put back into the layers that train, which then learn sooner"
            )
            self.choices["Backbone"] = "its rate is lower, so that it keeps more of what it knows"

    def _freeze(self) -> int:
        """Freeze the first layers if that is worth it, and return the last that is frozen, or -1."""
        last = learning.last_frozen(self._model, self.base.trains_as_yolox)
        if not (last and self.base.shipped and self.base.covers(last) and self.backend.name == "cpu"):
            return -1
        self._set({last: {"stopbackward": 1}})
        self.choices["Frozen"] = f"layers 0 to {last}: they suit any image, and take much of a step"
        return last

    def _set(self, *changes: dict[int, Keys]) -> None:
        for change in changes:
            for index, keys in change.items():
                self._layers[index] |= keys

    def _write_start(self) -> None:
        base, names = self.base, self.dataset.classes.names
        if base.published:
            self.choices["Start"] = f"the COCO weights of {base.published}, which train downloads"
        else:
            carried = ClassList(names).ids_in(base.donor.names if base.donor else ())
            model = self._written()
            images = example_inputs(self._samples, model.net)
            held = write_start(self.folder / START, model, base.donor, self.asked.seed, carried, images)
            why = "" if base.donor else ": this model has no published ones. --weights takes yours"
            self.choices["Start"] = held + why
        write_text(self.folder / NAMES, "".join(f"{name}\n" for name in names))
        self._written()

    def _written(self) -> Architecture:
        heading = ["Written by darknet-py init.", *(f"{key}: {text}." for key, text in self.choices.items())]
        write_text(self.folder / CFG, cfg_text(self._model, heading, self._net, self._layers))
        return Architecture.load(self.folder / CFG)

    def redrawn(self, base: Base, growth: float) -> "Draft":
        """Make another draft in this one's folder, from another model or for another input size."""
        return Draft(
            self.folder, base, self.dataset, replace(self.asked, tile=self.view.tile), self.backend, growth
        )
