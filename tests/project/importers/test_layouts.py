"""What real exports hold beyond the clean case."""

import io
import json

import pytest
from PIL import Image, ImageOps

from tests.project.importers.exports import (
    NAMES,
    coco_json,
    cvat_coco,
    generated,
    labelimg,
    picture,
    ultralytics,
    voc,
    voc_xml,
)
from tests.project.importers.seen import boxes_of, noted, stems

PHOTOS = generated()
BOX = 10, 12, 30, 40
ROW = "0 0.5 0.5 0.25 0.25\n"


def one_xml(xml, image=None):
    return {"a.jpg": image or picture(0), "a.xml": xml}


def one_json(*annotations, categories=({"id": 7, "name": "ant"},)):
    rows = [{"image_id": "x", "category_id": 7} | each for each in annotations]
    content = {
        "images": [{"id": "x", "file_name": "Sub\\A.JPG"}],
        "annotations": rows,
        "categories": categories,
    }
    return {"sub/a.jpg": picture(0), "labels.json": json.dumps(content)}


@pytest.mark.parametrize(
    ("size", "drawn", "note"),
    [
        ((0, 0), BOX, None),
        (("", "Unspecified"), ("10.0", " 12 ", "3e1", "40,0"), None),
        ((20, 20), BOX, "taken as the image's pixels"),
        ((500, 100), BOX, "taken as the image's pixels"),
        ((640, 480), (100, 120, 300, 400), "taken as resized"),
        ((640, 96), (100, 24, 300, 80), "taken as resized"),
        ((64, 48), (30, 40, 10, 12), "wrong way round"),
    ],
)
def test_voc_sizes_and_corners(size, drawn, note, imported):
    result = imported(one_xml(voc_xml("C:\\other.png", size, [("ant", drawn)])))
    assert boxes_of(result, "a") == [("ant", *BOX)]
    assert noted(result, note) if note else len(result.notes) == 2


def test_voc_parts_difficult_boxes_and_boxes_over_the_edge(imported):
    part = "<difficult>1</difficult><part><name>leg</name><bndbox><xmin>5</xmin></bndbox></part>"
    objects = [("ant", BOX), ("ant", (-5, 20, 70, 30)), ("ant", (80, 0, 90, 9))]
    result = imported(one_xml(voc_xml("a.jpg", (64, 48), objects, part)))
    assert boxes_of(result, "a") == [("ant", *BOX), ("ant", 0, 20, 64, 30)]
    assert "box 2" in noted(result, "clipped")
    assert "box 3" in noted(result, "wholly outside")
    assert "(3)" in noted(result, "difficult")


@pytest.mark.parametrize(("edge", "shift"), [(0, 0), (1, 1)])
def test_the_edges_tell_whether_voc_counts_from_one(edge, shift, imported):
    result = imported(one_xml(voc_xml("a.jpg", (64, 48), [("ant", BOX), ("ant", (edge, edge, 9, 9))])))
    assert boxes_of(result, "a")[0] == ("ant", *(side - shift for side in BOX))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("labelled_upright", [False, True])
