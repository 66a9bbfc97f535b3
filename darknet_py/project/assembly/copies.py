"""Writes a project's copies of its images, with names and formats that Darknet can train on."""

import re
import shutil
import unicodedata
from functools import cache
from pathlib import Path

import cv2

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import image_format, read_image
from darknet_py.dataset.readers.naming import SPLITS
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.project import BACKUP, DATA, RECORD, Project
from darknet_py.formats.record import Record, RecordedImage, Start, digest_of, relative_to
from darknet_py.formats.text import read_bytes
from darknet_py.formats.unchecked import mark_unchecked
from darknet_py.project.assembly.mends import DECIMALS, Mended, box_keys
from darknet_py.system.progress import tracked

# Darknet swaps only these for .txt. It tells the format from the bytes, as we do.
_FORMATS = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "BMP": ".bmp", "TIFF": ".tiff", "PPM": ".ppm"}
# Windows forbids some of these, and Darknet pastes a path into a shell command when it dislikes a label.
_UNSAFE = re.compile(r"""[<>:"/\\|?*'`$;&%^]|^[. ]| (?= )|\.(?=jpe?g|png|bmp|ppm|tif|txt)""", re.IGNORECASE)
_RESERVED = re.compile(r"classes$|(con|prn|aux|nul|com\d|lpt\d)($|\.)", re.IGNORECASE)
_LONGEST_STEM = 160  # In bytes.


def write_copies(
    dataset: Dataset, project: Project, stage: Project, start: Start, mended: Mended, findings: Findings
) -> Record:
    """Write the images, their labels, the lists and the record of ``project`` into ``stage``."""
    samples, classes = dataset.samples, dataset.classes.names
    needed, free = sum(each.image.stat().st_size for each in samples), shutil.disk_usage(stage).free
    if needed > free:
        sizes = f"the images' copies need {needed / 2**20:,.0f} MiB, and {free / 2**20:,.0f} MiB is free."
        raise FileError(project.folder, f"{sizes} Make room, or give another folder with --out.")
    names, labels = _names(samples, findings), [_label_text(sample) for sample in samples]
    splits = [sorted(sample.splits) for sample in samples]
    # Paths are sought in the current folder first. With this in their names, what is found there is the same.
    contents = classes, names, labels, splits, [sample.digest for sample in samples]
    stem, images = f"dataset-{digest_of(ascii(contents).encode())[:6]}", []
    for folder in {name.partition("/")[0] for name in names}:
        (stage / stem / folder).mkdir(parents=True)
    source_folder = cache(lambda folder: relative_to(project.folder, Path(dataset.as_typed(folder))))
    for sample, name, label in zip(tracked("Writing", samples), names, labels, strict=True):
        content, source = (
            _content(sample.image, name),
            f"{source_folder(sample.image.parent)}/{sample.image.name}",
        )
        image = RecordedImage(
            f"{stem}/{name}",
            sample.digest,
            sorted(sample.splits),
            source,
            digest_of(content),
            digest_of(label),
            box_keys(sample.boxes),
            sorted(mended.get(sample.digest, ())),
            sample.checked,
        )
        (stage / image.file).write_bytes(content)
        (stage / image.label_file).write_bytes(label)
        if not sample.checked:
            mark_unchecked(stage / image.label_file, label)
        images.append(image)
    record = Record(start, images, _write_lists(stage, stem, classes, images))
    record.write(stage / RECORD)
    return record


def _write_lists(
    stage: Project, stem: str, classes: list[str], images: list[RecordedImage]
) -> dict[str, str]:
    """Write the files that Darknet reads, and return their digests."""
    files, settings = {f"{stem}.names": classes}, {"classes": str(len(classes))}
    for split in SPLITS:
        if listed := [image.file for image in images if split in image.splits]:
            settings[split] = f"{stem}-{split}.txt"
            files[settings[split]] = listed
    settings |= {"names": f"{stem}.names", "backup": BACKUP}
    files[DATA] = [f"{key} = {value}" for key, value in settings.items()]
    digests = {}
    for name, lines in files.items():
        (stage / name).write_bytes(content := "".join(f"{line}\n" for line in lines).encode())
        digests[name] = digest_of(content)
    return digests


def _names(samples: list[Sample], findings: Findings) -> list[str]:
    namers, names = {split: _Namer() for split in SPLITS}, []
    for sample in samples:
        image, home = sample.image, min(sample.splits, key=SPLITS.index)
        stem, suffix = namers[home].stem(image), _suffix(image)
        names.append(f"{home}/{stem}{suffix or '.png'}")
        if not suffix:
            findings.warn("Images in formats that Darknet cannot train on, copied as PNG", image)
        if stem != image.stem:
            findings.warn(
                "Images whose names clash or would trip Darknet, renamed", f"{image} to {names[-1]}"
            )
    return names


def _suffix(image: Path) -> str | None:
    """The suffix under which the file can be copied as it is, or None if it must be converted."""
    if (own := _FORMATS.get(image_format(image))) is None:
        return None
    return image.suffix.lower() if image.suffix.lower() in (".jpeg", *_FORMATS.values()) else own


def _content(image: Path, name: str) -> bytes:
    if not name.endswith(".png") or _suffix(image):
        return read_bytes(image)
    return cv2.imencode(".png", cv2.cvtColor(read_image(image), cv2.COLOR_RGB2BGR))[1].tobytes()


def _label_text(sample: Sample) -> bytes:
    row = " ".join(["{:.0f}", *[f"{{:.{DECIMALS}f}}"] * 4]) + "\n"
    return "".join(row.format(*box) for box in sample.boxes.tolist()).encode()


class _Namer:
    """Gives the images of one folder stems that differ on any file system."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def stem(self, image: Path) -> str:
        stem = "".join(
            each if each.isprintable() else "_" for each in unicodedata.normalize("NFC", image.stem)
        )
        stem = _UNSAFE.sub("_", stem).encode()[:_LONGEST_STEM].decode(errors="ignore")
        stem = unique = f"_{stem}" if _RESERVED.match(stem) else stem
        while unique.casefold() in self._counts:
            self._counts[stem.casefold()] += 1
            unique = f"{stem}-{self._counts[stem.casefold()]}"
        self._counts[unique.casefold()] = 1
        return unique
