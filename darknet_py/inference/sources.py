"""From the files, folders and lists that a user names to images, and to where their results go."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import SUFFIXES
from darknet_py.errors import FileError
from darknet_py.formats.labels import label_paths
from darknet_py.formats.lists import WITHOUT_PREFIX, ImageList

# What usually lies among images, and is left out without a word.
_COMPANIONS = {".txt", ".xml", ".json", ".csv", ".md", ".db", ".ini", ".names", ".data", ".cfg", ".weights"}


def find_images(sources: Sequence[Path], folders: Sequence[Path] = ()) -> list[Path]:
    """In the order given. A folder stands for its images, by name, and a .txt file for those it lists."""
    findings = Findings()
    images: list[Path] = []
    for source in sources:
        with findings.gathering():
            source.stat()
            if source.is_dir():
                images += _in_folder(source, findings)
            elif source.suffix.lower() in (".txt", ".list"):
                images += listed_images(source, folders, findings)
            else:
                images.append(source)
    findings.report()
    return images


def listed_images(list_file: Path, folders: Sequence[Path], findings: Findings) -> list[Path]:
    listed, images = ImageList(list_file, folders), []
    for line in listed.lines:
        with findings.gathering():
            image, without_prefix = listed.find(line)
            images.append(image)
            if without_prefix:
                findings.warn(WITHOUT_PREFIX, f"{list_file}:{line.number}")
    return images


def _in_folder(folder: Path, findings: Findings) -> list[Path]:
    images = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            findings.warn("Folders inside a folder, left out", path)
        elif path.suffix.lower() in SUFFIXES:
            images.append(path)
        elif path.suffix.lower() not in _COMPANIONS:
            findings.warn("Files without the extension of an image that can be read, left out", path)
    if not images:
        raise FileError(folder, "this folder has no images in it, such as .jpg or .png files.")
    return images


def drawing_paths(images: Sequence[Path], folder: Path) -> list[Path]:
    """A different file in ``folder`` for each image: its own name, or else name-2, name-3 and so on."""
    taken: dict[str, Path] = {}  # By lower-case name, as some file systems ignore case.
    last_number: dict[str, count] = {}
    for image in images:
        suffix = image.suffix if image.suffix.lower() in (".jpg", ".jpeg", ".png") else ".jpg"
        name = image.stem + suffix
        numbers = last_number.setdefault(name.casefold(), count(2))
        while name.casefold() in taken:
            name = f"{image.stem}-{next(numbers)}{suffix}"
        taken[name.casefold()] = folder / name
    return list(taken.values())


def refuse_overwriting(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    existing = {_identity(path) for path in inputs if path.is_file()}
    for path in outputs:
        if path.is_file() and _identity(path) in existing:
            raise FileError(path, "this input would be overwritten by a result. Give --out another folder.")


def _identity(path: Path) -> object:
    found = path.stat()
    return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(folder, f"this folder cannot be made: {error.strerror}.") from None


class LabelTargets:
    """Picks the label file for each image's detections, and keeps labels from being lost."""

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._owners: dict[Path, Path] = {}

    def claim(self, image: Path) -> Path:
        places = label_paths(image)
        path = next((place for place in places if place.exists()), places[0])
        owner = self._owners.get(path.resolve())
        if owner and not owner.samefile(image):
            raise FileError(path, f"this would hold the labels of both {owner} and {image}. Rename one.")
        if not owner and path.exists() and not self._overwrite:
            raise FileError(path, "these labels already exist. Add --overwrite to replace them.")
        self._owners[path.resolve()] = image
        return path
