from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py.dataset.readers.lists import read_class_names
from darknet_py.errors import DarknetError
from darknet_py.formats.data import read_data
from tests.dataset.listing import read_samples

ROW = "1 0.5 0.5 0.25 0.25\n"
NOISE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
JPEG, PNG = (cv2.imencode(suffix, NOISE)[1].tobytes() for suffix in (".jpg", ".png"))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("listed", "image", "label"),
    [
        ("obj/a.jpg", "obj/a.jpg", "obj/a.txt"),
        ("obj\\a b é.jpg \r\n\r\n", "obj/a b é.jpg", "obj/a b é.txt"),
        ("pets/obj/a.jpg", "obj/a.jpg", "obj/a.txt"),
        ("./obj/A.JPG", "obj/A.JPG", "obj/A.TXT"),
        ("Obj/a.jpg", "obj/a.JPG", "obj/a.txt"),
        ("c_jpg.rf.9f.jpg", "c_jpg.rf.9f.jpg", "c_jpg.rf.9f.txt"),
        ("images/val/a.jpg", "images/val/a.jpg", "labels/val/a.txt"),
        ("val/Images/a.jpg", "val/Images/a.jpg", "val/Labels/a.txt"),
        ("JPEGImages/a.jpg", "JPEGImages/a.jpg", "labels/a.txt"),
    ],
)
@pytest.mark.parametrize("folder", [".", "pets"])
def test_layouts_give_the_clean_result(listed, image, label, folder, monkeypatch, caplog):
    write({"pets/train.txt": listed, f"pets/{image}": JPEG, f"pets/{label}": ROW})
    list_file, image = Path("pets/train.txt").resolve(), Path("pets", image).resolve()
    monkeypatch.chdir(folder)
    (sample,) = read_samples(list_file, 2)
    assert sample.image.samefile(image)
    assert sample.boxes.tolist() == [[1, 0.5, 0.5, 0.25, 0.25]]
    assert not caplog.records


def test_a_cvat_export_works_with_warnings(caplog):
    write(
        {
            "job/obj.data": "train=data/train.txt\nvalid=data/train.txt",
            "job/train.txt": "data/obj_train_data/a.jpg",
        }
    )
    write({"job/obj_train_data/a.jpg": JPEG, "job/obj_train_data/a.txt": ROW})
    data = read_data("job/obj.data")
    assert data.path_of("valid") == Path("job/train.txt")
    (sample,) = read_samples(data.path_of("train"), 2)
    assert sample.image == Path("job/obj_train_data/a.jpg")
    assert [" data/ " in message for message in caplog.messages] == [True, True]


def test_one_warning_of_each_kind_gives_the_count_and_the_first_places(caplog):
    write({"train.txt": "\n".join(f"{number}.jpg" for number in range(7)), "0.txt": ROW * 2, "1.txt": ""})
    write({f"{number}.jpg": JPEG for number in range(7)})
    assert [len(sample.boxes) for sample in read_samples("train.txt", 2)] == [1, 0, 0, 0, 0, 0, 0]
    assert caplog.messages == [
        "Label rows that repeat an earlier row, left out (1): 0.txt:2.",
        "Images with no label file, treated as background (5): 2.jpg; 3.jpg; 4.jpg; and 2 more.",
    ]


@pytest.fixture
def _bad_images():
    write({"train.txt": "good.jpg\ngone.jpg\nempty.jpg\ncut.jpg\ncut.png", "good.jpg": JPEG, "good.txt": ROW})
    write({"empty.jpg": b"", "cut.jpg": JPEG[:-200], "cut.png": PNG[:-200]})


@pytest.mark.usefixtures("_bad_images")
def test_bad_images_and_labels_are_listed_together():
    write({"good.txt": "2 .5 .5 .1 .1"})
    with pytest.raises(DarknetError) as caught:
        read_samples("train.txt", 2)
    heading, *lines = str(caught.value).splitlines()
    assert heading == "5 problems:"
    assert [line.split()[0] for line in lines] == [*(f"train.txt:{n}:" for n in (2, 3, 4, 5)), "good.txt:1:"]


@pytest.mark.usefixtures("_bad_images")
def test_bad_images_can_be_skipped(caplog):
    assert [sample.image.name for sample in read_samples("train.txt", 2, skip_bad=True)] == ["good.jpg"]
    assert "Bad images, left out (4): train.txt:2: gone.jpg" in caplog.text


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("", "list is empty"),
        ("gone.jpg", "none of the images"),
        ("images/a.jpg", r"sought in .*labels.a\.txt"),
    ],
)
def test_a_set_with_nothing_to_learn_is_refused(listed, cause):
    write({"train.txt": listed, "images/a.jpg": JPEG})
    with pytest.raises(DarknetError, match=cause):
        read_samples("train.txt", 2, skip_bad=True)


@pytest.mark.parametrize(("classes", "warnings"), [("cat\ndog", 0), ("Katze\ndog", 1)])
def test_labelimgs_class_list_is_compared(classes, warnings, caplog):
    write({"train.txt": "obj/a.jpg", "obj/a.jpg": JPEG, "obj/a.txt": ROW, "obj/classes.txt": classes})
    read_samples("train.txt", 2, names=["cat", "dog"])
    assert len(caplog.records) == warnings


def test_class_counts_must_agree():
    write({"a.data": "classes = 2\nnames = a.names", "a.names": "cat\ndog\n"})
    assert read_class_names(read_data("a.data"), 2, Path("a.cfg")) == ["cat", "dog"]
    with pytest.raises(
        DarknetError, match=r"a\.names has 2 names, a\.cfg has classes=3, a\.data has classes = 2"
    ):
        read_class_names(read_data("a.data"), 3, Path("a.cfg"))


def test_a_published_dataset(real, caplog):
    samples = read_samples(real / "bccd" / "train.txt", 3) + read_samples(real / "bccd" / "valid.txt", 3)
    assert (len(samples), sum(len(sample.boxes) for sample in samples)) == (364, 4886)
    assert "Boxes of zero size, left out (2)" in caplog.text
