"""Makes sure that all ranks are about to train the same thing, and says how they share it."""

import logging
from collections.abc import Iterator
from itertools import zip_longest

from darknet_py._version import __version__
from darknet_py.errors import DarknetError
from darknet_py.formats.state import file_checksum
from darknet_py.runtime.model import Model
from darknet_py.runtime.pretrained import published_name
from darknet_py.system.threads import thread_count
from darknet_py.training.changes import layer_shapes, option_values
from darknet_py.training.distributed.communicator import Communicator
from darknet_py.training.distributed.solver import DistributedSolver
from darknet_py.training.settings import Settings

log = logging.getLogger(__name__)

Fact = tuple[str, str | None]  # What it is about, and its value if this rank can know it.

_SAME_FILES = "Give every rank the same command and the same files."


def confirm_version(comm: Communicator) -> None:
    """Check that the ranks run one version. This comes first, since others may exchange other messages."""
    _confirm(comm, [("the version of darknet-py", __version__)], "Install the same one on every machine.")


def confirm_run(comm: Communicator, settings: Settings, model: Model, train: str, valid: str) -> None:
    """Check that the ranks agree on the run. ``train`` and ``valid`` are the lists' fingerprints."""
    flags = settings.lasting() | {name: True for name in ("clear", "resume") if getattr(settings, name)}
    backend = model.backend
    kind = f"{backend.name.partition(':')[0]} in {backend.half or 'float32'}"
    _confirm(comm, [("the device", kind)], "Give every rank the same --device and --precision.")
    _confirm(comm, list(_cfg_facts(model)), _SAME_FILES)
    facts = [
        ("the flags", ", ".join(f"{name}={value}" for name, value in flags.items()) or "none"),
        ("the dataset's training list", train),
        ("the dataset's validation list", valid),
        *_weights_facts(comm, settings),
    ]
    _confirm(comm, facts, _SAME_FILES)


def announce_shares(solver: DistributedSolver) -> None:
    comm, net, count = solver.comm, solver.net, solver.net.subdivisions
    machines = len(set(comm.machines))
    threads = f", and the first has {_some(thread_count(), 'thread')}" * (solver.model.backend.name == "cpu")
    log.info(
        "%d ranks on %s share %s. They sum %.1f MB an iteration%s.",
        comm.size,
        _some(machines, "machine"),
        _some(count, "subdivision"),
        solver.summed_bytes / 1e6,
        threads,
    )
    if not count % comm.size:
        return
    most = len(solver.part)  # The first rank's, and it alone is heard.
    effect = (
        f"so only {count} of them can train, and the rest only help with the mAP"
        if count < comm.size
        else f"so some run {most} and the others run {most - 1} and wait"
    )
    better = next(
        (n for n in range(comm.size, net.batch + 1, comm.size) if n > count and not net.batch % n), 0
    )
    fix = (
        f"set subdivisions={better}, which gives batch norm {_some(net.batch // better, 'image')} at a time"
        if better
        else f"make subdivisions a multiple of {comm.size}, and batch a multiple of that"
    )
    problem = f"does not divide among {comm.size} ranks, {effect}. The result is that of one process."
    if comm.is_root:
        section = solver.model.architecture.net_section
        log.warning("%s", section.error("subdivisions", f"{problem} To keep all ranks busy, {fix}."))


def _cfg_facts(model: Model) -> Iterator[Fact]:
    architecture = model.architecture
    yield "the cfg's number of layers", str(len(architecture.nodes))
    for index, shapes in enumerate(layer_shapes(architecture)):
        yield f"the cfg's layer {index}", shapes
    places = ["[net]", *(f"layer {node.index}" for node in architecture.nodes)]
    for place, options in zip(places, option_values(architecture), strict=True):
        yield from ((f"the cfg's {key} in {place}", value) for key, value in options.items())


def _weights_facts(comm: Communicator, settings: Settings) -> list[Fact]:
    """Describe the weights. Only the first rank needs to see the file, but none may name another."""
    path = settings.weights
    name = "none" if path is None else published_name(path) or path.name
    checksum = file_checksum(path) if path and path.is_file() else None
    first_name, first_checksum = comm.bcast((name, checksum))
    if checksum is not None and first_checksum is not None:
        name = first_name  # A copy may have any name.
    return [
        ("the weights", name),
        ("the weights file", None if checksum is None else f"checksum {checksum:08x}"),
    ]


def _confirm(comm: Communicator, facts: list[Fact], fix: str) -> None:
    with comm.collective():
        first = comm.bcast(facts)
        for (about, own), (_, theirs) in zip_longest(facts, first, fillvalue=("the cfg", "nothing")):
            if own is not None and theirs is not None and own != theirs:
                found = f"({own[:200]}) here, but ({theirs[:200]}) on rank 0"
                raise DarknetError(f"the ranks differ in {about}: {found}. {fix}")


def _some(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count > 1)}"
