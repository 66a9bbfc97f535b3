"""The same photos and boxes, exported in each format, come back."""

import numpy as np
import pytest

from darknet_py.dataset.images import image_size
from darknet_py.formats.data import read_data
from darknet_py.formats.names import read_names
from tests.project.importers import exports
from tests.project.importers.exports import FORMATS, NAMES, WITH_SPLITS, Photo, generated, save, zipped
from tests.project.importers.seen import contents, in_pixels, stems, write_dataset

PHOTOS = generated()
each_format = pytest.mark.parametrize("export", FORMATS, ids=lambda export: export.__name__)


def assert_same(result, photos, names, own_split):
    """From the written files, and from what is returned."""
    data, expected = read_data(result.data), {each.name: each for each in photos}
    assert read_names(data.path_of("names")) == result.names
    assert sorted(result.names) == sorted(names)
    assert list(result.splits) == ["train", "valid"]
    for split, pictures in result.splits.items():
        paths = [result.data.parent / line for line in data.path_of(split).read_text().splitlines()]
        assert paths == [each.image for each in pictures]
        for each in pictures:
            photo = expected.pop(each.image.name)
            rows = np.array(each.image.with_suffix(".txt").read_text().split(), np.float32).reshape(-1, 5)
            assert np.array_equal(rows, each.boxes)
            assert (each.image.read_bytes(), each.size) == (photo.content, photo.size)
            assert [result.names[int(i)] for i in rows[:, 0]] == [names[int(i)] for i in photo.boxes[:, 0]]
            size = np.array(photo.size)
            assert np.abs(in_pixels(rows, size) - in_pixels(photo.boxes, size)).max(initial=0) < 0.02
            assert split == photo.split or not own_split
    assert not expected


@each_format
def test_a_folder_and_its_littered_zip_give_the_same_boxes(export, tmp_path):
    files = export(PHOTOS, NAMES)
    before = contents(source := save(tmp_path / "source", files))
    result = write_dataset(source, tmp_path / "a")
    assert_same(result, PHOTOS, NAMES, export in WITH_SPLITS)
    assert result.names == NAMES
    assert contents(source) == before

    members = {f"My Test Set/{name}".replace("/", "\\"): content for name, content in files.items()}
    members |= {f"__MACOSX/My Test Set/{name}": b"\0\5\26\7" for name in files}
    members |= {"My Test Set/._p0.jpg": b"\0\5\26\7", ".DS_Store": b"\0"}
    notes = write_dataset(zipped(tmp_path / "set.ZIP", members), tmp_path / "b").notes
    record = tmp_path / "b/project.json"
    record.write_bytes(record.read_bytes().replace(b"../set.ZIP/My Test Set", b"../source"))
    assert contents(tmp_path / "b") == contents(tmp_path / "a")
    assert [
        note.replace(str(tmp_path / "set.ZIP" / "My Test Set"), str(source)) for note in notes
    ] == result.notes


@each_format
def test_text_as_windows_saves_it(export, imported):
    files = export(PHOTOS, ["ant", "abeille d'été", "cow"])
    for name, content in files.items():
        if isinstance(content, str) and content:
            files[name] = content.replace("\r", "").replace("\n", "\r\n").encode("utf-16")
    assert_same(imported(files), PHOTOS, ["ant", "abeille d'été", "cow"], export in WITH_SPLITS)


@pytest.mark.parametrize(
    ("export", "given"),
    [
        (exports.yolo_mark, "data/obj.data"),
        (exports.ultralytics, "zoo.yaml"),
        (exports.cvat_coco, "annotations/instances_default.json"),
        (exports.label_studio_coco, "result.json"),
    ],
)
def test_the_file_that_describes_a_dataset_stands_for_it(export, given, imported):
    assert_same(imported(export(PHOTOS, NAMES), given), PHOTOS, NAMES, export in WITH_SPLITS)


def test_one_json_of_several_is_read_alone(imported):
    result = imported(exports.coco(PHOTOS, NAMES), "annotations/instances_train2017.json")
    assert sorted(stems(result)["train"] + stems(result)["valid"]) == [f"p{index}" for index in range(7)]


@pytest.fixture(scope="module")
def bccd(real):
    photos = []
    for split in "train", "valid":
        for line in (real / "bccd" / f"{split}.txt").read_text().split():
            image = real / "bccd" / line
            boxes = np.loadtxt(image.with_suffix(".txt"), ndmin=2)
            boxes = boxes[boxes[:, 3:].all(1)]
            photos.append(Photo(image.name, image.read_bytes(), image_size(image), boxes, split))
    return photos, read_names(real / "bccd" / "bccd.names")


@pytest.mark.parametrize(
    "name",
    ["roboflow_darknet", "cvat_yolo", "labelimg", "yolo_mark", "darkmark", "ultralytics", "voc", "coco"],
)
def test_bccd_in_each_format(name, bccd, imported):
    export = getattr(exports, name)
    assert_same(imported(export(*bccd)), *bccd, export in WITH_SPLITS)


def test_bccd_as_voc_that_counts_from_one(bccd, imported):
    assert_same(imported(exports.voc(*bccd, first=1)), *bccd, own_split=True)


def test_bccd_as_it_is(bccd, real, tmp_path):
    assert_same(write_dataset(real / "bccd", tmp_path), *bccd, own_split=True)
