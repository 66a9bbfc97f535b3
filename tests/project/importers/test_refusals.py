"""Malformed and hostile datasets: a message that names the cause, and nothing written."""

import json
import random
import stat
import zipfile
from contextlib import suppress

import pytest

from darknet_py.errors import DarknetError
from tests.project.importers import exports
from tests.project.importers.exports import NAMES, generated, picture, save, voc_xml, zipped
from tests.project.importers.seen import noted, write_dataset

TRIALS = 25
PHOTOS = generated(9)[6:]
XML = voc_xml("a.jpg", (64, 48), [("ant", (10, 12, 30, 40))])
JSON = exports.coco_json([PHOTOS[0]._replace(name="a.jpg")], NAMES, [1, 2, 3])
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "ha"}">' for n in range(10))
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 30))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1},' * 10}]}}\n" for n in range(1, 30))


def edited_json(table, **values):
    content = json.loads(JSON)
    content[table][0] |= values
    return json.dumps(content)


CASES = {
    "xml-cut": ("a.xml", XML[:-30], "a.xml:4: this XML is malformed"),
    "xml-empty": ("a.xml", "", "a.xml:1: this XML is malformed"),
    "xml-laughs": ("a.xml", f"<!DOCTYPE a [{LAUGHS}]><annotation>&e9;</annotation>", "entities"),
    "xml-external": ("a.xml", f'<!DOCTYPE a [<!ENTITY e SYSTEM "a.jpg">]>{XML}', "entities"),
    "xml-deep": (
        "a.xml",
        f"<annotation>{'<a>' * 20_000}{'</a>' * 20_000}</annotation>",
        "no image has a box",
    ),
    "xml-root": ("a.xml", "<html/>", "has <html>"),
    "xml-word": ("a.xml", XML.replace(">10<", ">ten<"), "object 1: 'ten' is not a number"),
    "xml-nan": ("a.xml", XML.replace(">10<", ">nan<"), "'nan' is not a number"),
    "xml-thousands": ("a.xml", XML.replace(">10<", ">1,024<"), "'1,024' is not a number"),
    "xml-no-box": ("a.xml", XML.replace("bndbox", "polygon"), "needs a <bndbox>"),
    "xml-no-name": ("a.xml", XML.replace("ant<", " <"), "has no name"),
    "xml-fractions": ("a.xml", voc_xml("", (64, 48), [("ant", (0.1, 0.1, 0.5, 0.5))]), "look like fractions"),
    "xml-turned": ("a.xml", voc_xml("", (48, 64), [("ant", (5, 5, 40, 60))]), "turned after it was labelled"),
    "json-cut": ("x.json", JSON[:200], "this JSON is malformed or cut short"),
    "json-junk": ("x.json", "{oops", "x.json:1: this JSON is malformed"),
    "json-deep": ("train.json", "[" * 100_000, "nested too deeply"),
    "json-long-number": ("train.json", "1" * 5000, "too long a number"),
    "json-list": ("train.json", "[1]", '"images"'),
    "json-no-image": ("x.json", '{"shapes": []}', "this is LabelMe JSON, but it labels no image"),
    "json-unknown": ("x.json", '{"things": []}', "x.json is in no format that is read"),
    "json-climbs": (
        "x.json",
        edited_json("images", file_name="../../b.jpg"),
        "not a file inside the dataset",
    ),
    "json-no-file": ("x.json", edited_json("images", file_name=[]), "has no file_name"),
    "json-image-id": ("x.json", edited_json("annotations", image_id=5), "no image has that id"),
    "json-class-id": ("x.json", edited_json("annotations", category_id={}), "no category has that id"),
    "json-same-id": ("x.json", edited_json("categories", id=2), "two have the id 2"),
    "json-short-box": ("x.json", edited_json("annotations", bbox=[1, 2, 3]), "four numbers"),
    "json-infinite": ("x.json", edited_json("annotations", bbox=[1, 2, 3, 1e999]), "inf is not a number"),
    "yaml-syntax": ("data.yaml", "train: .\nnames: [a\nnc: 1", "data.yaml:3: this is not valid YAML"),
    "yaml-code": ("data.yaml", "names: !!python/object/apply:os.mkdir [../ran]", "data.yaml:1: the tag"),
    "yaml-deep": ("data.yaml", "names:\n" + "- " * 5000, "nested too deeply"),
    "yaml-aliases": ("data.yaml", f"{ALIASES}names: *a29", "not text"),
    "yaml-merges": ("data.yaml", f"{MERGES}names: *a29", "whole number"),
    "yaml-loop": ("data.yaml", "names: [a]\ntrain: &a [*a]", "one value is needed"),
    "yaml-empty": ("data.yaml", "", "holds lines such as"),
    "yaml-no-names": ("data.yaml", "train: .", "no class names"),
    "yaml-count": ("data.yaml", "nc: 2\nnames: [a]", "nc is 2, but there are 1"),
    "yaml-many": ("data.yaml", "nc: 999999999", "past the limit"),
    "yaml-gap": ("data.yaml", "names: {1: a}", "must run from 0"),
    "yaml-null": ("data.yaml", 'names: [a]\ntrain: "~\\0"', "null character"),
    "yaml-no-images": ("data.yaml", "names: [a]\ntrain: gone", "data.yaml:2: gone is neither"),
    "text-pixels": ("a.txt", "0 32 24 10 10", "a.txt:1: 32 looks like pixels"),
    "text-no-box": ("a.txt", "", "no image has a box"),
    "no-labels": ("readme.md", "", "1 images here, but no labels"),
}


