"""What ``Detector`` takes, and what can be done with its results."""

import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from darknet_py import Box, DarknetError, Detection, Detector, draw, train
from darknet_py.inference.nms import suppress_across_classes
from tests.cli.running import run
from tests.inference import toy
from tests.inference.video.clips import write_clip

RGB = toy.picture(toy.SCENES["a"])


@pytest.fixture
def detector(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    return Detector("toy.cfg", "toy.weights", device="cpu")


def test_every_kind_of_image_gives_the_same_objects(detector):
    data, expected, exif = Path("images/a.png").read_bytes(), detector.detect("images/a.png"), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(RGB)).save(sideways := io.BytesIO(), "PNG", exif=exif)
    pil = Image.fromarray(RGB)
    for image in data, memoryview(data), b"images/a.png", pil, pil.convert("RGBA"), Image.open(sideways):
        assert detector.detect(image) == expected and len(expected) == 2
    assert next(detector.detect_many("images")) == expected


@pytest.mark.parametrize(
    ("options", "flags", "names"),
    [
        ({"classes": ["BLUE", 1]}, "--classes BLUE,1", ["blue"]),
        ({"thresh": {"red": 1}}, "--thresh red=1", ["blue"]),
        ({"thresh": {2: 0.9, "red": 0.5}}, "--thresh 2=0,9,red=0.5", ["red"]),
        ({"thresh": {"red": 1, "blue": 0.1}}, "--thresh 1 --thresh blue=0.1", ["blue"]),
    ],
)
def test_classes_and_their_thresholds(detector, options, flags, names):
    assert [each.name for each in detector.detect("images/a.png", **options)] == names
    printed = run("detect", "toy.cfg", "toy.weights", "images/a.png", *flags.split(), "--json", "-").stdout
    assert [each["name"] for each in json.loads(printed)[0]["objects"]] == names


def test_an_unknown_class_is_refused(detector):
    with pytest.raises(DarknetError, match="Did you mean blue"):
        detector.detect(RGB, thresh={"bleu": 0.5})


def test_agnostic_suppression_leaves_one_class_of_one_box(detector):
    boxes = np.float32([[0.5, 0.5, 0.2, 0.2], [0.51, 0.5, 0.2, 0.2]])
    scores = np.float32([[0.6, 0], [0.7, 0.8]])
    order, kept = suppress_across_classes(boxes, scores, 0.45, "default", 0.6)
    assert kept[order.argsort()].tolist() == [[0, 0], [0, np.float32(0.8)]]
    yellow = toy.picture([(0, 1, 1)]) + toy.picture([(1, 1, 1)])
    assert [len(detector.detect(yellow[..., ::-1], agnostic=each)) for each in (False, True)] == [2, 1]


def test_corners_clipping_crops_and_rows():
    box = Box(-4, 16, 20, 16.5)
    assert (box.xyxy, box.clipped(10, 64)) == ((-4, 16, 16, 32.5), (0, 16, 10, 16.5))
    assert np.array_equal(box.crop(RGB), RGB[16:33, :16])
    assert np.array_equal(box.crop(Image.fromarray(RGB)), RGB[16:33, :16])
    assert Box(100, 0, 5, 5).crop(RGB).size == 0
    row = {"class_id": 1, "name": "a", "confidence": 0.5, "left": -4, "top": 16, "width": 20, "height": 16.5}
    assert json.loads(json.dumps(Detection(1, "a", 0.5, box).as_dict())) == row


def test_captions_bury_no_small_object_and_the_image_is_not_changed():
    image = np.full((400, 400, 3), (9, 0, 0), np.uint8)
    crowd = [
        Detection(0, "a long name", 0.9, Box(100 + 14 * (n % 6), 100 + 14 * (n // 6), 12, 12))
        for n in range(36)
    ]
    drawn = draw(image, crowd)
    assert all(tuple(drawn[int(each.box.top) + 6, int(each.box.left) + 6]) == (9, 0, 0) for each in crowd)
    assert (drawn != draw(image, crowd, captions=False)).any() and (image == (9, 0, 0)).all()


def test_the_frames_of_a_video(detector):
    frames = list(detector.detect_video(write_clip("clip.mp4", 7, rate=10), every=3))
    assert [(each.index, each.seconds) for each in frames] == [(0, 0), (3, 0.3), (6, 0.6)]
    assert [each.detections for each in frames] == [detector.detect(each.image) for each in frames]
    assert [each.detections[0].name for each in frames] == ["red"] * 3


def test_train_shows_its_progress_only_in_a_notebook(detector, monkeypatch, capsys):
    train("toy.cfg", "toy.data")
    assert not capsys.readouterr().out
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, version_info=(9, 0))
    )
    train("toy.cfg", "toy.data")
    assert "| 4/4  loss" in capsys.readouterr().out
