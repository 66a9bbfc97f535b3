"""A tiny project with all that makes ranks hard, and real MPI processes to train it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py.layers.architecture import Architecture
from tests.support import stored_arrays
from tests.training.pets import CONV, Pets

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="needs mpi4py and mpiexec")
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
PATIENCE = 600  # Seconds, for a cold kernel cache on a busy machine.

SAME = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=1\nactivation=leaky\n"
DROPOUT = "[dropout]\nprobability=0.2\n"
PREDICTOR = "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
HEAD = "[yolo]\nmask=0\nanchors=12,12\nnum=1\nclasses=2\n"
PLAIN = f"{CONV * 2}{DROPOUT}{SAME}{PREDICTOR}{HEAD}"
# It has the same weights: a frozen layer, one whose gradient waits, one used twice, and changing sizes.
SHARED = f"{SAME}dont_update=2\n{SAME}share_index=-1\n"
AWKWARD = f"{CONV * 2}stopbackward=1\n{DROPOUT}{SHARED}{PREDICTOR}{HEAD}random=1\n"


class Project(Pets):
    def __post_init__(self):
        super().__post_init__()
        (self.folder / "valid").mkdir()
        for number in range(1, 8):  # Nearly the training images, which themselves would not be scored.
            pixels = cv2.imread(str(self.folder / f"images/{number}.png"))
            cv2.imwrite(str(self.folder / f"valid/{number}.png"), pixels ^ 1)
            shutil.copy(self.folder / f"images/{number}.txt", self.folder / "valid")
        (self.folder / "valid.txt").write_text("".join(f"valid/{number}.png\n" for number in range(1, 8)))
        self.start = self.folder / "start.weights"

    def learn(self):
        """Weights whose mAP is neither 0 nor 1."""
        self.cfg = self.variant("learn", max_batches=250, subdivisions=1, batch=8, mosaic=0)
        shutil.copy(self.train(backup=self.folder / "learn").paths["final"], self.start)

    def variant(self, name, layers=PLAIN, **net):
        defaults = {
            "width": 32,
            "height": 32,
            "channels": 3,
            "batch": 12,
            "subdivisions": 4,
            "max_batches": 3,
        }
        net = defaults | {"hue": 0.1, "mosaic": 1, "learning_rate": 0.003} | net
        path = self.folder / name / "pets.cfg"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(["[net]\n", *(f"{key}={value}\n" for key, value in net.items()), layers]))
        return path

    def call(self, cfg, backup, **options):
        files = {"cfg": cfg, "data": self.data, "weights": self.start, "backup": self.folder / backup}
        return files | {"clear": True, "device": "cpu", "seed": 5} | options

    def launch(self, size, calls):
        plan = self.folder / "calls.json"
        plan.write_text(json.dumps(calls, default=str))
        return started(MPIEXEC, "-n", size, sys.executable, Path(__file__).with_name("rank.py"), plan)

    def on_ranks(self, size, calls):
        """For each call, the report of each rank."""
        with self.launch(size, calls) as process:
            output = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == 0, output
        reports = [json.loads((self.folder / f"calls.{rank}").read_text()) for rank in range(size)]
        return {name: [each[name] for each in reports] for name in calls}


@contextmanager
def started(*words, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        list(map(str, words)), text=True, **{"env": ENVIRONMENT} | streams | options
    ) as process:
        try:
            yield process
        finally:
            process.kill()  # The ranks do not outlive mpiexec.


def assert_same_change(cfg, start, found, expected):
    """Every array is within 1e-3 of how far it moved. One that did not move is exactly the same."""
    architecture = Architecture.load(cfg)
    start, found, expected = (stored_arrays(architecture, path) for path in (start, found, expected))
    for key, before in start.items():
        change = np.linalg.norm(expected[key] - before)
        assert np.linalg.norm(found[key] - expected[key]) <= 1e-3 * change, key
