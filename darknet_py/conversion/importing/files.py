"""``import_model``: saves a converted YOLOX as a cfg, weights and names."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from darknet_py.conversion.importing.converted import Converted, convert
from darknet_py.conversion.importing.heads import SCALE_X_Y
from darknet_py.conversion.importing.stem import PIXELS, Pixels
from darknet_py.errors import ArgumentError, DarknetError, FileError, raise_all
from darknet_py.formats.paths import PathLike, as_path
from darknet_py.formats.text import unreadable
from darknet_py.inference.names import given_names
from darknet_py.system.atomic import synced_writer, written_together
from darknet_py.system.display import Displayed

_HEADING = """\
# YOLOX, converted by darknet-py import from {source}, which takes {pixels}.
# This network takes RGB from 0 to 1, as any in Darknet does. Its batch norm is folded into the weights.
# The weights go with the anchors and with scale_x_y={scale_x_y}, which straightens the sigmoid of a centre.
# To run it on a CPU in Darknet, build that with AVX=0 and OPTS="-Ofast -fno-finite-math-only".

"""
_RECORD = "# A later import replaces only the files that still have these checksums: "
_LONGEST_RECORD = 256


@dataclass(frozen=True, repr=False)
class ImportedModel(Displayed):
    """What ``import_model`` wrote, and how closely it gives the ONNX file's predictions."""

    cfg: Path
    weights: Path
    names: Path
    classes: list[str]
    width: int
    height: int
    pixels: Pixels  # What the ONNX file was taken to expect.
    box_error: float  # In pixels of the input.
    score_error: float

    def _brief(self) -> str:
        return f"{self.cfg}, {self.width}x{self.height}"

    def _blocks(self) -> Iterator[str]:
        yield f"Saved {self.cfg}, {self.weights} and {self.names}"
        shown = ", ".join(self.classes[:3]) + ", ..." * (len(self.classes) > 3)
        yield f"Input: {self.width}x{self.height}. Classes: {len(self.classes)} ({shown})."
        errors = f"{self.box_error:.3f} pixels at most, and scores by {self.score_error:.0e}"
        yield f"Checked against the ONNX file: boxes differ by {errors}."


def import_model(
    model: PathLike,
    out: PathLike,
    *,
    names: PathLike | Iterable[str] | None = None,
    pixels: Pixels | None = None,
) -> ImportedModel:
    """Convert the YOLOX in an ONNX file to the cfg ``out``, with a .weights and a .names file beside it.

    Without ``names``, 80 classes get COCO's names and any others get numbers. ``pixels`` says what the file
    takes: "bgr" from 0 to 255, "rgb" from 0 to 1, or "imagenet". Without it, the first weights decide.
    """
    source, cfg = as_path("model", model), as_path("out", out)
    if cfg.suffix.lower() != ".cfg":
        raise ArgumentError(f"The file to write must end in .cfg, which {str(cfg)!r} does not.")
    if not cfg.parent.is_dir():
        raise FileError(cfg, f"cannot be written: there is no folder {cfg.parent}. Create it first.")
    if pixels not in (None, *PIXELS):
        raise ArgumentError(f"pixels must be one of {', '.join(PIXELS)}, not {pixels!r}.")
    converted = convert(source, pixels)
    net, weights, names_file = (
        converted.architecture.signature,
        cfg.with_suffix(".weights"),
        cfg.with_suffix(".names"),
    )
    if names is None:
        classes = converted.likely_names() or list(map(str, range(net.classes)))
    else:
        classes = given_names(names, net.classes, source)
    if odd := [name for name in classes if len(name.strip().splitlines()) != 1]:
        raise DarknetError(f"A class name must be one line of text, which {odd[0]!r} is not.")
    files = {weights: converted.weights}
    if not _is_same_file(names, names_file):
        files[names_file] = "".join(f"{name}\n" for name in classes).encode(errors="replace")
    _write(cfg, headed_cfg(converted, source).encode(), files)
    errors = converted.box_error, converted.score_error
    return ImportedModel(cfg, weights, names_file, classes, *net.size, converted.pixels, *errors)


def headed_cfg(converted: Converted, source: Path) -> str:
    name = ascii(source.name)  # A line break in it would end the comment.
    return _HEADING.format(source=name, pixels=PIXELS[converted.pixels], scale_x_y=SCALE_X_Y) + converted.cfg


def _is_same_file(given: object, path: Path) -> bool:
    return isinstance(given, str | os.PathLike) and path.is_file() and path.samefile(given)


def _write(cfg: Path, text: bytes, others: dict[Path, bytes]) -> None:
    """Write the files together. The cfg's first line tells a later import if they have been changed."""
    recorded, checksum = _record_of(cfg)
    found = {path: _checksum_of(path) for path in others if path.exists()}
    # Somebody else's file that already has the right bytes stays, and stays theirs.
    theirs = {path for path in found if found[path] not in recorded}
    in_the_way = [path for path in others if path in theirs and found[path] != _checksum(others[path])]
    if cfg.exists() and checksum not in recorded:
        in_the_way.insert(0, cfg)
    problem = "this is not an earlier import's, or it has been changed since, so it is not replaced."
    fixes = {".names": "Give it as --names, move it, or write to another name."}
    raise_all(
        FileError(path, f"{problem} {fixes.get(path.suffix, 'Move it, or write to another name.')}")
        for path in in_the_way
    )
    files = {path: data for path, data in others.items() if path not in theirs}
    record = _RECORD + " ".join(map(_checksum, [text, *files.values()]))
    files[cfg] = record.encode() + b"\n" + text
    with written_together(list(files)) as partials:
        for partial, data in zip(partials, files.values(), strict=True):
            with synced_writer(partial) as file:
                file.write(data)


def _record_of(cfg: Path) -> tuple[list[str], str]:
    """Return the checksums in a cfg's first line, and that of the rest of it."""
    if not cfg.is_file():
        return [], ""
    try:
        with cfg.open("rb") as file:
            first = file.readline(_LONGEST_RECORD).decode(errors="replace")
            found = re.fullmatch(rf"{_RECORD}([0-9a-f ]+)\n", first)
            return (found[1].split(), _checksum(file.read())) if found else ([], "")
    except OSError as error:
        raise unreadable(cfg, error) from None


def _checksum_of(path: Path) -> str:
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    except OSError as error:
        raise unreadable(path, error) from None


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
