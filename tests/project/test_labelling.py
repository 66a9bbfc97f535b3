"""Labelling with a model, into datasets that have classes of their own."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from PIL import Image

from darknet_py import DarknetError, detect
from darknet_py.dataset.opening import open_dataset
from darknet_py.formats.unchecked import first_unchecked_lines
from tests.cli.running import run
from tests.inference import toy
from tests.inference.video.clips import frame, write_clip
from tests.project.importers.seen import boxes_of, contents, write_dataset

RED = toy.labels([(1, 0, 1)])


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_trained(Path("pets"))


def save(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(toy.picture(toy.SCENES["a"])).save(name) if text is None else Path(name).write_bytes(
            text
        )


def names_in(dataset, stem="a"):
    return [name for name, *_ in boxes_of(write_dataset(Path(dataset), Path("read")), stem)]


LAYOUTS = {
    "classes.txt": {"set/a.png": None, "set/a.txt": RED.strip().encode(), "set/classes.txt": b"pink\r\nRed"},
    "yaml": {
        "set/images/train/a.png": None,
        "set/labels/train/a.txt": RED.encode("utf-16"),
        "set/data.yaml": b"train: images/train\nnc: 2\nnames: {0: pink, 1: Red}",
    },
    "data": {
        "set/obj/a.png": None,
        "set/obj/a.txt": RED.encode(),
        "set/obj.names": b"pink\nRed\n",
        "set/obj.data": b"classes = 2\nnames = obj.names\n",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_append_adds_only_the_unlabelled_box_under_its_name(layout):
    save(LAYOUTS[layout])
    command = "detect", "pets", next(iter(LAYOUTS[layout])), "--save-labels", "--append"
    run(*command)
    assert names_in("set") == ["Red", "blue"]
    before = contents(Path("set"))
    assert "Warning" not in run("detect", "pets", Path(command[2]).parent, *command[3:]).stderr
    assert contents(Path("set")) == before


def test_new_labels_get_a_class_list():
    save({"new/a.png": None})
    run("detect", "pets", "new", "--save-labels")
    assert sorted(names_in("new")) == ["blue", "red"]


def test_append_refuses_labels_whose_ids_have_no_names():
    save({"set/a.png": None, "set/a.txt": RED.encode()})
    assert "classes.txt" in run("detect", "pets", "set", "--save-labels", "--append", status=1).stderr
    assert Path("set/a.txt").read_text() == RED


def test_a_video_gives_the_frames_that_differ(monkeypatch):
    monkeypatch.setattr("tests.inference.video.clips.frame", lambda index: frame(5 * (index // 6)))
    run("detect", "pets", write_clip("clip.mp4", 18), "--save-labels")
    assert sorted(path.stem for path in Path("clip_frames").glob("*.jpg")) == [
        f"clip_{n:06}" for n in (1, 7, 13)
    ]
    assert names_in("clip_frames", "clip_000007") == ["red"]


MINE = b"0 0.5 0.9 0.05 0.05"
NEW_ROWS = "2 0.875000 0.625000 0.250000 0.250000", "1 0.125000 0.375000 0.250000 0.250000"


def label(source, **keywords):
    return detect("pets", source, save_labels=True, **keywords)


def read(folder):
    """Each image's class names as init reads them, and whether they are checked."""
    with open_dataset(Path(folder), search=True) as dataset:
        names = dataset.classes.names
        return {
            each.image.stem: (sorted(names[int(n)] for n in each.boxes[:, 0]), each.checked)
            for each in dataset.samples
        }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_append_keeps_a_copy_and_the_files_form(encoding, end):
    def encoded(*lines):
        return ("\ufeff" * (encoding == "utf-16-be") + "".join(line + end for line in lines)).encode(encoding)

    labels, names = encoded(MINE.decode()), encoded("pink", "red")
    save({"set/a.png": None, "set/a.txt": labels, "set/classes.txt": names})
    label("set", append=True)
    assert Path("set/a.txt").read_bytes() == encoded(MINE.decode(), *NEW_ROWS)
    assert Path("set/classes.txt").read_bytes() == encoded("pink", "red", "blue")
    assert [Path(f"set/{name}.txt.earlier-1").read_bytes() for name in ("a", "classes")] == [labels, names]


