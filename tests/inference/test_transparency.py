"""Every reader of a transparent image sees what a viewer shows, except those that stand in for Darknet."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import Detector, darknet, evaluate
from darknet_py.compat.images import floats_of
from darknet_py.dataset.images import image_digest, read_image
from darknet_py.dataset.samples import Sample
from darknet_py.dataset.sources import Sources
from darknet_py.inference.pictures import as_source
from darknet_py.project.assembly.copies import _content
from tests.cli.running import run
from tests.inference import toy

RGBA = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
SHOWN = np.round(128 + (RGBA[..., :3] - 128.0) * RGBA[..., 3:] / 255)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))


def in_training(path, channels=3, as_darknet=False):
    words = Sources([Sample(path, (8, 6))], channels, None, as_darknet).decode(0)
    return words[:-1].view(np.uint8).reshape(8, 10, 4)[1:-1, 1:-1, :channels]


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_files_pil_images_arrays_and_training_have_the_same_pixels(suffix):
    Image.fromarray(RGBA).save(path := Path(f"a.{suffix}"), lossless=True)
    bgra = cv2.cvtColor(RGBA, cv2.COLOR_RGBA2BGRA)
    for pixels in read_image(path), as_source(Image.open(path), 3), as_source(bgra, 3), in_training(path):
        assert np.array_equal(pixels, SHOWN)
    grey = cv2.cvtColor(SHOWN.astype(np.uint8), cv2.COLOR_RGB2GRAY)[..., None].astype(int)
    for pixels in read_image(path, 1), as_source(bgra, 1), in_training(path, 1):
        assert np.abs(pixels - grey).max() <= 1


@pytest.mark.parametrize(
    ("mode", "colours", "options"),
    [
        ("LA", [(9, 0), (200, 255)], {}),
        ("L", [9, 200], {"transparency": 9}),
        ("I;16", [2304, 51200], {"transparency": 2304}),
        ("RGB", [(9, 9, 9), (200, 200, 200)], {"transparency": (9, 9, 9)}),
        ("P", [(9, 9, 9), (200, 200, 200)], {"transparency": 0}),
    ],
)
def test_every_kind_of_transparency(mode, colours, options):
    image = Image.new(mode, (2, 1), colours[0])
    image.putpixel((1, 0), colours[1])
    image.save("a.png", **options)
    assert read_image(Path("a.png")).tolist() == [[[128] * 3, [200] * 3]]


def test_an_alpha_of_zero_everywhere_is_opaque_and_a_fourth_channel_is_kept():
    Image.fromarray(RGBA * np.uint8([1, 1, 1, 0])).save(path := Path("a.png"))
    assert np.array_equal(read_image(path), RGBA[..., :3])
    Image.fromarray(RGBA).save(path)
    assert np.array_equal(in_training(path, 4), RGBA)


def test_an_image_is_known_by_what_it_shows():
    Image.fromarray(RGBA).save("a.webp", lossless=True)
    Path("copy.png").write_bytes(_content(Path("a.webp"), "copy.png"))
    Image.fromarray(np.dstack([RGBA[..., :3], 255 - RGBA[..., 3]])).save("other.png")
    source, copy, other = (image_digest(Path(name)) for name in ("a.webp", "copy.png", "other.png"))
    assert source == copy != other


def test_only_darknets_verbs_find_what_is_hidden():
    alpha = np.full((64, 64), 255, np.uint8)
    alpha[:, 32:] = 0  # This hides the blue square.
    Image.fromarray(np.dstack([toy.picture(toy.SCENES["a"]), alpha])).save("images/a.png")
    assert [each.name for each in Detector("toy.cfg", "toy.weights").detect("images/a.png")] == ["red"]
    assert evaluate("toy.cfg", "toy.data", "toy.weights").map == pytest.approx(2 / 3)
    files = "toy.data", "toy.cfg", "toy.weights"
    run("detector", "test", *files, "images/a.png", "-out", "found.json")
    assert len(json.loads(Path("found.json").read_text())[0]["objects"]) == 2
    assert "1.000000" in run("detector", "map", *files).stdout
    Image.fromarray(RGBA).save(path := Path("a.png"))
    assert np.array_equal(in_training(path, as_darknet=True), RGBA[..., :3])
    assert np.allclose(floats_of(darknet.load_image(b"a.png", 0, 0)).max(), RGBA[..., :3].max() / 255)
