"""From a dataset to a project that is ready to train."""

import filecmp
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.errors import DarknetError, FileError
from darknet_py.layers.architecture import Architecture
from darknet_py.ops.backend import Backend
from darknet_py.project.importers.project import Imported, importing
from darknet_py.project.recipe import augmentation, geometry, learning
from darknet_py.project.recipe.base import Base, choose_base
from darknet_py.project.recipe.cfg_text import cfg_text, head_keys
from darknet_py.project.recipe.pace import measure_pace
from darknet_py.runtime.devices import open_backend
from darknet_py.runtime.transfer import write_start
from darknet_py.system.atomic import keep_copy, write_text
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)

# Detection finds a cfg's class names in the file of the same name.
_CFG, _NAMES, _START = "model.cfg", "model.names", "start.weights"


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """What ``init`` was asked for."""

    model: Path | None = None
    weights: Path | None = None
    size: tuple[int, int] | None = None
    seconds: float | None = None
    seed: int = 0
    skip_bad: bool = False
    device: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Project:
    """A project that is ready to train, with the reasons for its choices."""

    cfg: Path
    weights: Path  # A file, or a published model's name.
    dataset: Imported
    choices: dict[str, str]  # What was chosen for each topic, and why.


def create_project(source: Path, out: Path, asked: InitOptions) -> Project:
    for given in asked.model, asked.weights:
        if given and any(given.resolve() == (out / name).resolve() for name in (_CFG, _START)):
            raise FileError(given, "init writes this file. Copy it elsewhere, or give another --out.")
    backend = open_backend(asked.device, asked.precision)
    base = choose_base(asked.model, asked.weights, on_gpu=backend.name != "cpu")
    if asked.size:
        base.architecture.resized(*asked.size)  # Refuses it before the dataset is copied.
    with (
        ExitStack() as undo,
        importing(source, out, asked.seed, asked.skip_bad) as dataset,
        TemporaryDirectory(prefix=".drafts-", dir=out) as folder,
        _without_repeated_warnings(),
    ):
        draft = _Draft(Path(folder), base, dataset, asked, backend)
        draft.write_start()
        if asked.seconds:
            draft.fit_to(asked.seconds)
        write_text(draft.folder / _NAMES, "".join(f"{name}\n" for name in dataset.names))
        for name in _CFG, _NAMES, _START:
            _move_in(draft.folder / name, out / name, undo)
    return Project(
        out / _CFG, Path(base.published) if base.published else out / _START, dataset, draft.choices
    )


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """Drafts are read back, and whatever is odd in the model's cfg or in the dataset has been said."""
    with ExitStack() as stack:
        for name in "darknet_py.layers.architecture", "darknet_py.dataset.findings":
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


