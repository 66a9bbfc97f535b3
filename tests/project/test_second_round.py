"""A project's folder as an argument, going on from a project, joined datasets, and ``compare``."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, Detector, evaluate, train
from darknet_py.layers.architecture import Architecture
from tests.cli.running import run
from tests.inference import toy
from tests.project.importers.seen import boxes_of, write_dataset


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return toy.write_trained(Path("pets"))


def dataset(folder, names, seeds):
    """Squares of all three colours, labelled with those of ``names`` that are colours."""
    (folder := Path(folder)).mkdir()
    (folder / "classes.txt").write_text("\n".join(names))
    for seed in seeds:
        cells = np.random.default_rng(seed).permutation(16)[:3]
        squares = [(kind, cell % 4, cell // 4) for kind, cell in enumerate(cells)]
        Image.fromarray(toy.picture(squares)).save(folder / f"{seed}.png")
        known = [(names.index(toy.NAMES[kind]), x, y) for kind, x, y in squares if toy.NAMES[kind] in names]
        (folder / f"{seed}.txt").write_text(toy.labels(known))
    return folder


def printed_json(*words):
    return json.loads(run(*words, "--json", "-").stdout)


def test_every_command_takes_the_folder():
    assert printed_json("map", "pets")["map_present"] == evaluate("pets").map_present == 1
    assert [each["name"] for each in printed_json("detect", "pets", "pets/images/b.png")[0]["objects"]] == [
        "green"
    ]
    assert Detector("pets").names == toy.NAMES
    assert printed_json("summary", "pets", "pets")["weights"]["layers"] == 3
    assert printed_json("anchors", "pets", "--count", 1)["average_iou"] == 1
    assert not printed_json("check", "pets", "pets", "pets")["problems"]
    run("export", "pets", "pets.onnx")
    assert train("pets", weights="pets", clear=True, backup="elsewhere").best_map is not None


def test_what_a_folder_lacks_is_named():
    assert "no project" in run("map", "pets/images", status=1).stderr
    assert "start.weights" in run("train", "pets", status=1).stderr
    Path("pets/backup/model_best.weights").unlink()
    with pytest.raises(DarknetError, match="Train it first"):
        Detector("pets")


def test_classes_carry_over_by_name_and_a_new_one_starts_quiet(caplog):
    run("init", dataset("more", ["pink", "blue", "RED"], range(10)), "--from", "pets", "--out", "next")
    before, after = (Architecture.load(f"{name}/model.cfg") for name in ("pets", "next"))
    assert (after.input_shape, after.head.anchors) == (before.input_shape, before.head.anchors)
    old = Detector("pets").detect("more/0.png")
    new = Detector("next", "next/start.weights").detect("more/0.png")
    assert [(each.name.lower(), *each[2:]) for each in new] == [
        each[1:] for each in old if each.name != "green"
    ]
    assert "will not know green" in caplog.text


def test_a_model_and_its_weights_carry_their_names_too():
    files = "--model", "pets/model.cfg", "--weights", "pets/backup/model_best.weights", "--size", 64
    run("init", dataset("more", ["blue", "red", "green"], range(10)), *files, "--out", "next")
    assert evaluate("next", weights="next/start.weights").map == 1


def test_weights_are_moved_aside_when_a_second_init_changes_what_they_mean():
    flags = "--model", "pets/model.cfg", "--out", "next"
    run("init", dataset("a", ["red", "blue"], range(10)), *flags)
    run("train", "next", "--iterations", 1)
    run("init", dataset("b", ["red", "blue"], range(12)), *flags)
    assert Path("next/backup/model_final.weights").exists()
    run("init", dataset("c", ["blue", "red"], range(12)), *flags)
    assert [path.parent.name for path in Path("next/backup").rglob("*_final.weights")] == ["model_earlier_1"]


def test_datasets_join_by_name_and_an_image_in_both_keeps_the_labels_of_both():
    first, second = dataset("a", ["red", "green"], range(6)), dataset("b", ["blue", "red"], range(5, 9))
    (second / "classes.txt").write_text("blue\nRed")
    zipped = Path(shutil.make_archive("b", "zip", second))
    result = write_dataset([first, zipped], Path("both"))
    assert result.names == toy.NAMES
    found = [sorted(name for name, *_ in boxes_of(result, stem)) for stem in "058"]
    assert found == [["green", "red"], ["blue", "green", "red"], ["blue", "red"]]
    assert sum("teach the network" in note for note in result.notes) == 2


def test_a_dataset_without_names_is_not_joined_by_guesswork():
    (dataset("a", ["red"], range(3)) / "classes.txt").unlink()
    assert "classes.txt" in run("init", "pets", "a", "--out", "both", status=1).stderr


def test_map_takes_any_dataset_and_scores_the_shared_classes():
    zipped = shutil.make_archive("more", "zip", dataset("more", ["pink", "blue", "red"], range(4)))
    for data in "more", zipped:
        result = printed_json("map", "pets", data)
        assert (result["images"], result["map"]) == (4, 1)
        assert [each["name"] for each in result["classes"]] == ["red", "blue"]
    Path("more/classes.txt").write_text("a\nb\nc")
    assert "none of its classes" in run("map", "pets", "more", status=1).stderr


def test_compare_leaves_out_what_any_trained_on_and_tells_chance_from_a_gain():
    dataset("more", toy.NAMES, range(60))
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        run("init", "more", "--model", "pets/model.cfg", "--size", 64, "--out", name, "--seed", seed)
        shutil.copy("pets/backup/model_best.weights", f"{name}/backup")
    Path("b/model.names").write_text("green\nred\nblue")
    same, worse = printed_json("compare", "a", "a"), printed_json("compare", "a", "b", "--out", "chart")
    assert [(each["difference"], each["sure"]) for each in same["differences"]] == [(0, False)]
    assert [each["map"] for each in worse["runs"]] == pytest.approx([1, 1 / 3]) and worse["differences"][0][
        "sure"
    ]
    assert Image.open("chart/compare.png").width > 1000
    a, c = ({path.name for path in Path(name).glob("*/valid/*.png")} for name in "ac")
    assert printed_json("compare", "a", "c")["images"] == len(a & c) < len(a)