@pytest.mark.parametrize(
    ("listed", "text"),
    [
        *((name, b"cat\n") for name in ("labels.txt", "classes.txt", "obj.names", "day1/classes.txt")),
        ("day1/labels.txt", b"cat\n"),
        ("data.yaml", b"names: [cat]\n"),
        ("notes.json", b'{"categories": [{"id": 0, "name": "cat"}]}'),
    ],
)
def test_save_labels_does_not_rename_the_other_labels(listed, text):
    save({"d/day1/old.png": None, "d/day1/old.txt": MINE, f"d/{listed}": text, "d/day2/new.png": None})
    for _ in range(2):
        label("d/day2", append=True)
        assert read("d") == {"old": (["cat"], True), "new": (["blue", "red"], False)}


def test_splits_with_a_list_each_get_the_same_ids():
    for split in "train", "valid":
        save(
            {f"d/{split}/{split}.png": None, f"d/{split}/{split}.txt": MINE, f"d/{split}/classes.txt": b"cat"}
        )
    label("d/train", append=True, classes="red")
    label("d/valid", append=True, classes="blue")
    assert read("d") == {"train": (["cat", "red"], False), "valid": (["blue", "cat"], False)}


@pytest.mark.parametrize("name", ["coco.names", "faces.names", "labels.txt"])
def test_save_labels_leaves_another_models_names_file_alone(name):
    save({name: b"person\ncar\n", "images/a.png": None})
    for _ in range(2):
        label("images", overwrite=True)
        assert Path(name).read_bytes() == b"person\ncar\n" and read("images")["a"][0] == ["blue", "red"]


def test_the_list_of_a_dataset_next_door_is_not_changed():
    save({"obj.data": b"classes=1\nnames=obj.names\ntrain=train.txt", "obj.names": b"cat", "new/b.png": None})
    save({"train.txt": b"obj/a.png", "obj/a.png": None, "obj/a.txt": MINE})
    Path("labels").mkdir()
    for name in "red", "blue":
        label("new", append=True, classes=name)
    assert Path("obj.names").read_bytes() == b"cat" and read("new")["b"][0] == ["blue", "red"]


def test_a_class_that_a_labelling_program_added_keeps_its_id():
    save({"d/data.yaml": b"names: [cat]", "d/images/classes.txt": b"cat\ndog"})
    save({"d/images/a.png": None, "d/images/a.txt": b"1" + MINE[1:]})
    label("d/images", append=True)
    assert read("d")["a"][0] == ["blue", "dog", "red"]


def test_an_image_beside_several_datasets_gets_its_own_list():
    save({"w/x/classes.txt": b"cat", "w/y/classes.txt": b"dog", "w/a.png": None})
    for _ in range(2):
        label("w/a.png", overwrite=True)
        assert Path("w/classes.txt").read_text().split() == toy.NAMES


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("names: ['no', red] # two", """names: ['no', red, "blue"] # two"""),
        ("names: {0: a, 1: red,}", 'names: {0: a, 1: red, 2: "blue",}'),
        ("names:\r\n- a\r\n- red # last\r\n# end", 'names:\r\n- a\r\n- red # last\r\n- "blue"\r\n# end'),
        ("names:\r\n  1: red\r\n  0: a", 'names:\r\n  1: red\r\n  0: a\r\n  2: "blue"'),
    ],
)
def test_a_yaml_file_keeps_its_comments(before, after):
    start = "# Grüße\r\ntrain: images\r\nnc: {}  # classes\r\n"
    save({"set/data.yaml": (start.format(2) + before).encode(), "set/images/a.png": None})
    label("set/images")
    assert Path("set/data.yaml").read_bytes() == (start.format(3) + after).encode()
    assert read("set")["a"][0] == ["blue", "red"]


CORNERS = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
VOC = f"<annotation><object><name>cat</name><bndbox>{CORNERS}</bndbox></object></annotation>"
COCO = {
    "images": [{"id": 1, "file_name": "old.png"}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8]}],
}


