"""No score is taken on an image that trained the weights, and images keep their sides from round to round."""

import json
import logging
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import darknet_py
from darknet_py import DarknetError, compare, evaluate, export
from tests.cli.running import run
from tests.inference import toy
from tests.project.world import dataset, init, photo, side, train, write_toy

UNKNOWN = "No record says"


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "darknet_py")
    write_toy()
    train(init(dataset("d", range(40)), "p"))
    caplog.clear()


def test_a_second_init_that_changes_the_split_moves_the_run_aside_with_its_history():
    before = side("p", "train")
    init("d", "p", seed=1)
    with pytest.raises(DarknetError, match="Train it first"):
        evaluate("p")
    result = evaluate("p", weights="p/backup/model_earlier_1/model_final.weights")
    assert result.left_out == len(before & side("p", "valid")) > 0
    assert result.images == len(side("p", "valid") - before)


def test_a_run_that_stays_remembers_the_images_that_were_taken_out():
    before = side("p", "train")
    init(dataset("fewer", range(20)), "p")
    assert evaluate("p", "d").images == 40 - len(before)


@pytest.mark.parametrize(
    "model", [("p",), ("p/model.cfg", "p/backup/model_final.weights"), ("p.onnx",), ("p.param",)]
)
def test_every_form_of_the_model_leaves_out_its_training_images_and_says_how_many(model):
    if model[0].startswith("p."):
        export("p", out=model[0])
        shutil.rmtree("p/backup")
    done = run("map", model[0], shutil.make_archive("d", "zip", "d"), *model[1:], "--json", "-")
    assert json.loads(done.stdout)["images"] == len(side("p", "valid"))
    assert f"not scored: {len(side('p', 'train'))} of 40" in done.stderr


def test_the_training_list_is_scored_only_when_that_is_asked_for():
    (listed,) = Path("p").glob("*-train.txt")
    with pytest.raises(DarknetError, match="--include-seen"):
        evaluate("p", list_file=listed)
    assert evaluate("p", list_file=listed, include_seen=True).images == len(side("p", "train"))


def test_an_image_is_known_under_another_name_and_with_other_metadata():
    for path in Path("d").glob("*.jpg"):
        data = path.read_bytes()
        path.write_bytes(data[:2] + b"\xff\xfe\0\x06tags" + data[2:])
    assert evaluate("p", "d").images == len(side("p", "valid"))


def test_an_image_that_the_project_converted_is_known_in_both_formats():
    train(init(dataset("w", range(100, 130), suffix=".webp"), "q"))
    assert evaluate("q", "w").images == len(side("q", "valid"))


@pytest.mark.parametrize("start", [{"earlier": "p"}, {"model": "p", "weights": "p"}])
def test_the_ancestors_images_are_left_out_for_generations(start):
    train(init(dataset("e", range(100, 120)), "q", **start))
    train(init(dataset("f", range(200, 220)), "r", earlier="q"))
    unseen = len(side("p", "valid"))
    shutil.rmtree("p"), shutil.rmtree("q")
    assert evaluate("r", "d").images == evaluate("r", "d", "r/start.weights").images == unseen


def test_a_plain_run_does_not_validate_on_what_its_starting_weights_saw():
    dataset("e", range(100, 110))
    for name in "de":
        Path(f"{name}.txt").write_text("".join(f"{path}\n" for path in Path(name).glob("*.jpg")))
    Path("my.data").write_text("train = e.txt\nvalid = d.txt\nbackup = runs\n")
    events = []
    options = {"map": True, "clear": True, "iterations": 1, "callbacks": [events.append]}
    result = darknet_py.train("toy/toy.cfg", "my.data", "p/backup/model_final.weights", **options)
    assert {each.evaluation.images for each in events if each.kind == "scored"} == {len(side("p", "valid"))}
    with pytest.raises(DarknetError, match="have been trained on"):
        evaluate("toy/toy.cfg", "e", result.paths["final"])


