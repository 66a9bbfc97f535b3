import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from darknet_py.dataset.images import read_image
from darknet_py.inference.drawing import class_colour
from tests.cli.running import run
from tests.inference import toy

DETECT = "detect", "toy.cfg", "toy.weights"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def found(text):
    return [
        (Path(frame["filename"]).name, [each["name"] for each in frame["objects"]])
        for frame in json.loads(text)
    ]


def test_json_has_darknets_schema_and_stands_alone_on_standard_output():
    place = {"center_x": 0.375, "center_y": 0.375, "width": 0.25, "height": 0.25}
    confidence = pytest.approx(1 / (1 + np.exp(33 - 40 * 239 / 255)), abs=1e-5)
    green = {"class_id": 1, "name": "green", "relative_coordinates": place, "confidence": confidence}
    frames = json.loads(run(*DETECT, "images/b.png", "--json", "-").stdout)
    assert frames == [{"frame_id": 1, "filename": str(Path("images/b.png")), "objects": [green]}]
    assert not list(Path().glob("predictions*"))


def test_files_folders_and_lists_keep_the_order_given():
    result = run(*DETECT, "images/c.png", "images", "list.txt", "--json", "-")
    scenes = [("a.png", ["blue", "red"]), ("b.png", ["green"]), ("c.png", [])]
    assert found(result.stdout) == [scenes[2], *scenes, *scenes]


def test_names_are_escaped_in_json():
    Path("odd.names").write_text('say "red" \\\ndont_show\nblå', encoding="utf-8")
    run(*DETECT, "images", "--names", "odd.names", "--json", "out.json")
    assert found(Path("out.json").read_text())[:2] == [("a.png", ["blå", 'say "red" \\']), ("b.png", [])]


def test_ext_output_gives_pixels_from_left_to_right():
    assert run(*DETECT, "images/a.png", "-ext_output").stdout.splitlines()[1:] == [
        "red: 100%\t(left_x:    0   top_y:   16   width:   16   height:   16)",
        "blue: 88%\t(left_x:   48   top_y:   32   width:   16   height:   16)",
    ]
    assert read_image(Path("predictions.jpg")).shape == (64, 64, 3)


def test_inputs_with_one_name_get_their_own_drawings():
    for folder, name, source in ("x", "A.png", "b"), ("y", "a-2.png", "c"):
        Path(folder).mkdir()
        shutil.copy(f"images/{source}.png", f"{folder}/{name}")
    run(*DETECT, "images/a.png", "x", "y", "--out", "new/out")
    colours = {
        path.name: [(read_image(path) == class_colour(n)).all(axis=2).any() for n in range(3)]
        for path in Path("new/out").iterdir()
    }
    assert colours == {"a.png": [1, 0, 1], "A-2.png": [0, 1, 0], "a-2-2.png": [0, 0, 0]}


@pytest.mark.parametrize(
    "words",
    [
        ["images", "--out", "images"],
        ["images/a.png", "--out", "images/../images"],
        ["images", "--json", "images/a.png"],
        ["list.txt", "--json", "list.txt"],
        ["images", "--json", "toy.weights"],
        ["predictions.jpg"],
    ],
)
def test_inputs_are_never_overwritten(words):
    shutil.copy("images/a.png", "predictions.jpg")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert re.search("input would be|is not replaced", run(*DETECT, *words, status=1).stderr)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_bad_image_fails_the_command_but_the_others_get_their_results():
    Path("images/b.png").write_bytes(Path("images/b.png").read_bytes()[:60])
    result = run(*DETECT, "images", "--json", "out.json", "--out", "out", status=1)
    assert "b.png: this image is cut short" in result.stderr
    assert [frame["frame_id"] for frame in json.loads(Path("out.json").read_text())] == [1, 3]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "c.png"]


def test_what_a_folder_leaves_out_gets_a_warning():
    Path("images/more").mkdir()
    Path("images/d.heic").touch()
    Path("images/._a.png").touch()
    result = run(*DETECT, "images", "--json", "-")
    assert len(found(result.stdout)) == 3
    assert result.stderr.count("Warning") == 2
    assert "more" in result.stderr and "d.heic" in result.stderr


def test_with_no_source_paths_come_from_standard_input():
    assert "green: 99%" in run(*DETECT, stdin="images/b.png\n").stdout
    assert "No image was given" in run(*DETECT, stdin="", status=1).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*DETECT, "images/a.png", "nope.jpg", "gone"], "2 problems:\nnope.jpg: no such file"),
        ([*DETECT, "empty"], "has no images"),
        ([*DETECT, "images", "--json", "nowhere/out.json"], "no folder nowhere"),
        ([*DETECT, "images", "--out", "toy.cfg"], "cannot be made"),
        ([*DETECT, "images", "--names", "toy.cfg"], "classes=3"),
        (["detect", "toy.cfg", "cut.weights", "images"], "has 100 bytes, but toy.cfg needs 148"),
        (["detect", "toy.weights", "toy.cfg", "images"], "toy.weights"),
    ],
)
def test_bad_input_is_refused_before_any_result(words, message):
    Path("empty").mkdir()
    Path("cut.weights").write_bytes(Path("toy.weights").read_bytes()[:100])
    result = run(*words, status=1)
    assert message in result.stderr
    assert not result.stdout
