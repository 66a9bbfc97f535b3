"""Datasets as they come: reported layouts, labels apart from their images, and lists however written."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, Detector
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import read_image
from darknet_py.dataset.opening import open_datasets
from darknet_py.formats.names import read_names
from tests.cli.running import run
from tests.dataset import reported
from tests.dataset.reported import NAMES, answer, lines, pictures, put, voc, yolo
from tests.inference import toy


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*sources):
    """Return each image's sorted boxes and its splits, by its stem."""
    boxes, splits = {}, {}
    with open_datasets([Path(each) for each in sources], Findings()) as datasets:
        for dataset, sample in ((each, item) for each in datasets for item in each.samples):
            assert sample.image.stem not in boxes
            rows = sample.boxes.tolist()
            boxes[sample.image.stem] = sorted([dataset.classes.names[int(row[0])], *row[1:]] for row in rows)
            splits[sample.image.stem] = sample.splits
        return boxes, splits, datasets[0].classes.names


def assert_right(right, *sources):
    boxes, splits, names = read(*sources)
    assert (sorted(names), boxes.keys()) == (right["names"], right["boxes"].keys())
    for stem, expected in right["boxes"].items():
        assert [row[0] for row in boxes[stem]] == [row[0] for row in expected]
        np.testing.assert_allclose([row[1:] for row in boxes[stem]], [row[1:] for row in expected], atol=2e-3)
    assert sorted(stem for stem in splits if "valid" in splits[stem]) == (right["valid"] or [])


def write(files):
    for name, text in files.items():
        put(Path(name), text)


@pytest.mark.parametrize("case", reported.DATASETS, ids=lambda case: case.__name__)
def test_a_reported_layout(case):
    assert_right(case(Path("data")), "data")


@pytest.mark.parametrize("case", reported.DATASETS, ids=lambda case: case.__name__)
def test_a_reported_layout_as_windows_saves_it(case):
    right = case(Path("data"))
    for path in Path("data").rglob("*.*"):
        if path.suffix != ".jpg":
            path.write_bytes(("\n" + path.read_text()).replace("\n", " \r\n\r\n").encode("utf-8-sig"))
            path.rename(path.with_suffix(path.suffix.upper()))
    assert_right(right, "data")


APART = [case for case in reported.DATASETS if case is not reported.cvat_yolo_export_and_own_photos]


@pytest.mark.parametrize("case", APART, ids=lambda case: case.__name__)
def test_a_zip_of_labels_is_paired_with_a_folder_of_photos(case):
    right = case(Path("data"))
    Path("photos").mkdir()
    for image in list(Path("data").rglob("*.jpg")):
        image.rename(Path("photos", image.name))
    assert_right(right, shutil.make_archive("labels", "zip", "data"), "photos")


def test_init_takes_labels_and_photos_in_either_order():
    toy.write_trained(Path("pets"))
    found = pictures(Path("photos"), 6)
    write(
        {f"labels/{stem}.txt": yolo(boxes) for stem, boxes in found.items()}
        | {"photos/labels.txt": lines(NAMES)}
    )
    archive = shutil.make_archive("labels", "zip", "labels")
    run("init", "photos", archive, "--model", "pets/model.cfg", "--out", "next")
    assert_right(answer(found, [path.stem for path in Path("next").glob("*/valid/*.jpg")]), "next")
    assert "folder of the images" in run("init", archive, "--out", "none", status=1).stderr


