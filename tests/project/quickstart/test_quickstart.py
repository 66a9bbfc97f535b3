import re
import shlex

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from darknet_py.cli.main import program
from darknet_py.dataset import shapes
from darknet_py.errors import FileError
from darknet_py.project.quickstart import project


def run(*words):
    return CliRunner().invoke(program, [*map(str, words), "--device", "cpu"], catch_exceptions=False)


@pytest.fixture
def _few_pictures(monkeypatch):
    monkeypatch.setattr(project, "PICTURES", {"train": 12, "valid": 4})


def test_each_box_is_tight_round_a_shape(monkeypatch):
    monkeypatch.setattr(shapes, "_background", lambda rng: np.zeros((shapes.SIDE, shapes.SIDE, 3), np.uint8))
    classes = set()
    for seed in range(20):
        pixels, boxes = shapes.draw_picture(np.random.default_rng(seed))
        outside = pixels.max(axis=2) > 100
        for class_id, x, y, w, h in boxes * [1, *[shapes.SIDE] * 4]:
            box = np.s_[round(y - h / 2) : round(y + h / 2), round(x - w / 2) : round(x + w / 2)]
            assert cv2.boundingRect(pixels[box].max(axis=2)) == (0, 0, round(w), round(h))
            outside[box] = False
            classes.add(class_id)
        assert not cv2.erode(outside.astype(np.uint8), np.ones((2, 2), np.uint8)).any()
    assert classes == {0, 1, 2, 3}


@pytest.mark.usefixtures("_few_pictures")
def test_no_validation_picture_is_a_training_picture(tmp_path):
    project.write_project(tmp_path)
    assert len({path.read_bytes() for path in tmp_path.glob("shapes/*/*.jpg")}) == 16


@pytest.mark.parametrize("out", [".", "notes.txt"])
def test_other_peoples_files_are_left_alone(tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match="new or empty folder"):
        project.write_project(tmp_path / out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.usefixtures("_few_pictures")
def test_the_printed_commands_do_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "first try"
    cfg = project.write_project(out).cfg
    cfg.write_text(re.sub(r"max_batches=\d+", "max_batches=3", cfg.read_text()))

    result = run("quickstart", "--out", out)
    assert result.exit_code == 0
    assert "quickstart.cfg was changed" in result.stderr
    made = {
        path: path.read_bytes()
        for path in [out / "backup/quickstart_final.weights", *out.glob("detections/*")]
    }
    assert len(made) == 5 and (out / "backup/chart_quickstart.png").is_file()
    for path in made:
        path.unlink()

    commands = [
        shlex.split(line)[1:] for line in result.stdout.splitlines() if line.startswith("  darknet-py ")
    ]
    _, scored, _ = (run(*command) for command in commands)
    assert re.search(r"mAP@0\.5 = [\d.]+", result.stdout)[0] in scored.stdout
    assert {path: path.read_bytes() for path in made} == made
