"""Runs the examples of docs/deploying.md as they stand on the page."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.cli.running import run
from tests.inference import toy

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text()
EXAMPLES = dict(
    re.findall(r"^#+ ([^\n]+)\n(?:(?!^#).)*?^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
)


def test_each_way_has_an_example():
    assert list(EXAMPLES) == ["ONNX Runtime", "OpenCV 5", "Moving an OpenCV 4 script"]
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
    (command,) = re.findall(r"^    darknet-py (.*)", PAGE, re.MULTILINE)
    run(*command.split())

    exec(EXAMPLES[title], {})

    found = {name: numbers for name, *numbers in map(str.split, capsys.readouterr().out.splitlines())}
    assert found.keys() == {toy.NAMES[class_id] for class_id, _, _ in squares}
    for class_id, column, row in squares:
        score, *box = map(float, found[toy.NAMES[class_id]])
        assert score > 0.5
        np.testing.assert_allclose(box, [80 * column, 40 * row, 80, 40], atol=1e-3)
