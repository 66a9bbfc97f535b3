"""Trains in float32 and in half precision from one seed, and fails if their mAPs end too far apart."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from darknet_py import DarknetError, train
from darknet_py.project.quickstart.project import write_project

_ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 0.03
_LEAST_MAP = 0.1  # Two runs that learn nothing agree too.


def find_bccd() -> Path | None:
    """Look for BCCD in ``carry/``, which travels with the checkout, and then beside the checkout."""
    return next(filter(Path.is_dir, [_ROOT / "carry/bccd", _ROOT.parent / "shared/real/bccd"]), None)


def default_files(work: Path) -> list[Path]:
    if bccd := find_bccd():
        return [bccd / name for name in ("bccd-fastest.cfg", "bccd.data", "yolo-fastest-1.1.conv.109")]
    project = write_project(work / "quickstart")
    return [project.cfg, project.data]


def problem(single: float, half: float) -> str | None:
    if not single >= _LEAST_MAP:
        return "The float32 run learned too little to compare with."
    if not abs(half - single) <= TOLERANCE:
        return f"Half precision is not within {TOLERANCE} of float32."
    return None


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        nargs="*",
        help="CFG DATA [WEIGHTS]; by default BCCD if it is there, or the quickstart's shapes",
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--iterations", type=int)
    options, scores = parser.parse_args(), []
    if len(options.files) not in (0, 2, 3):
        parser.error("give CFG and DATA, and WEIGHTS if there are any")
    settings = {
        "seed": 1,
        "clear": True,
        "map": True,
        "device": options.device,
        "iterations": options.iterations,
    }
    with tempfile.TemporaryDirectory() as folder:
        files = options.files or default_files(Path(folder))
        print("Training", *files, flush=True)
        for precision in ("float32", "half"):
            start = time.perf_counter()
            try:
                last = train(
                    *files, backup=Path(folder) / precision, precision=precision, **settings
                ).history[-1]
            except DarknetError as error:
                return f"{precision}: {error}"
            seconds = time.perf_counter() - start
            print(
                f"{precision}: mAP {last.map:.4f}, {last.iteration} iterations in {seconds:.0f} s", flush=True
            )
            scores.append(last.map)
    return problem(*scores)


if __name__ == "__main__":
    sys.exit(main())
