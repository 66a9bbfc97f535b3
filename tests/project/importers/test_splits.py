import cv2
import numpy as np
import pytest

from darknet_py.formats.data import read_data
from tests.project.importers.exports import lines, picture, save
from tests.project.importers.seen import noted, stems, write_dataset


def photos(names, classes=lambda _: 0):
    files = {f"{name}.jpg": picture(index, (8, 8)) for index, name in enumerate(names)}
    return files | {f"{name}.txt": f"{classes(index)} 0.5 0.5 0.2 0.2" for index, name in enumerate(names)}


def scene(seed, shift=0, gain=1.0, quality=90):
    """A JPEG of blotches, seen through a window that may have moved."""
    ground = cv2.resize(np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8), (200, 150))
    pixels = (gain * ground[shift : shift + 120, shift : shift + 160]).astype(np.uint8)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def labelled(images):
    return {
        f"{name}{end}": each
        for name, data in images.items()
        for end, each in ((".jpg", data), (".txt", "0 .5 .5 .2 .2"))
    }


def sides(folder, images, **options):
    result = write_dataset(save(folder, labelled(images)), folder.with_suffix(".out"), **options)
    return {name: split for split, names in stems(result).items() for name in names}


def test_the_seed_decides_the_split_and_every_class_is_trained_on(imported):
    files = photos(range(20), lambda index: {0: 1, 1: 2, 2: 2}.get(index, 0))
    results = [imported(files, seed=seed) for seed in (0, 1, 2, 3, 0)]
    for result in results:
        assert set(np.concatenate([each.boxes[:, 0] for each in result.splits["train"]])) == {0, 1, 2}
    assert stems(results[0]) == stems(results[4])
    assert len({str(stems(result)) for result in results}) == 4


def test_other_images_and_other_names_move_no_image(tmp_path):
    first = sides(tmp_path / "a", {str(n): scene(n) for n in range(150)})
    second = sides(tmp_path / "b", {f"x{n}": scene(n) for n in range(50, 250)})
    assert all(first[str(n)] == second[f"x{n}"] for n in range(50, 150))
    assert 25 < list(second.values()).count("valid") < 55


def test_shifted_dimmed_and_recompressed_copies_stay_together(tmp_path):
    changes = (0, 1, 90), (3, 1, 90), (0, 0.6, 90), (0, 1, 30), (5, 0.8, 50)
    found = sides(
        tmp_path / "a",
        {str(5 * n + k): scene(n, *each) for n in range(120) for k, each in enumerate(changes)},
    )
    assert all(len({found[str(5 * n + k)] for k in range(5)}) == 1 for n in range(120))
    assert 12 < list(found.values()).count("valid") / 5 < 36


def test_new_frames_join_the_side_that_an_earlier_project_gave_their_scene(tmp_path):
    first = sides(tmp_path / "a", {str(n): scene(n) for n in range(40)})
    frames = {f"{n}-{shift}": scene(n, shift) for n in range(40) for shift in (1, 2)}
    second = sides(
        tmp_path / "b", frames | {str(n): scene(n) for n in range(40)}, earlier=tmp_path / "a.out", seed=1
    )
    assert all(side == first[name.partition("-")[0]] for name, side in second.items())


def test_a_dataset_of_one_scene_is_split_with_a_warning(imported):
    result = imported(labelled({"x" * (n + 1): scene(0, quality=60 + n) for n in range(30)}))
    assert len(result.splits["valid"]) > 1 and noted(result, "will flatter")


def test_similar_but_distinct_photos_split_about_four_to_one(real, tmp_path):
    found = sides(
        tmp_path / "a", {path.stem: path.read_bytes() for path in (real / "bccd/images").glob("*.jpg")}
    )
    assert 0.15 < list(found.values()).count("valid") / len(found) < 0.25


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_one_photo_stay_together(seed, imported):
    files = photos([f"p{photo}_jpg.rf.{copy}f" for photo in range(5) for copy in range(2)])
    for photo in range(5):
        files |= {f"p{photo}_again{end}": files[f"p{photo}_jpg.rf.1f{end}"] for end in (".jpg", ".txt")}
    valid = stems(imported(files, seed=seed))["valid"]
    assert len(valid) == 3 * len({name[:2] for name in valid}) < 15


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("pets_train", "pets_test"), ("Train", "TEST")]
)
def test_a_test_split_neither_trains_nor_validates(train, test, imported):
    result = imported(photos([*(f"{train}/{index}" for index in range(5)), f"{test}/t"]))
    assert stems(result)["test"] == ["t"] and len(result.splits["train"] + result.splits["valid"]) == 5
    assert read_data(result.data).path_of("test").read_text().endswith("/test/t.jpg\n")
    assert noted(result, "never trained on")


@pytest.mark.parametrize("folders", [("test_tubes", "flasks"), ("train", "bus"), ("val", "val")])
def test_folders_that_are_no_split(folders, imported):
    result = imported(photos([f"{folders[index % 2]}/{index}" for index in range(5)]))
    assert list(result.splits) == ["train", "valid"] and noted(result, "5 images came with no validation")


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