@pytest.mark.parametrize(("name", "content", "words"), CASES.values(), ids=CASES.keys())
def test_a_malformed_file(name, content, words, refused):
    assert words in refused({"a.jpg": picture(0), name: content})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"more/classes.txt": "bee\nant"}, "no one meaning"),
        (
            {"photos/a.jpg": picture(0), "photos/a.json": '{"mark": [{"rect": {}}]}'},
            "a.json: these labels are in another format",
        ),
        ({"a.data": "names = x", "b.data": "names = y"}, "several datasets"),
        ({"a.data": "classes = 2\nnames = photos/classes.txt"}, "a.data:1: classes = 2 disagrees"),
    ],
)
def test_files_that_disagree(changes, words, refused):
    assert words in refused(exports.labelimg(PHOTOS, NAMES) | changes)


def test_all_problems_come_together_under_the_zips_name(tmp_path):
    files = exports.darknet(PHOTOS, NAMES) | {"images/p6.txt": "3 0.5 0.5 0.1 0.1", "images/p7.jpg": b""}
    del files["images/p8.jpg"]
    with pytest.raises(DarknetError, match="3 problems") as caught:
        write_dataset(archive := zipped(tmp_path / "set.zip", files), tmp_path / "out")
    for place in "images/p6.txt:1:", "images/p7.jpg:", "test.txt:2:":
        assert str(archive / place) in str(caught.value)


def test_bad_images_can_be_skipped(imported):
    files = exports.darknet(generated(), NAMES) | {"images/p7.jpg": b"<html>"}
    del files["images/p8.jpg"]
    result = imported(files, skip_bad=True)
    assert len(result.splits["valid"]) == 1
    assert "(2)" in noted(result, "Bad images")


def refused_zip(archive):
    with pytest.raises(DarknetError) as caught:
        write_dataset(archive, archive.parent / "deep" / "out")
    assert list(archive.parent.iterdir()) == [archive]
    return str(caught.value)


@pytest.mark.parametrize("name", ["../../x", "a/../../../x", "..\\..\\x", "{}/x", "C:\\x", ".. /x"])
def test_a_member_that_leaves_its_folder(name, tmp_path):
    files = exports.labelimg(PHOTOS, NAMES) | {name.format(tmp_path): "x"}
    assert "outside its folder" in refused_zip(zipped(tmp_path / "set.zip", files))


def test_a_zips_lists_cannot_name_files_outside_it(tmp_path):
    outside = save(tmp_path / "private", exports.labelimg(PHOTOS, NAMES)) / "photos"
    (tmp_path / "in").mkdir()
    files = {"data.yaml": f"names: [a, b, c]\ntrain: {outside}"}
    assert "in the dataset" in refused_zip(zipped(tmp_path / "in" / "set.zip", files))


@pytest.mark.parametrize(
    ("attribute", "value", "words"),
    [
        ("external_attr", (stat.S_IFLNK | 0o777) << 16, "symbolic link"),
        ("flag_bits", 1, "encrypted"),
        ("compress_type", zipfile.ZIP_LZMA, "other than Deflate"),
        ("file_size", 2**40, "past the limit of 100 times its size"),
        ("file_size", 10, "damaged"),
        ("filename", "a/" * 100 + "x", "folders deep"),
    ],
)
def test_a_member_that_is_not_a_plain_file_of_its_size(attribute, value, words, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", bytes(10_000))
        setattr(archive.filelist[0], attribute, value)
    assert words in refused_zip(tmp_path / "set.zip")


def test_members_with_one_name(tmp_path):
    assert "has its name" in refused_zip(zipped(tmp_path / "set.zip", {"a/b": "1", "a\\b/c": "2"}))


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_zip_that_is_cut_short(kept, tmp_path):
    whole = (archive := zipped(tmp_path / "set.zip", exports.labelimg(PHOTOS, NAMES))).read_bytes()
    archive.write_bytes(whole[: int(kept * len(whole))])
    assert "cut short" in refused_zip(archive)


@pytest.mark.parametrize("name", ["cvat_yolo", "ultralytics", "voc", "roboflow_coco"])
def test_mutated_files_never_crash(name, tmp_path):
    files, rng, outcomes = getattr(exports, name)(PHOTOS, NAMES), random.Random(0), 0
    pieces = ["", "-", "..", "/", "\\", "null", "[]", "{}", '"', "1e999", "\n", "*", "&", "é", "0", "~", ": "]
    texts = [key for key, content in files.items() if isinstance(content, str) and content]
    for index in range(TRIALS):
        text = files[key := rng.choice(texts)]
        start = rng.randrange(len(text))
        changed = {key: text[:start] + rng.choice(pieces) + text[start + rng.randrange(8) :]}
        with suppress(DarknetError):
            result = write_dataset(save(tmp_path / "source", files | changed), tmp_path / str(index))
            assert any(len(each.boxes) for each in result.splits["train"])
            outcomes += 1
        assert (tmp_path / str(index)).exists() == (tmp_path / str(index) / "dataset.data").exists()
    assert 0 < outcomes < TRIALS
