"""Runs the examples of docs/deploying.md as they stand on the page."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import Detector
from tests.cli.running import run
from tests.inference import toy

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text()
EXAMPLES = dict(
    re.findall(r"^#+ ([^\n]+)\n(?:(?!^#).)*?^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
)


def test_each_way_has_an_example():
    assert list(EXAMPLES) == ["ONNX Runtime", "OpenCV 5", "NCNN", "Moving an OpenCV 4 script"]
    assert PAGE.count("```python") == len(EXAMPLES)


@pytest.mark.parametrize("squares", [toy.SCENES["a"], []], ids=["two objects", "none"])
@pytest.mark.parametrize("title", EXAMPLES)
def test_the_example_finds_the_squares(title, squares, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(toy.write_project(tmp_path))
    for name in "dnn", "dnn_DetectionModel":  # So that they are put back.
        monkeypatch.setattr(cv2, name, getattr(cv2, name))
    Path("pets.cfg").write_text(toy.CFG.replace("16", "104").replace("64", "416"))
    for suffix in "weights", "names":
        Path(f"toy.{suffix}").rename(f"pets.{suffix}")
    Image.fromarray(toy.picture(squares, cell=40)).resize((320, 160)).save(
        "garden.jpg", quality=100, subsampling=0
    )
    for command in re.findall(r"^    darknet-py (.*)", PAGE, re.MULTILINE):
        run(*command.split())

    exec(EXAMPLES[title], {})

    found = {name: numbers for name, *numbers in map(str.split, capsys.readouterr().out.splitlines())}
    assert found.keys() == {toy.NAMES[class_id] for class_id, _, _ in squares}
    for class_id, column, row in squares:
        score, *box = map(float, found[toy.NAMES[class_id]])
        assert score > 0.5
        np.testing.assert_allclose(box, [80 * column, 40 * row, 80, 40], atol=1e-3)


@pytest.mark.parametrize("title", list(EXAMPLES)[:3])
def test_the_example_finds_what_the_detector_does(title, real, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = real / "models" / "yolo-fastest-1.1" / "yolo-fastest-1.1"
    cfg, weights = Path("pets.cfg"), f"{model}.weights"
    cfg.write_text(re.sub(r"nms_kind.*", "", Path(f"{model}.cfg").read_text()))
    run("export", cfg, weights, "pets.param" if title == "NCNN" else "pets.onnx", "--size", "352x288")
    detector = Detector(cfg, weights, size=(352, 288))
    for photo in sorted((real / "images").glob("*.jpg")):
        shutil.copy(photo, "garden.jpg")
        exec(EXAMPLES[title], {})
        found = [line.rsplit(maxsplit=5) for line in capsys.readouterr().out.splitlines()]
        expected = detector.detect(photo)
        assert [row[0] for row in found] == [each.name for each in expected]
        for (_, score, *box), each in zip(found, expected, strict=True):
            assert float(score) == pytest.approx(each.confidence, abs=0.002)
            np.testing.assert_allclose(np.float32(box), each.box, atol=0.5)
