"""From a dataset to a project that is ready to train."""

import filecmp
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.names import read_names
from darknet_py.formats.project import BACKUP, CFG, NAMES, START
from darknet_py.layers.architecture import Architecture
from darknet_py.project.importers.project import Imported, importing
from darknet_py.project.recipe.base import choose_base, continued_base
from darknet_py.project.recipe.budget import fitted_to
from darknet_py.project.recipe.draft import Draft, InitOptions
from darknet_py.project.recipe.geometry import size_warning
from darknet_py.runtime.devices import open_backend
from darknet_py.system.atomic import keep_copy
from darknet_py.training.backup import Backup
from darknet_py.training.changes import layer_shapes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Created:
    """A project that is ready to train, with the reasons for its choices."""

    dataset: Imported
    choices: dict[str, str]  # What was chosen for each topic, and why.


def create_project(sources: Sequence[Path], out: Path, asked: InitOptions) -> Created:
    began = time.perf_counter()
    for given in asked.model, asked.weights:
        if given and any(given.resolve() == (out / name).resolve() for name in (CFG, START)):
            raise FileError(given, "init writes this file. Copy it elsewhere, or give another --out.")
    backend = open_backend(asked.device, asked.precision)
    if asked.earlier:
        base = continued_base(asked.earlier, asked.weights)
    else:
        base = choose_base(asked.model, asked.weights, on_gpu=backend.name != "cpu")
    if asked.size:
        base.architecture.resized(*asked.size)  # Refuses it before the dataset is copied.
    with (
        ExitStack() as undo,
        importing(sources, out, asked.seed, asked.skip_bad, asked.earlier) as dataset,
        TemporaryDirectory(prefix=".drafts-", dir=out) as folder,
        _without_repeated_warnings(),
    ):
        draft = Draft(Path(folder), base, dataset, asked, backend)
        if asked.seconds:
            draft = fitted_to(asked.seconds, draft, began)
        for warning in filter(None, (size_warning(draft.boxes), base.forgetting(dataset.names))):
            log.warning("%s", warning)
        outdated = _meaning(out) != _meaning(draft.folder) or bool(asked.earlier)
        for name in CFG, NAMES, START:
            _move_in(draft.folder / name, out / name, undo)
        if outdated and (backup := Backup.for_cfg(out / BACKUP, out / CFG)).checkpoints():
            with backup.claimed():  # Or they would be taken for the new model's.
                backup.move_earlier_run_aside()
    return Created(dataset, draft.choices)


def _meaning(folder: Path) -> object:
    """All that gives a project's weights their meaning."""
    with suppress(DarknetError):
        model = Architecture.load(folder / CFG)
        heads = [(node.head.anchors, node.head.slots, node.head.decoding().tolist()) for node in model.heads]
        return layer_shapes(model), heads, read_names(folder / NAMES)
    return None


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """Drafts are read back, and whatever is odd in the model's cfg or in the dataset has been said."""
    with ExitStack() as stack:
        for name in "darknet_py.layers.architecture", "darknet_py.dataset.findings":
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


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
