import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from darknet_py.dataset.images import check_image, image_size, read_image
from darknet_py.errors import FileError


@pytest.fixture
def picture():
    y, x = np.mgrid[:48, :64]
    return np.dstack([4 * x, 5 * y, 255 - 2 * x - y]).astype(np.uint8)


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP", "PPM"])
def test_lossless_formats_are_exact_under_any_name(tmp_path, picture, kind):
    path = tmp_path / "café 猫.JPG"
    Image.fromarray(picture).save(path, kind, lossless=True)
    assert np.array_equal(read_image(path), picture)
    assert image_size(path) == (64, 48)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_gives_the_upright_image(tmp_path, picture, kind, orientation):
    stored = Image.fromarray(picture)
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / "a", kind, exif=stored.getexif(), quality=98, lossless=True)
    upright = ImageOps.exif_transpose(stored)
    assert distance(read_image(tmp_path / "a"), np.asarray(upright)) < 2
    assert image_size(tmp_path / "a") == upright.size


def test_a_jpeg_with_bytes_after_its_end_is_the_same_image(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes() + b"a phone's video clip")
    assert distance(read_image(tmp_path / "b.jpg"), read_image(tmp_path / "a.jpg")) < 0.5


def test_broken_exif_is_ignored(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "a.jpg", exif=b"Exif\0\0nonsense here")
    assert distance(read_image(tmp_path / "a.jpg"), picture) < 3


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF")]
)
def test_other_colour_modes_become_rgb(tmp_path, picture, mode, kind):
    Image.fromarray(picture).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / "a", kind)
    assert distance(read_image(tmp_path / "a"), picture) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_channels_follow_the_network(tmp_path, picture, kind):
    grey = np.asarray(Image.fromarray(picture).convert("L"))[..., None]
    Image.fromarray(picture).save(tmp_path / "colour", kind)
    Image.fromarray(grey[..., 0]).save(tmp_path / "grey", kind)
    assert distance(read_image(tmp_path / "colour", 1), grey) < 1
    assert distance(read_image(tmp_path / "grey", 3), grey.repeat(3, axis=2)) < 1
    assert distance(read_image(tmp_path / "colour", 4), np.dstack([picture, np.full_like(grey, 255)])) < 2
    with pytest.raises(FileError, match="channels=2"):
        read_image(tmp_path / "colour", 2)


def test_alpha_is_kept_for_four_channels_and_can_be_dropped_for_three(tmp_path, picture):
    rgba = np.dstack([picture, picture[..., 0]])
    Image.fromarray(rgba).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png", 4), rgba)
    assert np.array_equal(read_image(tmp_path / "a.png", 3, composite=False), picture)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_become_eight_and_a_dark_result_is_refused(tmp_path, picture, name, channels):
    path, pixels = tmp_path / name, picture[..., :channels]
    cv2.imwrite(str(path), pixels[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(read_image(path, channels), pixels)

    cv2.imwrite(str(path), pixels.astype(np.uint16) * 16)
    with pytest.raises(FileError, match=r"nearly black\. Stretch its values"):
        read_image(path, channels)


def test_a_png_turns_when_its_exif_follows_the_pixels(tmp_path, picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    png = cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
    (tmp_path / "a.png").write_bytes(png[:-12] + chunk + png[-12:])
    assert np.array_equal(read_image(tmp_path / "a.png"), np.rot90(picture, -1))
    assert image_size(tmp_path / "a.png") == (48, 64)


@pytest.mark.parametrize(
    ("at_least", "size"), [((48, 64), (48, 64)), ((24, 33), (48, 64)), ((13, 16), (24, 32)), ((1, 1), (6, 8))]
)
def test_a_jpeg_is_halved_while_it_stays_large_enough(tmp_path, picture, at_least, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture).save(tmp_path / "a.jpg", exif=exif, quality=98)
    expected = cv2.resize(np.rot90(picture, -1), size, interpolation=cv2.INTER_AREA)
    assert distance(read_image(tmp_path / "a.jpg", at_least=at_least), expected) < 2


def test_stray_bytes_in_a_jpeg_are_harmless_and_lost_ones_are_not(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)).save(path)
    whole, pixels = path.read_bytes(), read_image(path)
    path.write_bytes(whole[:-2] + bytes(range(1, 40)) + whole[-2:])
    assert np.array_equal(read_image(path), pixels)
    for damaged in whole[:-900] + whole[-2:], whole[:-900] + bytes(900):
        path.write_bytes(damaged)
        with pytest.raises(FileError, match="cut short or damaged"):
            read_image(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("read", [read_image, image_size, check_image])
def test_a_named_pipe_is_refused_without_waiting(tmp_path, read):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(FileError, match="pipe"):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("kept", [0.01, 0.3, 0.6, 0.95])
@pytest.mark.parametrize("kind", ["JPEG", "progressive", "PNG", "BMP", "TIFF", "WEBP"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_file_is_refused(tmp_path, kind, kept):
    path = tmp_path / "a"
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8))
    noise.save(path, kind.replace("progressive", "JPEG"), progressive=kind == "progressive")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FileError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("read", [read_image, image_size])
def test_files_that_are_no_images_say_why(tmp_path, read):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    causes = {"empty.jpg": "empty", "page.jpg": "not an image", "nope.jpg": "no such file", "": "folder"}
    for name, cause in causes.items():
        with pytest.raises(FileError, match=cause):
            read(tmp_path / name)


@pytest.mark.parametrize("side", [13100, 30000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_header_is_refused_with_the_limit(tmp_path, side):
    path = tmp_path / "a.png"
    Image.new("RGB", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(FileError, match="170,000,000 pixels"):
        read_image(path)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}]
)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_grey_corner_is_not_taken_for_damage(tmp_path, picture, mode, options):
    picture[16:] = 128
    Image.fromarray(picture).convert(mode).save(tmp_path / "a.jpg", **options)
    assert (read_image(tmp_path / "a.jpg")[-1] == 128).all()
