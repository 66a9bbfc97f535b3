"""Image files as upright 8-bit arrays.

Pillow reads every header and every lossless format. Ordinary JPEG goes to OpenCV, which is faster.
"""

import io
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from darknet_py.errors import FileError
from darknet_py.formats.atomic import write_bytes
from darknet_py.formats.text import read_bytes, too_large, unreadable
from darknet_py.limits import LARGEST_IMAGE_FILE, MOST_PIXELS

log = logging.getLogger(__name__)

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_AS_RGB = getattr(cv2, "IMREAD_COLOR_RGB", None)  # Older versions of OpenCV 4 lack it.
_GREY = 128  # What a JPEG decoder fills in once its data has run out.
_LONG_RUN = bytes(256)
_NEARLY_BLACK = 16  # Where 12 bits of data in a 16-bit file end up.
_DAMAGED = "this image is cut short or damaged. Copy or download it again."
_TOO_LARGE = f"this image has more than the limit of {MOST_PIXELS:,} pixels. Scale it down or cut it up."

# Pillow would import these on a reading thread. A child forked at that moment would wait for it for ever.
for _name in "Jpeg", "Mpo", "Png", "Bmp", "WebP", "Gif", "Ppm":
    import_module(f"PIL.{_name}ImagePlugin")


class Vetted(NamedTuple):
    """A JPEG that has passed every check. While its bytes are the same, it needs none of them again."""

    length: int
    checksum: int
    orientation: int


def image_size(path: Path) -> tuple[int, int]:
    """The width and height of what ``read_image`` gives, from the header alone."""
    width, height, orientation = stored_shape(path)
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)


def stored_shape(path: Path) -> tuple[int, int, int]:
    """The width and height before any turn, and the EXIF orientation."""
    with _opened(path) as image:
        width, height = image.size
        orientation = _orientation(image)
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            # Whether ``size`` is already turned depends on Pillow's version.
            tags = image.tag_v2
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
            orientation = tags.get(ExifTags.Base.Orientation, 1)
    return width, height, orientation


def check_image(path: Path) -> None:
    """Raise what ``read_image`` would, as far as that is quick. Many JPEGs take minutes to decode."""
    if looks_whole(path):
        image_size(path)
    else:
        read_image(path)


def looks_whole(path: Path) -> bool:
    """Whether it is a JPEG with its end, which may still be damaged inside."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(2)
        file.seek(-2, os.SEEK_END)
        return (start, file.read(2)) == (_JPEG_START, _JPEG_END)
    return False


def read_image(path: Path, channels: int = 3) -> np.ndarray:
    """uint8 (height, width, channels): grey for 1, RGB for 3 and RGBA for 4."""
    return read_and_vet(path, channels)[0]


def read_vetted(path: Path, channels: int, vetted: Vetted) -> np.ndarray | None:
    """As ``read_image``, with far less time in Python. None if the file has changed or gone."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        data = file.read(vetted.length + 1)
        if len(data) == vetted.length and zlib.crc32(data) == vetted.checksum:
            return _upright(_decode_jpeg(data, channels), vetted.orientation)
    return None


def read_and_vet(path: Path, channels: int) -> tuple[np.ndarray, Vetted | None]:
    if channels not in _MODES:
        raise FileError(path, f"an image has 1, 3 or 4 channels, but the cfg has channels={channels}.")
    with _opened(path) as image:
        orientation, vetted = _orientation(image), None
        data = read_bytes(path) if image.format in ("JPEG", "MPO") else b""
        # An unfinished download may have its full length, in zeros, which decode as if they were a picture.
        if data.endswith(_LONG_RUN) and image.fp and data.find(_JPEG_END, image.fp.tell()) < 0:
            raise FileError(path, _DAMAGED)
        # OpenCV may fill the rest of a cut JPEG with grey, so it gets only those that have their end.
        if data.endswith(_JPEG_END) and image.mode in ("L", "RGB"):
            pixels = _decode_jpeg(data, channels)
            if (np.atleast_3d(pixels)[-1, -1, :3] == _GREY).all() and not image.info.get("progressive"):
                _check_enough_data(data)
            vetted = Vetted(len(data), zlib.crc32(data), orientation)
        else:
            pixels = _decode(path, image, channels)
    return _upright(pixels, orientation), vetted


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Save RGB pixels: as PNG if the name says so, else as JPEG."""
    lossless = path.suffix.lower() == ".png"
    try:
        done, data = cv2.imencode(".png" if lossless else ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    except cv2.error:
        done = False
    if not done:
        raise FileError(path, "cannot be written: a side of the image is too long for this format.")
    write_bytes(path, data.tobytes())


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None
    with file:
        if not file.peek(1):
            raise FileError(path, "this image is empty (0 bytes). Copy or download it again.")
        if os.fstat(file.fileno()).st_size > LARGEST_IMAGE_FILE:
            raise too_large(path, LARGEST_IMAGE_FILE)
        try:
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise FileError(path, _TOO_LARGE)
                yield image
        except Image.DecompressionBombError:
            raise FileError(path, _TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            problem = f"this is not an image in a known format, or is damaged. Use: {', '.join(_FORMATS)}."
            raise FileError(path, problem) from None
        except (FileError, MemoryError):
            raise
        except Exception:  # Pillow's readers fail on a damaged file with errors of every kind.
            raise FileError(path, _DAMAGED) from None


def _orientation(image: Image.Image) -> int:
    """The EXIF turn that is left to us. A TIFF has none, since Pillow turns it while loading."""
    exif = Image.Exif()
    with suppress(SyntaxError, ValueError, OSError, struct.error):  # Viewers too ignore a broken EXIF.
        exif.load(image.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation, 1)
    return 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def _decode_jpeg(data: bytes, channels: int) -> np.ndarray:
    as_it_is = {1: cv2.IMREAD_GRAYSCALE, 3: _AS_RGB}.get(channels)
    flags = cv2.IMREAD_IGNORE_ORIENTATION | (cv2.IMREAD_COLOR if as_it_is is None else as_it_is)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("not decoded")
    if as_it_is is not None:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if channels == 3 else cv2.COLOR_BGR2RGBA)


def _check_enough_data(jpeg: bytes) -> None:
    """Tells a picture with a grey corner from one that has lost data: without its end, that is cut short."""
    with Image.open(io.BytesIO(jpeg.removesuffix(_JPEG_END) + bytes(16))) as image:
        image.load()


def _decode(path: Path, image: Image.Image, channels: int) -> np.ndarray:
    # Pillow itself keeps the high byte of 16-bit colour, and only the tile's raw mode tells of it.
    deep = image.mode.startswith("I") or ";16" in str(getattr(image, "tile", ""))
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise FileError(path, "its pixels are signed or 32-bit numbers. Save it with 8 or 16 bits.")
        image = Image.fromarray((values >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")  # Going straight to RGB draws a warning if the palette has alpha.
    pixels = np.array(image if image.mode == _MODES[channels] else image.convert(_MODES[channels]))
    if deep and np.atleast_3d(pixels)[..., :3].max() <= _NEARLY_BLACK:
        _warn_of_dark_images(path)
    return pixels


_dark_folders: set[Path] = set()


def _warn_of_dark_images(path: Path) -> None:
    if path.parent not in _dark_folders:
        _dark_folders.add(path.parent)
        log.warning(
            "%s: this 16-bit image is nearly black once 0-65535 is scaled to 0-255. "
            "Stretch its values, and those of any like it in the same folder.",
            path,
        )
