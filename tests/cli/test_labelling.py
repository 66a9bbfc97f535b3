import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.cli.running import run
from tests.dataset.listing import read_samples
from tests.inference import toy

DETECT = "detect", "toy.cfg", "toy.weights"
GREEN = "1 0.375000 0.375000 0.250000 0.250000\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def remove_labels():
    for path in Path("images").glob("*.txt"):
        path.unlink()


@pytest.mark.parametrize("folder", ["images", "labels"])
def test_training_reads_the_saved_labels(folder):
    remove_labels()
    Path(folder).mkdir(exist_ok=True)
    assert "Wrote 3 label files" in run(*DETECT, "images", "images/b.png", "--save-labels").stderr
    assert (Path(folder, "b.txt").read_text(), Path(folder, "c.txt").read_text()) == (GREEN, "")
    boxes = [sorted(sample.boxes.tolist()) for sample in read_samples(Path("list.txt"), 3)]
    assert boxes == [
        [[c, (x + 0.5) / 4, (y + 0.5) / 4, 0.25, 0.25] for c, x, y in s] for s in toy.SCENES.values()
    ]
    assert not list(Path().glob("predictions*"))


def test_labels_are_replaced_only_with_overwrite():
    Path("images/a.txt").unlink()
    Path("images/b.txt").write_text("mine")
    errors = run(*DETECT, "images", "--save-labels", status=1).stderr
    assert "b.txt: these labels, and 1 more, already exist" in errors and "--overwrite" in errors
    assert Path("images/b.txt").read_text() == "mine" and Path("images/a.txt").read_text().count("\n") == 2
    run(*DETECT, "images", "--save-labels", "--overwrite")
    assert Path("images/b.txt").read_text() == GREEN


def test_labels_in_a_folder_above_are_not_hidden_by_new_ones(monkeypatch):
    remove_labels()
    Path("labels").mkdir()
    Path("labels/b.txt").write_text("mine")
    monkeypatch.chdir("images")
    run("detect", "../toy.cfg", "../toy.weights", "b.png", "--save-labels", status=1)
    assert not list(Path().glob("*.txt"))


def test_labels_are_clipped_to_the_image():
    Path("toy.cfg").write_text(toy.CFG.replace("anchors=16,16", "anchors=64,16"))
    run(*DETECT, "images/b.png", "--save-labels", "--overwrite")
    assert Path("images/b.txt").read_text() == "1 0.437500 0.375000 0.875000 0.250000\n"


@pytest.mark.parametrize(
    ("copy", "source", "message"),
    [("images/a.bmp", "images", "labels of both"), ("list.png", "list.txt", "input would be overwritten")],
)
def test_no_label_file_takes_the_place_of_another_or_of_an_input(copy, source, message):
    shutil.copy("images/b.png", copy)
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert message in run(*DETECT, source, copy, "--save-labels", "--overwrite", status=1).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("choice", [["blue,green"], ["Blue, 1,"], ["2", "--classes", "green"]])
def test_classes_keeps_only_some_under_their_own_ids(choice):
    result = run(*DETECT, "images", "--save-labels", "--overwrite", "--json", "-", "--classes", *choice)
    assert [[each["class_id"] for each in frame["objects"]] for frame in json.loads(result.stdout)] == [
        [2],
        [1],
        [],
    ]
    assert Path("images/a.txt").read_text() == "2 0.875000 0.625000 0.250000 0.250000\n"


@pytest.mark.parametrize(
    ("choice", "message"), [("gren", "Did you mean green?"), ("3", "0 to 2"), (",", "no class")]
)
def test_an_unknown_class_is_refused(choice, message):
    assert message in run(*DETECT, "images", "--classes", choice, status=1).stderr


def test_tiles_find_what_shrinking_loses_and_leave_a_small_image_alone():
    image = Image.new("RGB", (256, 256))
    image.putpixel((155, 91), (0, 255, 0))
    image.putpixel((27, 27), (255, 0, 0))
    image.save("large.png")
    words = *DETECT, "large.png", "images", "--json", "-", "--classes", "green"
    plain, tiled = (json.loads(run(*words, *flag).stdout) for flag in ([], ["--tile"]))
    assert not plain[0]["objects"]
    assert plain[1:] == tiled[1:]
    place = {"center_x": 152 / 256, "center_y": 88 / 256, "width": 16 / 256, "height": 16 / 256}
    assert [each["relative_coordinates"] for each in tiled[0]["objects"]] == [place]
