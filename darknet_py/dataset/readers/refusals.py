"""Says why a folder holds nothing that can be read, and what its owner can do."""

from pathlib import Path

from darknet_py.dataset.images import UNREAD_FORMATS
from darknet_py.dataset.readers.catalogue import Parsed, files_by_format, has_mot_rows
from darknet_py.dataset.readers.class_lists import is_class_list
from darknet_py.dataset.readers.documents import read_json
from darknet_py.dataset.readers.naming import holds_masks, split_named
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError

EXPORT = "Export the labels as YOLO text, Pascal VOC XML, COCO JSON, or CSV with a header."
_LABELS = ".json", ".xml", ".csv", ".tsv", ".txt"
_UNPACK = "Unpack it, and give the folder."
# What a file with each of these suffixes is, and the fix.
_UNREAD = {
    ".zip": ("a zip inside the dataset", "Give the zip itself, or unpack it there."),
    **dict.fromkeys((".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"), ("an archive", _UNPACK)),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".record"), ("a TFRecord file", EXPORT)),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), ("a spreadsheet", "Save it as CSV, with a row for each box.")),
    **dict.fromkeys(
        (".parquet", ".arrow"), ("an Arrow table", "Write out its images, and its boxes as CSV.")
    ),
    **dict.fromkeys((".jsonl", ".ndjson", ".manifest"), ("JSON Lines", EXPORT)),
    ".mat": ("a MATLAB file", "Save its boxes as CSV, with writetable."),
    **dict.fromkeys(
        (".mp4", ".avi", ".mov", ".mkv", ".webm"),
        (
            "a video",
            "Export its frames as images with their labels, or label them with detect --save-labels.",
        ),
    ),
}
# Keys that only one program's JSON has, with what the file is and the fix.
_PROGRAMS = {
    ("objects", "size"): ("Supervisely's JSON", "In Supervisely, export to YOLO, Pascal VOC or COCO."),
    ("asset", "regions"): ("VoTT's own JSON", "In VoTT, export as CSV or Pascal VOC."),
    ("assets", "tags"): ("VoTT's own JSON", "In VoTT, export as CSV or Pascal VOC."),
    ("categories", "items"): ("Datumaro's JSON", 'In CVAT, export as "CVAT for images" or COCO.'),
    ("image", "mark"): ("DarkMark's JSON", "Keep the .txt files that DarkMark writes beside these."),
}


def nothing_to_read(tree: Tree) -> FileError:
    """Return the error for a dataset in which no reader found a labelled image."""
    labels = [path for path in tree.ending(*_LABELS) if not (is_class_list(path) or _is_prose(path))]
    unread = tree.ending(*UNREAD_FORMATS)
    if unread and len(unread) >= len(tree.images):
        name = UNREAD_FORMATS[unread[0].suffix.lower()]
        problem = f"this image is {name}, which is not read, and there are {len(unread)} such."
        return FileError(unread[0], f"{problem} Save them as JPEG or PNG, under the same names.")
    for path in tree.ending(".json")[:20]:
        if error := of_another_program(path):
            return error
    if tree.images:
        for kind, paths in files_by_format(tree).items():
            causes = " ".join(Parsed(tree, kind, paths).findings.warning_lines())
            fix = causes or f"Its names must be those of the images, such as {tree.images[0].name}."
            return FileError(paths[0], f"this is {kind.name}, but it labels no image. {fix}")
    elif labels:
        problem = f"there are labels here, such as {labels[0]}, but no image."
        fix = "Give init the folder of the images after this, or put them together in one folder."
        return FileError(tree.root, f"{problem} {fix}")
    for suffix in _UNREAD:
        for path in tree.ending(suffix):
            return of_an_unread_kind(path) or FileError(path, EXPORT)
    if not tree.images:
        return FileError(tree.root, "there is no image here in a known format. Export it with its images.")
    return FileError(
        tree.root, f"there are {len(tree.images)} images here, but no labels. {_hint(tree, labels)}"
    )


def of_an_unread_kind(path: Path) -> FileError | None:
    if found := _UNREAD.get(path.suffix.lower()):
        return FileError(path, f"this is {found[0]}, which is not read. {found[1]}")
    return None


def of_another_program(path: Path) -> FileError | None:
    """Name the program that wrote a JSON file. If the file is malformed, raise that as the likely cause."""
    content = read_json(path)
    for keys, (kind, fix) in _PROGRAMS.items():
        if isinstance(content, dict) and content.keys() >= set(keys):
            return FileError(path, f"this is {kind}, which is not read. {fix}")
    return None


def _hint(tree: Tree, labels: list[Path]) -> str:
    for path in filter(has_mot_rows, labels[:20]):
        return f"{path} has MOT's rows. If they are labels and not a tracker's results, rename it to gt.txt."
    labels = sorted(labels, key=lambda path: bool(split_named(path.stem, strictly=True)))  # Lists go last.
    own = [path for path in labels if path.suffix.lower() in (".txt", ".xml") and not split_named(path.stem)]
    if len(own) > 1 and not any(path.stem in tree.stems for path in own):
        names = f"{own[0]} has no image of its name, and {tree.images[0]} has no label file."
        return f"{names} Give the images that were labelled, under the names that they had."
    if labels:
        return f"{labels[0]} is in no format that is read. {EXPORT}"
    if masks := [image.parent for image in tree.images if holds_masks(image.parent.name)]:
        return f"{masks[0]} seems to hold masks, which are not read. {EXPORT}"
    return "Give init their labels too, or draw boxes on them, or let detect --save-labels draw some."


def _is_prose(path: Path) -> bool:
    return path.name.lower().startswith(("readme", "license"))
