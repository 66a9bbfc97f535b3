"""The public ``init``, which turns labelled images into a project that is ready to train."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from time import perf_counter

from darknet_py.dataset.classes import some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.migration import record_of
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.seen import provenance_of, run_record, save_run_record
from darknet_py.errors import ArgumentError, DarknetError, FileError
from darknet_py.formats.durations import as_seconds
from darknet_py.formats.names import read_names
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.project import CFG, NAMES, RECORD, START, Project
from darknet_py.formats.record import Record, Start, relative_to
from darknet_py.inference.arguments import Size, as_size
from darknet_py.layers.architecture import Architecture
from darknet_py.project.assembly.assemble import assemble
from darknet_py.project.assembly.choosing import ClassChoice
from darknet_py.project.assembly.folder import check_way, move_in, staging
from darknet_py.project.recipe.base import choose_base, continued_base
from darknet_py.project.recipe.budget import fitted_to
from darknet_py.project.recipe.draft import Draft, InitOptions
from darknet_py.project.recipe.geometry import size_warning
from darknet_py.project.recipe.keeping import asked_to_keep, keeping
from darknet_py.runtime.devices import open_backend
from darknet_py.system.commands import command_words, machine_flags
from darknet_py.training.backup import Backup
from darknet_py.training.changes import layer_shapes

log = logging.getLogger(__name__)


def init(
    datasets: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    earlier: PathLike | None = None,
    classes: str | Iterable[str] | None = None,
    rename: Mapping[str, str] | None = None,
    keep: str | Iterable[str] | None = None,
    size: Size | None = None,
    tile: bool | None = None,
    time: str | float | None = None,
    seed: int = 0,
    skip_bad: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Project:
    """Make a project in the folder ``out`` from one dataset or several, and choose how it is trained.

    The keywords are the command's flags. ``earlier`` is its --from: a project or a published model to go on
    from. ``time`` is the budget for training, as text such as ``"20m"`` or in seconds. ``rename`` maps old
    class names to new ones, and ``classes`` then keeps only those that it names, in its order. ``keep`` names
    classes of the starting model that the new one is to detect as well, with no labels.
    """
    began, project = perf_counter(), Project(as_path("out", out))
    several = isinstance(datasets, Iterable) and not isinstance(datasets, str | bytes)
    sources = [as_path("datasets", each) for each in (datasets if several else [datasets])]  # type: ignore[union-attr]
    model, weights, earlier = (
        None if value is None else as_path(name, value)
        for name, value in (("model", model), ("weights", weights), ("earlier", earlier))
    )
    if not sources:
        raise ArgumentError("Give at least one dataset.")
    if earlier and model:
        raise ArgumentError("--from keeps the earlier model's network, so it cannot go with --model.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**31):
        raise ArgumentError(f"seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}.")
    if tile not in (None, True, False) or skip_bad not in (True, False):
        raise ArgumentError(f"tile and skip_bad take True or False, not {tile!r} and {skip_bad!r}.")
    for given in filter(None, (model, weights)):
        if given.resolve() in ((project / name).resolve() for name in (CFG, START)):
            raise FileError(given, "init writes this file. Copy it elsewhere, or give another --out.")
    choice, kept = ClassChoice.of(classes, rename), asked_to_keep(keep)
    seconds = None if time is None else as_seconds(time)
    asked = InitOptions(
        size=None if size is None else as_size(size), tile=tile, seed=int(seed), precision=precision
    )

    with staging(project) as stage:
        backend, old = open_backend(device, precision), record_of(project)
        base = (
            continued_base(earlier, weights)
            if earlier
            else choose_base(model, weights, backend.name != "cpu")
        )
        base = (base.downloaded() if kept else base).renamed(choice.renamed)
        if asked.size:
            base.architecture.resized(*asked.size)  # A size that does not fit is refused before any copying.
        parent = Project(base.cfg.parent) if base.continued else None
        start = Start(
            base.published, parent and relative_to(project.folder, parent.folder), base.provenance()
        )
        with _without_repeated_warnings():
            base = keeping(base, kept, stage / "keeping.cfg") if kept else base
        dataset, record = assemble(
            sources, project, old, stage, start, asked.seed, skip_bad, choice, parent, base.kept
        )
        check_way(project, old, record)
        with _without_repeated_warnings():
            draft = Draft(stage, base, dataset, asked, backend)
            draft, budget = fitted_to(seconds, draft, began) if seconds else (draft, None)
            outdated = base.continued or _meaning(project) != _meaning(stage)
        for warning in filter(None, (size_warning(draft.boxes), base.forgetting(dataset.classes.names))):
            log.warning("%s", warning)
        if budget:
            start = start._replace(published=draft.base.published)
            replace(record, start=start, budget=budget).write(stage / RECORD)
        move_in(project, old, record, lambda: _settle_earlier_run(project, old, record, outdated))
    command = command_words("train", project.folder, *machine_flags(device, precision))
    return Project(project.folder, _contents(dataset) | draft.choices, command)


def _contents(dataset: Dataset) -> dict[str, str]:
    splits = {split: samples for split in SPLITS if (samples := dataset.split(split))}
    counts = (
        f"{name} {len(each)} ({sum(len(s.boxes) for s in each)} boxes)" for name, each in splits.items()
    )
    return {"Images": ", ".join(counts), "Classes": f"{len(dataset.classes)}: {some_of(dataset.classes)}"}


def _settle_earlier_run(project: Project, old: Record, new: Record, outdated: bool) -> None:
    """Move the run aside if the new project has another network, other classes or another split."""
    last = project.run_file("last.weights")
    if not (backup := Backup.for_cfg(last.parent, project.cfg)).checkpoints():
        return
    with backup.claimed():
        trained_on = provenance_of(last, project.cfg)
        save_run_record(run_record(last), trained_on)  # The old record may have been all that knew of it.
        before = {image.digest: image.splits for image in old.images}
        if outdated or any(
            before.get(image.digest, image.splits) != image.splits
            or (image.digest in trained_on and "train" not in image.splits)
            for image in new.images
        ):
            backup.move_earlier_run_aside()


def _meaning(project: Project) -> object:
    """Everything that gives the project's weights their meaning, or None if it cannot be read."""
    with suppress(DarknetError):
        model = Architecture.load(project.cfg)
        heads = [(node.head.anchors, node.head.slots, node.head.decoding().tolist()) for node in model.heads]
        return layer_shapes(model), heads, read_names(project / NAMES)
    return None


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """Drafts are read back, and whatever is odd in the model's cfg or in the dataset has been said."""
    with ExitStack() as stack:
        for name in "layers.architecture", "dataset.findings", "dataset.seen":
            logger = logging.getLogger(f"darknet_py.{name}")
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
