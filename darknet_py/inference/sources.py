"""Expands the folders and lists that a user names into images and videos, and names their drawings."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES, image_size
from darknet_py.dataset.readers.frames import natural_order
from darknet_py.errors import ArgumentError, FileError
from darknet_py.formats.lists import WITHOUT_PREFIX, ImageList
from darknet_py.inference.feeds import Feed, Input, Stills, is_video

DRAWN_VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm")
_DRAWN_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
_LISTS = (".txt", ".list")
# What usually lies among images, and is left out without a word.
_COMPANION = re.compile(r"\.(txt|xml|json|csv|md|db|ini|names|labels|data|ya?ml|cfg|weights|earlier-\d+)")


def is_source(word: Path | Feed) -> bool:
    """Whether it is surely something to detect in, and so not a weights file."""
    if isinstance(word, Feed) or is_video(word) or word.suffix.lower() in (*SUFFIXES, *_LISTS):
        return True
    try:
        return word.is_dir() or (word.is_file() and bool(image_size(word)))
    except (FileError, OSError):
        return False


def find_images(sources: Sequence[Path]) -> list[Path]:
    """List the sources' images in order. A folder gives its own by name, and a .txt file those it lists.

    Videos count as images, except in a folder that has both.
    """
    findings = Findings()
    images: list[Path] = []
    for source in sources:
        with findings.gathering():
            source.stat()
            if source.is_dir():
                images += _in_folder(source, findings)
            elif source.suffix.lower() in _LISTS:
                images += listed_images(source, (), findings)
            elif is_video(source) and not source.is_file():
                raise FileError(source, "this is a pipe or a device, not a video file. Leave it out.")
            else:
                images.append(source)
    findings.report()
    return images


def find_videos(sources: Sequence[Path], rate: float) -> list[Path | Stills]:
    """List the sources' videos. The images of a folder, in their natural order, or of a list are one."""
    videos: list[Path | Stills] = []
    for source in sources:
        found = find_images([source])
        if all(map(is_video, found)):
            videos += found
        elif found == [source] or any(map(is_video, found)):
            kinds = "videos, cameras, streams and folders of frames"
            raise ArgumentError(f"--track, --line and --zone are for {kinds}, which {source} is not.")
        else:
            videos.append(
                Stills(source, sorted(found, key=natural_order) if source.is_dir() else found, rate)
            )
    return videos


def listed_images(
    list_file: Path, folders: Sequence[Path], findings: Findings, as_darknet: bool = False
) -> list[Path]:
    listed, images = ImageList(list_file, folders, as_darknet), []
    for line in listed.lines:
        with findings.gathering():
            image, without_prefix = listed.find(line)
            images.append(image)
            if without_prefix:
                findings.warn(WITHOUT_PREFIX, f"{list_file}:{line.number}")
    return images


def _in_folder(folder: Path, findings: Findings) -> list[Path]:
    images, videos = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            findings.warn("Folders inside a folder, left out", path)
        elif path.exists() and not path.is_file():
            findings.warn("Pipes and devices inside a folder, left out", path)
        elif path.suffix.lower() in SUFFIXES:
            images.append(path)
        elif is_video(path):
            videos.append(path)
        elif not _COMPANION.fullmatch(path.suffix.lower()):
            findings.warn("Files without the extension of an image that can be read, left out", path)
    if not images and not videos:
        raise FileError(folder, "this folder has no images or videos in it, such as .jpg or .mp4 files.")
    for video in videos if images else ():
        findings.warn("Videos among a folder's images, left out unless they are named", video)
    return images or videos


def drawn_suffix(source: Input, webm: bool = False) -> str:
    """Keep a source's suffix if that format can be written. WebM is slow, so it must be asked for."""
    if webm and is_video(source):
        return ".webm"
    suffixes = DRAWN_VIDEO_SUFFIXES[:-1] if is_video(source) else _DRAWN_IMAGE_SUFFIXES
    return source.suffix if isinstance(source, Path) and source.suffix.lower() in suffixes else suffixes[0]


def drawing_paths(images: Sequence[Input], folder: Path, webm: bool = False) -> list[Path]:
    """Name a different file in ``folder`` for each image: its own name, or else name-2 and so on."""
    taken: dict[str, Path] = {}  # By lower-case name, as some file systems ignore case.
    last_number: dict[str, count] = {}
    for image in images:
        suffix = drawn_suffix(image, webm)
        name = image.stem + suffix
        numbers = last_number.setdefault(name.casefold(), count(2))
        while name.casefold() in taken:
            name = f"{image.stem}-{next(numbers)}{suffix}"
        taken[name.casefold()] = folder / name
    return list(taken.values())


def refuse_overwriting(inputs: Sequence[Path], outputs: Sequence[Path], fix: str) -> None:
    existing = {_identity(path) for path in inputs if path.is_file()}
    for path in outputs:
        if path.is_file() and _identity(path) in existing:
            raise FileError(path, f"this input would be overwritten by a result. {fix}")


def _identity(path: Path) -> object:
    found = path.stat()
    return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()
