"""Datasets with the quirks that labelling programs really give them. The right box is always the same."""

import io
import json
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError
from tests.project.importers.seen import write_dataset

BOX = [0.35, 0.5, 0.3, 0.5]
CORNERS = "<bndbox><xmin>40</xmin><ymin>30</ymin><xmax>100</xmax><ymax>90</ymax></bndbox>"


def photo(number, orientation=1):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.new("RGB", (200, 120), (number * 20 % 256, number // 13, 9)).save(
        file, "JPEG", exif=exif, quality=100
    )
    return file.getvalue()


def xml(name="block", boxes=CORNERS, head=""):
    return f"{head}<annotation><object><name>{name}</name>{boxes}</object></annotation>"


def ten(image, label, content):
    """The two paths have {} for the number."""
    return {image.format(n): photo(n) for n in range(10)} | {label.format(n): content for n in range(10)}


VOC = ten("JPEGImages/p{}.jpg", "Annotations/p{}.xml", xml())
KITTI = """Car 0.00 0 -1.5 40 30 100 90 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5
DontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1 -1 -1 -1"""
DATASETS = {
    "escaped label names": (
        ten("images/écran {}.jpg", f"labels/{quote('écran ')}{{}}.txt", "0 .35 .5 .3 .5")
        | {"classes.txt": "block"},
        "block",
    ),
    "a declared encoding": (
        ten(
            "p{}.jpg", "p{}.xml", xml("安全帽", head='<?xml version="1.0" encoding="gb2312"?>').encode("gbk")
        ),
        "安全帽",
    ),
    "previews": (VOC | {f"AnnotationsVisualization/p{n}.jpg": photo(n + 20) for n in range(10)}, "block"),
    "KITTI": (ten("training/image_2/p{}.jpg", "training/label_2/p{}.txt", KITTI), "Car"),
    "OIDv4": (ten("p{}.jpg", "Label/p{}.txt", "Traffic light 40.0 30.0 100.0 90.0"), "Traffic light"),
    "the name last": (ten("p{}.jpg", "p{}.txt", "40,30,100,90,text"), "text"),
    "keypoints that the YAML declares": (
        ten("images/p{}.jpg", "labels/p{}.txt", "0 .35 .5 .3 .5 .3 .4 .4 .6")
        | {"data.yaml": "train: images\nnames: [person]\nkpt_shape: [2, 2]"},
        "person",
    ),
    "a folder for each image": (ten("photos/cam{}/1.jpg", "boxes/cam{}/1.xml", xml()), "block"),
}


@pytest.fixture
def imported(tmp_path):
    def save_and_import(files):
        for name, content in files.items():
            (path := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return write_dataset(tmp_path / "source", tmp_path / "out")

    return save_and_import


def pictures(result):
    return [picture for split in result.splits.values() for picture in split]


@pytest.mark.parametrize("name", DATASETS)
def test_ten_images_with_one_box_each(imported, name):
    files, class_name = DATASETS[name]
    result = imported(files)
    assert result.names == [class_name]
    np.testing.assert_allclose([each.boxes for each in pictures(result)], [[[0, *BOX]]] * 10, atol=1e-6)
    assert not {each.image.read_bytes() for each in pictures(result)} - set(map(photo, range(10)))


@pytest.mark.parametrize("label", ["boxes/cam{}/1.txt", "boxes/cam{}/1.xml", "photos/cam{}/result.json"])
def test_many_namesakes_each_get_their_own_labels(imported, label):
    def content(n):
        box = {"image_id": 0, "category_id": 0, "bbox": [n, 30, 100 - n, 60]}
        tables = {"images": [{"id": 0, "file_name": "1.jpg"}], "categories": [{"id": 0, "name": "a"}]}
        return {
            "txt": f"0 {(n + 100) / 400} .5 {(100 - n) / 200} .5",
            "xml": xml(boxes=CORNERS.replace("40", str(n))),
            "json": json.dumps(tables | {"annotations": [box]}),
        }[label.rpartition(".")[2]]

    numbers = range(3, 40)
    result = imported(
        {f"photos/cam{n}/1.jpg": photo(n) for n in numbers} | {label.format(n): content(n) for n in numbers}
    )
    found = {each.image.read_bytes(): round(100 - 200 * each.boxes[0, 3]) for each in pictures(result)}
    assert found == {photo(n): n for n in numbers}


def test_splits_that_exist_only_for_each_class(imported):
    lists = {"train": range(7), "val": range(7, 10)}
    files = {f"ImageSets/Main/block_{k}.txt": "".join(f"p{n}.jpg 1\n" for n in v) for k, v in lists.items()}
    assert [each.image.stem for each in imported(VOC | files).splits["valid"]] == ["p7", "p8", "p9"]


@pytest.mark.parametrize(("contributor", "top"), [("Label Studio", 20), ("", 140)], ids=["declared", "plain"])
def test_boxes_on_the_upright_image_with_the_stored_size(imported, contributor, top):
    coco = {
        "info": {"contributor": contributor},
        "images": [{"id": 0, "file_name": "a.jpg", "width": 200, "height": 120}],
        "categories": [{"id": 0, "name": "cat"}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [12, top, 36, 40]}],
    }
    (picture,) = pictures(imported({"a.jpg": photo(0, orientation=6), "result.json": json.dumps(coco)}))
    np.testing.assert_allclose(
        picture.boxes * [1, 120, 200, 120, 200], [[0, 30, top + 20, 36, 40]], atol=1e-3
    )


def test_an_object_with_several_boxes_keeps_them_all(imported):
    result = imported({"a.jpg": photo(0), "a.xml": xml(boxes=CORNERS + CORNERS.replace("40", "70"))})
    np.testing.assert_allclose(pictures(result)[0].boxes[:, 3], [0.3, 0.15])


def test_named_rows_with_a_size_in_the_place_of_corners_are_refused(imported):
    with pytest.raises(DarknetError, match=r"p0\.txt:1: these are not corners"):
        imported(ten("p{}.jpg", "p{}.txt", "cat 90 30 20 60"))


def test_the_training_copy_of_a_validation_photo_is_left_out(imported):
    files = ten("train/p{}_jpg.rf.a1.jpg", "train/p{}_jpg.rf.a1.txt", "0 .35 .5 .3 .5")
    mirrored = cv2.imencode(".jpg", cv2.imdecode(np.frombuffer(photo(1), np.uint8), 1)[:, ::-1])[1].tobytes()
    for name, image in ("copy", photo(0)), ("p1_jpg.rf.b2", mirrored), ("p2_jpg.rf.c3", photo(30)):
        files |= {f"valid/{name}.jpg": image, f"valid/{name}.txt": "0 .35 .5 .3 .5"}
    splits = imported(files).splits
    assert [each.image.name[:2] for each in splits["train"]] == [f"p{n}" for n in range(2, 10)]
    assert len(splits["valid"]) == 3
