"""Image files as upright 8-bit arrays.

Pillow reads every header and every lossless format. JPEG goes to simplejpeg, which is faster, can decode at a
reduced scale, and tells of lost data where other decoders fill in grey.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from io import BufferedReader, BytesIO
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from darknet_py.dataset.orientation import SIDEWAYS, orientation_of, turned_upright
from darknet_py.errors import FileError
from darknet_py.formats import outputs
from darknet_py.formats.limits import LARGEST_IMAGE_FILE, MOST_PIXELS
from darknet_py.formats.record import digest_of
from darknet_py.formats.text import read_bytes, too_large, unreadable
from darknet_py.system.atomic import write_bytes

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)
UNREAD_FORMATS = {".heic": "HEIC", ".heif": "HEIC", ".jp2": "JPEG 2000", ".jxl": "JPEG XL"}
UNREAD_FORMATS |= {".dng": "DNG", ".dcm": "DICOM", ".mpo": "MPO"}

# How those formats start, since a photo may be called .jpg whatever it is.
_UNREAD_STARTS = {
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "JPEG 2000": rb"....jP  ",
    "JPEG XL": rb"\xff\x0a|....JXL ",
    "DICOM": rb".{128}DICM",
}
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_LOST_DATA = re.compile("premature end of data segment|bad Huffman code|instead of RST")
_LONG_RUN = bytes(256)
_BACKGROUND = (128, 128, 128)  # As around a letterbox. Both black and white objects show on it.
_NEARLY_BLACK = 16  # Where 12 bits of data in a 16-bit file end up.
_DAMAGED = "this image is cut short or damaged. Copy or download it again."
_TOO_LARGE = f"this image has more than the limit of {MOST_PIXELS:,} pixels. Scale it down or cut it up."

# Pillow would import these on a reading thread. A child forked at that moment would wait for it for ever.
for _name in "Jpeg", "Mpo", "Png", "Bmp", "WebP", "Gif", "Ppm", "Avif":
    import_module(f"PIL.{_name}ImagePlugin")


@dataclass(frozen=True)
class Encoded:
    """The bytes of an image file, which stand in for its path."""

    data: bytes = field(repr=False)

    def __fspath__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return "The image"


File = Path | Encoded


def image_size(path: File) -> tuple[int, int]:
    """The width and height of what ``read_image`` gives, from the header alone."""
    width, height, orientation = stored_shape(path)
    return (height, width) if orientation in SIDEWAYS else (width, height)


def stored_shape(path: File) -> tuple[int, int, int]:
    """The width and height before any turn, and the EXIF orientation."""
    with _opened(path) as image:
        width, height = image.size
        orientation = orientation_of(image)
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            # Whether ``size`` is already turned depends on Pillow's version.
            tags = image.tag_v2
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
            orientation = tags.get(ExifTags.Base.Orientation, 1)
    return width, height, orientation


def check_image(path: Path) -> tuple[int, int]:
    """Return the image's size, or raise what ``read_image`` would. A JPEG is not decoded, which is slow."""
    if looks_whole(path):
        return image_size(path)
    height, width, _ = read_image(path).shape
    return width, height


def image_digest(path: Path) -> str:
    """The digest of what an image shows, which outlasts a change of its metadata or of a lossless format."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO") and image.fp:  # Decoding is slow, so the coded pixels stand in.
            tables = getattr(image, "quantization", None)
            return digest_of(repr((image.size, orientation_of(image), tables)).encode() + image.fp.read())
    pixels = read_image(path)
    return digest_of(repr(pixels.shape).encode() + pixels.tobytes())


def image_format(path: Path) -> str:
    """Pillow's name for the format of the file's content, whatever its suffix says."""
    with _opened(path) as image:
        return "PGM" if image.format == "PPM" and image.mode != "RGB" else str(image.format)


def looks_whole(path: Path) -> bool:
    """Whether the file is a JPEG that has its end marker. It may still be damaged inside."""
    with suppress(OSError, FileError), _open_file(path) as file:
        start = file.read(2)
        file.seek(-2, os.SEEK_END)
        return (start, file.read(2)) == (_JPEG_START, _JPEG_END)
    return False


def read_image(
    path: File, channels: int = 3, at_least: tuple[int, int] | None = None, composite: bool | None = None
) -> np.ndarray:
    """Read an image as uint8 (height, width, channels): grey for 1, RGB for 3 and RGBA for 4.

    A JPEG is halved, up to three times, while it keeps the width and height ``at_least``.
    ``composite`` lays a transparent image on grey, which by default is done unless alpha is a channel.
    """
    if channels not in _MODES:
        raise FileError(path, f"an image has 1, 3 or 4 channels, but the cfg has channels={channels}.")
    with _opened(path) as image:
        orientation, pixels = orientation_of(image), None
        if image.format in ("JPEG", "MPO"):
            least = at_least and (at_least[::-1] if orientation in SIDEWAYS else at_least)
            pixels = _decode_jpeg(path, image, channels, least or image.size)
        if pixels is None:
            pixels = _decode(path, image, channels, channels < 4 if composite is None else composite)
        return turned_upright(pixels, orientation)


def pixels_of(image: Image.Image, channels: int) -> np.ndarray:
    """Convert a PIL image to the array that ``read_image`` would give for its file."""
    name = Encoded(b"")
    if channels not in _MODES or not image.width * image.height:
        raise FileError(name, f"it must have pixels, and the cfg 1, 3 or 4 channels. It has {channels}.")
    try:
        return turned_upright(_decode(name, ImageOps.exif_transpose(image), channels, channels < 4), 1)
    except (
        OSError,
        ValueError,
        AssertionError,
        AttributeError,
    ):  # The last three come from one that is closed.
        raise FileError(name, "it is damaged, or its file was closed before it was loaded.") from None


def composited(image: Image.Image) -> Image.Image:
    """Lay an RGBA image on grey. An alpha of zero everywhere, which some programs write, means opaque."""
    if image.getchannel("A").getextrema() in ((0, 0), (255, 255)):
        return image.convert("RGB")
    background = Image.new("RGB", image.size, _BACKGROUND)
    background.paste(image, mask=image)
    return background


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Save a drawing's RGB pixels: as PNG if the name says so, else as JPEG."""
    outputs.check_replaceable(path, outputs.DRAWING)
    lossless = path.suffix.lower() == ".png"
    try:
        done, data = cv2.imencode(".png" if lossless else ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    except cv2.error:
        done = False
    if not done:
        raise FileError(path, "cannot be written: a side of the image is too long for this format.")
    write_bytes(path, outputs.marked_image(data.tobytes()))


def _open_file(path: Path) -> BufferedReader:
    try:
        if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):  # Opening a pipe would wait.
            raise FileError(path, "this is a pipe or a device, not an image file. Leave it out.")
        return path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None


