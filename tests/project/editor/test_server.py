"""What the labelling page's server reads, writes and refuses."""

import logging
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from darknet_py import DarknetError, Project, detect, evaluate, label
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import read_image
from darknet_py.dataset.opening import open_dataset
from darknet_py.formats.record import Record
from darknet_py.project.editor import listing
from darknet_py.project.editor.pixels import for_browser
from darknet_py.project.editor.proposals import Proposer
from darknet_py.project.editor.rows import EditedBox, Rows
from tests.cli.running import run
from tests.project import world
from tests.project.editor.driving import Client

NEW, ROW = [0.5, 0.5, 0.25, 0.25], "0.500000 0.500000 0.250000 0.250000"
MODEL = {"model": "toy/toy.cfg", "weights": "toy/toy.weights", "device": "cpu"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    world.write_toy()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_untouched_rows_keep_their_bytes(encoding, end):
    def encoded(*lines):
        return ("\ufeff" * (encoding == "utf-16-be") + end.join(lines)).encode(encoding)

    twice, pair = "0 .2 .2 .1 .1", "2 0.5 0.5 0.25 0.25 3 .1 .1 .1 .1"
    polygon, kept = " 0.1 0.1 0.4 0.1 0.3 0.5", ("", "# a note", "no row", "0\t0,7 0,7 0,1 0,1 ")
    rows = Rows(Path("a.txt"), content := encoded(twice, f"1{polygon}", pair, twice, *kept))
    assert (
        rows.edited([EditedBox(class_id, None, row) for row, class_id in enumerate([0, 1, 2, 3, 0])])
        == content
    )
    edited = [EditedBox(12, None, 1), EditedBox(2, None, 2), EditedBox(0, None, 4), EditedBox(4, NEW)]
    assert rows.edited(edited) == encoded(f"12{polygon}", f"2 {ROW}", *kept, f"4 {ROW}", "")


@pytest.mark.parametrize("orientation", [1, 3, 7])
@pytest.mark.parametrize(
    ("suffix", "mode"), [(".jpg", "RGB"), (".jpg", "CMYK"), (".png", "RGBA"), (".tif", "L")]
)
def test_the_browser_gets_the_pixels_of_training_and_no_metadata(suffix, mode, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.fromarray(world.photo(1)[0][:40]).convert(mode)
    image.save(path := Path(f"a{suffix}"), exif=exif, icc_profile=profile)
    shown = Image.open(BytesIO(for_browser(path)[0]))
    assert not {"exif", "icc_profile"} & set(shown.info)
    assert np.array_equal(shown, read_image(path))


def test_only_the_page_gets_in_and_only_to_the_dataset():
    folder = world.dataset("d", range(2))
    Path("private.txt").write_text("private")
    with label(folder) as served:
        client = Client(served.address)
        assert client.parts.hostname == "127.0.0.1"
        assert [client.request(path)[0] for path in ("", "main.js", "image/0")] == [200] * 3
        refused = [
            client.request("/"),
            client.request("/guess/image/0"),
            client.request("image/0", Host="other.invalid", Origin=None),
            client.request("api/status", "{}", Origin="http://other.invalid"),
            client.request("api/status", "{}", Origin=None),
        ]
        assert {status for status, _ in refused} == {403}
        assert {client.request(path)[0] for path in ("../app.py", "image/../../private.txt", "image/2")} <= {
            400,
            404,
        }
        file = client("labels", index=0)
        assert "error" in client.save(file | {"name": "../private.jpg"}, [])
        for box in [-1, NEW, None], [0, [9, 9, 9, 9], None], [0, None, None], ["0", NEW, None]:
            assert "error" in client.save(file, [box])
        assert client("labels", index=0) == file


def test_a_label_file_that_is_a_link_out_of_the_dataset_is_neither_served_nor_written():
    folder = world.dataset("d", range(2))
    (folder / "i0.txt").rename("private.txt")
    try:
        (folder / "i0.txt").symlink_to("../private.txt")
    except OSError:
        pytest.skip("needs links")
    with label(folder) as served:
        client = Client(served.address)
        assert "leads out" in client("labels", index=0)["error"]
        assert "leads out" in client.save({"name": "i0.jpg", "version": "", "source": None}, [])["error"]


def test_the_first_change_keeps_a_copy_and_a_change_on_disk_is_not_overwritten():
    path = world.dataset("d", range(2)) / "i0.txt"
    first = path.read_bytes()
    with label("d") as served:
        client = Client(served.address)
        for class_id in 1, 2:
            client.save(file := client("labels", index=0), [[class_id, NEW, None]])
        path.write_text("0 .1 .1 .1 .1\n")
        assert "changed on disk" in client.save(file, [])["error"]
    assert path.read_text() == "0 .1 .1 .1 .1\n"
    assert [each.read_bytes() for each in Path("d").glob(".*/copies/*/*")] == [first]
    with open_dataset(Path("d"), findings=(findings := Findings())) as dataset:
        assert len(dataset.samples) == 2 and not findings.warnings


@pytest.mark.parametrize("read_in_full", [0, 2000])
def test_labels_and_classes_go_where_the_dataset_has_its_own(monkeypatch, read_in_full):
    monkeypatch.setattr(listing, "_READ_IN_FULL", read_in_full)
    monkeypatch.setattr(listing, "_SAMPLED", 1)
    for split, seeds in ("train", range(8, 12)), ("val", range(2)):
        images = world.dataset(f"d/images/{split}", seeds)
        (images / "classes.txt").unlink()
        Path("d/labels", split).mkdir(parents=True)
        for path in images.glob("*.txt"):
            path.rename(Path("d/labels", split, path.name))
    Path("d/labels/train/i11.txt").unlink()
    Path("d/data.yaml").write_text(
        "train: images/train\nval: images/val\nnames: [red, green, blue]  # ours\n"
    )
    with label("d", classes=["Red", "grey"]) as served:
        client = Client(served.address)
        client.wait()
        assert client("unchecked") == [3] and client("status")["counts"] == [2, 2, 1]
        client.save(client("labels", index=3), [[3, NEW, None]])
    assert Path("d/labels/train/i11.txt").read_text() == f"3 {ROW}\n"
    assert Path("d/data.yaml").read_text().endswith('names: [red, green, blue, "grey"]  # ours\n')


def test_a_new_class_comes_after_the_ids_that_have_no_names():
    (world.dataset("d", range(3)) / "classes.txt").unlink()
    with label("d") as served:
        client = Client(served.address)
        assert client("add_class", name=" big\n cat ")["id"] == 3
        assert Path("d/classes.txt").read_text() == "0\n1\n2\nbig cat\n"
        Path("d/classes.txt").write_text("a\nb\nc\nd\ne\n")
        assert "another program" in client("add_class", name="dog")["error"]


def test_the_least_sure_come_first_and_near_duplicates_last(monkeypatch):
    doubts = {"i0": 0.2, "i1": 0.9, "i2": 0.5, "i3": 0.8, "i4": 0.1, "i5": 0.7}
    monkeypatch.setattr(Proposer, "doubt", lambda _, image: doubts[image.stem])
    folder = world.dataset("d", range(6), labelled=False)
    world.dataset("d", [6])
    for original, copy in ("i1", "i3"), ("i6", "i5"):
        shutil.copy(folder / f"{original}.jpg", folder / f"{copy}.jpg")
    with label("d", **MODEL) as served:
        (client := Client(served.address)).wait()
        assert client("unchecked") == [1, 2, 0, 4, 3, 5]


def test_what_cannot_be_opened_gets_the_command_to_run():
    folder = world.dataset("voc", [0], labelled=False)
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    (folder / "i0.xml").write_text(f"<annotation><object><name>red</name>{box}</object></annotation>")
    (world.dataset("kitti", [0], labelled=False) / "i0.txt").write_text("red 1 1 20 20\n")
    for name in "d.zip", "clip.mp4":
        Path(name).touch()
    Path("empty").mkdir()
    expected = {name: f"init {name} --out" for name in ("voc", "kitti", "d.zip")}
    for name, words in (
        expected | {"clip.mp4": "--save-labels", "empty": "no images", "x": "no such"}
    ).items():
        with pytest.raises(DarknetError, match=words):
            label(name)
    assert "--model" in run("label", "--help").stdout


def unchecked_in(project):
    return sum(not image.checked for image in Record.read(Project(project) / "project.json").images)


def test_checks_outlast_every_later_init_and_train_counts_the_rest(caplog):
    world.dataset("d", range(12), labelled=False)
    detect("toy/toy.cfg", "d", weights="toy/toy.weights", save_labels=True, device="cpu")
    project = world.init("d", "p")
    with label(project) as served:
        for index in range(5):
            Client(served.address).check(index)
        with pytest.raises(DarknetError, match="label is using"):
            world.init("d", "p")
    with caplog.at_level(logging.INFO):
        world.train(project)
    assert "nobody has checked: 7 of 12" in caplog.text
    world.train(second := world.init("d", "p2", earlier=project))
    assert [unchecked_in(each) for each in (second, world.init("d", "p3", earlier=second))] == [7, 7]
    assert unchecked_in(world.init("d", "p")) == 7 and not list(Path("p").glob("*earlier*"))


def test_a_class_added_to_a_project_waits_for_the_next_one(caplog):
    world.train(project := world.init(world.dataset("d", range(12)), "p"))
    with label(project, device="cpu") as served:
        client = Client(served.address)
        assert "init p --from p --out p-2" in client("add_class", name="grey")["note"]
        for index in range(12):
            file = client("labels", index=index)
            client.save(file, [[int(file["rows"][0][0]), None, 0], [3, [0.5, 0.5, 0.9, 0.9], None]])
        assert isinstance(client.suspects(), list) and not client("status")["problem"]
    world.train(project)
    assert "no room for grey" in caplog.text and len(evaluate(project).classes) == 3
    for sources, out, earlier in ("p", "p-2", project), ("d", "p-3", project), ("d", "p", None):
        made = world.init(sources, out, earlier=earlier)
        with open_dataset(made.data) as dataset:
            assert dataset.classes.names == (made / "model.names").read_text().split()
            assert [sorted(each.boxes[:, 0])[1:] for each in dataset.samples] == [[3]] * 12
    assert len(list(Path("p").glob("dataset-*.names"))) == 1 and not list(Path("p").glob("dataset.data.*"))
