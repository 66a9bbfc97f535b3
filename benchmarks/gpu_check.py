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
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 580


class Step(NamedTuple):
    name: str
    arguments: list[str]
    reserved_seconds: int  # The steps before it must leave this much.


def steps(work: Path) -> dict[str, Step]:
    program, on_device = ["-m", "darknet_py"], ["--device", "cuda"]
    found = [
        Step("selftest", [*program, "selftest", *on_device], 120),
        Step(
            "tests",
            ["-m", "pytest", "-q", "--continue-on-collection-errors", "-p", "tests.cuda.only_gpu"],
            90,
        ),
        Step("training", [*program, "quickstart", "--out", str(work / "quickstart"), *on_device], 90),
        Step("benchmark", [str(ROOT / "benchmarks" / "compare.py"), *on_device], 150),
    ]
    return {step.name: step for step in found}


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


def run(step: Step, seconds: float, environment: dict[str, str], log: Path) -> str:
    with log.open("wb") as file:
        try:
            command = [sys.executable, *step.arguments]
            done = subprocess.run(
                command, cwd=ROOT, env=environment, stdout=file, stderr=file, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return "OUT OF TIME"
    return "FAILED" if done.returncode else "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(steps(ROOT)), help="run just these steps")
    options = parser.parse_args()
    deadline, logs = (
        time.monotonic() + TOTAL_SECONDS,
        Path(os.environ.get("OUT") or ROOT / "build" / "gpu-check"),
    )
    logs.mkdir(parents=True, exist_ok=True)

    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        unpack_missing(ROOT / "carry", work / "packages")
        path = [str(ROOT), str(work / "packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}
        waiting = [step for step in steps(work).values() if step.name in (options.only or [step.name])]
        while waiting:
            step, start = waiting.pop(0), time.monotonic()
            print(f"== {step.name}", flush=True)
            log = logs / f"{step.name}.txt"
            outcome = run(
                step, deadline - start - sum(each.reserved_seconds for each in waiting), environment, log
            )
            outcomes[step.name] = outcome, time.monotonic() - start
            print("\n".join(log.read_text(errors="replace").splitlines()[-40:]))

    print(f"== Summary. The whole output is in {logs}")
    for name, (outcome, seconds) in outcomes.items():
        print(f"{name}: {outcome} ({seconds:.0f} s)")
    return int(any(outcome != "passed" for outcome, _ in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
