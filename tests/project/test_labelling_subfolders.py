"""A model's labels in a subfolder leave a dataset that init reads, with its own labels as they were."""

import json
from pathlib import Path

import pytest

from darknet_py import DarknetError, detect
from tests.project.importers.seen import contents
from tests.project.world import dataset, labels, write_toy


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy()
    dataset("set", range(3), labelled=False)


def label(folder, **options):
    dataset(folder, range(30, 38), labelled=False)
    detect("toy/toy.cfg", folder, weights="toy/toy.weights", save_labels=True, device="cpu", **options)


def for_each_image(suffix, text):
    for image in Path("set").glob("*.jpg"):
        image.with_suffix(suffix).write_text(text)


def names(seed):
    return {name for name, *_ in labels("set")[seed]}


@pytest.mark.parametrize("row", ["cat 0 0 0 2 2 20 20 0 0 0 0 0 0 0", "2 2 20 2 20 20 2 20 cat 0"])
def test_a_subfolder_of_kitti_or_dota_is_refused_before_anything_is_written(row):
    for_each_image(".txt", row)
    before = contents(dataset("set/new", range(30, 38), labelled=False))
    with pytest.raises(DarknetError, match="not YOLO text"):
        label("set/new")
    assert contents(Path("set/new")) == before


@pytest.mark.parametrize("folder", ["set", "set/new"])
def test_ids_that_have_no_names_do_not_get_the_models(folder):
    Path("set/boxes.txt").write_text("".join(f"i{seed}.jpg 2,2,20,20,0\n" for seed in range(3)))
    with pytest.raises(DarknetError, match="no class list says"):
        label(folder, append=True)


def test_text_labels_that_have_no_names_do_not_get_those_of_a_subfolder():
    for_each_image(".txt", "0 0.5 0.5 0.2 0.2")
    label("set/new")
    assert names(0) == {"0"}


def test_the_class_list_is_found_from_deep_in_a_dataset():
    for_each_image(".txt", "0 0.5 0.5 0.2 0.2")
    Path("set/classes.txt").write_text("cat\n")
    label("set/night/gate")
    assert (names(0), names(30)) == ({"cat"}, {"red"})


def test_background_stays_when_a_models_text_labels_outnumber_the_others():
    for seed in range(3):
        shapes = [{"label": "cat", "shape_type": "rectangle", "points": [[2, 2], [20, 20]]}] * seed
        document = {"imagePath": f"i{seed}.jpg", "imageWidth": 64, "imageHeight": 64, "shapes": shapes}
        Path(f"set/i{seed}.json").write_text(json.dumps(document))
    label("set/new")
    assert (names(0), names(1), names(30)) == (set(), {"cat"}, {"red"})