def test_boxes_follow_an_exif_rotation(orientation, labelled_upright, imported):
    stored, exif, file = Image.new("L", (64, 48)), Image.Exif(), io.BytesIO()
    stored.paste(255, BOX)
    exif[274] = orientation
    stored.save(file, "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(file))
    seen = upright if labelled_upright else stored
    result = imported(one_xml(voc_xml("a.jpg", seen.size, [("ant", seen.getbbox())]), file.getvalue()))
    assert boxes_of(result, "a") == [("ant", *upright.getbbox())]


def test_each_xml_finds_its_own_image(imported):
    owners = {"x/a.xml": "x/a.jpg", "y/a.xml": "y/a.jpg", "x/b.jpg.xml": "x/b.jpg", "x/b.xml": "x/b.png"}
    owners |= {"x/0001.xml": "x/c.jpg"}
    files = {image: picture(index) for index, image in enumerate(owners.values())}
    files |= {xml: voc_xml(image, (64, 48), [(image, BOX)]) for xml, image in owners.items()}
    result = imported(files | {"x/gone.xml": voc_xml("gone.jpg", (64, 48), [("ant", BOX)])})
    found = {result.names[int(each.boxes[0, 0])]: each.image.read_bytes() for each in result.splits["train"]}
    assert found == {image: files[image] for image in owners.values()}
    assert "gone.xml" in noted(result, "no image")


def test_trainval_and_test_in_voc(imported):
    files = {name: content for name, content in voc(PHOTOS, NAMES).items() if "Main" not in name}
    files["VOC/ImageSets/Main/trainval.txt"] = "".join(f"p{index}\n" for index in range(8))
    files |= {"VOC/ImageSets/Main/test.txt": "p8\np9.jpg\n", "VOC/SegmentationClass/p0.png": picture(0)}
    found = stems(imported(files))
    assert (len(found["train"] + found["valid"]), found["test"]) == (8, ["p8", "p9"])


def test_coco_crowds_outlines_and_turned_boxes(imported):
    result = imported(
        one_json(
            {"bbox": ["10", "12", 20, 28], "category_id": 7.0},
            {"bbox": [1, 1, 50, 40], "iscrowd": 1, "id": 99},
            {"bbox": [2, 2, 5, 5], "iscrowd": 1, "attributes": {"occluded": False}},
            {"bbox": [], "segmentation": [[11, 20, 15, 12, 20, 20], [30, 40, 25, 30, 28, 35]]},
            {"bbox": [8, 16, 28, 20], "attributes": {"rotation": 90}},
        )
    )
    assert boxes_of(result, "a") == [
        ("ant", *BOX),
        ("ant", 2, 2, 7, 7),
        ("ant", 11, 12, 30, 40),
        ("ant", 12, 12, 32, 40),
    ]
    assert "annotation 99" in noted(result, "crowd")


def test_coco_files_that_number_classes_and_name_images_differently(imported):
    first, second = PHOTOS[0], PHOTOS[3]._replace(name="p0.jpg")
    files = {"images/train/p0.jpg": first.content, "train.json": coco_json([first], NAMES, [1, 2, 3])}
    files |= {"images/val/p0.jpg": second.content, "val.json": coco_json([second], NAMES, [3, 2, 1])}
    splits = imported(files).splits
    assert [(each.size[0], each.boxes[0, 0]) for (each,) in splits.values()] == [(64, 0), (73, 0)]


@pytest.mark.parametrize("names", ["[no, on, 010, 1.50, null]", "{4: null, 3: 1.50, 2: 010, 1: on, 0: no}"])
def test_yaml_names_stay_text_and_download_is_not_run(names, imported, tmp_path):
    download = f"download: |\n  open({str(tmp_path / 'ran')!r}, 'w')\n"
    text = f"{download}train: images/train\nval: images/valid\nnames: {names}\n"
    assert imported(ultralytics(PHOTOS, NAMES) | {"zoo.yaml": text}).names == [
        "no",
        "on",
        "010",
        "1.50",
        "null",
    ]
    assert not (tmp_path / "ran").exists()


def test_roboflows_paths_never_reach_the_dataset_next_door(imported):
    places = ("ours/train", "a"), ("ours/train", "b"), ("train", "c"), ("valid", "d")
    files = {f"{folder}/images/{name}.jpg": picture(ord(name)) for folder, name in places}
    files |= {f"{folder}/labels/{name}.txt": ROW for folder, name in places}
    files["ours/data.yaml"] = "train: ../train/images\nval: ../valid/images\nnames: [ant]"
    result = imported(files, "ours")
    assert sorted(stems(result)["train"] + stems(result)["valid"]) == ["a", "b"]
    assert noted(result, "have no images")


def test_a_yaml_file_may_lie_apart_from_its_dataset(imported):
    files = {f"datasets/zoo/{name}": content for name, content in ultralytics(PHOTOS, NAMES).items()}
    files["configs/zoo.yaml"] = files.pop("datasets/zoo/zoo.yaml")
    result = imported(files, "configs/zoo.yaml")
    assert (stems(result)["valid"], len(boxes_of(result, "p8"))) == (["p7", "p8", "p9"], 3)


def test_whatever_has_no_partner_is_reported(imported):
    files = labelimg(PHOTOS, NAMES) | {"chart.png": picture(99), "photos/gone.txt": ROW, "b.HEIC": "?"}
    del files["photos/p2.txt"]
    result = imported(files)
    assert boxes_of(result, "p2") == []
    assert "p2.jpg" in noted(result, "no label file")
    assert "2 of 10" in noted(result, "serve as background")
    assert "b.HEIC" in noted(result, "not read")
    assert "chart.png" in noted(result, "none has a label file")
    assert "gone.txt" in noted(result, "no image")
    assert sum(map(len, result.splits.values())) == len(PHOTOS)


def test_label_folders_of_any_name_and_case_with_no_class_names(imported):
    result = imported({"Pics/A.JPG": picture(0), "Ann/a.TXT": "2 0,5 0,5 0,25 0,25"})
    assert (result.names, boxes_of(result, "A")) == (["0", "1", "2"], [("2", 24, 18, 40, 30)])
    assert noted(result, "decimal commas")
    assert noted(result, "called by their ids")


def test_of_two_formats_the_fuller_is_read(imported):
    result = imported(voc(PHOTOS, NAMES, "all", "all") | {"all/p8.txt": ROW})
    assert (result.names, len(boxes_of(result, "p8"))) == (NAMES, 3)


@pytest.mark.parametrize(
    "export", [cvat_coco, lambda *given: voc(*given, "images", "xml")], ids=["coco", "voc"]
)
def test_masks_are_not_taken_for_their_photos(export, imported):
    result = imported(export(PHOTOS, NAMES) | {f"masks/{each.name}": picture(99) for each in PHOTOS})
    found = {each.image.read_bytes() for split in result.splits.values() for each in split}
    assert found == {each.content for each in PHOTOS}


def test_one_name_spelt_in_several_ways_is_one_class(imported):
    names = "caf\xe9 noir", "cafe\u0301 noir", " caf\xe9\n\tnoir "
    assert imported(one_xml(voc_xml("a.jpg", (64, 48), [(name, BOX) for name in names]))).names == [names[0]]
