"""Labelling with a model, into datasets that have classes of their own."""

from pathlib import Path

import pytest
from PIL import Image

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
    run(*command)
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