@pytest.mark.parametrize("new", ["d/day1", "d/day2"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("day1/old.xml", VOC),
        ("Annotations/old.xml", VOC),
        ("day1/_annotations.coco.json", json.dumps(COCO)),
        ("annotations/instances.json", json.dumps(COCO)),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize(
    "extra", [{}, {"d/classes.txt": b"dog\ncat"}, {"d/data.yaml": b"names: [dog]"}], ids=len
)
def test_init_reads_new_text_labels_together_with_another_format(name, text, new, extra):
    save({"d/day1/old.png": None, f"d/{name}": text.encode(), **extra})
    expected = {"old": (["cat"], True)}
    for index, (kind, square) in enumerate([("red", 0), ("blue", 2), ("green", 1)]):
        Path(new).mkdir(exist_ok=True)
        Image.fromarray(toy.picture([(square, 1, 1)])).save(f"{new}/{index}.png")
        with pytest.raises(DarknetError, match="not YOLO text") if new == "d/day1" else nullcontext():
            label(new, append=True, classes=kind)
        expected[str(index)] = [kind], False
        assert read("d") == expected


def test_text_labels_in_another_form_are_refused_before_anything_is_written():
    save({"d/day1/old.png": None, "d/day1/old.txt": b"cat 1 1 9 9", "d/day2/new.png": None})
    before = contents(Path("d"))
    with pytest.raises(DarknetError, match="not YOLO text"):
        label("d/day2", append=True)
    assert contents(Path("d")) == before


def test_a_projects_copies_take_boxes_of_its_own_classes(caplog):
    for index in range(6):
        save({"d/classes.txt": b"cat\nblue", f"d/{index}.txt": MINE})
        Image.fromarray(toy.picture([*toy.SCENES["a"], (1, index % 4, index // 4 * 3)])).save(
            f"d/{index}.png"
        )
    run("init", "d", "--out", "p", "--model", "pets/model.cfg")
    names = Path("p/model.names").read_bytes()
    summary = label(next(Path("p").glob("dataset-*/train")), append=True)
    assert summary.labels and Path("p/model.names").read_bytes() == names and "were not saved" in caplog.text
    run("check", "p")
    with open_dataset(Path("p"), splits=["train"]) as dataset:
        assert {(tuple(each.boxes[:, 0]), each.checked) for each in dataset.samples} == {((0, 1), False)}


def test_only_the_classes_asked_for_start_a_list():
    save({"new/a.png": None})
    label("new", classes="blue")
    assert Path("new/classes.txt").read_text() == "blue\n" and read("new")["a"][0] == ["blue"]


def test_a_file_is_unchecked_until_a_person_changes_it():
    save({"set/a.png": None, "set/b.png": None, "set/a.txt": MINE, "set/classes.txt": b"cat"})
    a, b = Path("set/a.txt"), Path("set/b.txt")
    for name in "red", "blue":
        label("set", append=True, classes=name)
    b.write_bytes(b.read_bytes().replace(b"\n", b"\r\n"))
    assert first_unchecked_lines([a, b]) == {a: 2, b: 1}
    b.write_bytes(MINE)
    assert read("set") == {"a": (["blue", "cat", "red"], False), "b": (["cat"], True)}


def test_tracked_frames_are_saved_with_all_their_boxes(monkeypatch):
    monkeypatch.setattr("tests.inference.video.clips.frame", lambda index: frame(5 * (index // 6)))
    for out, track in ("plain", False), ("tracked", True):
        label(write_clip("clip.mp4", 18), track=track, out=out)
    assert read("tracked/clip_frames") == read("plain/clip_frames")
    assert [names for names, _ in read("tracked/clip_frames").values()] == [["red"]] * 3


def test_a_second_pass_does_not_mix_new_frames_into_corrected_ones_unmarked(monkeypatch):
    monkeypatch.setattr("tests.inference.video.clips.frame", lambda index: frame(5 * (index // 6)))
    label(write_clip("clip.mp4", 18), every=12)
    Path("clip_frames/clip_000001.txt").write_text(toy.labels([(0, 0, 0)]))
    with pytest.raises(DarknetError, match="corrected frames"):
        label("clip.mp4")
    label("clip.mp4", append=True)
    assert [checked for _, checked in read("clip_frames").values()] == [True, False, False]


def test_detector_test_follows_the_folders_list_too():
    save({"set/a.png": None, "set/classes.txt": b"blue\nred\n"})
    run(
        "detector",
        "test",
        "pets/dataset.data",
        "pets/model.cfg",
        "pets/backup/model_best.weights",
        "set/a.png",
        "-save_labels",
    )
    assert Path("set/a.txt").read_text().startswith("0 0.8750") and read("set")["a"] == (
        ["blue", "red"],
        False,
    )
