"""``init --keep``: classes of the starting model stay as they are, while others are learnt."""

from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetError, Detector, Network, evaluate, export, init, review, train
from darknet_py.layers.architecture import Architecture
from tests.cli.running import run
from tests.inference import toy
from tests.networks import GOLDEN, cfg_text, random_model
from tests.project import world

SCENE = toy.picture([(0, 0, 0), (1, 1, 2), (2, 3, 3)])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("darknet_py.training.chart.Chart.draw", lambda *_: None)
    world.write_toy()


def photos(name, colour="blue"):
    """Squares of all three colours, of which one is labelled, under another name."""
    folder = world.dataset(name, range(30))
    (folder / "classes.txt").write_text(name)
    for path in folder.glob("i*.txt"):
        kind, box = path.read_text().split(" ", 1)
        path.write_text(f"0 {box}" * (toy.NAMES[int(kind)] == colour))
    return folder


def found(name, *model, image=SCENE):
    detections = Detector(*model, device="cpu").detect(image, thresh=0.05)
    return np.array([[each.confidence, *each.box] for each in detections if each.name == name])


def assert_as_in_the_toy(name, *model):
    expected = found(name, "toy/toy.cfg", "toy/toy.weights")
    assert len(expected) == 1
    np.testing.assert_allclose(found(name, *model), expected, atol=1e-4)


@pytest.fixture
def kept():
    project = world.init(photos("berry"), "kept", keep="red")
    train(project, iterations=20, device="cpu")
    return project


def test_a_kept_class_is_as_it_was_in_every_command(kept):
    assert Detector(kept).names == ["berry", "red"]
    assert_as_in_the_toy("red", kept, kept / "backup/model_final.weights")
    assert_as_in_the_toy("red", export(kept, out="kept.onnx").files[0])
    assert [each.name for each in evaluate(kept).classes] == ["berry"]
    assert "cannot be learnt" not in run("check", kept).stderr
    assert evaluate(kept, world.dataset("all", range(100, 112))).map == 1


def test_review_does_not_ask_for_labels_of_a_kept_class(kept):
    assert not [each for each in review(kept).suspects if each.detection and each.detection.name == "red"]


def test_a_kept_class_is_not_missed_in_the_labels(caplog):
    assert "red: " in world.init(photos("berry"), "kept", keep=["RED"]).choices["Kept"]
    assert "no box in" not in caplog.text


def test_going_on_from_the_project_keeps_its_kept_classes(kept):
    second = world.init([photos("leaf", "green"), kept], "second", earlier=kept)
    assert len(Architecture.load(second.cfg).nodes) == len(Architecture.load(kept.cfg).nodes)
    final = train(second, iterations=20, device="cpu").paths["final"]
    assert Detector(second).names == ["leaf", "berry", "red"]
    assert_as_in_the_toy("red", second, final)


def test_a_class_that_was_learnt_can_be_kept_in_its_turn(kept):
    second = world.init(photos("leaf", "green"), "second", earlier=kept, keep="berry")
    final = train(second, iterations=20, device="cpu").paths["final"]
    assert_as_in_the_toy("red", second, final)
    assert len(found("berry", kept))
    np.testing.assert_allclose(found("berry", second, final), found("berry", kept), atol=1e-4)


def test_the_copy_starts_as_the_layers_that_it_copies():
    layers = (
        "bn | bn stride=2 | bn | shortcut from=-2 | bn share_index=2 | head"
        " | route layers=3 | upsample stride=2 | route layers=-1,0 | head"
    )
    Path("net.cfg").write_text(cfg_text(layers, width=64, height=64).replace("num=1", "num=1\nscale_x_y=2"))
    Path("net.names").write_text("cat\ndog\n")
    random_model(Path("net.cfg")).save("net.weights")
    project = init(photos("berry"), "kept", model="net.cfg", weights="net.weights", keep="dog", device="cpu")
    images = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
    before = Network("net.cfg", "net.weights", device="reference").forward(images)
    after = Network(project.cfg, project / "start.weights", device="reference").forward(images)
    for old, frozen, copy in zip(before, after[:2], after[2:], strict=True):
        np.testing.assert_allclose(frozen[:, [0, 1, 2, 3, 4, 6]], old[:, [0, 1, 2, 3, 4, 6]], rtol=1e-6)
        np.testing.assert_allclose(copy[:, 4], old[:, 4], rtol=1e-6)
        assert frozen[:, 5].max() < 1e-5 and copy[:, 6].max() < 1e-5 < copy[:, 5].min()


@pytest.mark.parametrize("model", ["yolo-fastest-1.1", "yolox-nano"])
def test_a_published_model_keeps_its_people(real, mirror, model):
    words = "init", photos("berry"), "--out", "kept", "--device", "cpu"
    said = run(*words, "--from", model, "--keep", "person,car", "--keep", "horse").stderr
    assert "will not know" not in said
    final = train("kept", iterations=1, device="cpu").paths["final"]
    assert Architecture.load("kept/model.cfg").head.nms_kind == Architecture.load(model).head.nms_kind
    frozen, trained = (Architecture.load("kept/model.cfg").nodes[each].layer for each in (1, -4))
    assert trained.batch_normalize and frozen.batch_normalize == (model != "yolox-nano")
    for name in "person", "horse":
        expected = found(name, model, image=real / "images/person.jpg")
        assert len(expected)
        np.testing.assert_allclose(
            found(name, "kept", final, image=real / "images/person.jpg"), expected, atol=0.01
        )


def test_from_a_published_model_says_what_will_be_forgotten(caplog):
    project = world.init(photos("berry"), "new", earlier="yolov4-tiny")
    assert project.choices["Model"].startswith("yolov4-tiny:")
    assert "will not know person, bicycle" in caplog.text and "--keep" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "rde"}, "no class 'rde'. Did you mean red?"),
        ({"keep": ""}, "no class ''"),
        ({"keep": {"red"}}, "has no order"),
        ({"keep": "red", "weights": None}, "needs trained weights"),
        ({"keep": "red", "model": GOLDEN / "region/net.cfg", "weights": None}, "cannot leave a class out"),
    ],
)
def test_what_cannot_be_kept_is_refused(options, message):
    with pytest.raises(DarknetError, match=message):
        world.init(photos("berry"), "kept", **options)
    assert not Path("kept").exists()


def test_classes_without_names_cannot_be_kept():
    Path("toy/toy.names").unlink()
    with pytest.raises(DarknetError, match=r"List them in toy\.names"):
        world.init(photos("berry"), "kept", keep="0")
