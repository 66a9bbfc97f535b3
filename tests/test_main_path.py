"""What a new user does first, each command in a process of its own. It is written for every system."""

import json
import re
import shutil
import subprocess
import sys

import cv2
import pytest

from darknet_py.project.quickstart.project import write_project
from tests.inference import toy

pytestmark = pytest.mark.slow
# Sends itself Ctrl-C in the third iteration. No way to send it from outside works on every system.
INTERRUPTED = """
import itertools, signal
from darknet_py.cli.main import main
from darknet_py.runtime.solver import Solver
step, steps = Solver.step, itertools.count(1)
Solver.step = lambda *given: (next(steps) == 3 and signal.raise_signal(signal.SIGINT), step(*given))[1]
main()
"""


def command(folder, *words, start=("-m", "darknet_py"), status=0):
    done = subprocess.run(
        [sys.executable, *start, *map(str, words)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_a_stopped_run_of_a_new_project_resumes_to_the_same_bytes(tmp_path):
    folder = tmp_path / "main path é"
    shapes = write_project(folder / "shapes")  # With a shorter run, which an emulator can finish.
    shapes.cfg.write_text(re.sub(r"max_batches *=.*", "max_batches=4", shapes.cfg.read_text()))
    command(folder, "quickstart", "--out", "shapes", "--device", "cpu")
    assert list(shapes.detections.iterdir())
    command(folder, "init", shapes.unseen, "--model", shapes.cfg, "--out", "whole", "--device", "cpu")
    shutil.copytree(folder / "whole", folder / "stopped")
    flags = "--iterations", 6, "--device", "cpu"
    command(folder, "train", "whole", *flags)
    command(folder, "train", "stopped", *flags, start=("-c", INTERRUPTED), status=130)
    whole, stopped = (folder / name / "backup" / "model_final.weights" for name in ("whole", "stopped"))
    assert not stopped.exists()
    command(folder, "train", "stopped", "--resume", "--device", "cpu")
    assert stopped.read_bytes() == whole.read_bytes()


def test_objects_are_tracked_in_a_video(tmp_path):
    folder = toy.write_project(tmp_path)
    video = cv2.VideoWriter(str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    for _ in range(4):
        video.write(cv2.cvtColor(toy.picture(toy.SCENES["a"]), cv2.COLOR_RGB2BGR))
    video.release()
    command(
        folder,
        "detect",
        "toy.cfg",
        "toy.weights",
        "clip.avi",
        "--track",
        "--json",
        "clip.jsonl",
        "--out",
        "drawn",
        "--dont-show",
    )
    frames = map(json.loads, (folder / "clip.jsonl").read_text().splitlines())
    assert [{each["name"]: each["track_id"] for each in frame["objects"]} for frame in frames] == [
        {"red": 1, "blue": 2}
    ] * 4
    assert cv2.VideoCapture(str(folder / "drawn" / "clip.avi")).get(cv2.CAP_PROP_FRAME_COUNT) == 4
