"""Writes checkpoints. A run's files change only here and in ``backup.py``."""

from collections.abc import Iterable
from pathlib import Path

from darknet_py.dataset.seen import remember_weights, save_run_record
from darknet_py.errors import FileError
from darknet_py.formats.state import file_checksum
from darknet_py.system.atomic import sync_folder, synced_writer, written_together
from darknet_py.training.backup import SUFFIX
from darknet_py.training.changes import layer_shapes, option_values
from darknet_py.training.history_file import HistoryFile
from darknet_py.training.job import Job
from darknet_py.training.origin import remember_folder
from darknet_py.training.state import Metadata, save_state


class Saver:
    """The state is replaced first, and holds the weights too, so what a kill cuts short can be redone."""

    def __init__(self, job: Job) -> None:
        self._job, self._first = job, job.model.iteration
        self._history = HistoryFile(job.backup.history)
        self._written: dict[str, int] = {}
        self._last: list[int] = []
        self._precious: set[Path] = set()  # Weights that this run may replace only after keeping a copy.
        self.saved_at: int | None = None  # The iteration of the state in the folder, if it is this run's.
        self.latest: Path | None = job.origin.weights if job.origin.at_home else None

    def begin(self) -> None:
        """Make the backup folder ready for this run. The caller holds its lock."""
        origin, backup = self._job.origin, self._job.backup
        if origin.state:
            origin.state.file.check_unchanged()
        if not origin.at_home:
            backup.move_earlier_run_aside()
        elif not origin.state:
            backup.move_history_aside()
        remember_folder(self._job.settings, backup.folder)
        save_run_record(backup.trained_on, self._job.trained_on)
        if origin.at_home:
            self._precious = self._earlier_weights()
        if origin.exact:
            facts = origin.exact.facts
            if origin.at_home and (checksum := file_checksum(backup.weights("last"))) in facts.last:
                self._last, self.latest = [checksum], backup.weights("last")
            # A kill may have come between the state and its weights files.
            same = {suffix for suffix, checksum in facts.written.items() if self._holds(suffix, checksum)}
            precious, self._precious = self._precious, self._precious - set(map(backup.weights, same))
            self.save(filter(SUFFIX.fullmatch, facts.written))
            self._precious |= precious & set(map(backup.weights, same))
        elif not origin.at_home:
            self.save([])  # So that --resume knows the seed, the flags and the starting weights from now on.

    def save(self, suffixes: Iterable[str]) -> list[Path]:
        """Write the state and these weights files: all of them or, if the disk fills up, none."""
        job, model = self._job, self._job.model
        due = [each for each in dict.fromkeys(suffixes) if each != "ema" or job.solver.averaging]
        # One that this run did not write would look like a later moment of it.
        if due and "last" not in due and not self._last and job.backup.weights("last").exists():
            due.append("last")
        paths = [job.backup.weights(suffix) for suffix in due]
        written = dict(self._written) if self.saved_at == model.iteration else {}
        try:
            if replaced := sorted(self._precious.intersection(paths)):
                job.backup.copy_aside(replaced)
                self._precious -= set(paths)
            with written_together([job.backup.state, *paths]) as (state, *partials):
                for suffix, partial in zip(due, partials, strict=True):
                    averages = dict(job.solver.averages()) if suffix == "ema" else None
                    with synced_writer(partial) as file:
                        written[suffix] = model.write(file, replaced=averages)
                last = [written["last"]] if "last" in due else self._last
                facts = self._facts(written, sorted({*self._last, *last}))
                with synced_writer(state) as file:
                    save_state(file, facts, job.solver, job.history.table())
        except FileError as error:
            fix = "Make room there, or mend the folder, then go on with --resume."
            raise FileError(error.path, f"{error.problem} {self.kept()} {fix}") from None
        self._history.write(job.history.records)  # After the state, so that it is never ahead of it.
        sync_folder(job.backup.folder)
        if model.iteration > self._first:  # The starting weights have a history of their own.
            remember_weights((written[suffix] for suffix in due), job.trained_on)
        self._written, self._last, self.saved_at = written, last, model.iteration
        self.latest = next(
            (path for suffix, path in zip(due, paths, strict=True) if suffix != "ema"), self.latest
        )
        return paths

    def _holds(self, suffix: str, checksum: int) -> bool:
        return bool(SUFFIX.fullmatch(suffix)) and file_checksum(self._job.backup.weights(suffix)) == checksum

    def _earlier_weights(self) -> set[Path]:
        """Return the checkpoints to keep a copy of: the run's start, or all of them if the data is new."""
        job, checkpoints = self._job, self._job.backup.checkpoints()
        state, named = job.origin.state, None if job.settings.resume else job.settings.weights
        if state and state.facts.train != job.fingerprints[0]:
            return set(checkpoints.values())
        starts = (path for suffix, path in checkpoints.items() if suffix != "last" or not state)
        return {path for path in starts if named and named.is_file() and path.samefile(named)}

    def has(self, suffix: str) -> bool:
        """Whether this file holds the weights as they are now."""
        return self.saved_at == self._job.model.iteration and suffix in self._written

    def kept(self) -> str:
        if self.latest:
            return f"The last checkpoint, {self.latest}, is whole."
        return "The earlier checkpoints are whole." if self._job.origin.at_home else "No weights were saved."

    def _facts(self, written: dict[str, int], last: list[int]) -> Metadata:
        job, architecture = self._job, self._job.model.architecture
        return Metadata(
            cfg=architecture.path.name,
            seen=job.model.seen,
            batch=architecture.net.images_per_iteration,
            flags=job.settings.lasting(),
            averaging=job.solver.averaging,
            buffers=list(job.solver.buffers),
            best_map=job.history.best_map,
            best_fitness=job.history.best_fitness,
            scored_at=job.history.scored_at,
            scores_since_rise=job.history.scores_since_rise,
            timing=job.deadline.as_json(job.model.iteration) if job.deadline else None,
            written=written,
            last=last,
            layers=layer_shapes(architecture),
            options=option_values(architecture),
            train=job.fingerprints[0],
            valid=job.fingerprints[1],
        )
