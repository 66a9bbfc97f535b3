"""Our answers beside Darknet's, on published models."""

import json
import re
import zlib

import numpy as np
import pytest

from darknet_py import Detector
from darknet_py.runtime.model import Model
from tests.cli.running import run
from tests.evaluation.peer import pycocotools_figures

FASTEST, XL = "yolo-fastest-1.1", "yolo-fastest-1.1-xl"
RUNS = [FASTEST, XL, "mobilenetv2-yolo-fastest-voc-v2", "yoloface-50k", f"{FASTEST}-letter_box"]
NUMBER = re.compile(r"-?\d+\.\d+")


def model_files(real, name):
    return [real / "models" / name / f"{name}.{kind}" for kind in ("data", "cfg", "weights")]


def numbers(text):
    return np.array(NUMBER.findall(text), float)


def assert_same_json(text, expected):
    """The same boxes in the same order, down to the spacing. Only the folders and the last digits differ."""
    text, expected = (re.sub(r'"filename":"[^"]*[/\\]', "", each).strip() for each in (text, expected))
    assert NUMBER.sub("", text) == NUMBER.sub("", expected)
    assert numbers(text) == pytest.approx(numbers(expected), abs=0.002)


@pytest.mark.parametrize("name", RUNS)
def test_detect_finds_darknets_boxes_and_no_others(real, monkeypatch, name):
    monkeypatch.chdir(real)
    model, _, letterbox = name.partition("-letter_")
    data, cfg, weights = model_files(real, model)
    flags = ["--names", data, "--json", "-", *["--letterbox"] * bool(letterbox)]
    result = run("detect", cfg, weights, "images/list.txt", *flags)
    assert_same_json(result.stdout, (real / "expected" / f"{name}.json").read_text())


def test_detector_test_writes_darknets_json(real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, cfg, weights = model_files(real, FASTEST)
    paths = "\n".join(str(real / line) for line in (real / "images" / "list.txt").read_text().split())
    flags = "-thresh", 0.25, "-dont_show", "-letter_box", "-out", "result.json"
    run("detector", "test", real / "coco" / "coco.data", cfg, weights, *flags, stdin=paths)
    expected = real / "expected" / f"{FASTEST}-letter_box.json"
    assert_same_json((tmp_path / "result.json").read_text(), expected.read_text())


SETTINGS = {"default": [], "iou75": ["-iou_thresh", 0.75], "points101": ["-points", 101]}


@pytest.fixture(scope="module")
def predicting_once():
    """The settings of map differ only in the scoring, so each network sees each batch once."""
    remembered, candidates = {}, Model.candidates

    def remembering(model, pixels, thresh):
        key = model.architecture.path, zlib.crc32(pixels), thresh
        if key not in remembered:
            remembered[key] = candidates(model, pixels, thresh)
        return remembered[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "candidates", remembering)
        yield


@pytest.mark.parametrize("setting", SETTINGS)
def test_map_is_darknets(real, predicting_once, setting):
    _, cfg, weights = model_files(real, XL)
    result = run("map", cfg, real / "coco" / "coco.data", weights, *SETTINGS[setting], "--json", "-")
    expected = (real / "expected" / f"{XL}-map-{setting}.txt").read_text()
    scores = json.loads(result.stdout)
    assert scores["map"] == pytest.approx(numbers(expected)[-2], abs=0.001)
    words = "detector", "map", real / "coco" / "coco.data", cfg, weights, *SETTINGS[setting]
    counts = re.search(r"TP = (\d+), FP = (\d+), FN = \d+,", expected)
    assert counts[0] in run(*words).stdout
    assert scores["tp"] >= int(counts[1]) and scores["tp"] + scores["fp"] == int(counts[1]) + int(counts[2])
    assert "6 of 80 classes" in result.stderr


def test_map_coco_is_pycocotools_on_the_same_boxes(real, predicting_once):
    """The labels are COCO's own, less the crowds, and with the box's area in place of the mask's."""
    _, cfg, weights = model_files(real, XL)
    ours = json.loads(run("map", cfg, real / "coco" / "coco.data", weights, "--coco", "--json", "-").stdout)
    coco = json.loads((real / "coco" / "instances.json").read_text())
    class_ids = sorted(each["id"] for each in coco["categories"])
    by_name = {each["file_name"]: each["id"] for each in coco["images"]}
    images = [real / "coco" / line for line in (real / "coco" / "valid.txt").read_text().split()]
    labels = [
        (each["image_id"], class_ids.index(each["category_id"]), each["bbox"])
        for each in coco["annotations"]
        if not each["iscrowd"]
    ]
    detections = [
        (by_name[image.name], each.class_id, list(each.box), each.confidence)
        for image, found in zip(images, Detector(cfg, weights).detect_many(images, thresh=0.005), strict=True)
        for each in found
    ]
    assert (len(labels), len(detections)) == (ours["truths"], ours["detections"])
    assert list(ours["coco"].values()) == pytest.approx(pycocotools_figures(labels, detections), abs=0.001)


@pytest.mark.parametrize("setting", SETTINGS)
def test_detector_map_prints_darknets_lines(real, predicting_once, setting):
    _, cfg, weights = model_files(real, FASTEST)
    result = run(
        "detector", "map", real / "coco" / "coco.data", cfg, weights, "-dont_show", *SETTINGS[setting]
    )
    expected = (real / "expected" / f"{FASTEST}-map-{setting}.txt").read_text().splitlines()
    lines = [line for line in result.stdout.splitlines() if line]
    # A score within rounding of 0.005 may add or drop a detection.
    counts = [list(map(int, re.findall(r"\d+", each[0]))) for each in (lines, expected)]
    assert counts[0] == pytest.approx(counts[1], abs=9)
    assert [NUMBER.sub("", line) for line in lines[1:]] == [NUMBER.sub("", line) for line in expected[1:]]
    assert numbers("".join(lines)) == pytest.approx(numbers("".join(expected)), abs=0.011)
    assert numbers(lines[-1])[1] == pytest.approx(numbers(expected[-1])[1], abs=0.001)
