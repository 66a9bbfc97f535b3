"""``detect``'s CSV and crops, and the shape in which it draws and crops a video."""

import csv
import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, Detector, detect
from tests.cli.running import run
from tests.inference import toy
from tests.inference.video.clips import frame, read_clip

MODEL = "detect", "toy.cfg", "toy.weights"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def crops():
    return sorted(path.relative_to("crops").as_posix() for path in Path("crops").rglob("*.jpg"))


def write_still_video(aspect="1:1"):
    picture = cv2.cvtColor(frame(5), cv2.COLOR_BGR2YUV_I420).tobytes()
    heading = f"YUV4MPEG2 W64 H64 F10:1 Ip A{aspect} C420jpeg\n".encode()
    Path("gate.y4m").write_bytes(heading + (b"FRAME\n" + picture) * 3)


def test_the_rows_and_the_crops_are_the_detectors_objects():
    Image.open("images/b.png").save("a.bmp")
    run(*MODEL, "images", "a.bmp", "--csv", "found.csv", "--crops", "crops")
    rows, expected = rows_of(Path("found.csv").read_text()), Detector(*MODEL[1:]).detect("images/a.png")
    assert [Path(row["filename"]).name for row in rows] == ["a.png", "a.png", "b.png", "a.bmp"]
    for row, each in zip(rows, expected, strict=False):
        assert (row.pop("name"), row["track_id"], row["seconds"]) == (each.name, "", "")
        numbers = {key: value for key, value in each.as_dict().items() if key != "name"}
        assert {key: float(row[key]) for key in numbers} == pytest.approx(numbers, abs=1e-6)
    assert crops() == ["blue/a_2.jpg", "green/a-2_1.jpg", "green/b_1.jpg", "red/a_1.jpg"]
    assert (
        np.abs(cv2.imread("crops/red/a_1.jpg") - expected[0].box.crop("images/a.png").astype(int)).mean() < 12
    )
    assert not Path("predictions").exists()


def test_names_stay_text_and_inside_the_folder():
    names = ['=SUM(1,"2")', "nul", "../up"]
    summary = detect("toy.cfg", "images", "toy.weights", names=names, csv="found.csv", crops="crops")
    assert [row["name"] for row in rows_of(Path("found.csv").read_text())] == [f"'{names[0]}", "../up", "nul"]
    assert crops() == ["=SUM(1,_2_)/a_1.jpg", "___up/a_2.jpg", "_nul/b_1.jpg"] and summary.crops == 3


def test_only_earlier_results_are_replaced():
    for source in "images/a.png", "images/a.png", "images/c.png":
        run(*MODEL, source, "--csv", "found.csv", "--crops", "crops")
    assert Path("found.csv").read_text().count("\n") == 1
    for path in "found.csv", "crops/red/a_1.jpg":
        Path(path).write_text("mine")
    for flags in ("--csv", "found.csv"), ("--crops", "crops"):
        assert "not replaced" in run(*MODEL, "images/a.png", *flags, status=1).stderr
    assert Path("found.csv").read_text() == Path("crops/red/a_1.jpg").read_text() == "mine"
    assert "Only one" in run(*MODEL, "images", "--csv", "-", "--json", "-", status=2).stderr
    with pytest.raises(DarknetError, match="another result"):
        detect("toy.cfg", "images", "toy.weights", csv="same", json="same")


def test_tracks_have_their_ids_and_times():
    write_still_video()
    rows = rows_of(run(*MODEL, "gate.y4m", "--zone", "0,0,1,1", "--csv", "-", "--crops", "crops").stdout)
    assert [(row["track_id"], row["zone_1_seconds"]) for row in rows] == [("1", f"0.{n}") for n in range(3)]
    assert crops() == [f"red/gate_frame00000{number}_track1.jpg" for number in (1, 2, 3)]


@pytest.mark.parametrize(("aspect", "width"), [("2:1", 128), ("1:2", 32), ("0:0", 64)])
def test_a_video_is_drawn_and_cropped_in_its_true_shape(aspect, width):
    write_still_video(aspect)
    run(*MODEL, "gate.y4m", "--line", "56,0,56,64", "--out", "out", "--crops", "crops", "--dont-show")
    drawn = read_clip("out/gate.mp4")[0][-1]
    assert drawn.shape == (64, width, 3) and drawn[60, width * 56 // 64].min() > 150
    assert cv2.imread("crops/red/gate_frame000001_track1.jpg").shape == (16, width // 4, 3)
