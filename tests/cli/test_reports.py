"""The commands map, summary, anchors and partial."""

import json
import struct
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.cli.running import run
from tests.inference import toy


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


@pytest.mark.parametrize("files", [("toy.cfg", "toy.data"), ("toy.data", "toy.cfg")])
def test_map_takes_cfg_and_data_in_either_order(files):
    Path("images/c.txt").write_text(toy.labels([(1, 3, 3)]))
    result = run("map", *files, "toy.weights", "--json", "map.json")
    assert "mAP@0.5 = 0.8333" in result.stdout.splitlines()
    assert result.stdout.splitlines()[-1].startswith("- Missed objects cost 0.167, most of all for green.")
    scores = json.loads(Path("map.json").read_text())
    assert [scores[key] for key in ("map", "tp", "fp", "fn")] == [pytest.approx(5 / 6), 3, 0, 1]
    assert scores["classes"][1] == {
        "class_id": 1,
        "name": "green",
        "ap": 0.5,
        "truths": 2,
        "tp": 1,
        "fp": 0,
        "fn": 1,
        "best_thresh": 0.5,
        "errors": {"missed": 0.5, "loose_box": 0, "wrong_class": 0, "duplicate": 0, "background": 0},
        "worst": [ANY],
    }


def test_map_lists_every_bad_file():
    Path("images/a.txt").write_text("3 0.5 0.5 0.1 0.1")
    Path("images/b.png").unlink()
    message = run("map", "toy.cfg", "toy.data", "toy.weights", status=1).stderr
    assert "list.txt:2" in message and "a.txt:1" in message


def test_summary_gives_shapes_and_costs():
    facts = json.loads(run("summary", "toy.cfg", "toy.weights", "--size", "96x32", "--json", "-").stdout)
    shapes = [[layer[key] for key in ("section", "width", "height", "channels")] for layer in facts["layers"]]
    assert shapes == [["maxpool", 6, 2, 3], ["convolutional", 6, 2, 8], ["yolo", 6, 2, 8]]
    assert facts["layers"][1]["bflops"] == pytest.approx(2 * 6 * 2 * 3 * 8 / 1e9)
    assert facts["weights_bytes"] == Path("toy.weights").stat().st_size
    assert facts["weights"] == {"layers": 3, "seen": 0}


def test_summary_fails_on_weights_that_do_not_fit():
    Path("long.weights").write_bytes(Path("toy.weights").read_bytes() + bytes(8))
    result = run("summary", "toy.cfg", "long.weights", status=1)
    assert "convolutional" in result.stdout
    assert "has 156 bytes, but toy.cfg needs 148" in result.stderr


def test_partial_keeps_the_leading_layers_and_forgets_the_images_seen():
    extra = "[convolutional]\nsize=1\nfilters=8\nactivation=linear\n[yolo]"
    Path("deep.cfg").write_text(toy.CFG.replace("[yolo]", extra))
    backbone = Path("toy.weights").read_bytes()
    Path("deep.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 640) + backbone[20:] + bytes(4 * 72))
    run("partial", "deep.cfg", "deep.weights", "deep.conv.2", 2, "-dont_show")
    assert Path("deep.conv.2").read_bytes() == backbone
    assert "first 2 of 4 layers" in run("summary", "deep.cfg", "deep.conv.2").stdout
    assert (
        "only the first 2" in run("partial", "deep.cfg", "deep.conv.2", "more.weights", 1000, status=1).stderr
    )
    assert (
        "one of the inputs" in run("partial", "deep.cfg", "deep.weights", "deep.weights", 2, status=1).stderr
    )


def test_anchors_prints_lines_for_the_cfg():
    Path("images/c.txt").write_text("1 0.5 0.5 0.5 0.75\n1 0.5 0.5 0 0")
    lines = run("anchors", "toy.data", "--count", 2, "--size", "400x200").stdout.splitlines()
    assert lines[1:] == ["anchors = 100, 50, 200,150", "num = 2"]
