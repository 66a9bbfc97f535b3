"""Inputs that are easy to get silently wrong, each with its right value."""

import json
import pickle
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError, Detector, Network, evaluate, train
from darknet_py.runtime.solver import Solver
from tests.cli.running import run
from tests.inference import toy

MODEL = "toy.cfg", "toy.data", "toy.weights"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def renumbered(names):
    """The same dataset, with its classes in another order."""
    Path("other.names").write_text("\n".join(names))
    Path("other.data").write_text("train = list.txt\nvalid = list.txt\nnames = other.names")
    for name, squares in toy.SCENES.items():
        moved = [([2, 0, 1][kind], x, y) for kind, x, y in squares]
        Path(f"images/{name}.txt").write_text(toy.labels(moved))


def test_map_matches_classes_by_name_and_darknets_map_by_id():
    renumbered(["Green", "blue", "red"])
    result = evaluate("toy.cfg", "other.data", "toy.weights")
    assert result.map == 1 and [each.name for each in result.classes] == toy.NAMES
    assert "(mAP@0.50) = 0.000000" in run("detector", "map", "other.data", "toy.cfg", "toy.weights").stdout


def test_training_learns_the_ids_of_the_names_beside_the_cfg():
    expected = train(*MODEL).paths["final"].read_bytes()
    renumbered(["green", "blue", "red"])
    assert train("toy.cfg", "other.data", "toy.weights").paths["final"].read_bytes() == expected


def test_of_names_that_only_partly_match_map_scores_those_and_train_refuses(caplog):
    renumbered(["grün", "blau", "red"])
    result = evaluate("toy.cfg", "other.data", "toy.weights")
    assert [(each.name, each.ap) for each in result.classes] == [("red", 1)] and "grün, blau" in caplog.text
    with pytest.raises(DarknetError, match=r"other\.names: only some of these names"):
        train("toy.cfg", "other.data", "toy.weights")


def test_a_labelling_programs_class_list_in_another_order_is_refused():
    Path("images/classes.txt").write_text("blue\ngreen\nred")
    for words in ("map", *MODEL), ("train", *MODEL), ("init", "toy.data", "--out", "new"):
        assert "classes.txt: this list of the labels' classes" in run(*words, status=1).stderr


def test_a_dict_of_names_is_read_by_its_ids():
    assert Detector("toy.cfg", "toy.weights", {2: "c", 0: "a", 1: "b"}).names == ["a", "b", "c"]


def test_only_published_weights_get_cocos_names(real):
    Path("wide.cfg").write_text(toy.CFG.replace("filters=8", "filters=85").replace("classes=3", "classes=80"))
    Network("wide.cfg").save("wide.weights")
    assert Detector("wide.cfg", "wide.weights").names[:2] == ["0", "1"]
    published = real / "models" / "yolo-fastest-1.1" / "yolo-fastest-1.1.weights"
    assert Detector("yolo-fastest-1.1", published).names[:2] == ["person", "bicycle"]


def test_map_needs_no_names_in_the_data_file():
    Path("toy.data").write_text("valid = list.txt")
    assert [each.name for each in evaluate(*MODEL).classes] == toy.NAMES


@pytest.mark.parametrize("points", ["0.1 0.35 2 0 0 0", "0.12 0.37 1", "0.1 0.35 1 0.15 0.4 1"])
def test_keypoints_after_a_box_leave_the_box(points, caplog):
    Path("images/a.txt").write_text(f"0 0.125 0.375 0.25 0.25 {points}\n2 0.875 0.625 0.25 0.25\n")
    assert evaluate(*MODEL, iou_thresh=0.99).map == 1 and "keypoints" in caplog.text


def test_keypoints_that_could_be_polygons_are_refused():
    Path("images/a.txt").write_text("0 0.5 0.5 0.4 0.3 0.45 0.45 0.55 0.55\n")
    assert "a.txt:1: rows like this one could be polygons" in run("map", *MODEL, status=1).stderr


def test_repeated_and_empty_rows_lower_only_darknets_map():
    Path("images/b.txt").write_text(2 * toy.labels(toy.SCENES["b"]) + "1 .3 .6 0 0\n")
    assert (evaluate(*MODEL).map, evaluate(*MODEL).truths) == (1, 3)
    assert "unique_truth_count = 5" in run("detector", "map", "toy.data", "toy.cfg", "toy.weights").stdout


@pytest.mark.parametrize(("keys", "used"), [("", 400), ("max=50", 50)])
def test_every_box_is_trained_on_unless_the_cfg_states_max(monkeypatch, keys, used):
    Path("toy.cfg").write_text(f"{toy.CFG}jitter=0\n{keys}")
    Path("images/a.txt").write_text("".join(f"0 {0.1 + n / 500} .5 .1 .1\n" for n in range(400)))
    counts, step = [], Solver.step
    monkeypatch.setattr(
        Solver, "step", lambda s, x, truth: counts.extend(truth.any(2).sum(1)) or step(s, x, truth)
    )
    train(*MODEL)
    assert max(counts) == used