@contextmanager
def _opened(path: File) -> Iterator[ImageFile.ImageFile]:
    with BytesIO(path.data) if isinstance(path, Encoded) else _open_file(path) as file:
        if not (length := file.seek(0, os.SEEK_END)):
            raise FileError(path, "this image is empty (0 bytes). Copy or download it again.")
        if length > LARGEST_IMAGE_FILE:
            raise too_large(Path(path), LARGEST_IMAGE_FILE)
        file.seek(0)
        try:
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise FileError(path, _TOO_LARGE)
                yield image
        except Image.DecompressionBombError:
            raise FileError(path, _TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            file.seek(0)
            raise FileError(path, _why_unknown(file.read(256))) from None
        except (FileError, MemoryError):
            raise
        except Exception:  # Pillow's readers fail on a damaged file with errors of every kind.
            raise FileError(path, _DAMAGED) from None


def _why_unknown(start: bytes) -> str:
    for name, pattern in _UNREAD_STARTS.items():
        if re.match(pattern, start, re.DOTALL) and b"avif" not in start:
            return f"this image is {name}, which is not read. Save it as JPEG or PNG."
    return f"this is not an image in a known format, or is damaged. Use: {', '.join(_FORMATS)}."


def _decode_jpeg(
    path: File, image: ImageFile.ImageFile, channels: int, least: tuple[int, ...]
) -> np.ndarray | None:
    """Decode a JPEG, or return None if Pillow must: for CMYK, or a harmless flaw such as stray bytes."""
    data = path.data if isinstance(path, Encoded) else read_bytes(path)
    # An unfinished download may have its full length, in zeros, which decode as if they were a picture.
    if data.endswith(_LONG_RUN) and image.fp and data.find(_JPEG_END, image.fp.tell()) < 0:
        raise FileError(path, _DAMAGED)
    if image.mode not in ("L", "RGB"):
        return None
    spare = min(image.width // least[0], image.height // least[1])
    width, height = (-(-side // max(k for k in (1, 2, 4, 8) if k <= max(spare, 1))) for side in image.size)
    reduced = {"min_width": width, "min_height": height} if spare > 1 else {}
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else _MODES[channels], **reduced)
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise FileError(path, _DAMAGED) from None
    return None


def _decode(path: File, image: Image.Image, channels: int, composite: bool) -> np.ndarray:
    # Pillow itself keeps the high byte of 16-bit colour, and only the tile's raw mode tells of it.
    deep = image.mode.startswith("I") or ";16" in str(getattr(image, "tile", ""))
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise FileError(path, "its pixels are signed or 32-bit numbers. Save it with 8 or 16 bits.")
        clear = image.info.get("transparency")
        image, deep = Image.fromarray((values >> 8).astype(np.uint8)), bool(values.any())
        if clear is not None:
            image.putalpha(Image.fromarray(values != clear))
    elif image.mode == "P":
        image = image.convert("RGBA")  # Going straight to RGB draws a warning if the palette has alpha.
    if composite and image.has_transparency_data:
        image = composited(image.convert("RGBA"))
    pixels = np.array(image if image.mode == _MODES[channels] else image.convert(_MODES[channels]))
    if deep and np.atleast_3d(pixels)[..., :3].max() <= _NEARLY_BLACK:
        problem = "this 16-bit image uses so few of its bits that it would be nearly black."
        raise FileError(path, f"{problem} Stretch its values to 0-65535, as by 16 times for 12 bits of data.")
    return pixels
