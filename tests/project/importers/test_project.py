"""What is written, and what is left alone."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from darknet_py.dataset.images import read_image
from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from darknet_py.formats.data import read_data
from darknet_py.system.progress import listening
from tests.project.importers.exports import NAMES, darknet, generated, labelimg, picture, save, zipped
from tests.project.importers.seen import contents, stems, write_dataset

PHOTOS = generated()
FILES = darknet(PHOTOS, NAMES)


def darknets_label(image):
    for folder in "train2017", "val2017", "train2014", "val2014":
        image = image.replace(f"/images/{folder}/", f"/labels/{folder}/", 1)
    return re.sub(r"\.(jpg|jpeg|png|bmp|ppm|tiff)$", ".txt", image.replace("/JPEGImages/", "/labels/", 1))


def test_darknet_finds_each_label_whatever_the_image_was_called(tmp_path, monkeypatch):
    names = ["x/a.jpg", "y/a.jpg", "x/a.png", "z/A.Jpg", "x/a-2.jpg", "x/b.webp", "x/c.tif", "x/d.jpg.jpg"]
    names += ["JPEGImages/e $(f) `g`;.jfif", "x/classes.bmp", "x/café 1.jpeg"]
    files = {}
    for index, name in enumerate(names):
        kind = Path(name).suffix if name.endswith(("webp", "tif")) else ".png"
        files |= {name: picture(index, suffix=kind), f"{name}.txt": f"{index} 0.5 0.5 0.2 0.2"}
    source = save(tmp_path / "source", files)
    monkeypatch.chdir(write_dataset(source, tmp_path / "my project").data.parent)
    settings = dict(
        line.replace(" ", "").split("=") for line in Path("dataset.data").read_text().splitlines()
    )
    images = Path(settings["train"]).read_text("utf-8").splitlines()
    assert len({darknets_label(image).lower() for image in images}) == len(names)
    for image in images:
        original = names[int(Path(darknets_label(image)).read_text().split()[0])]
        assert np.array_equal(read_image(Path(image)), read_image(source / original))
        assert not re.search(r"[$`;]|\.jpg.", image)
    assert Path(settings["backup"]).is_dir()


def test_it_trains_from_any_folder_after_a_move_and_without_its_source(tmp_path, monkeypatch):
    source = save(tmp_path / "source", FILES)
    write_dataset(source, tmp_path / "out")
    other = write_dataset(save(tmp_path / "other", labelimg(PHOTOS[:5], NAMES[::-1])), tmp_path / "other-out")
    moved = (tmp_path / "out").rename(tmp_path / "moved here")
    shutil.rmtree(source)
    monkeypatch.chdir(other.data.parent)
    with open_dataset(moved / "dataset.data") as read:
        assert (len(read.split("train")), len(read.split("valid")), read.classes.names) == (7, 3, NAMES)
        assert all(sample.image.is_relative_to(moved) for sample in read.samples)
    assert read_data(moved / "dataset.data").folder_of("backup", "") == moved / "backup"


def test_editing_the_project_leaves_the_source(imported, tmp_path):
    result = imported(FILES)
    before = contents(tmp_path / "source")
    for path in result.splits["train"][0].image.parent.iterdir():
        path.write_bytes(b"edited")
    assert contents(tmp_path / "source") == before


def test_a_second_run_replaces_its_own_files_and_no_other(imported, tmp_path):
    theirs = {"backup/net_best.weights": "1", "net.cfg": "2", "train.txt": "3"}
    imported(FILES)
    out = save(tmp_path / "out", theirs)
    smaller = zipped(tmp_path / "smaller.zip", labelimg(PHOTOS[:6], NAMES))
    write_dataset(smaller, out)
    write_dataset(smaller, tmp_path / "fresh")
    assert contents(out) == contents(save(tmp_path / "fresh", theirs))


def test_a_second_run_restores_what_is_missing(imported, tmp_path):
    first = imported(FILES).splits["train"][0].image
    before = contents(tmp_path / "out")
    first.unlink()
    imported(FILES)
    assert contents(tmp_path / "out") == before


def test_a_file_that_we_did_not_write_is_never_lost(imported, tmp_path):
    before = contents(save(tmp_path / "out", {"dataset.data": "mine"}))
    with pytest.raises(DarknetError, match="did not write this"):
        imported(FILES)
    assert contents(tmp_path / "out") == before


def test_files_that_were_changed_or_added_are_kept_by_a_second_run(imported, tmp_path):
    first = imported(FILES).splits["train"][0].image
    (listed,) = (tmp_path / "out").glob("*-train.txt")
    for path in first, first.with_name("notes.md"), listed, tmp_path / "out/dataset.data":
        path.write_text(f"my {path.name}")
    imported(FILES | {"my.names": "a\nb\nc"})
    kept = set(contents(tmp_path / "out").values())
    assert {f"my {name}".encode() for name in (first.name, "notes.md", listed.name, "dataset.data")} < kept


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interruption_leaves_the_folder_as_it_was(earlier, imported, tmp_path):
    def interrupt(progress):
        if (progress.task, progress.done) == ("Writing", 5):
            raise KeyboardInterrupt

    if earlier:
        imported(FILES)
    archive = zipped(tmp_path / "set.zip", labelimg(PHOTOS, NAMES))
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        write_dataset(archive, tmp_path / ("out" if earlier else "new/out"))
    assert contents(tmp_path) == before


def test_a_project_inside_its_dataset_is_not_read_as_part_of_it(tmp_path):
    source = save(tmp_path, labelimg(PHOTOS, NAMES))
    first, second = (write_dataset(source, source / "project") for _ in range(2))
    assert (stems(first), first.notes) == (stems(second), second.notes)


@pytest.mark.parametrize("out", ["", "images"])
def test_the_datasets_own_folders_are_refused(out, tmp_path):
    before = contents(save(tmp_path, FILES))
    with pytest.raises(DarknetError, match="never changed"):
        write_dataset(tmp_path, tmp_path / out)
    assert contents(tmp_path) == before


def test_a_project_is_a_dataset_too_but_not_for_itself(imported, tmp_path):
    result = imported(FILES)
    assert stems(write_dataset(result.data, tmp_path / "again")) == stems(result)
    before = contents(tmp_path / "out")
    with pytest.raises(DarknetError, match="own copy"):
        write_dataset(result.splits["train"][0].image.parents[1], tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_links_are_read_through_but_never_written_through(imported, tmp_path):
    source = save(tmp_path / "source", {"classes.txt": "ant\nbee\ncow"})
    with suppress(OSError):
        (source / "photos").symlink_to(save(tmp_path / "disk", labelimg(PHOTOS, NAMES)) / "photos", True)
    if not (source / "photos").is_symlink():  # Wine makes none, and does not say so.
        pytest.skip("needs the right to make symbolic links")
    (source / "loop").symlink_to(tmp_path)
    result = imported({})
    assert sum(map(len, result.splits.values())) == len(PHOTOS)
    result.data.unlink()
    result.data.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(DarknetError, match="link"):
        imported({})
    assert not (tmp_path / "elsewhere").exists()
