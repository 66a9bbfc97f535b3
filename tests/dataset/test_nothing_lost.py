"""Layouts in which a box, a name or a split could go astray with no error."""

import base64
import json
from pathlib import Path

import pytest

from darknet_py import DarknetError
from darknet_py.dataset.readers import class_ids
from darknet_py.formats.names import read_names
from tests.dataset import programs
from tests.dataset.reported import NAMES, answer, labelme, lines, picture, pictures, put, voc, yolo
from tests.dataset.test_as_it_comes import assert_right, read, with_ids, write
from tests.project.importers.seen import stems, write_dataset


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(found):
    rows = (",".join(map(str, (f"{stem}.jpg", *box))) for stem, boxes in found.items() for box in boxes)
    return "filename,class,xmin,ymin,xmax,ymax\n" + lines(rows)


def coco(found):
    boxes = [
        {"image_id": stem, "category_id": name, "bbox": [left, top, right - left, bottom - top]}
        for stem in found
        for name, left, top, right, bottom in found[stem]
    ]
    images = [{"id": stem, "file_name": f"{stem}.jpg"} for stem in found]
    return json.dumps(
        {"images": images, "categories": [{"id": n, "name": n} for n in NAMES], "annotations": boxes}
    )


PER_IMAGE = {
    "yolo": (".txt", lambda _, boxes: yolo(boxes)),
    "voc": (".xml", voc),
    "labelme": (".json", labelme),
    "csv": (".csv", lambda stem, boxes: table({stem: boxes})),
    "coco": (".json", lambda stem, boxes: coco({stem: boxes})),
}


def save(kind, found, folder="data"):
    suffix, text = PER_IMAGE[kind]
    write({f"{folder}/{stem}{suffix}": text(stem, boxes) for stem, boxes in found.items()})
    put(Path(folder, "classes.txt"), lines(NAMES))


@pytest.mark.parametrize("track", [1, 2, 37])
@pytest.mark.parametrize("row", ["0 0.5 0.5 0.2 0.2", "0 0.1 0.1 0.4 0.1 0.4 0.3 0.1 0.3"])
def test_a_confidence_and_a_track_id_are_no_corner_of_a_polygon(row, track):
    picture(Path("data/a.jpg"), 0)
    put(Path("data/a.txt"), f"{row} 0.87 {track}")
    with pytest.raises(DarknetError, match=r"a\.txt:1: .* a confidence and a track's id"):
        read("data")


def test_a_polygon_may_end_on_the_bottom_edge():
    picture(Path("data/a.jpg"), 0)
    put(Path("data/a.txt"), "0 0.1 0.5 0.5 0.5 0.3 1\n0 0.6 0.1 0.9 0.1 0.7 0.4")
    assert read("data")[0]["a"][0] == pytest.approx(["0", 0.3, 0.75, 0.4, 0.5])


@pytest.mark.parametrize("others", ["yolo", "voc"])
@pytest.mark.parametrize("kind", PER_IMAGE)
def test_a_labelled_heic_photo_is_refused_until_it_is_converted(kind, others):
    found = pictures(Path("data"), 3)
    save(others, found)
    photo = Path("data/IMG_1.HEIC")
    photo.write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    assert_right(answer(found), "data")
    found["IMG_1"] = picture(Path("IMG_1.jpg"), 9)
    save(kind, {"IMG_1": found["IMG_1"]})
    with pytest.raises(DarknetError, match=r"IMG_1\.HEIC: this image has labels, but is HEIC"):
        read("data")
    Path("IMG_1.jpg").rename("data/IMG_1.jpg")
    assert_right(answer(found), "data")


@pytest.mark.parametrize("kind", ["yolo", "voc"])
def test_labels_under_an_unknown_name_do_not_leave_their_photo_as_background(kind):
    found = pictures(Path("photos"), 3)
    save(kind, {stem.replace("000", "000_Ab3dE9x"): boxes for stem, boxes in found.items()}, "export")
    with pytest.raises(DarknetError, match=r"Ab3dE9x.* no image has this file's name.*tray_000\.jpg"):
        read("export", "photos")
    result = write_dataset([Path("export"), Path("photos")], Path("out"), skip_bad=True)
    assert sorted(stem for split in stems(result).values() for stem in split) == ["tray_001", "tray_002"]


def test_boxes_in_a_text_file_of_no_known_format_are_refused():
    found = pictures(Path("data"), 3)
    found.pop("tray_002")
    save("yolo", found)
    put(Path("data/more.txt"), "tray_002.jpg bolt 10 20 40 50")
    with pytest.raises(DarknetError, match=r"more\.txt: .* seems to hold boxes for .*tray_002"):
        read("data")