@pytest.mark.parametrize("kind", ["txt", "xml", "csv"])
@pytest.mark.parametrize(
    ("photo", "label"),
    [
        ("tray {}", "1a2b3c4d-tray_{}"),
        ("tray ({})", "1a2b3c4d__tray_{}"),
        ("1a2b3c4d-tray{}", "tray{}"),
        ("café {}", "caf%C3%A9%20{}"),
        ("Tray.{}", "Tray-{}_png.rf.0a1b2c"),
        ("TRAY{}", "tray{}"),
    ],
)
def test_names_that_an_exporter_changed(photo, label, kind):
    found = {photo.format(n): reported.picture(Path("photos", f"{photo.format(n)}.png"), n) for n in range(3)}
    renamed = {label.format(n): boxes for n, boxes in enumerate(found.values())}
    rows = (",".join(map(str, (f"{stem}.jpg", *box))) for stem, boxes in renamed.items() for box in boxes)
    files = {
        "txt": {f"{stem}.txt": yolo(boxes) for stem, boxes in renamed.items()}
        | {"classes.txt": lines(NAMES)},
        "xml": {f"{stem}.xml": voc(stem, boxes) for stem, boxes in renamed.items()},
        "csv": {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\n" + lines(rows)},
    }
    write({f"export/{name}": text for name, text in files[kind].items()})
    assert_right(answer(found), "export", "photos")


@pytest.mark.parametrize("kind", ["txt", "xml"])
@pytest.mark.parametrize(
    ("photos", "labels"), [(["one/a", "two/a"], ["a"]), (["a"], ["1a2b3c4d-a", "5e6f7a8b-a"])]
)
def test_an_ambiguous_pair_is_refused_with_both_names(photos, labels, kind):
    for number, name in enumerate(photos):
        reported.picture(Path("photos", f"{name}.jpg"), number)
    for number, name in enumerate(labels):
        boxes = [("bolt", 10, 10, 50 + number, 50)]
        put(Path("export", f"{name}.{kind}"), yolo(boxes) if kind == "txt" else voc(name, boxes))
    with pytest.raises(DarknetError, match="Rename or remove") as caught:
        read("export", "photos")
    assert all(str(Path(name)) in str(caught.value) for name in photos + labels)


def test_two_sets_of_labels_share_one_folder_of_photos():
    found = pictures(Path("photos"), 4)
    write({f"part{n % 2}/{stem}.xml": voc(stem, boxes) for n, (stem, boxes) in enumerate(found.items())})
    assert_right(answer(found), "part0", "photos", "part1")


def test_photos_that_no_labels_name_are_refused():
    found = pictures(Path("photos"), 2)
    pictures(Path("others"), 2, 10)
    write({f"export/{stem}.xml": voc(stem, boxes) for stem, boxes in found.items()})
    with pytest.raises(DarknetError, match="others: there are 2 images here, but no labels"):
        read("export", "photos", "others")
    with pytest.raises(DarknetError, match=r"tray_000\.xml has no image of its name"):
        read("export", "others")


@pytest.mark.parametrize("kind", ["txt", "xml", "json"])
@pytest.mark.parametrize(
    ("train", "valid", "line"),
    [
        ("train.txt", "val.txt", "{}"),
        ("splits/Train_List.txt", "splits/Val_List.txt", "C:\\work\\images\\{}.JPG"),
        ("meta/trainlist.txt", "meta/vallist.txt", "images/{}.jpg 1"),
        ("trays_train.txt", "trays_val.txt", "{}.jpg"),
        ("train.csv", "validation.csv", "{}.jpg,tray"),
        ("ImageSets/trainval.txt", "ImageSets/val.txt", "{}"),
    ],
)
def test_a_list_that_is_called_after_a_split(train, valid, line, kind):
    found = pictures(Path("data/images"), 5)
    stems, text = (
        list(found),
        {"txt": lambda _, boxes: yolo(boxes), "xml": voc, "json": reported.labelme}[kind],
    )
    write({f"data/images/{stem}.{kind}": text(stem, boxes) for stem, boxes in found.items()})
    trained = stems if "trainval" in train else stems[:3]
    write(
        {
            f"data/{train}": lines(map(line.format, trained)),
            f"data/{valid}": lines(map(line.format, stems[3:])),
        }
    )
    write({"data/classes.txt": lines(NAMES), "data/train_log.txt": "epoch 1: loss 3.2"})
    assert_right(answer(found, stems[3:]), "data")


def with_ids(first):
    found = pictures(Path("data"), 2)
    for stem, boxes in found.items():
        put(
            Path("data", f"{stem}.txt"),
            lines(f"{int(row[0]) + first}{row[1:]}" for row in yolo(boxes).splitlines()),
        )
    return answer(found)


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("classes.txt", "0: bolt\n1: washer", 0),
        ("labelmap.txt", "1\twasher\n0\tbolt", 0),
        ("obj.names", "1 bolt\n2 washer", 0),
        ("obj.names", "1. bolt\n2. washer", 1),
        ("classes.csv", "bolt,0\nwasher,1", 0),
        ("tray_classes.txt", "bolt\nwasher", 0),
        *(("labels.txt", "__ignore__\n_background_\nbolt\nwasher", first) for first in range(3)),
    ],
)
def test_a_class_list_however_it_is_written(name, text, first):
    write({f"data/{name}": text, "data/image_names.txt": "tray_000\ntray_001"})
    assert_right(with_ids(first), "data")