class _Draft:
    """The cfg and the starting weights, in a folder of their own until all is settled."""

    def __init__(
        self, folder: Path, base: Base, dataset: Imported, asked: InitOptions, backend: Backend
    ) -> None:
        self.folder, self._base, self._dataset, self._asked = folder, base, dataset, asked
        self._device, model, pictures = backend.name, base.architecture, dataset.splits["train"]
        size, why = (asked.size, "as asked") if asked.size else geometry.choose_size(model, pictures)
        if warning := geometry.size_warning(pictures, size):
            log.warning("%s", warning)
        anchors, why_anchors = geometry.choose_anchors(model.resized(*size), pictures)
        self._batch = learning.batch_size(on_gpu=backend.name != "cpu")
        self._net = {"width": size[0], "height": size[1], "batch": self._batch, "subdivisions": 1}
        self._layers = head_keys(model, len(dataset.names), anchors)
        counters = learning.class_counters(model, pictures, len(dataset.names))
        zoom, why_zoom = augmentation.choose_zoom(model, pictures)
        for index, keys in learning.loss_keys(model, pictures, counters).items():
            self._layers[index] |= keys | zoom[index]
        self.choices = {
            "Model": f"{model.path.stem}: {base.reason}",
            "Size": f"{size[0]}x{size[1]}: {why}",
            "Anchors": why_anchors if anchors else f"the model's: {why_anchors}",
            "Zoom": why_zoom,
        }
        if counters:
            self.choices["Balance"] = "rare classes count for more, by the square root of their rarity"
        iterations = learning.default_iterations(len(pictures), self._batch, base.pretrained)
        self._schedule(iterations, "--time fits it to a budget")
        parts = self._net["subdivisions"] = learning.fitting_subdivisions(self._written(), backend)
        self.choices["Batch"] = f"{self._batch}, with subdivisions={parts}: the fewest that fit in memory"

    def write_start(self) -> None:
        if self._base.published:
            self.choices["Start"] = f"the COCO weights of {self._base.published}, which train downloads"
        else:
            held = write_start(self.folder / _START, self._written(), self._base.donor, self._asked.seed)
            why = "" if self._base.donor else ": this model has no published ones. --weights takes yours"
            self.choices["Start"] = held + why
        self._written()

    def fit_to(self, seconds: float) -> None:
        lists = {key: name for key, name in self._dataset.settings.items() if key in ("train", "valid")}
        write_text(
            data := self.folder / "draft.data", "".join(f"{key} = ../{name}\n" for key, name in lists.items())
        )
        settings = Settings(
            cfg=self.folder / _CFG,
            data=data,
            weights=None if self._base.published else self.folder / _START,
            map="valid" in lists,
            device=self._device,
            precision=self._asked.precision,
        )
        pace = measure_pace(settings, seconds)
        iterations = pace.iterations_in(seconds)
        measured = f"an iteration takes {pace.iteration:.2g} s on {self._device}"
        if iterations < 1:
            raise DarknetError(
                f"{seconds:g} s is too short to train: {measured}, and starting and scoring take "
                f"{pace.start + pace.scoring:.0f} s. Give a longer --time, or a smaller --model or --size."
            )
        if iterations < learning.FEWEST_USEFUL:
            log.warning(
                "%d iterations will learn little. Give a longer --time, or a smaller model.", iterations
            )
        self._schedule(iterations, f"{measured}, so they fit the time")
        self._written()

    def _schedule(self, iterations: int, why: str) -> None:
        passes = iterations * self._batch / len(self._dataset.splits["train"])
        keys = learning.net_keys(self._base.architecture, iterations)
        mixing, why_mixing = augmentation.choose_mixing(self._base.architecture, passes)
        self._training = keys | augmentation.COLOUR_AND_MIRROR | mixing
        self.choices["Length"] = (
            f"{iterations} iterations, or {passes:.{passes < 10:d}f} passes over the images: {why}"
        )
        self.choices["Rate"] = (
            f"Adam at {keys['learning_rate']}, with a burn-in of {keys['burn_in']} and a cosine: "
            "it learns sooner than SGD with steps"
        )
        self.choices["Mixing"] = why_mixing

    def _written(self) -> Architecture:
        heading = ["Written by darknet-py init.", *(f"{key}: {text}." for key, text in self.choices.items())]
        text = cfg_text(self._base.architecture, heading, {**self._net, **self._training}, self._layers)
        write_text(self.folder / _CFG, text)
        return Architecture.load(self.folder / _CFG)


def _move_in(new: Path, place: Path, undo: ExitStack) -> None:
    """A file that is there already may have been edited, or be what some weights were trained with."""
    if not new.exists() or (place.is_file() and filecmp.cmp(new, place, shallow=False)):
        return
    earlier = keep_copy(place) if place.is_file() else None

    def put_back(failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            earlier.replace(place) if earlier else place.unlink()
        elif earlier:
            log.info("The earlier %s is kept as %s.", place, earlier)

    try:
        new.replace(place)
    except OSError as error:
        raise FileError(place, f"cannot be written: {error.strerror}.") from None
    undo.push(put_back)
