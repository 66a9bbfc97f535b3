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


class Step(NamedTuple):
    name: str
    arguments: list[str]
    takes_limit: bool = False  # It is told its time with --within, so that it can still report.


class Stage(NamedTuple):
    steps: list[Step]  # These run side by side, since Python's part of each is the larger.
    reserved_seconds: int  # The stages before it must leave this much.


def stages(training_files: list[str]) -> list[Stage]:
    selftest = ["-m", "darknet_py", "selftest", "--device", "cuda", "--precision"]
    tests = ["-m", "pytest", "-q", "--continue-on-collection-errors", "-p", "tests.cuda.only_gpu"]
    training = [str(ROOT / "benchmarks" / "precisions.py"), *training_files]
    return [
        Stage([Step("selftest", [*selftest, "float32"]), Step("selftest-half", [*selftest, "half"])], 0),
        Stage([Step("tests", tests), Step("training", training)], 120),
        Stage([Step("benchmark", [str(ROOT / "benchmarks" / "compare_gpu.py")], takes_limit=True)], 200),
    ]


def unpack_missing(wheels: Path, into: Path) -> None:
    """Installed packages are left as they are, and nothing is installed for good."""

    def canonical(name: str) -> str:
        return re.sub(r"[-_.]+", "_", name).lower().removesuffix("_headless")

    installed = {canonical(each.name or "") for each in distributions()}
    for wheel in sorted(wheels.glob("*.whl")):
        if canonical(wheel.name.split("-")[0]) not in installed:
            print(f"Using {wheel.name}")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(into)


def run(step: Step, seconds: float, environment: dict[str, str], logs: Path) -> tuple[str, float]:
    """How it ended, and how long it took."""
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [step.name for stage in stages([]) for step in stage.steps]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run just these steps")
    parser.add_argument("--train", nargs="+", default=[], metavar="FILE", help="CFG DATA [WEIGHTS] to train")
    options = parser.parse_args()
    deadline = time.monotonic() + TOTAL_SECONDS
    logs = Path(os.environ.get("OUT") or ROOT / "build" / "gpu-check")
    logs.mkdir(parents=True, exist_ok=True)
    waiting = [
        stage._replace(steps=wanted)
        for stage in stages([str(Path(file).absolute()) for file in options.train])
        if (wanted := [step for step in stage.steps if step.name in options.only])
    ]

    outcomes = {}
    with tempfile.TemporaryDirectory() as packages, ThreadPoolExecutor() as pool:
        unpack_missing(ROOT / "carry", Path(packages))
        path = [str(ROOT), packages, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}
        while waiting:
            steps = waiting.pop(0).steps
            seconds = deadline - time.monotonic() - sum(stage.reserved_seconds for stage in waiting)
            running = {step.name: pool.submit(run, step, seconds, environment, logs) for step in steps}
            for name, future in running.items():
                print(f"== {name}", flush=True)
                outcomes[name] = future.result()
                print("\n".join((logs / f"{name}.txt").read_text(errors="replace").splitlines()[-40:]))

    print(f"== Summary. The whole output is in {logs}")
    for name, (outcome, seconds) in outcomes.items():
        print(f"{name}: {outcome} ({seconds:.0f} s)")
    return int(any(outcome != "passed" for outcome, _ in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