@pytest.mark.parametrize("kind", ["csv", "coco"])
def test_a_table_for_each_image(kind, monkeypatch):
    searches, search = [], class_ids.agreed_classes
    monkeypatch.setattr(class_ids, "agreed_classes", lambda tree: searches.append(tree) or search(tree))
    save(kind, found := pictures(Path("data"), 6))
    Path("data/classes.txt").unlink()
    assert_right(answer(found), "data")
    assert len(searches) <= 1


@pytest.mark.parametrize(("train", "valid"), [("csv", "json"), ("json", "csv")])
def test_splits_in_two_formats(train, valid):
    trained, held = pictures(Path("data"), 3), pictures(Path("data"), 2, 5)
    text = {"csv": table, "json": coco}
    write({f"data/train.{train}": text[train](trained), f"data/val.{valid}": text[valid](held)})
    assert_right(answer(trained | held, held), "data")


@pytest.mark.parametrize("sources", [["train", "val"], ["train.csv", "photos", "val.csv"]])
def test_sources_that_are_called_after_splits(sources):
    apart = "photos" in sources
    trained = pictures(Path("photos" if apart else "train"), 15)
    held = pictures(Path("photos" if apart else "val"), 6, 20)
    for split, found in ("train", trained), ("val", held):
        put(Path(f"{split}.csv" if apart else f"{split}/boxes.csv"), table(found))
    assert stems(write_dataset([*map(Path, sources)], Path("out"))) == {"train": [*trained], "valid": [*held]}


def test_lists_split_the_images_inside_labelme_files():
    found = pictures(Path("elsewhere"), 4)
    for stem, boxes in found.items():
        image = base64.b64encode(Path("elsewhere", f"{stem}.jpg").read_bytes()).decode()
        put(Path("data", f"{stem}.json"), json.dumps(json.loads(labelme(stem, boxes)) | {"imageData": image}))
    write({"data/train.txt": "tray_000\ntray_001\ntray_002", "data/val.txt": "tray_003.jpg"})
    assert_right(answer(found, ["tray_003"]), "data")


def save_tracks(frames, first, last):
    tracks = "".join(
        f'<track id="{index}" label="{name}">'
        + "".join(programs.cvat_box(boxes[index], f'frame="{frame}"') for frame, boxes in frames.items())
        + "</track>"
        for index, name in enumerate(NAMES)
    )
    meta = f"<start_frame>{first}</start_frame><stop_frame>{last}</stop_frame>"
    programs.put(Path("export"), programs.cvat_file(tracks, meta))


@pytest.mark.parametrize("first", [0, 1])
def test_a_cvat_job_in_the_middle_of_a_video_whose_frames_count_from_0_or_1(first):
    found = list(pictures(Path("photos"), 8, first).items())
    save_tracks({frame: found[frame][1] for frame in (4, 5, 6)}, 4, 6)
    assert_right(answer(dict(found[4:7])), "export", "photos")


def test_a_frame_that_a_track_skips_is_no_background():
    found = pictures(Path("photos"), 3)
    del found["tray_001"]
    save_tracks({0: found["tray_000"], 2: found["tray_002"]}, 0, 2)
    assert_right(answer(found), "export", "photos")


def test_mots_rows_under_another_name_are_named():
    picture(Path("data/img1/000001.jpg"), 0)
    put(Path("data/gt/gt_half.txt"), "1,1,10,20,30,40,1,1,1")
    with pytest.raises(DarknetError, match=r"gt_half\.txt has MOT's rows.*rename it to gt\.txt"):
        read("data")


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n0,bolt\n1,washer",
        "class_name;class_id\nbolt;0\nwasher;1",
        "# Our parts\nbolt\nwasher",
        "0: 'bolt',\n1: 'washer',",
    ],
)
def test_a_class_list_with_a_header_or_with_commas(text):
    put(Path("data/classes.txt"), text)
    assert_right(with_ids(0), "data")


@pytest.mark.parametrize("separator", ",;\t")
def test_lists_that_a_spreadsheet_saved(separator):
    classes = 'Parts of 2024,,\n,,\n"id","name",note\n0.0,"bolt",ok\n,,\n1.0,washer,\n'
    valid = "Held out,\nimage,note\ntray_002.jpg,a\ntray_003.jpg,b\n"
    save("yolo", found := pictures(Path("data"), 4))
    Path("data/classes.txt").unlink()
    write(
        {"data/classes.csv": classes.replace(",", separator), "data/val.csv": valid.replace(",", separator)}
    )
    assert_right(answer(found, ["tray_002", "tray_003"]), "data")


@pytest.mark.parametrize("text", ["0 r\n1 g\n3 b", "???\nr\ng\n???\nb"])
def test_gaps_in_a_list_are_dropped_for_a_model_that_has_none(text):
    put(Path("a.txt"), text)
    assert read_names("a.txt", 3) == ["r", "g", "b"]
    assert read_names("a.txt", 4)[3] == "b"
