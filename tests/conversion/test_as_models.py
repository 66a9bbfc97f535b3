"""An exported file is a model: it gives its cfg's boxes and mAP, and a damaged one gets a clear error."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from darknet_py import DarknetError, Detector, evaluate
from darknet_py.conversion import forms
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model
from tests.cli.running import run
from tests.conversion.runtimes import in_onnx_runtime
from tests.conversion.test_onnx import REAL
from tests.inference import toy

FORMATS = "onnx", "param"
PICTURE = toy.picture(toy.SCENES["a"])[..., ::-1]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    return tmp_path


def export(*words, **expected):
    return run("export", "toy.cfg", "toy.weights", *words, **expected)


def files_of(real, name):
    return [real / "models" / name / f"{name}.{suffix}" for suffix in ("cfg", "weights")]


def assert_same(found, expected, size=1.0, within=0.002):
    assert len(found) == len(expected) > 0
    rows = [
        np.array([[each.class_id, each.confidence, *np.divide(each.box, size)] for each in side])
        for side in (found, expected)
    ]
    assert np.abs(rows[0][:, None] - rows[1]).max(axis=2).min(axis=0).max() <= within
    assert {each.name for each in found} == {each.name for each in expected}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("name", REAL)
def test_published_models_give_the_same_boxes(name, suffix, real, tmp_path):
    run("export", *files_of(real, name), out := tmp_path / f"model.{suffix}")
    photos, both = sorted((real / "images").glob("*.jpg")), (Detector(out), Detector(*files_of(real, name)))
    thresh = 0.001 if "face" in name else 0.25
    found, expected = (
        [one for each in detector.detect_many(photos, thresh) for one in each] for detector in both
    )
    assert_same(found, expected, size=500)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["m.onnx", "m.param", "m.onnx --opset 18"])
def test_the_map_is_the_same(words, real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("export", *files_of(real, REAL[0]), *words.split())
    assert evaluate(words.split()[0], real / "coco" / "coco.data").map == pytest.approx(0.266720, abs=0.001)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_dense_network_with_stand_in_weights(suffix, tmp_path):
    model = Model(Architecture.load("yolov4-tiny", (64, 64)), "cpu")
    give_stand_in_weights(model)
    model.save(weights := tmp_path / "tiny.weights")
    run("export", "yolov4-tiny.cfg", weights, out := tmp_path / f"tiny.{suffix}", "--size", "64")
    both = Detector(out), Detector("yolov4-tiny.cfg", weights, size=64)
    assert_same(*(each.detect(PICTURE, 0, nms=0, classes=[3]) for each in both), size=64)


@pytest.mark.parametrize(
    "words", ["m.onnx", "m.param", "m.onnx --nms", "m.onnx --half --nms --opset 17", "m.param --half"]
)
def test_the_file_has_the_names_and_the_letterbox(words, here):
    Path("toy.cfg").write_text(toy.CFG.replace("[net]", "[net]\nletter_box=1"))
    wide = np.pad(PICTURE, [(0, 0), (16, 16), (0, 0)])[16:]
    expected = Detector("toy.cfg", "toy.weights").detect(wide, 0.3)
    export(*words.split())
    Path("toy.names").unlink()
    detector = pickle.loads(pickle.dumps(Detector(words.split()[0])))
    for found in detector.detect_many([wide] * 3, 0.3):
        assert_same(found, expected, size=64, within=0.01 if "--half" in words else 0.002)


def test_the_file_remembers_tiles(here):
    Path("toy.cfg").write_text(toy.CFG.replace("[net]", "[net]\ntile=1\nlargest_object=16"))
    export("m.onnx")
    large = np.pad(PICTURE, [(0, 64), (128, 0), (0, 0)])
    assert_same(Detector("m.onnx").detect(large), Detector("toy.cfg", "toy.weights").detect(large))


def test_nms_in_the_file_is_ours(real, tmp_path):
    cfg, weights = files_of(real, REAL[0])
    assert (
        "ONNX has no form of nms_kind=greedynms"
        in run("export", cfg, weights, tmp_path / "greedy.onnx", "--nms").stderr
    )
    (plain := tmp_path / "plain.cfg").write_text(re.sub(r"nms_kind.*", "", cfg.read_text()))
    out = tmp_path / "m.onnx"
    assert not run(
        "export",
        plain,
        weights,
        out,
        "--nms",
        "--thresh",
        "0.05",
        "--iou-thresh",
        "0.6",
    ).stderr
    photo = real / "images" / "horses.jpg"
    assert_same(
        Detector(out).detect(photo, 0.05), Detector(plain, weights).detect(photo, 0.05, 0.6), size=500
    )
    with pytest.raises(DarknetError, match=r"drops boxes up to confidence 0\.05"):
        Detector(out).detect(photo, 0.01)


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_commands_take_it(suffix, here):
    export(name := f"m.{suffix}")
    export(name)  # It replaces itself.
    Image.fromarray(PICTURE[..., ::-1]).save("seen.png")
    (frame,) = json.loads(run("detect", name, "seen.png", "--json", "-").stdout)
    assert len(frame["objects"]) == 2
    scores = (
        json.loads(run("map", *words, "--json", "-").stdout)["map"]
        for words in ([name, "toy.data"], ["toy.cfg", "toy.data", "toy.weights"])
    )
    assert next(scores) == next(scores) > 0


@pytest.mark.parametrize("kind", ["default", "greedynms"])
def test_the_rows_are_best_first_and_each_image_has_its_limit(kind, here):
    Path("toy.cfg").write_text(f"{toy.CFG}nms_kind={kind}")
    export("m.onnx", "--nms", "--max-objects", "5", "--labelmap", "labels.txt")
    assert Path("labels.txt").read_text() == "000 red\n001 green\n002 blue\n"
    crowd = toy.picture([(cell % 3, cell % 4, cell // 4) for cell in range(16)])
    crowd[..., 0] = crowd[..., 0] // 255 * 215  # The first class is now the weakest.
    images = np.float32([0 * crowd, crowd, PICTURE[..., ::-1]]).transpose(0, 3, 1, 2) / 255
    rows_of = in_onnx_runtime(Path("m.onnx").read_bytes(), ["detections"])
    (rows,) = rows_of(images)
    assert np.all(np.diff(rows[:, 5]) <= 0)
    assert [rows[rows[:, 0] == index, 6].tolist() for index in range(3)] == [[], [1] * 5, [0, 2]]
    assert rows_of(images[:1])[0].shape == (0, 7)
    expected = Detector("toy.cfg", "toy.weights").detect(crowd[..., ::-1], max_objects=5)
    assert_same(Detector("m.onnx").detect(crowd[..., ::-1]), expected, size=64)


@pytest.mark.parametrize("flags", ["", "--opset 19", "--iou-thresh 0"])
def test_a_file_with_few_objects_has_the_cfgs_kind_of_nms(flags, here):
    cfg = toy.CFG.replace("anchors=16,16", "anchors=52,16")  # Neighbours then overlap by 0.53.
    row, counts = toy.picture([(0, 1, 1), (0, 2, 1), (1, 0, 3)])[..., ::-1].copy(), []
    row[:, 32:] = row[:, 32:] // 255 * 240
    for kind in "default", "greedynms", "diounms\nbeta_nms=2":
        Path("toy.cfg").write_text(f"{cfg}nms_kind={kind}")
        assert not export("m.onnx", "--nms", "--max-objects", "4", *flags.split()).stderr
        expected = Detector("toy.cfg", "toy.weights").detect(row, nms=0 if "iou" in flags else None)
        assert_same(Detector("m.onnx").detect(row), expected, size=64)
        counts.append(len(expected))
    assert counts == ([3, 3, 3] if "iou" in flags else [2, 3, 2])


def test_a_flag_is_applied_or_refused(here):
    export("m.onnx", "--nms", "--thresh", "0.5", "--max-objects", "3")
    detector = Detector("m.onnx")
    assert [len(detector.detect(PICTURE, **each)) for each in ({}, {"thresh": 0.9}, {"max_objects": 1})] == [
        2,
        1,
        1,
    ]
    for settings in {"thresh": 0.4}, {"thresh": {"red": 0.1}}, {"max_objects": 4}, {"nms": 0.6}:
        with pytest.raises(DarknetError, match="cannot be applied"):
            detector.detect(PICTURE, **settings)
    assert not run("detect", "m.onnx", "images/a.png", "--json", "-").stderr
    assert evaluate("m.onnx", "toy.data").thresh == 0.5
    assert "cannot be applied" in run("map", "m.onnx", "toy.data", "--thresh", "0.3", status=1).stderr
    assert "for --nms" in export("m.onnx", "--max-objects", "3", status=2).stderr
    assert "not replaced" in export("m.onnx", "--labelmap", "toy.names", status=1).stderr


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_export_that_differs_is_not_written(suffix, here, monkeypatch):
    export(name := f"m.{suffix}")
    before = {path: path.read_bytes() for path in here.glob("m.*")}
    monkeypatch.setattr(forms, "precise_logistic", lambda graph, x: graph.node("Tanh", x))
    assert "differ from ours" in export(name, status=1).stderr
    assert {path: path.read_bytes() for path in here.glob("*m.*")} == before


def test_a_users_bin_file_is_not_replaced(here):
    Path("m.bin").write_bytes(b"firmware")
    assert "not replaced" in export("m.param", status=1).stderr
    assert Path("m.bin").read_bytes() == b"firmware"


@pytest.mark.parametrize("name", ["m.onnx", "m.param", "m.bin"])
def test_a_cut_file_is_named(name, here):
    export(model := name.replace("bin", "param"))
    data = Path(name).read_bytes()
    for size in {0, 5, *range(1, len(data) - 1, len(data) // 23), len(data) - 2}:
        Path(name).write_bytes(data[:size])
        with pytest.raises(DarknetError, match=rf"^{name}: .*([Ee]xport|Copy)"):
            Detector(model).detect(PICTURE)


def test_other_line_ends_in_a_param_file(here):
    export("m.param")
    Path("m.param").write_bytes(Path("m.param").read_bytes().replace(b"\n", b"\r\n"))
    assert len(Detector("m.param").detect(PICTURE)) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preprocessing": None}, "did not export this model"),
        ({"names": '["one"]'}, "size or the classes"),
        ({"names": "{0: 'one'}"}, "damaged"),
        ({"nms": "[]"}, "damaged"),
        (
            {"preprocessing": '{"width": 32, "height": 32, "channels": 3, "letterbox": false}'},
            "size or the classes",
        ),
        ({"heads": "[]"}, "--raw"),
    ],
)
def test_foreign_and_mismatched_onnx_files(changes, message, here):
    export("m.onnx")
    model = onnx.load("m.onnx")
    props = {each.key: each.value for each in model.metadata_props} | changes
    onnx.helper.set_model_props(model, {key: value for key, value in props.items() if value})
    onnx.save(model, "m.onnx")
    with pytest.raises(DarknetError, match=message):
        Detector("m.onnx").detect(PICTURE)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 96}, "fixed at 64x64"),
        ({"weights": "toy.weights"}, "Leave out"),
        ({"device": "cuda"}, "runs on the CPU"),
        ({"names": ["a"]}, "1 names"),
    ],
)
def test_what_cannot_be_changed_is_refused(settings, message, here):
    export("m.onnx")
    with pytest.raises(DarknetError, match=message):
        Detector("m.onnx", **settings)


@pytest.mark.parametrize("words", ["m.onnx", "m.onnx --opset 19", "m.param"])
def test_half_is_about_half_the_size_with_the_same_objects(words, real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cfg, weights = files_of(real, REAL[1])
    run("export", cfg, weights, *words.split(), "--half")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 0.55 * weights.stat().st_size
    found = (
        each.detect(real / "images" / "dog.jpg")
        for each in (Detector(words.split()[0]), Detector(cfg, weights))
    )
    assert_same(*found, size=500, within=0.02)
