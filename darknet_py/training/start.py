"""Gives a new run its weights, its optimiser and its history, and says where they came from."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.examples import example_inputs
from darknet_py.errors import FileError
from darknet_py.plan.parameters import fit_weights
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import published_name
from darknet_py.runtime.solver import Solver
from darknet_py.runtime.transfer import SourceWeights, write_start
from darknet_py.training.backup import Backup
from darknet_py.training.changes import warn_of_changes
from darknet_py.training.history import History
from darknet_py.training.origin import Origin
from darknet_py.training.settings import Settings
from darknet_py.training.state import State

log = logging.getLogger(__name__)


def load_weights(model: Model, settings: Settings, origin: Origin, dataset: Dataset) -> None:
    """Load the starting weights. A run that starts from a state or from scratch has none."""
    if (weights := origin.weights) is None:
        return
    if name := published_name(weights):
        _load_published(model, name, dataset)
        return
    nodes = model.architecture.nodes
    fresh = settings.clear and not origin.at_home
    loaded = model.load(weights, partial=True, fresh=fresh)
    if loaded < len(nodes):
        # Only these are counted, since a file cannot show how many weightless layers its cut took in.
        filled = [node.index < loaded for node in nodes if node.parameters]
        log.info("Loaded %d of the %d layers that have weights from %s.", sum(filled), len(filled), weights)
    if fresh:
        model.seen = 0
    _refuse_if_over(weights, model.seen, model, settings)


def _load_published(model: Model, name: str, dataset: Dataset) -> None:
    donor = SourceWeights.published(name)
    with TemporaryDirectory(prefix="darknet-py-") as folder:
        path = Path(folder, "start.weights")
        carried = dataset.classes.ids_in(donor.names)
        images = example_inputs(dataset.split("train"), model.architecture.net)
        held = write_start(path, model.architecture, donor, model.seed, carried, images)
        log.info("Starting with %s.", held)
        model.load(path)


def load_state(solver: Solver, settings: Settings, state: State) -> None:
    model, facts = solver.model, state.facts
    if settings.weights and not settings.resume:
        seen = fit_weights(model.architecture, settings.weights).header.seen
        _refuse_if_over(settings.weights, seen, model, settings)
    # The command that resumes may be run again and again, so a run that has finished is no error.
    net = model.architecture.net
    if "final" not in facts.written or facts.seen // net.images_per_iteration != model.schedule.last(net):
        _refuse_if_over(state.file.path, facts.seen, model, settings)
    state.restore(solver)


def starting_history(model: Model, origin: Origin, backup: Backup, valid: str) -> History:
    """Return the history to continue. Its best mAP is kept only if the scoring's fingerprint is ``valid``."""
    if origin.state is None:
        return History(scored_at=model.iteration)
    facts, batch = origin.state.facts, model.architecture.net.images_per_iteration
    records = [
        each._replace(iteration=each.iteration * facts.batch // batch) for each in origin.state.records()
    ]
    history = History([each for each in records if each.iteration <= model.iteration], None, model.iteration)
    if origin.exact:
        if history.records:
            history.scored_at = facts.scored_at * facts.batch // batch
        has_best = "best" in facts.written or (origin.at_home and backup.weights("best").is_file())
        if has_best and valid == facts.valid:
            history.best_map, history.best_fitness = facts.best_map, facts.best_fitness or facts.best_map
    return history


def announce(model: Model, settings: Settings, origin: Origin, train: str) -> None:
    net = model.architecture.net
    if origin.state:
        warn_of_changes(origin.state, model.architecture, settings.seed, train)
    if origin.exact:
        flags = [
            f"--{name.replace('_', '-')}{'' if value is True else f' {value}'}{'s' * (name == 'time')}"
            for name, value in settings.lasting().items()
        ]
        with_flags = f", with {' '.join(flags)}" * bool(flags)
        log.info("Resuming from %s at iteration %d%s.", origin.exact.file.path, model.iteration, with_flags)
        if settings.resume and settings.weights:
            log.info("The state has its own weights, so %s is not read.", settings.weights)
    elif origin.weights and (model.seen or origin.at_home):
        log.info(
            "Resuming as Darknet does, at iteration %d: %s has no state beside it, so momentum starts at 0.",
            model.iteration,
            origin.weights,
        )
        number = origin.weights.stem.rpartition("_")[2]
        moved = model.seen % net.images_per_iteration or (
            number.isdecimal() and int(number) != model.iteration
        )
        if moved and not origin.state:
            message = (
                "%s was trained with another batch. Darknet counts images seen, so it is now at iteration %d."
            )
            log.warning(message, origin.weights, model.iteration)


def _refuse_if_over(path: Path, seen: int, model: Model, settings: Settings) -> None:
    net = model.architecture.net
    if (iteration := seen // net.images_per_iteration) >= (last := model.schedule.last(net)) > 0:
        found = f"these weights are at iteration {iteration}, and the run ends at {last}."
        clear = "Leave out --resume and add --clear" if settings.resume else "Add --clear"
        limit = "--iterations" if settings.iterations else "max_batches"
        raise FileError(path, f"{found} {clear} to count from 0, or raise {limit}.")
