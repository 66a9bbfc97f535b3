"""Gives a record to a project that has none, from what its folder shows."""

import re
from contextlib import suppress
from pathlib import Path

from darknet_py.dataset.images import image_digest
from darknet_py.errors import FileError
from darknet_py.formats.data import read_data
from darknet_py.formats.lists import ImageList
from darknet_py.formats.project import OLD_RECORD, RECORD, Project
from darknet_py.formats.provenance import Provenance
from darknet_py.formats.record import OWN_FILE, Record, RecordedImage, Start
from darknet_py.formats.text import read_text


def record_of(project: Project, descendants: tuple[Path, ...] = ()) -> Record:
    """The project's record. ``descendants`` are the projects whose ancestor it is being read as."""
    if (project / RECORD).is_file():
        return Record.read(project / RECORD)
    text = read_text(project / OLD_RECORD, 2**30) if (project / OLD_RECORD).is_file() else ""
    rows = (row.partition(" ") for row in text.splitlines())
    files = {name: digest for digest, _, name in rows if OWN_FILE.fullmatch(name)}
    start, images, added = _start(project, descendants), [], []
    for name, (digest, splits) in _listed_images(project).items():
        # If the record is lost, no digest matches. So every label file counts as mended, and none is lost.
        if name in files or (not text and OWN_FILE.fullmatch(name)):
            image = RecordedImage(name, digest, splits, "", files.pop(name, ""), "")
            images.append(image._replace(labels=files.pop(image.label_file, "")))
        elif "train" in splits:
            added.append(digest)
    return Record(start._replace(trained_on=start.trained_on | Provenance.of(added)), images, files)


def migrate(project: Project) -> None:
    """Save the record of an earlier release's project, so that it no longer hangs on the cfg's comments."""
    if project.made_by_init and not (project / RECORD).exists():
        with suppress(FileError):  # A folder that cannot be written is read the same way next time.
            record_of(project).write(project / RECORD)


def _start(project: Project, descendants: tuple[Path, ...]) -> Start:
    heading = read_text(project.cfg) if project.cfg.is_file() else ""
    if published := re.search(r"^# Start: the COCO weights of (\S+), which train", heading, re.MULTILINE):
        return Start(published[1], None, Provenance())
    trained_on = Provenance(complete="# Start: random weights" in heading)
    if named := re.search(r"^# Model: model: that of (.+)\.$", heading, re.MULTILINE):
        # The path is as it was typed, from a folder that is not known.
        here = project.folder.resolve()
        for folder in {(each / named[1]).resolve() for each in (here.parent, Path())} - {here, *descendants}:
            if earlier := Project.owning(folder):
                trained_on |= record_of(earlier, (*descendants, here)).trained_on
    return Start(None, None, trained_on)


def _listed_images(project: Project) -> dict[str, tuple[str, list[str]]]:
    """The digest and the splits of each image that can still be read, by its line in the lists."""
    images: dict[str, tuple[str, list[str]]] = {}
    for split in "train", "valid", "test":
        with suppress(FileError):
            listed = ImageList(read_data(project.data).path_of(split), [project.folder])
            for line in listed.lines:
                with suppress(FileError):
                    images.setdefault(line.text, (image_digest(listed.find(line).path), []))[1].append(split)
    return images
