"""Labels in several formats in one folder: every labelled image keeps its boxes."""

import pytest

from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from tests.project.importers.exports import NAMES, coco_json, generated, picture, save, voc_xml

ROW = "1 0.5 0.5 0.25 0.25\n"
XML = voc_xml("", (64, 48), [("ant", (10, 12, 30, 40))])


def names_by_image(folder, files):
    with open_dataset(save(folder, files)) as dataset:
        names = dataset.classes.names
        return {each.image.stem: [names[int(row[0])] for row in each.boxes] for each in dataset.samples}


def images(stems, folder=""):
    return {f"{folder}{stem}.jpg": picture(ord(stem)) for stem in stems}


@pytest.mark.parametrize("as_xml", ["a", "abcd"])
@pytest.mark.parametrize("folder", ["", "new/"])
def test_voc_and_text_are_both_read_whichever_has_more(as_xml, folder, tmp_path):
    as_text = sorted(set("abcde") - set(as_xml))
    files = images(as_xml) | {f"{stem}.xml": XML for stem in as_xml} | images(as_text, folder)
    files |= {f"{folder}{stem}.txt": ROW for stem in as_text} | {f"{folder}classes.txt": "Ant\ncar"}
    found = names_by_image(tmp_path, files)
    assert {stem: [name.lower() for name in names] for stem, names in found.items()} == {
        stem: ["ant" if stem in as_xml else "car"] for stem in "abcde"
    }


def test_an_image_that_coco_does_not_list_takes_its_text_labels(tmp_path):
    photos = generated(4)
    files = {each.name: each.content for each in photos} | {"x.json": coco_json(photos, NAMES, [1, 2, 3])}
    found = names_by_image(tmp_path, files | images("z") | {"z.txt": ROW, "classes.txt": "bus\ncar"})
    assert (found["z"], len(found)) == (["car"], 5)


def test_an_empty_label_file_does_not_hide_boxes_in_another_format(tmp_path):
    files = images("abc") | {"a.txt": ROW, "b.txt": ROW, "c.txt": "", "c.xml": XML, "classes.txt": "bus\ncar"}
    assert names_by_image(tmp_path, files) == {"a": ["car"], "b": ["car"], "c": ["ant"]}


def test_a_converted_copy_is_not_read_twice(tmp_path):
    files = images("ab", "voc/") | {"voc/a.xml": XML, "voc/b.xml": XML} | images("a", "yolo/")
    with open_dataset(save(tmp_path, files | {"yolo/a.txt": ROW, "yolo/classes.txt": "bee\nant"})) as dataset:
        assert len(dataset.samples) == 2


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"c.txt": ROW}, "c.txt: .* in a classes.txt"),
        ({"c.txt": "1 30 30 9 9", "classes.txt": "a\nb"}, "c.txt:1: 30 looks like pixels"),
        ({"c.json": '{"objects": [{"points": {}}]}'}, "c.json: these labels are in another format"),
        (
            {"x.json": '[{"file": "c.jpg", "bbox": [1, 2, 3, 4]}]'},
            "x.json: .* seems to hold boxes for .*c.jpg",
        ),
        ({"x.json": '{"images": [{"file_name": "c.jpg"'}, "x.json:1: this JSON is malformed"),
    ],
)
def test_boxes_that_cannot_be_used_are_refused(more, words, tmp_path):
    with pytest.raises(DarknetError, match=words):
        names_by_image(tmp_path, images("abc") | {"a.xml": XML, "b.xml": XML} | more)


def test_a_caption_and_a_detectors_output_are_no_labels(tmp_path):
    files = images("abc") | {"a.xml": XML, "b.xml": XML, "c.txt": "an empty lawn in 2020"}
    files["found.json"] = '[{"file": "c.jpg", "bbox": [1, 2, 3, 4], "confidence": 0.3}]'
    assert names_by_image(tmp_path, files)["c"] == []
