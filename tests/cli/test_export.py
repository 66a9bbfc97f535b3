import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from darknet_py import DarknetError, Detector, export
from darknet_py.conversion import build
from tests.cli.running import run
from tests.conversion.runtimes import in_onnx_runtime
from tests.inference import toy


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def test_the_file_finds_the_squares_at_another_size(tmp_path):
    result = run("export", "toy.cfg", "toy.weights", "toy.onnx", "--size", "64x32")
    *lines, check = result.stdout.splitlines()
    assert check.startswith("Checked against")
    assert lines == [
        "Saved toy.onnx",
        "  input   images  [batch, 3, 32, 64]",
        "  output  boxes   [batch, 8, 4]",
        "  output  scores  [batch, 8, 3]",
    ]
    images = toy.picture([(2, 3, 1)], rows=2).transpose(2, 0, 1)[None] / np.float32(255)
    boxes, scores = in_onnx_runtime((tmp_path / "toy.onnx").read_bytes(), ["boxes", "scores"])(images)
    assert np.argwhere(scores > 0.25).tolist() == [[0, 7, 2]]
    assert boxes[0, 7].tolist() == [0.875, 0.75, 0.25, 0.5]
    size = {"width": 64, "height": 32, "channels": 3}
    assert metadata("toy.onnx") == {
        "names": toy.NAMES,
        "preprocessing": {**size, "color": "RGB", "scale": 1 / 255, "letterbox": False},
        "nms": {"kind": "default", "beta": 0.6},
    }


def test_raw_heads_come_with_what_decodes_them(tmp_path):
    names = ['say "red"', "grün", "a\\b"]
    (tmp_path / "odd.names").write_text("\n".join(names), encoding="utf-8")
    (tmp_path / "toy.cfg").write_text(toy.CFG.replace("anchors=16,16", "anchors=16.1,9\nscale_x_y=1.05"))
    result = run("export", "toy.cfg", "toy.weights", "toy.ONNX", "--raw", "--names", "odd.names")
    assert result.stdout.splitlines()[2:-1] == ["  output  head_2  [batch, 8, 4, 4]"]
    found = metadata("toy.ONNX")
    assert found["names"] == names
    assert found["heads"] == [
        {
            "output": "head_2",
            "section": "yolo",
            "anchors": [[16.1, 9]],
            "scale_x_y": 1.05,
            "new_coords": False,
        }
    ]


@pytest.mark.parametrize("model", [["yolo-fastest-1.1"], ["yolo-fastest-1.1", "yolo-fastest-1.1"]])
def test_a_published_model_by_name(model, mirror):
    assert "[batch, 60, 80]" in run("export", *model, "out.onnx", "--size", "64").stdout
    assert metadata("out.onnx")["names"][0] == "person"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("toy.cfg", 2, "Give CFG WEIGHTS OUT.onnx"),
        ("toy.cfg out.onnx", 1, "needs its weights"),
        ("toy.cfg toy.weights out.param --nms", 2, "are for ONNX"),
        ("toy.cfg toy.weights out.onnx --thresh 0.1", 2, "are for --nms"),
        ("toy.cfg toy.weights out.onnx --opset 7", 1, "must be from 11"),
        ("toy.cfg toy.weights out.onnx --half --int8 toy.data", 2, "cannot go with"),
        ("yolov4-tiny toy.weights", 2, "must end in .onnx"),
        ("toy.cfg toy.weights gone/out.onnx", 1, "there is no folder gone"),
        ("toy.cfg gone.weights out.onnx", 1, "gone.weights: no such file"),
        ("yolov4-tiny.cfg toy.weights out.onnx", 1, "cut short"),
        ("toy.weights toy.cfg out.onnx", 1, "toy.weights: this is not readable text"),
        ("yolov4-tiny toy.weights out.onnx --size 100", 1, "96 and 128"),
        ("yolov4-tiny toy.weights out.onnx --names toy.names", 1, "has 3 names"),
    ],
)
def test_mistakes_change_no_file(words, status, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    assert message in run("export", *words.split(), status=status).stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_without_onnx_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("darknet_py.system.extras.find_spec", lambda name: None)
    assert 'pip install ".[onnx]"' in run("export", "toy.cfg", "toy.weights", "toy.onnx", status=1).stderr


def test_weights_too_large_for_onnx_are_refused(monkeypatch):
    monkeypatch.setattr(build, "_LARGEST_CONSTANTS", 100)
    assert "2 GiB" in run("export", "toy.cfg", "toy.weights", "toy.onnx", status=1).stderr


def test_numba_is_never_loaded(tmp_path):
    blocked = "import sys; sys.modules['numba'] = sys.modules['llvmlite'] = None"
    script = f"{blocked}; sys.path[:] = {sys.path!r}; from darknet_py.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, "export", "toy.cfg", "toy.weights", "toy.onnx"], check=True)
    assert (tmp_path / "toy.onnx").is_file()


def test_export_from_python(tmp_path):
    result = export("toy.cfg", "toy.weights", out="m.param", size=(64, 32), names=["a", "b", "c"])
    assert repr(result) == "<Export: m.param and m.bin>"
    assert (result.inputs, result.outputs["scores"]) == ({"images": [3, 32, 64]}, [8, 3])
    assert Detector("m.param").names == ["a", "b", "c"]
    for keywords in {"nms": 0.3}, {"nms": True, "thresh": 2}, {"opset": "13"}, {"raw": True, "nms": True}:
        with pytest.raises(DarknetError):
            export("toy.cfg", "toy.weights", out="m.onnx", **keywords)


@pytest.mark.parametrize("renames", [0, 1])
def test_an_ncnn_export_that_is_stopped_between_its_files_can_be_repeated(renames, monkeypatch):
    export("toy.cfg", "toy.weights", out="m.param")
    allowed, replace = iter(range(renames)), Path.replace
    with monkeypatch.context() as patch, pytest.raises((RuntimeError, StopIteration)):
        patch.setattr(Path, "replace", lambda *paths: [next(allowed), replace(*paths)])
        export("toy.cfg", "toy.weights", out="m.param", half=True)
    export("toy.cfg", "toy.weights", out="m.param")
    assert Detector("m.param").detect("images/b.png")


def test_nms_flag_is_not_ignored_for_an_export_with_nms():
    Path("toy.cfg").write_text(toy.CFG.replace("anchors=16,16", "anchors=32,32"))
    red = np.full((64, 64, 3), (0, 0, 255), np.uint8)
    export("toy.cfg", "toy.weights", out="m.onnx", nms=True, iou_thresh=0.4)
    exported, own = Detector("m.onnx"), Detector("toy.cfg", "toy.weights")
    assert (
        len(exported.detect(red)) == 16 > len(exported.detect(red, nms=0.1)) == len(own.detect(red, nms=0.1))
    )
    run("map", "m.onnx", "toy.data")
    for words in (
        "detect m.onnx images --nms 0.6",
        "detect m.onnx images --nms 0",
        "map m.onnx toy.data --nms 0.6",
    ):
        assert "cannot be applied" in run(*words.split(), status=1).stderr
