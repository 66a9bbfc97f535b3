"""The labelling page in a browser."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys

from darknet_py import label, review
from tests.browser import chromium
from tests.inference import toy
from tests.project.editor.driving import Client, Page, until

PATCH = 150, 200, 190, 230  # In an upright photo of 400 by 500.
POLYGON = b"1 0.1 0.1  0.3 0.1 0.2 0.3 # roof\r\n"
NAME = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def write_photo(path, orientation=1):
    pixels = np.zeros((500, 400, 3), np.uint8)
    pixels[PATCH[1] : PATCH[3], PATCH[0] : PATCH[2], 0] = 255
    (exif := Image.Exif())[0x0112] = orientation
    stored = {1: pixels, 6: np.rot90(pixels), 2: pixels[:, ::-1]}[orientation]
    Image.fromarray(stored).save(path, exif=exif, quality=100, subsampling=0)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("photos")).mkdir()
    (folder / "classes.txt").write_text("cat\ndog\n")
    for name in "a", "b":
        write_photo(folder / f"{name}.jpg")
    return folder


@contextmanager
def opened(browser, folder, queue="all", **options):
    with label(folder, device="cpu", **options) as served:
        client = Client(served.address)
        client.wait()
        if queue:
            client("remember", queue=queue)
        yield Page(browser, served.address)


def rows(path):
    """Return each row's class and its edges in pixels of the photo."""
    values = np.array(Path(path).read_text().split(), float).reshape(-1, 5)
    centre, half = values[:, 1:3] * (400, 500), values[:, 3:] * (200, 250)
    return np.column_stack([values[:, 0], centre - half, centre + half])


@pytest.mark.parametrize(("name", "orientation"), [("a.jpg", 1), ("a.jpg", 6), ("a.webp", 2)])
def test_a_drawn_box_is_the_saved_box_at_any_zoom(browser, photos, name, orientation):
    (photos / "a.jpg").unlink()
    write_photo(photos / name, orientation)
    with opened(browser, photos) as page:
        for zoom in "", "=", "++", "+++":
            page.press(zoom + Keys.ESCAPE)
            page.drag((500, 400), (510, 415), "right")
            page.press("w")
            page.drag(*page.red_patch())
            page.saved()
        assert page.text("zoom") == "759%"
    assert rows(photos / "a.txt") == pytest.approx(np.tile([0, *PATCH], (4, 1)), abs=1)


def test_fingers_zoom_and_draw_and_a_pinch_draws_nothing(browser, photos):
    with opened(browser, photos) as page:
        before = page.text("zoom")
        page.touch([(500, 400), (560, 400)], [(470, 400), (590, 400)])
        assert int(page.text("zoom")[:-1]) == pytest.approx(2 * int(before[:-1]), abs=2)
        page.touch(*([corner] for corner in page.red_patch()))
        page.saved()
    assert rows(photos / "a.txt") == pytest.approx(np.array([[0, *PATCH]]), abs=1)


def test_a_box_is_moved_and_resized_with_the_mouse(browser, photos):
    with opened(browser, photos) as page:
        page.press("=")
        first, last = np.array(page.red_patch())
        page.drag(first, last)
        page.drag(first + 15, first + 35)
        page.drag(last + 20, last + 30)
        page.saved()
    assert rows(photos / "a.txt") == pytest.approx(np.array([[0, 170, 220, 220, 260]]), abs=1)


def test_the_keys_alone_label_a_folder_that_has_nothing(browser, photos):
    (photos / "classes.txt").unlink()
    write_photo(photos / "c.jpg")
    with opened(browser, photos) as page:
        page.press("=w" + Keys.ENTER)
        page.press(Keys.RIGHT * 2 + Keys.DOWN, Keys.SHIFT)
        page.press(Keys.ENTER)
        page.press(NAME + Keys.ENTER)
        page.shows("class-list", "1 / 1")
        page.press(Keys.LEFT * 3)
        page.press(Keys.DOWN * 2, Keys.ALT)
        page.press("d")
        page.shows("name", "b.jpg")
        page.press("v", Keys.CONTROL)
        page.shows("verdict", "Checked")
        page.press("ec")
        page.press("כלב" + Keys.ENTER)
        page.shows("class-list", "כלב")
        page.press("d")
        page.shows("name", "c.jpg")
        page.press("n?")
        page.saved()
        page.shows("checked", "3 of 3")
        assert "Copy the previous" in page.text("help") and NAME in page.text("class-list")
        assert browser.title.startswith("photos")
    assert (photos / "classes.txt").read_text("utf-8") == f"{NAME}\nכלב\n"
    for class_id, name in enumerate("ab"):
        assert rows(photos / f"{name}.txt") == pytest.approx(
            np.array([[class_id, 197, 250, 229, 268]]), abs=0.01
        )
    assert (photos / "c.txt").read_bytes() == b""


def test_undo_restores_the_very_bytes_on_any_image_and_redo_the_change(browser, photos):
    (photos / "a.txt").write_bytes(POLYGON)
    with opened(browser, photos) as page:
        page.press("e" + Keys.DELETE + "d")
        page.shows("name", "b.jpg")
        page.drag(*page.red_patch())
        page.saved()
        assert (photos / "a.txt").read_bytes() == b"" and len(rows(photos / "b.txt")) == 1
        page.press("zz", Keys.CONTROL)
        page.shows("name", "a.jpg")
        page.saved()
        assert (photos / "a.txt").read_bytes() == POLYGON and not (photos / "b.txt").exists()
        page.press("y", Keys.CONTROL)
        page.saved()
        assert (photos / "a.txt").read_bytes() == b""


