"""What earlier releases wrote is still known for ours, and their exports still run.

Each zip in ``released/`` holds the outputs of the commit that it is named after, for the toy model.
Some plots are left out for their size, and so are the drawings of e740c08, which carry no mark.
"""

import os
import shutil
from pathlib import Path

import pytest

from darknet_py import Detector
from tests.cli.running import run
from tests.inference import toy
from tests.inference.video.clips import write_clip

MODEL = "toy.cfg toy.weights"


@pytest.fixture(autouse=True, params=["e740c08", "c5cb0ed"])
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{request.param}.zip", "old")
    return request.param


def test_their_exports_run(release):
    for name in ["m.onnx"] + ["m.param", "nms.onnx"] * (release == "c5cb0ed"):
        assert [each.name for each in Detector(f"old/{name}").detect("images/a.png")] == ["red", "blue"]


def test_their_outputs_are_replaced():
    write_clip("clip.avi", frames=2)
    old = list(Path("old").rglob("[!.]*.*"))
    for path in old:
        os.utime(path, (0, 0))
    for line in (
        f"export {MODEL} old/m.onnx",
        f"export {MODEL} old/m.param",
        f"export {MODEL} old/nms.onnx --nms",
        f"detect {MODEL} images/a.png clip.avi --out old/drawn --json old/found.jsonl --dont-show",
        f"detect {MODEL} images --json old/found.json",
        "map toy.cfg toy.data toy.weights --out old/report --json old/map.json",
        "check toy.cfg toy.data --json old/check.json",
    ):
        run(*line.split())
    assert old and all(path.stat().st_mtime for path in old if path.name != "found.jsonl")
    assert len(Path("old/found.jsonl").read_text().splitlines()) == 3