def test_compare_and_int8_leave_out_what_an_ancestor_saw(caplog):
    train(init(dataset("e", range(100, 120)), "q", earlier="p"))
    train(init("d", "r", seed=1))
    assert compare(["q", "r"]).images == len(side("q", "valid") | (side("r", "valid") - side("p", "train")))
    caplog.clear()
    export("q", out="q.onnx", int8="d")
    assert f"not scored: {len(side('p', 'train'))} of 40" in caplog.text


def test_an_unknown_history_is_told_once_and_a_known_one_is_not(caplog):
    evaluate("toy/toy.cfg", "d", "toy/toy.weights")
    assert caplog.text.count(UNKNOWN) == 1
    caplog.clear()
    train(darknet_py.init("d", "q", model="toy/toy.cfg", device="cpu"))
    evaluate("q")
    assert UNKNOWN not in caplog.text


def test_earlier_images_keep_their_sides_against_a_new_exports_own_split():
    dataset("new/train", [*range(0, 40, 2), *range(100, 110)])
    dataset("new/valid", [*range(1, 40, 2), *range(110, 115)])
    init("new", "q", earlier="p")
    assert side("q", "train") == side("p", "train") | set(range(100, 110))
    assert side("q", "valid") == side("p", "valid") | set(range(110, 115))


def test_a_cameras_validation_frames_stay_when_other_images_join():
    rng, (ground, _) = np.random.default_rng(0), photo(500)
    for index in range(60):
        dataset("cam", [1000 + index])
        frame = np.clip(2 * ground + rng.normal(0, 2, ground.shape), 0, 255).astype(np.uint8)
        cv2.imwrite(f"cam/i{1000 + index}.jpg", frame)
    train(init("cam", "q"))
    init(["cam", "d"], "r", earlier="q")
    assert (
        side("q", "valid")
        and side("q", "valid") <= side("r", "valid")
        and side("q", "train") <= side("r", "train")
    )


@pytest.mark.parametrize("order", [["d", "b"], ["b", "d"]])
@pytest.mark.parametrize("labelled", [True, False])
def test_what_any_joined_dataset_calls_a_test_image_is_never_trained_on(order, labelled):
    dataset("b/train", range(100, 120)), dataset("b/valid", range(120, 125))
    dataset("b/test", range(10), labelled=labelled)
    Path("b/data.yaml").write_text(f"train: train\nval: valid\ntest: test\nnames: {toy.NAMES}")
    init(order, "q")
    assert side("q", "test") == set(range(10)) and not side("q", "train") & set(range(10))


def test_a_joined_folder_of_test_images_alone_is_never_trained_on():
    init(["d", dataset("b/test", range(30, 50)).parent], "q")
    assert side("q", "test") == set(range(30, 50))


def test_a_test_image_that_the_earlier_model_saw_is_on_neither_side():
    dataset("b/train", range(100, 120)), dataset("b/test", range(10))
    init(["d", "b"], "q", earlier="p")
    assert (
        not side("p", "train")
        & set(range(10))
        & (side("q", "train") | side("q", "test") | side("q", "valid"))
    )


def test_roboflows_names_do_not_match_across_datasets():
    for name, start, valid in ("a", 0, range(10)), ("b", 100, range(20, 30)):
        for index in range(30):
            split = "valid" if index in valid else "train"
            dataset(f"{name}/{split}", [start + index], stem=f"{index}_jpg.rf.{{seed:032x}}")
    assert init(["a", "b"], "q").choices["Images"].startswith("train 40 ")


def test_a_project_has_one_map_over_the_classes_that_have_labels():
    folder = dataset("red", range(0, 90, 3))
    for path in folder.glob("*.jpg"):  # The toy's box is exact on a black ground.
        pixels = np.asarray(Image.open(path))
        Image.fromarray(np.where(pixels > 200, pixels, pixels // 8)).save(path, quality=100, subsampling=0)
    project = init(folder, "q")
    result = train(project)
    export(project, out="q.onnx")
    figures = result.best_map, result.history[-1].map, evaluate(project).map, evaluate("q.onnx", project).map
    assert figures == pytest.approx([compare([project, project]).runs[0].map] * 4) and figures[0] > 0
    assert evaluate(project.cfg, project.data, result.paths["best"]).map == pytest.approx(figures[0] / 3)
