import numpy as np
import pytest

from darknet_py.formats.data import read_data
from tests.project.importers.exports import lines, picture
from tests.project.importers.seen import noted, stems


def photos(names, classes=lambda _: 0):
    files = {f"{name}.jpg": picture(index, (8, 8)) for index, name in enumerate(names)}
    return files | {f"{name}.txt": f"{classes(index)} 0.5 0.5 0.2 0.2" for index, name in enumerate(names)}


def test_the_seed_decides_the_split_and_every_class_is_trained_on(imported):
    files = photos(range(20), lambda index: {0: 1, 1: 2, 2: 2}.get(index, 0))
    results = [imported(files, seed=seed) for seed in (0, 1, 2, 3, 0)]
    for result in results:
        train, valid = (set(np.concatenate([p.boxes[:, 0] for p in each])) for each in result.splits.values())
        assert (train, valid, len(result.splits["valid"])) == ({0, 1, 2}, {0, 2}, 4)
    assert stems(results[0]) == stems(results[4])
    assert len({str(stems(result)) for result in results}) == 4


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_one_photo_stay_together(seed, imported):
    files = photos([f"p{photo}_jpg.rf.{copy}f" for photo in range(5) for copy in range(2)])
    for photo in range(5):
        files |= {f"p{photo}_again{end}": files[f"p{photo}_jpg.rf.1f{end}"] for end in (".jpg", ".txt")}
    valid = stems(imported(files, seed=seed))["valid"]
    assert (len(valid), len({name[:2] for name in valid})) == (3, 1)


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("pets_train", "pets_test"), ("Train", "TEST")]
)
def test_a_test_split_neither_trains_nor_validates(train, test, imported):
    result = imported(photos([*(f"{train}/{index}" for index in range(5)), f"{test}/t"]))
    assert [len(each) for each in result.splits.values()] == [4, 1, 1]
    assert read_data(result.data).path_of("test").read_text().endswith("/test/t.jpg\n")
    assert noted(result, "never trained on")


@pytest.mark.parametrize("folders", [("test_tubes", "flasks"), ("train", "bus"), ("val", "val")])
def test_folders_that_are_no_split(folders, imported):
    result = imported(photos([f"{folders[index % 2]}/{index}" for index in range(5)]))
    assert [len(each) for each in result.splits.values()] == [4, 1]


def test_an_image_listed_twice_is_not_trained_on(imported):
    lists = {"train.txt": "abc", "val.txt": "cd", "test.txt": "be"}
    result = imported(
        photos("abcdef") | {name: lines(f"{s}.jpg" for s in each) for name, each in lists.items()}
    )
    assert stems(result) == {"train": ["a"], "valid": ["c", "d"], "test": ["b", "e"]}
    assert "(2)" in noted(result, "not trained on")
    assert "f.jpg" in noted(result, "none of the dataset's splits")


def test_a_lone_test_list_leaves_the_rest_for_training(imported):
    found = stems(imported(photos("abc") | {"test.txt": "c.jpg"}))
    assert (sorted(found["train"] + found["valid"]), found["test"]) == (["a", "b"], ["c"])


def test_a_split_without_labels(imported, tmp_path):
    files = photos(["train/a", "val/b"]) | {"test/c.jpg": picture(9)}
    result = imported(files | {"data.yaml": "train: train\nval: val\ntest: test\nnc: 1"})
    assert stems(result) == {"train": ["a"], "valid": ["b"]}
    assert "c.jpg" in noted(result, "no box at all")


def test_one_image_does_not_validate_itself(imported):
    result = imported(photos("a"))
    assert stems(result) == {"train": ["a"]}
    assert noted(result, "Too few")


def test_a_test_list_that_the_data_file_leaves_out_is_kept(imported):
    lists = {"train.txt": "a.jpg", "valid.txt": "b.jpg", "test.txt": "c.jpg"}
    result = imported(photos("abc") | lists | {"my.data": "train = train.txt\nvalid = valid.txt"})
    assert stems(result) == {"train": ["a"], "valid": ["b"], "test": ["c"]}
