"""Everything that needs a real GPU, within ten minutes and with no network: python benchmarks/gpu_check.py

It runs in whichever Python starts it, and needs numba-cuda and pytest there. Wheels in ``carry/`` supply the
packages that this Python lacks. Each step's output is also saved, in ``$OUT`` or else ``build/gpu-check``.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 580
_TO_REPORT = 15  # Seconds for a step to start, and to print what it has.
_TIMED = "yolov4-tiny", "yolox-s", "yolov4"  # There is no time for more networks.


class Step(NamedTuple):
    name: str
    arguments: list[str]
    takes_limit: bool = False  # It is told its time with --within, so that it can still report.


class Stage(NamedTuple):
    lanes: list[list[Step]]  # These run side by side, and the steps of each in turn.
    reserved_seconds: int  # The stages before it must leave this much.

    def only(self, names: list[str]) -> "Stage":
        lanes = ([step for step in lane if step.name in names] for lane in self.lanes)
        return self._replace(lanes=list(filter(None, lanes)))


def stages(files: list[str], device: str = "cuda") -> list[Stage]:
    """List the stages. The first fills the caches on all cores, and each later one is timed alone."""

    def script(name: str, *arguments: str) -> list[str]:
        return [str(ROOT / "benchmarks" / f"{name}.py"), *arguments, "--device", device]

    selftest = ["-m", "darknet_py", "selftest", "--device", device, "--precision"]
    tests = ["-m", "pytest", "-q", "--continue-on-collection-errors", "-p", "tests.cuda.only_gpu"]
    untimed = [
        [Step("selftest", [*selftest, "float32"]), Step("tests", tests)],
        [Step("selftest-half", [*selftest, "half"]), Step("training", script("precisions", *files))],
        [Step("training-yolox", script("train_yolox"))],
        [Step("compile", script("compare_gpu", *_TIMED, "--compile-only"), takes_limit=True)],
    ]
    cfg = ["--cfg", files[0]] if files else []
    briefly = ["--precision", "float32" if device == "cpu" else "half", "--rounds", "1", "--seconds", "10"]
    return [
        Stage(untimed, 0),
        Stage([[Step("whole-train", script("whole_train", *files, *briefly, "--cores", "2"))]], 50),
        Stage([[Step("first-use", script("end_to_end", "--first-use", *cfg))]], 80),
        Stage([[Step("benchmark", script("compare_gpu", *_TIMED), takes_limit=True)]], 170),
    ]


def unpack_missing(wheels: Path, into: Path) -> None:
    """Unpack the wheels of packages that this Python lacks, without installing anything."""

    def canonical(name: str) -> str:
        return re.sub(r"[-_.]+", "_", name).lower().removesuffix("_headless")

    installed = {canonical(each.name or "") for each in distributions()}
    for wheel in sorted(wheels.glob("*.whl")):
        if canonical(wheel.name.split("-")[0]) not in installed:
            print(f"Using {wheel.name}")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(into)


def run(step: Step, seconds: float, environment: dict[str, str], logs: Path) -> tuple[str, float]:
    """Run one step. Returns how it ended, and how long it took."""
    start, command = time.monotonic(), [sys.executable, *step.arguments]
    if step.takes_limit:
        command += ["--within", str(seconds - _TO_REPORT)]
    with (logs / f"{step.name}.txt").open("wb") as file:
        try:
            done = subprocess.run(
                command, cwd=ROOT, env=environment, stdout=file, stderr=file, timeout=seconds
            )
            outcome = "FAILED" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            outcome = "OUT OF TIME"
    return outcome, time.monotonic() - start


def run_lane(
    steps: list[Step], deadline: float, environment: dict[str, str], logs: Path
) -> dict[str, tuple[str, float]]:
    outcomes = {}
    for step in steps:
        outcomes[step.name] = run(step, deadline - time.monotonic(), environment, logs)
        tail = (logs / f"{step.name}.txt").read_text(errors="replace").splitlines()[-40:]
        print("\n".join([f"== {step.name}", *tail]), flush=True)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [step.name for stage in stages([]) for lane in stage.lanes for step in lane]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run just these steps")
    parser.add_argument("--train", nargs="+", default=[], metavar="FILE", help="CFG DATA [WEIGHTS] to train")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N; cpu and emulator try it out")
    options = parser.parse_args()
    if len(options.train) not in (0, 2, 3):
        parser.error("give --train CFG and DATA, and WEIGHTS if there are any")
    deadline = time.monotonic() + TOTAL_SECONDS
    logs = Path(os.environ.get("OUT") or ROOT / "build" / "gpu-check")
    logs.mkdir(parents=True, exist_ok=True)
    files = [str(Path(file).absolute()) for file in options.train]
    waiting = [
        wanted for stage in stages(files, options.device) if (wanted := stage.only(options.only)).lanes
    ]

    outcomes = {}
    with tempfile.TemporaryDirectory() as packages, ThreadPoolExecutor() as pool:
        unpack_missing(ROOT / "carry", Path(packages))
        path = [str(ROOT), packages, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}
        while waiting:
            lanes = waiting.pop(0).lanes
            end = deadline - sum(stage.reserved_seconds for stage in waiting)
            for running in [pool.submit(run_lane, lane, end, environment, logs) for lane in lanes]:
                outcomes |= running.result()

    print(f"== Summary. The whole output is in {logs}")
    for name, (outcome, seconds) in outcomes.items():
        print(f"{name}: {outcome} ({seconds:.0f} s)")
    return int(any(outcome != "passed" for outcome, _ in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