@pytest.mark.parametrize(
    "names", [["1 euro", "2 euro"], ["10 km", "20 mph"], ["0", "1"], ["0 5", "1 0"], ["7 up"]]
)
def test_numbers_that_are_part_of_names_stay(names):
    put(Path("a.names"), lines(names))
    assert read_names("a.names") == names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "0 r\n1 g\n2 b"),
        ("a.txt", "__ignore__\n_background_\nr\ng\nb"),
        ("a.yaml", "names: [r, g, b]"),
    ],
)
def test_the_names_of_a_detector_however_they_are_written(name, text):
    toy.write_trained(Path("pets"))
    put(Path(name), text)
    assert Detector("pets", names=name).names == ["r", "g", "b"]


@pytest.mark.parametrize(
    ("text", "first"), [("0: bolt\n1: washer", 0), ("1 bolt\n2 washer", 1), ("__ignore__\nbolt\nwasher", 0)]
)
def test_a_model_adds_its_classes_to_such_a_list(text, first):
    toy.write_trained(Path("pets"))
    right = with_ids(first)
    put(Path("data/classes.txt"), text)
    Image.fromarray(toy.picture(toy.SCENES["a"])).save("data/new.png")
    run("detect", "pets", "data/new.png", "--save-labels")
    boxes = read("data")[0]
    assert [row[0] for row in boxes.pop("new")] == ["blue", "red"]
    assert {stem: [row[0] for row in rows] for stem, rows in boxes.items()} == dict.fromkeys(
        right["boxes"], NAMES
    )


@pytest.mark.parametrize(
    "case",
    [reported.one_list_of_all_boxes, reported.format_labelme_json, reported.format_csv],
    ids=lambda case: case.__name__,
)
def test_a_model_labels_a_new_image_of_any_format_and_changes_no_other(case):
    toy.write_trained(Path("pets"))
    right = case(Path("data"))
    folder = min(Path("data").rglob("*.jpg")).parent
    Image.fromarray(toy.picture(toy.SCENES["a"])).save(folder / "new.png")
    run("detect", "pets", folder, "--save-labels", "--overwrite", status=1)
    boxes = {stem: [row[0] for row in rows] for stem, rows in read("data")[0].items()}
    assert boxes == dict.fromkeys(right["boxes"], NAMES) | {"new": ["blue", "red"]}


def test_label_studios_ids_are_those_of_its_notes():
    notes = {"categories": [{"id": 1, "name": "washer"}, {"id": 0, "name": "bolt"}]}
    write({"data/classes.txt": "washer\nbolt", "data/notes.json": json.dumps(notes)})
    assert_right(with_ids(0), "data")


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": "bolt\nwasher", "labels.txt": "washer\nbolt"},
        {"data.yaml": "train: .\nnames: [bolt, washer]", "obj.names": "washer\nbolt"},
    ],
)
def test_lists_in_different_orders_are_refused(files):
    with_ids(0)
    write({f"data/{name}": text for name, text in files.items()})
    with pytest.raises(DarknetError, match=r"[Mm]ake them the same"):
        read("data")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("ann/a.jpg.json", '{"size": {}, "objects": []}', "Supervisely"),
        ("train.tfrecord", "x", "a TFRecord file"),
        ("boxes.xlsx", "x", "Save it as CSV"),
        ("labels.tar.gz", "x", "Unpack it"),
        ("b.heic", "x", "HEIC"),
    ],
)
def test_a_refusal_names_what_it_met(name, text, words):
    reported.picture(Path("data/a.jpg"), 0)
    put(Path("data", name), text)
    with pytest.raises(DarknetError, match=words):
        read("data")


def test_avif_is_read_upright_and_heic_is_named():
    exif, image = Image.Exif(), Image.new("RGB", (64, 32), "red")
    exif[0x0112] = 6
    image.paste("blue", (0, 0, 32, 32))
    image.save("a.jpg", "AVIF", exif=exif)
    pixels = read_image(Path("a.jpg"))
    assert (pixels.shape, pixels[8, 16].argmax(), pixels[56, 16].argmax()) == ((64, 32, 3), 2, 0)
    Path("b.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99))
    with pytest.raises(DarknetError, match="is HEIC, which is not read"):
        read_image(Path("b.jpg"))
