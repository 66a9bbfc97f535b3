import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from darknet_py.cli import console
from darknet_py.dataset.images import read_image
from darknet_py.inference.drawing import class_colour
from tests.cli.running import run
from tests.inference import toy
from tests.inputs.changes import edit, net


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def checked(*words, status=0):
    return json.loads(run("check", "toy.cfg", "toy.data", *words, "--json", "-", status=status).stdout)


def test_the_report_counts_each_file_once_whatever_its_path(tmp_path):
    Path("valid.txt").write_text(f"{tmp_path}/images/../images/b.png\nimages/c.png\n")
    Path("list.txt").write_text("images/a.png\nimages/b.png\nimages/a.png\n")
    edit("toy.data", "valid = list", "valid = valid")(None)
    report = checked()
    counts = [report[key] for key in ("images", "boxes", "train_images", "valid_images", "background_images")]
    assert (counts, report["problems"]) == ([3, 3, 2, 2, 1], [])
    assert [Path(image).name for image in report["in_both_lists"]] == ["b.png"]
    assert [tuple(each.values()) for each in report["classes"]] == [
        (0, "red", 1, 0, 0),
        (1, "green", 1, 1, 0),
        (2, "blue", 1, 0, 0),
    ]
    assert ["no label in the validation" in warning for warning in report["warnings"]] == [True, False]
    assert not Path("backup").exists()


def test_a_test_list_is_counted_and_its_overlap_with_training_is_reported():
    Path("list.txt").write_text("images/a.png\nimages/c.png\n")
    Path("test.txt").write_text("images/b.png\nimages/c.png\nimages/gone.png\n")
    edit("toy.data", "valid = list", "test = test.txt\nvalid = list")(None)
    report = checked()
    assert [report[key] for key in ("images", "boxes", "train_images", "test_images")] == [3, 3, 2, 2]
    assert [each["test"] for each in report["classes"]] == [0, 1, 0]
    assert report["in_train_and_test"] == [str(Path("images/c.png"))]
    assert sum("test.txt:3: images/gone.png" in warning for warning in report["warnings"]) == 1
    lines = run("check", "toy.cfg", "toy.data").stdout.splitlines()
    assert "2 for testing" in lines[0]
    assert " 1  green      0      0     1" in lines


def test_the_text_in_darknets_order_of_files():
    lines = run("check", "toy.data", "toy.cfg", "toy.weights").stdout.splitlines()
    assert lines[0].startswith("3 images, 3 boxes")
    assert {" 1  green      1      1", " 16x16      2      3", "No problems, and 1 warning."} <= set(lines)


@pytest.mark.parametrize(("letter_box", "width", "iou"), [(0, 32, 0.5), (1, 16, 1)])
def test_sizes_are_in_pixels_of_the_input(letter_box, width, iou):
    net(width=128, letter_box=letter_box)(None)
    sizes = checked()["box_sizes"]
    assert (sizes["widths"], sizes["heights"], sizes["average_iou"]) == ([width] * 5, [16] * 5, iou)


def test_a_regions_anchors_are_in_cells():
    edit("toy.cfg", "[yolo]", "[region]")(None)
    edit("toy.cfg", "16,16", "1,0.5")(None)
    assert checked()["box_sizes"]["anchors"] == [{"width": 16, "height": 8, "layer": 2, "boxes": 3}]


@pytest.mark.parametrize(
    ("size", "doubts"),
    [
        ("0.05 0.05", ["smaller than a cell", "far from every anchor"]),
        ("0.9 0.9", ["far from", "not corners"]),
    ],
)
def test_doubtful_boxes_draw_warnings(size, doubts):
    Path("images/c.txt").write_text("".join(f"0 0.7{digit} 0.7 {size}\n" for digit in range(10)))
    warnings = [each for each in checked()["warnings"] if each.startswith("10 of the 13 training boxes")]
    assert all(doubt in warning for doubt, warning in zip(doubts, warnings, strict=True))


def test_all_problems_are_listed_and_the_json_is_still_written():
    edit("toy.cfg", "filters=8", "filters=255")(None)
    Path("images/a.txt").write_text("0 32 24 8 6\n3 .5 .5 .1 .1")
    Path("images/c.png").unlink()
    errors = run("check", "toy.cfg", "toy.data", "--json", "out.json", status=1).stderr
    report = json.loads(Path("out.json").read_text())
    places = [Path(problem.split()[0]).name for problem in report["problems"]]
    assert places == ["toy.cfg:17:", "list.txt:3:", "a.txt:1:", "a.txt:2:"]
    assert "\n".join(["Error: 4 problems:", *report["problems"]]) in errors
    assert (report["images"], report["boxes"], report["sheet"]) == (2, 1, None)


def test_files_that_do_not_exist():
    report = json.loads(run("check", "a.cfg", "a.data", "--json", "-", status=1).stdout)
    assert (report["images"], report["boxes"], len(report["problems"])) == (0, 0, 2)


def test_the_sheet_has_each_box_around_its_object():
    Path("list.txt").write_text("images/b.png")
    edit("toy.cfg", "num=1", "num=1\njitter=0.1")(None)
    sheet = read_image(Path(checked("--sheet", "sheet.png")["sheet"]))
    for tile in sheet[6:486, 6:486], sheet[-486:-6, -486:-6]:
        square = np.argwhere((tile == (0, 239, 0)).all(axis=2))
        outline = np.argwhere((tile == class_colour(1)).all(axis=2))
        assert (outline.min(axis=0) < square.min(axis=0)).all()
        assert (outline.max(axis=0) - square.max(axis=0) > 0).all()
        assert (outline.max(axis=0) - square.max(axis=0) < 50).all()


def test_a_sheet_that_cannot_be_saved_is_only_a_warning():
    report = checked("--sheet", "nowhere/sheet.png")
    assert report["sheet"] is None
    assert "No sheet" in report["warnings"][-1]


def test_a_terminal_shows_a_bar(monkeypatch):
    terminal = Console(stderr=True, force_terminal=True, width=100, _environ={"TERM": "xterm"})
    monkeypatch.setattr(console, "terminal", lambda: terminal)
    shown = run("check", "toy.cfg", "toy.data").stderr
    assert all(f" 1/3 {task}" in shown for task in ("Checking", "Decoding"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a locale")
def test_accents_are_found_without_a_locale():
    Path("images").rename("café")
    edit("list.txt", "images", "café")(None)
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "darknet_py", "check", "toy.cfg", "toy.data"]
    assert subprocess.check_output(command, env=environment).startswith(b"3 images, 3 boxes")
