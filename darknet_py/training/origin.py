"""Works out where a run starts from: scratch, some weights, or an earlier run. Nothing here writes."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from darknet_py.dataset.seen import provenance_of
from darknet_py.errors import DarknetError, FileError, raise_all
from darknet_py.formats.data import DataFile
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.state import damaged, file_checksum
from darknet_py.layers.architecture import Architecture
from darknet_py.plan.parameters import fit_weights
from darknet_py.runtime.pretrained import published_name
from darknet_py.system.atomic import write_bytes
from darknet_py.system.cache import cache_root
from darknet_py.training.backup import Backup
from darknet_py.training.changes import check_network
from darknet_py.training.settings import Settings
from darknet_py.training.state import State

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """The weights or the state that a run starts from."""

    weights: Path | None = None
    state: State | None = None  # With ``weights``, it is of another moment and gives only the history.
    at_home: bool = False  # The backup folder holds this run's earlier files, so they stay.

    @property
    def exact(self) -> State | None:
        return None if self.weights else self.state


def provenance(origin: Origin, cfg: Path) -> Provenance:
    """The images that the run's starting point has trained on. COCO's own are not counted."""
    if origin.exact:
        state = origin.exact.file.path
        return provenance_of(Backup(state.parent, state.stem).weights("last"), cfg)
    if origin.weights is None or published_name(origin.weights):
        return Provenance()
    return provenance_of(origin.weights, cfg)


def find_backup(settings: Settings, data: DataFile, cfg: Path) -> Backup:
    """The run's folder, and the name that its files start with."""
    usual = settings.backup or data.folder_of("backup", "backup")
    backup = _named(usual, cfg)
    if settings.resume and not settings.backup and (recalled := _recalled_folder(settings)):
        other = _named(recalled, cfg)
        if not backup.state.is_file():
            return other if other.state.is_file() else backup
        if other.state.is_file() and other.state.stat().st_mtime > backup.state.stat().st_mtime:
            problem = f"this and {usual} both hold a run of {cfg.name}."
            raise FileError(recalled, f"{problem} Say which to resume with --backup.")
    return backup


def _named(folder: Path, cfg: Path) -> Backup:
    short, whole = Backup.for_cfg(folder, cfg), Backup(folder, cfg.name.lstrip(".").removesuffix(cfg.suffix))
    if short == whole or whole.state.is_file():
        return whole
    # Darknet stops at the first dot, which gives lr0.01.cfg and lr0.001.cfg one name. The first keeps it.
    with suppress(FileError):
        if short.state.is_file() and State.read(short.state).facts.cfg not in ("", cfg.name):
            return whole
    return short


def remember_folder(settings: Settings, folder: Path) -> None:
    """Note in the user's cache where a run with --backup is, since its state cannot say where it lies."""
    with suppress(OSError, FileError, RuntimeError):  # --backup can then be given again.
        note = _folder_note(settings)
        if settings.backup:
            note.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(note, os.fsencode(folder.absolute()))
        elif not settings.resume:
            note.unlink(missing_ok=True)


def _recalled_folder(settings: Settings) -> Path | None:
    with suppress(OSError, RuntimeError):
        if (folder := Path(os.fsdecode(_folder_note(settings).read_bytes()))).is_dir():
            return folder
    return None


def _folder_note(settings: Settings) -> Path:
    run = b"\0".join(os.fsencode(path.resolve()) for path in (settings.cfg, settings.data))
    return cache_root() / "runs" / hashlib.sha256(run).hexdigest()[:32]


def find_origin(settings: Settings, architecture: Architecture, backup: Backup) -> Origin:
    if settings.resume:
        if earlier := _earlier_run(architecture, backup):
            return earlier
        log.info("%s holds no earlier run of %s, so one is started.", backup.folder, architecture.path.name)
    weights = settings.weights
    if weights is None or settings.clear:
        return Origin(weights)
    at_home = backup.holds(weights)
    beside = backup if at_home else replace(backup, folder=weights.parent)
    if not (weights.is_file() and beside.state.is_file() and beside.holds(weights)):
        return Origin(weights, None, at_home)
    state = State.read(beside.state)
    live = [checksum for suffix, checksum in state.facts.written.items() if suffix != "ema"]
    if file_checksum(weights) in (*live, *state.facts.last):
        check_network(state, architecture)
        return Origin(None, state, at_home)
    return Origin(weights, state if at_home else None, at_home)


def inherited(settings: Settings, origin: Origin) -> Settings:
    """Return the settings with the earlier run's flags wherever none was given."""
    if (state := origin.exact) is None:
        return settings
    flags = dict(state.facts.flags)
    if "final" in state.facts.written and not settings.resume:
        for name in "iterations", "time":  # Whoever names the weights of a finished run wants more of it.
            flags.pop(name, None)
    try:
        return settings.continuing(flags)
    except DarknetError as error:
        raise damaged(state.file.path, f"its {str(error)[:200].rstrip('.')}") from None


def _earlier_run(architecture: Architecture, backup: Backup) -> Origin | None:
    if not backup.state.is_file():
        weights = _furthest(architecture, backup)
        return Origin(weights, None, True) if weights else None
    state, last = State.read(backup.state), backup.weights("last")
    check_network(state, architecture)
    with suppress(FileError):  # The state has weights of its own.
        if fit_weights(architecture, last).header.seen > state.facts.seen:
            return Origin(last, state, True)  # Darknet itself has taken the run further.
    return Origin(None, state, True)


def _furthest(architecture: Architecture, backup: Backup) -> Path | None:
    """The whole checkpoint that has seen most. A kill during one of Darknet's saves leaves a cut one."""
    seen, problems = {}, []
    for suffix, path in backup.checkpoints().items():
        try:
            if suffix != "ema":
                seen[path] = fit_weights(architecture, path).header.seen, suffix == "last"
        except FileError as error:
            problems.append(error)
    if not seen:
        raise_all(problems)
    for problem in problems:
        log.warning("A checkpoint is passed over: %s", problem)
    return max(seen, key=seen.__getitem__, default=None)
