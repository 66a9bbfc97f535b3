"""Times training on one rank of one thread against several such ranks, which take turns with it.

Each turn is a whole run under mpiexec, loader included. Its first iteration is left out. A third turn, of as
many separate runs with one subdivision each, shows what the machine gives processes that never wait.
"""

import argparse
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from memory import write_project

from darknet_py import train
from darknet_py.system.threads import available_cores, set_threads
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


def seconds_per_iteration(commands: list[list[object]]) -> list[float]:
    """Run the commands at the same time, and return the seconds of their iterations."""

    def run(command: list[object]) -> list[float]:
        words = list(map(str, command))
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return json.loads(done.stdout)

    with ThreadPoolExecutor(len(commands)) as pool:
        return [seconds for found in pool.map(run, commands) for seconds in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", default="yolov4-tiny")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--mini-batch", type=int, default=8, help="there is one subdivision for each rank")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--iterations", type=int, default=4, help="those timed in each turn")
    parser.add_argument("--rank", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank:
        return be_a_rank(*arguments.rank)
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not mpiexec or not 2 <= arguments.ranks <= available_cores():
        sys.exit('This needs 2 or more ranks, a core for each, and pip install ".[mpi]" mpich.')
    ranks, timed = arguments.ranks, arguments.iterations
    with tempfile.TemporaryDirectory() as folder:

        def command(processes: int, subdivisions: int) -> list[object]:
            keys = {"batch": subdivisions * arguments.mini_batch, "subdivisions": subdivisions, "random": 0}
            project = write_project(Path(tempfile.mkdtemp(dir=folder)), arguments.cfg, keys)
            return [mpiexec, "-n", processes, sys.executable, __file__, "--rank", *project, timed + 1]

        turns = {
            "1 rank": [command(1, ranks)],
            f"{ranks} ranks": [command(ranks, ranks)],
            f"{ranks} separate runs": [command(1, 1)] * ranks,
        }
        rounds = [list(map(seconds_per_iteration, turns.values())) for _ in range(arguments.rounds)]
    print(f"{arguments.cfg}, {ranks} subdivisions of {arguments.mini_batch} images, one thread for each rank")
    seconds = np.array([list(map(np.median, found)) for found in rounds])
    for name, own, gains in zip(turns, seconds.T, (seconds[:, :1] / seconds).T, strict=True):
        spread = f"its rounds from {gains.min():.2f} to {gains.max():.2f}"
        print(f"{name}: {np.median(own):.2f} s an iteration, speed-up {np.median(gains):.2f} ({spread})")
    return None


if __name__ == "__main__":
    main()