def test_another_projects_files_in_the_current_folder_are_never_read():
    shutil.copytree(".", "other")
    Path("images/b.txt").write_text("")
    assert evaluate(*(f"other/{name}" for name in MODEL)).truths == 3
    Path("list.txt").write_text("images/a.png")
    refusal = run("map", *(f"other/{name}" for name in MODEL), status=1).stderr
    assert "list.txt: this and list.txt in the current folder differ" in refusal


def test_the_best_weights_are_never_chosen_on_training_images(caplog):
    assert "only training images" in run("train", *MODEL, "--map", status=1).stderr
    shutil.copy("images/a.png", "images/copy.png")
    Path("train.txt").write_text("images/copy.png\nimages/c.png")
    shutil.copy("images/a.txt", "images/copy.txt")
    Path("toy.data").write_text("train = train.txt\nvalid = list.txt")
    events = []
    train(*MODEL, map=True, callbacks=[events.append])
    assert [event.evaluation.images for event in events if event.kind == "scored"] == [1]
    assert "also trained on, not scored (2)" in caplog.text
    Path("toy.data").write_text("train = train.txt")
    assert "no line valid" in run("train", *MODEL, "--map", status=1).stderr


def test_weights_and_activations_of_pytorch_ports():
    Path("port.weights").write_bytes(
        struct.pack("<5i", 0, 0, 0, 640, 0) + Path("toy.weights").read_bytes()[20:]
    )
    found = [Detector("toy.cfg", name).detect("images/a.png") for name in ("toy.weights", "port.weights")]
    assert len(found[0]) == 2 and found[0] == found[1]
    outputs, images = [], np.random.default_rng(0).random((1, 3, 64, 64))
    for name in "swish", "SiLU":
        Path("port.cfg").write_text(toy.CFG.replace("linear", name))
        outputs += Network("port.cfg", "toy.weights").forward(images)
    np.testing.assert_array_equal(*outputs)
    for old, new in ("linear", "hardswish"), ("[maxpool]", "[MixConv2d]"):
        Path("port.cfg").write_text(toy.CFG.replace(old, new))
        assert "belongs to a PyTorch port" in run("summary", "port.cfg", status=1).stderr


def test_a_bad_or_interrupted_step_leaves_the_network_as_it_was(monkeypatch):
    Path("bn.cfg").write_text(toy.CFG.replace("filters=8", "filters=8\nbatch_normalize=1"))
    images = np.random.default_rng(0).random((4, 3, 64, 64))
    truth = np.tile([0, 0.5, 0.5, 0.2, 0.2], (4, 1, 1))
    tried, spared, accumulate = Network("bn.cfg"), Network("bn.cfg"), Solver._accumulate

    def interrupted(*arguments):
        accumulate(*arguments)
        raise KeyboardInterrupt

    with pytest.raises(DarknetError, match="NaN"):
        tried.train_step(np.where(images > 0.9999, np.nan, images), truth)
    with pytest.raises(DarknetError, match="not in pixels"):
        tried.train_step(images, truth * [1, 1, 1, 64, 64])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Solver, "_accumulate", interrupted)
        tried.train_step(images, truth)
    for network, name in (tried, "tried.weights"), (spared, "spared.weights"):
        network.train_step(images, truth)
        network.save(name)
    assert Path("tried.weights").read_bytes() == Path("spared.weights").read_bytes()


def test_a_detector_can_be_pickled(monkeypatch):
    detector, image = Detector("toy.cfg", "toy.weights", letterbox=True), cv2.imread("images/a.png")
    data = pickle.dumps(detector)
    monkeypatch.chdir("images")
    assert pickle.loads(data).detect(image) == detector.detect(image) != []


@pytest.mark.parametrize(
    "words",
    [
        ["detect", "toy.cfg", "toy.weights", "streams.txt"],
        ["summary", "rtsp://admin:secret@cam/secret"],
        ["summary", "toy.cfg", "toy.weights", "rtsp://admin:secret@cam/secret"],
        ["detect", "toy.cfg", "toy.weights", "rtsp://admin:secret/c?d=e@cam/s", "images"],
    ],
)
def test_an_address_in_the_wrong_place_keeps_its_secrets(words):
    Path("streams.txt").write_text("rtsp://admin:secret@cam/secret")
    message = run(*words, status=None).stderr
    assert "rtsp://" in message and "secret" not in message


def test_a_field_of_60_000_digits_is_refused():
    Path("images/a.txt").write_text(f"0 {'1' * 60_000}x .5 .2 .2")
    assert "is not a number" in run("map", *MODEL, status=1).stderr


def test_the_tables_of_a_report_count_alike():
    scores = json.loads(run("map", *MODEL, "--out", "report", "--json", "-").stdout)
    pairs = [row.split(",") for row in Path("report/confusion.csv").read_text("utf-8-sig").splitlines()[1:]]
    assert scores["tp"] == sum(int(row[-1]) for row in pairs) == 3
