"""Times training on one rank of one thread against several such ranks, which take turns with it.

Each turn is a whole run under mpiexec, loader included. Its first iteration is left out.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from memory import write_project

from darknet_py import train
from darknet_py.threads import available_cores, set_threads
from darknet_py.training.chart import Chart


def be_a_rank(cfg: str, data: str, iterations: str) -> None:
    set_threads(1)
    Chart.draw = lambda *_: None  # It is not timed, so it would only make the turns longer.
    ends: list[float] = []

    def note(event) -> None:
        if event.kind == "stepped":
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as backup:
        train(cfg, data, iterations=int(iterations), backup=backup, device="cpu", callbacks=[note])
    if ends:  # Only on the first rank.
        print(json.dumps([end - start for start, end in pairwise(ends)]))


def seconds_per_iteration(mpiexec: str, ranks: int, cfg: Path, data: Path, timed: int) -> list[float]:
    command = [mpiexec, "-n", ranks, sys.executable, __file__, "--rank", cfg, data, timed + 1]
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", default="yolov4-tiny")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--mini-batch", type=int, default=8, help="there is one subdivision for each rank")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--iterations", type=int, default=2, help="those timed in each turn")
    parser.add_argument("--rank", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank:
        return be_a_rank(*arguments.rank)
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not mpiexec or not 2 <= arguments.ranks <= available_cores():
        sys.exit('This needs 2 or more ranks, a core for each, and pip install ".[mpi]" mpich.')
    batch = arguments.ranks * arguments.mini_batch
    times: dict[int, list[float]] = {1: [], arguments.ranks: []}
    with tempfile.TemporaryDirectory() as folder:
        keys = {"batch": batch, "subdivisions": arguments.ranks, "random": 0}
        cfg, data = write_project(Path(folder), arguments.cfg, keys)
        for _ in range(arguments.rounds):
            for ranks, found in times.items():
                found += seconds_per_iteration(mpiexec, ranks, cfg, data, arguments.iterations)
    print(f"{arguments.cfg}, batch {batch} in {arguments.ranks} subdivisions, one thread for each rank")
    for ranks, found in times.items():
        spread = f"from {min(found):.2f} to {max(found):.2f}"
        print(f"{ranks} rank{'s' * (ranks > 1)}: {statistics.median(found):.2f} s an iteration ({spread})")
    one, several = map(statistics.median, times.values())
    print(f"{arguments.ranks} ranks are {one / several:.2f} times as fast as one.")
    return None


if __name__ == "__main__":
    main()
