"""Everything that is read and checked before the first iteration. Nothing here writes a file."""

import logging
import math
from collections.abc import Generator, Iterable
from dataclasses import astuple, dataclass, field, replace

from darknet_py.dataset.augment import Augmenter, truth_rows
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.loader import Batch, Loader
from darknet_py.dataset.multiscale import MultiScale
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.dataset.seen import say_if_unknown, unseen
from darknet_py.errors import FileError
from darknet_py.formats.data import DataFile, read_data
from darknet_py.formats.provenance import Provenance
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.budget import Need
from darknet_py.plan.parameters import fit_weights
from darknet_py.runtime.devices import is_cpu
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import published_name
from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import limit_cores
from darknet_py.training.backup import Backup
from darknet_py.training.cfg_checks import check_cfg, load_detector, rescheduled
from darknet_py.training.changes import fingerprint
from darknet_py.training.deadline import Deadline, Limit
from darknet_py.training.distributed.agreement import announce_shares, confirm_run, confirm_version
from darknet_py.training.distributed.communicator import COMM_SELF, Communicator
from darknet_py.training.distributed.resources import busy_local_ranks, own_cores, own_device
from darknet_py.training.distributed.solver import DistributedSolver
from darknet_py.training.history import History
from darknet_py.training.interrupts import StopRequest
from darknet_py.training.labels import in_model_ids, read_for_training
from darknet_py.training.memory import MemoryNeed
from darknet_py.training.origin import Origin, find_backup, find_origin, inherited, provenance
from darknet_py.training.settings import Settings
from darknet_py.training.start import announce, load_state, load_weights, starting_history
from darknet_py.training.timetable import Timetable, read_timetable, with_scorings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A run that has been checked and is ready to start."""

    settings: Settings  # With the flags of the run that it resumes.
    solver: Solver
    history: History
    origin: Origin
    names: list[str]
    train: list[Sample]
    scored: Dataset  # The validation images, in the classes that are scored. Empty without --map.
    trained_on: Provenance  # This run's images, and those of the weights that it starts from.
    truth_rows: int  # For each image, if that is more than the head's ``max``.
    fingerprints: tuple[str, str]  # Of what it trains on, and of how it is scored.
    scales: MultiScale
    timetable: Timetable
    backup: Backup
    image_cache: Need
    comm: Communicator
    stop: StopRequest
    deadline: Deadline | None  # Every rank has one or none has, and all follow the first rank's.

    @property
    def model(self) -> Model:
        return self.solver.model

    @property
    def valid(self) -> list[Sample]:
        return self.scored.samples

    def augmenter(self) -> Augmenter:
        return Augmenter(
            self.train, self.model.architecture.head, self.scales, self.truth_rows, self.settings.as_darknet
        )

    def batches(self, iterations: Iterable[int]) -> Generator[Batch, None, None]:
        """This rank's share of each iteration's images. Close it to stop the loader."""
        part = self.comm.shard(self.solver.net.subdivisions)
        return Loader(self.augmenter(), self.model.backend, self.image_cache, part).batches(iterations)


@dataclass
class Preflight:
    """What ``prepare`` has read so far, which ``check`` reports on even if there are problems."""

    findings: Findings = field(default_factory=Findings)
    architecture: Architecture | None = None
    dataset: Dataset | None = None
    with_test: bool = False  # Only ``check`` reads that list.


def prepare(settings: Settings, preflight: Preflight | None = None, comm: Communicator = COMM_SELF) -> Job:
    """Read and check all that a run needs, and raise every problem as one error."""
    confirm_version(comm)
    with comm.collective():
        job = _prepare(settings, preflight or Preflight(), comm)
    if isinstance(job.solver, DistributedSolver):
        confirm_run(comm, job.settings, job.model, *job.fingerprints)
        job.solver.connect()
        announce_shares(job.solver)
    if comm.size == 1:
        return job
    # The first rank's files say when all of them stop to save, and how long they may take.
    history, timetable, limit = comm.bcast((job.history, job.timetable, job.deadline and job.deadline.limit))
    job.model.schedule.place(*astuple(timetable.schedule))
    timetable = replace(timetable, schedule=job.model.schedule)
    deadline = job.deadline if comm.is_root else limit and Deadline(limit, timetable)
    return replace(job, history=history, timetable=timetable, deadline=deadline)


def _prepare(settings: Settings, preflight: Preflight, comm: Communicator) -> Job:
    """Do one rank's share of ``prepare``. Only the first looks at the backup folder and loads weights."""
    findings = preflight.findings
    architecture = data = backup = None
    origin = Origin()
    with findings.gathering():
        architecture = load_detector(settings)
    with findings.gathering():
        data = read_data(settings.data, settings.as_darknet)
    if architecture and data:
        with findings.gathering():
            backup = find_backup(settings, data, architecture.path)
            if comm.is_root:
                origin = find_origin(settings, architecture, backup)
                settings = inherited(settings, origin)
    if comm.size > 1:
        flags = comm.bcast(settings.lasting() if origin.exact else {})
        settings = settings.continuing(flags)
        limit_cores(own_cores(comm, architecture.net.subdivisions if architecture else comm.size))
    if architecture:
        architecture = replace(architecture, net=rescheduled(architecture.net, settings.iterations))
        preflight.architecture = architecture
        scales = MultiScale(architecture.net, architecture.head.random, settings.seed)
        plannable = check_cfg(architecture, scales, findings)
    if data:
        learnt = scored = read_for_training(data, architecture, settings, findings, preflight.with_test)
        if architecture and not settings.as_darknet:
            with findings.gathering():
                learnt, scored = in_model_ids(learnt, architecture)
        preflight.dataset = learnt
    trained_on = Provenance()
    with findings.gathering():
        if comm.is_root and not (findings.problems or preflight.with_test):
            trained_on = provenance(origin, settings.cfg) | Provenance.of(digests_of(learnt.split("train")))
    trained_on = comm.bcast(trained_on)
    if architecture is None or data is None or backup is None:
        findings.report()
    assert architecture and data and backup

    names, train, valid = learnt.classes.names, learnt.split("train"), scored.split("valid")
    rows = 0
    if train and not findings.problems:
        with findings.gathering():
            rows = (
                0 if settings.as_darknet or architecture.states_max else truth_rows(train, architecture.net)
            )
        if settings.map and not (settings.as_darknet or preflight.with_test):  # check has its own warnings.
            with findings.gathering():
                settings, valid = _held_out(settings, data, trained_on, valid, findings)
    timetable = deadline = None
    with findings.gathering():
        timetable = read_timetable(architecture.net, data, settings.save_every, None, settings.numbered_every)
    with findings.gathering():
        if comm.is_root:
            backup.check()
    solver, stop = None, StopRequest(alone=comm.size == 1)
    with findings.gathering():
        if plannable:
            solver, image_cache = _solver_that_fits(settings, architecture, scales, comm, stop, rows)
    if solver and timetable:
        timetable = replace(timetable, schedule=scales.schedule)
        timetable = with_scorings(timetable, settings, train, valid, solver.model.backend.name)
        deadline = _deadline(settings, timetable, origin)
    with findings.gathering():
        if solver and origin.exact:
            load_state(solver, settings, origin.exact)
        elif solver:
            load_weights(solver.model, settings, origin, learnt)
        elif origin.weights and not published_name(origin.weights):
            fit_weights(architecture, origin.weights, partial=True)
    findings.report()
    assert solver and timetable

    scoring = (
        f"{fingerprint(valid)}, {architecture.net.width}x{architecture.net.height}, IoU {settings.iou_thresh}"
    )
    scoring += ", tight" * architecture.net.tight_best
    if settings.labelled_only and len({each for s in valid for each in s.boxes[:, 0]}) < len(scored.classes):
        scoring += ", labelled classes"
    fingerprints = fingerprint(train), scoring
    history = starting_history(solver.model, origin, backup, scoring)
    history.scores_since_rise = _scores_since_rise(settings, origin, history)
    announce(solver.model, settings, origin, fingerprints[0])
    dataset = names, train, replace(scored, samples=valid), trained_on, rows, fingerprints
    return Job(
        settings,
        solver,
        history,
        origin,
        *dataset,
        scales,
        timetable,
        backup,
        image_cache,
        comm,
        stop,
        deadline,
    )