@pytest.mark.parametrize(("choice", "left"), [("Load theirs", 0), ("Replace with mine", 1)])
def test_a_second_tab_does_not_overwrite_the_first(browser, photos, choice, left):
    with opened(browser, photos) as page:
        first, address = browser.current_window_handle, browser.current_url
        page.press("2")
        # A tab that gets the focus back reads the file again, and so would see the other's change in time.
        browser.execute_cdp_cmd("Emulation.setFocusEmulationEnabled", {"enabled": True})
        browser.switch_to.new_window("tab")
        other = Page(browser, address)
        other.press("1")
        other.drag(*other.red_patch())
        other.saved()
        browser.close()
        browser.switch_to.window(first)
        page.drag(*page.red_patch())
        page.shows("alert", "in another tab")
        assert "Not saved" in page.text("saving") and rows(photos / "a.txt")[:, 0].tolist() == [0]
        page.click(choice)
        page.saved()
        assert rows(photos / "a.txt")[:, 0].tolist() == [left]
        assert [rows(each)[0, 0] for each in photos.glob(".*/copies/*/a.txt")] == [0] * left


def test_a_full_disk_is_shown_and_the_change_is_saved_once_there_is_room(browser, photos, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (photos / "a.txt").write_bytes(POLYGON)
    with opened(browser, photos) as page:
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", fail)
            page.drag(*page.red_patch())
            page.shows("alert", "No space left on device")
            page.shows("saving", "Not saved")
            assert (photos / "a.txt").read_bytes() == POLYGON
        page.saved()
        assert not list(photos.rglob("*.partial"))
    assert (photos / "a.txt").read_bytes().startswith(POLYGON + b"0 0.42")


def test_a_change_outlives_a_killed_server_and_so_does_the_place(browser, photos):
    command = [sys.executable, "-m", "darknet_py", "label", photos]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = Page(browser, server.stdout.readline().split()[-1])
            page.press("d")
            until(lambda: "b.jpg" in (photos / ".darknet-py-label/place.json").read_text())
            browser.refresh()
            page.shows("name", "b.jpg")
        finally:
            server.kill()
    page.drag(*page.red_patch())
    page.shows("alert", "Not saved. The server does not answer")
    with opened(browser, photos, queue=None) as page:
        page.saved()
        assert page.text("name") == "b.jpg"
    assert rows(photos / "b.txt") == pytest.approx(np.array([[0, *PATCH]]), abs=1)


def test_proposals_are_saved_only_once_they_are_accepted(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    (folder := Path("new/photos")).mkdir(parents=True)
    Image.fromarray(toy.picture([(0, 0, 0), (1, 1, 1), (2, 2, 2)])).save(folder / "a.png")
    with opened(browser, folder, model="toy.cfg", weights="toy.weights", classes="blue,red,green") as page:
        page.shows("proposed", "3")
        assert not (folder / "a.txt").exists()
        page.press(Keys.ENTER)
        page.saved()
        assert len(rows(folder / "a.txt")) == 1
        page.press(Keys.ENTER, Keys.SHIFT)
        page.shows("proposed", "0")
        page.saved()
    assert sorted((folder / "a.txt").read_text().splitlines()) == [
        f"{class_id} {place:f} {place:f} 0.250000 0.250000"
        for class_id, place in enumerate((0.625, 0.125, 0.375))
    ]


def test_each_suspect_is_mended_by_one_key_or_dismissed_for_good(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = toy.write_trained(Path("pets"), valid=range(1, 12, 2), train=range(0, 12, 2)) / "images"
    right = {number: [(kind, kind, (number + kind) % 3) for kind in range(3)] for number in range(12)}
    for number, squares in right.items():
        Image.fromarray(toy.picture(squares)).save(folder / f"{number}.png")
        _, x, y = squares[2]
        wrong = [[], [(0, x, y)], [(2, x + 0.4, y)], [squares[2], (1, 3, 3)], [squares[2], (0, 3, 3)]]
        (folder / f"{number}.txt").write_text(toy.labels(squares[:2] + [*wrong, squares[2:]][min(number, 5)]))
    with opened(browser, "pets", "suspects") as page:
        page.shows("length", "of 5")
        assert "Nothing there (2)" in page.text("kind")
        for _ in range(5):
            name = page.text("name")
            page.press("x" if name.endswith("4.png") else Keys.ENTER)
            until(lambda name=name: page.text("name") != name or page.text("toast"))
        page.saved()
    for number in range(4):
        saved = np.loadtxt(folder / f"{number}.txt")
        assert saved == pytest.approx(np.loadtxt(toy.labels(right[number]).splitlines()), abs=1e-5)
    assert len(np.loadtxt(folder / "4.txt")) == 4 and not review("pets").suspects
    assert not review("pets", shutil.copytree(folder, "source")).suspects
    with opened(browser, "pets", "suspects") as page:
        page.shows("blank", "No suspect is left")
