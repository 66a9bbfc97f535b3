"""Times a whole ``train``, which loads, augments and saves, against bare steps on a batch that is ready.

Without files, it trains yolov4-tiny with mosaic on BCCD's images or, if they are absent, on generated JPEGs.
A project's run is scored too. To time all of it, give more --seconds than it takes.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import psutil
from precisions import find_bccd

from darknet_py.dataset.shapes import draw_picture
from darknet_py.errors import DarknetError
from darknet_py.formats.shipped import shipped
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights, random_batch
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from darknet_py.system.threads import available_cores
from darknet_py.training.events import Event, Stepped
from darknet_py.training.interrupts import Interrupted
from darknet_py.training.settings import Settings
from darknet_py.training.trainer import Trainer

AIM = 0.9  # Of the bare rate.
_PICTURES, _PICTURE_SIZE = 300, (640, 480)  # About as BCCD has.


def default_files(folder: Path) -> tuple[list[Path], str]:
    """Return a cfg and a .data file, and a description of their images."""
    cfg, data = folder / "yolov4-tiny.cfg", folder / "images.data"
    cfg.write_text((shipped("cfg") / cfg.name).read_text().replace("mosaic=0", "mosaic=1"))
    bccd = find_bccd()
    images = bccd / "train.txt" if bccd else _generated_list(folder)
    data.write_text(f"classes = 80\ntrain = {images}\nnames = {shipped('data') / 'coco.names'}\n", "utf-8")
    return [cfg, data], "BCCD's images" if bccd else "generated JPEGs, for want of real images"


def _generated_list(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    for number in range(_PICTURES):
        pixels, boxes = draw_picture(rng)
        cv2.imencode(".jpg", cv2.resize(pixels, _PICTURE_SIZE))[1].tofile(folder / f"{number}.jpg")
        np.savetxt(folder / f"{number}.txt", boxes, "%d %f %f %f %f")
    (folder / "train.txt").write_text("".join(f"{number}.jpg\n" for number in range(_PICTURES)))
    return folder / "train.txt"


@dataclass
class Stopwatch:
    """A callback that times a run's iterations after the first ``warm_up``, and ends it after ``limit``."""

    warm_up: int
    limit: float
    steps: list[Stepped] = field(default_factory=list)
    seconds: float = 0
    _start: float = 0

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Stepped):
            # The scoring and the saving after the last iteration count too, unless the run was cut short.
            if self.steps and not self.expired:
                self.seconds = time.perf_counter() - self._start
            return
        if event.iteration <= self.warm_up:
            self._start = time.perf_counter()
            return
        self.steps.append(event)
        self.seconds = time.perf_counter() - self._start
        if self.expired:
            signal.raise_signal(signal.SIGTERM)  # Fewer iterations would shorten the burn-in too.

    @property
    def expired(self) -> bool:
        return self.seconds >= self.limit


def timed_run(settings: Settings, warm_up: int, seconds: float) -> Stopwatch:
    watch = Stopwatch(warm_up, seconds)
    try:
        Trainer(settings, [watch]).run()
    except Interrupted:
        if not watch.expired:
            raise
    if not watch.steps:
        raise DarknetError(f"The run ended within its first {warm_up} iterations. Lower --warm-up.")
    return watch


def bare_seconds(settings: Settings, steps: Sequence[Stepped]) -> float:
    """The time of steps with the same sizes in the same order, once each size has been compiled."""
    architecture = Architecture.load(settings.cfg)
    half = settings.precision == "auto" and architecture.net.cpu_half and settings.device == "cpu"
    model = Model(architecture, settings.device, "half" if half else settings.precision)
    give_stand_in_weights(model)
    solver, shapes = Solver(model), [(*step.size, step.batch) for step in steps]
    batches = {
        (width, height, count): random_batch(model.architecture.resized(width, height), count)
        for width, height, count in sorted(set(shapes), reverse=True)
    }
    for batch in 2 * list(batches.values()):  # A GPU captures a program's second run.
        solver.step(*batch)
    model.backend.synchronize()
    start = time.perf_counter()
    for shape in shapes:
        solver.step(*batches[shape])
    model.backend.synchronize()
    return time.perf_counter() - start


def report(steps: Sequence[Stepped], whole: float, bare: float) -> list[str]:
    images, waited = sum(step.batch for step in steps), sum(step.load_seconds for step in steps)
    return [
        f"A whole run: {images / whole:.1f} images/s, {1000 * whole / len(steps):.1f} ms an iteration. "
        f"It waits for the loader {waited / whole:.0%} of the time.",
        f"Bare steps: {images / bare:.1f} images/s, {1000 * bare / len(steps):.1f} ms an iteration.",
        f"Over {len(steps)} iterations, a run reaches {bare / whole:.0%} of the bare rate. "
        f"The aim, {AIM:.0%}, is {'met' if bare >= AIM * whole else 'MISSED'}.",
    ]


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="CFG DATA [WEIGHTS], or a project")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--cores", type=int, help="keep to this many of the host's; macOS cannot")
    parser.add_argument("--rounds", type=int, default=3, help="in which a run and bare steps take turns")
    parser.add_argument("--seconds", type=float, default=20, help="to time each run for")
    parser.add_argument("--warm-up", type=int, default=5, help="iterations of each run that are not timed")
    options = parser.parse_args()
    if len(options.files) > 3:
        parser.error("give a project, or CFG and DATA, and WEIGHTS if there are any")
    if min(options.rounds, options.warm_up, 1 if options.cores is None else options.cores) < 1:
        parser.error("--rounds, --warm-up and --cores must be at least 1")
    if options.cores and hasattr(process := psutil.Process(), "cpu_affinity"):
        process.cpu_affinity(process.cpu_affinity()[: options.cores])

    steps, whole, bare = [], 0.0, 0.0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files, images = (options.files, options.files[:2][-1]) if options.files else default_files(folder)
        named = dict(zip(("cfg", "data", "weights"), files, strict=False))
        settings = Settings.of(**named, clear=True, device=options.device, precision=options.precision)
        where = f"{options.device}, precision {options.precision}, {available_cores()} of the host's cores"
        print(f"Training {settings.cfg.name} on {images} ({where})", flush=True)
        try:
            for turn in range(options.rounds):
                run = replace(settings, backup=folder / f"backup {turn}")
                watch = timed_run(run, options.warm_up, options.seconds)
                steps += watch.steps
                whole += watch.seconds
                bare += bare_seconds(settings, watch.steps)
        except DarknetError as error:
            return str(error)
    print("\n".join(report(steps, whole, bare)))
    return None


if __name__ == "__main__":
    sys.exit(main())
