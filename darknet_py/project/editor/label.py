"""The public ``label``, which serves a page on which boxes are drawn and mended."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from darknet_py.dataset.classes import ClassList, class_name, some_of
from darknet_py.errors import ArgumentError, FileError
from darknet_py.formats.paths import PathLike, as_path, optional_path
from darknet_py.inference.model_files import ModelFiles
from darknet_py.project.editor.collection import Collection
from darknet_py.project.editor.proposals import Proposer
from darknet_py.project.editor.session import Session
from darknet_py.project.editor.store import Store
from darknet_py.project.review.review import checkpoints
from darknet_py.system.display import Block, Displayed
from darknet_py.system.extras import require

log = logging.getLogger(__name__)


class Labelling(Displayed):
    """A page that is being served at ``address``, until it is closed."""

    def __init__(self, address: str, session: Session, stack: ExitStack) -> None:
        self.address, self._session, self._stack = address, session, stack
        self._closed = threading.Event()

    def wait(self) -> Self:
        """Serve until Ctrl-C, or until another thread closes the page."""
        with self, suppress(KeyboardInterrupt):
            while not self._closed.wait(0.5):  # On Windows, Ctrl-C cannot end a wait that has no limit.
                pass
        return self

    def close(self) -> None:
        self._stack.close()
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def as_dict(self) -> dict[str, Any]:
        """Return the counts so far. Those of a large dataset take some seconds to be complete."""
        store = self._session.store
        counts = {"images": len(store.collection.names), "read": len(store.known), "checked": store.checked}
        return counts | {"without_label_file": store.without_file, "changed_files": len(store.written)}

    def _brief(self) -> str:
        return "closed" if self._closed.is_set() else self.address

    def _blocks(self) -> Iterator[Block]:
        store, images = self._session.store, len(self._session.collection.names)
        if not self._closed.is_set():
            yield f"Label {images} images at {self.address}"
            return
        yield f"Label files changed: {len(store.written)}."
        if store.copies.is_dir():
            yield f"Their earlier versions are in {store.copies}."
        if len(store.known) == images:
            yield f"Images checked: {store.checked} of {images}."
        if store.without_file:
            yield f"Images with no label file, which training takes for background: {store.without_file}."


def label(
    folder: PathLike,
    *,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    classes: Iterable[str] | str | None = None,
    port: int | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Labelling:
    """Serve the labelling page for a folder of images or a project, and return at once.

    ``model`` proposes boxes, and a trained project is its own. ``classes`` are added to the class list, and
    are the only ones that are proposed. A script calls the result's ``wait``, or uses it in a ``with`` block.
    """
    require("label", "serve", "starlette", "uvicorn")
    from darknet_py.project.editor.server import serving

    if port is not None and not (isinstance(port, int) and 0 <= port < 2**16):
        raise ArgumentError(f"port must be a whole number from 0 to 65535, not {port!r}.")
    collection = Collection.open(path := as_path("folder", folder))
    typed = [classes] if isinstance(classes, str) else classes or ()
    wanted = list(dict.fromkeys(class_name(name, path) for each in typed for name in str(each).split(",")))
    models = _models(collection, optional_path("model", model), optional_path("weights", weights))
    proposer = _proposer(models[0], collection, wanted, device, precision) if models else None
    with ExitStack() as stack:
        if collection.project:
            stack.enter_context(collection.project.locked(alone=False))
        session = Session(Store(collection), proposer, models)
        stack.callback(session.background.close)
        address = stack.enter_context(serving(session, port))
        _add_classes(session, wanted)
        return Labelling(address, session, stack.pop_all())


def _models(collection: Collection, model: Path | None, weights: Path | None) -> list[ModelFiles]:
    if not model and collection.project:
        try:
            weights or collection.project.trained_weights()
        except FileError:
            log.info("The project is not trained yet, so there are no proposals. --model gives a model.")
            return []
        model = collection.project.folder
    if weights and not model:
        raise ArgumentError("--weights needs --model, which gives their cfg.")
    return checkpoints(model, weights) if model else []


def _proposer(
    files: ModelFiles, collection: Collection, wanted: list[str], device: str, precision: str
) -> Proposer:
    """A project gets proposals only of its own classes, since a new class needs a new project."""
    theirs, ours = files.classes(), wanted or (collection.classes.names if collection.project else [])
    if not theirs.named:  # Its ids are taken to be the dataset's.
        names = (collection.classes.names or wanted)[: len(theirs)]
        theirs = ClassList(names + theirs.names[len(names) :])
    ids = list(theirs.ids_in(ours or theirs))
    if not ids:
        problem = f"none of its classes ({some_of(theirs)}) is one of these: {some_of(ours)}."
        raise FileError(files.path, f"{problem} Give another model, or none.")
    return Proposer(files, theirs.names, ids, device, precision)


def _add_classes(session: Session, names: list[str]) -> None:
    """Labels that have no class list get these names for their ids."""
    if names and not session.collection.classes.names:
        session.survey.labels_read.wait()
        unnamed = ClassList.numbered(len(session.store.box_counts)).names[len(names) :]
        session.collection.add_classes(names + unnamed)
    for name in names:
        if note := session.add_class(name)["note"]:
            log.warning("%s", note)