def _deadline(settings: Settings, timetable: Timetable, origin: Origin) -> Deadline | None:
    if (limit := Limit.of(settings, timetable.net)) is None:
        return None
    deadline = Deadline(limit, timetable)
    if origin.exact:
        deadline.resume(origin.exact, settings)
    return deadline


def _held_out(
    settings: Settings, data: DataFile, trained_on: Provenance, listed: list[Sample], findings: Findings
) -> tuple[Settings, list[Sample]]:
    """Leave out the validation images that have been trained on, which must not choose the best weights."""
    valid = unseen(listed, trained_on)
    if any(len(sample.boxes) for sample in valid):
        for sample in (each for each in listed if each.digest in trained_on):
            findings.warn("Validation images that are also trained on, not scored", sample.image)
        say_if_unknown(trained_on)
        return settings, valid
    cause = "its valid list has only training images" if data.has("valid") else "it has no line valid = PATH"
    problem = FileError(data.path, f"{cause}, so --map has nothing to score.")
    if "map" in settings.given:
        fix = "List other labelled images there, let darknet-py init split the dataset, or leave out --map."
        raise FileError(data.path, f"{problem.problem} {fix}")
    log.warning("%s", problem)  # The flag is an earlier run's, which must still resume.
    return replace(settings, map=False, patience=None), []


def _scores_since_rise(settings: Settings, origin: Origin, history: History) -> int:
    """Return the count for --patience, which goes on only if the earlier best mAP still stands."""
    if origin.exact is None or history.best_map is None:
        return 0
    facts = origin.exact.facts
    wants_more = "final" in facts.written and not settings.resume  # The weights of a finished run were named.
    return 0 if wants_more else facts.scores_since_rise


def _solver_that_fits(
    settings: Settings,
    architecture: Architecture,
    scales: MultiScale,
    comm: Communicator,
    stop: StopRequest,
    rows: int,
) -> tuple[Solver, Need]:
    """Build the solver, and return it with the bytes left for decoded images. Nothing is allocated yet."""
    device, subdivisions = own_device(comm, settings.device, settings.gpus), architecture.net.subdivisions
    half = settings.precision == "auto" and architecture.net.cpu_half and is_cpu(device)
    model = Model(architecture, device, "half" if half else settings.precision, settings.seed)
    model.schedule = scales.schedule
    busy = len(busy_local_ranks(comm, subdivisions))
    need = MemoryNeed.of(architecture, model.backend).of_rank(len(comm.shard(subdivisions)), busy)
    image_cache = need.check(model.backend, scoring=settings.map)
    solver = DistributedSolver(model, comm, stop) if comm.size > 1 else Solver(model)
    # With dynamic_minibatch, the most pixels need not come with the largest images.
    solver.reserve(*max(scales.all_shapes(), key=math.prod), rows)
    return solver, image_cache
