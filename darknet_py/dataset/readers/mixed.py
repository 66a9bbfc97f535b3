"""Reads a dataset that has labels in several formats, so that no labelled image becomes background."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.catalogue import format_of
from darknet_py.dataset.readers.coco import coco_files
from darknet_py.dataset.readers.layout import NOT_LISTED, UNLISTED, unread_image
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import folded, nearness, splits_by_path
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.readers.voc import voc_files
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_JSON_FILE
from darknet_py.formats.text import read_text

# A box in XML, in JSON, or as four numbers in a row of text.
_A_BOX = re.compile(
    r'<(object|box)[\s>]|"(shapes|mark|objects|regions|labels)"\s*:\s*\[\s*\{'
    r'|"(bbox|bndbox|coordinates|points|xmin|x_min|bounding_?box)"\s*:'
    r"|^[^\n{\[<]{,80}?(?<![\w.])(-?\d[\d.]{,30}[ \t,;]{1,9}){3}-?\d",
    re.MULTILINE | re.IGNORECASE,
)
_TABLES = ".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".txt"
_A_SCORE = re.compile(r"\b(confidence|conf|scores?)\b", re.IGNORECASE)
_WORD = re.compile(r"[\w.-]+")


class Reader(NamedTuple):
    """The label files of one format that a dataset has, and the way to read them."""

    files: Sequence[Path]
    read: Callable[[Tree], Dataset]


def fill_in(tree: Tree, dataset: Dataset, reader: Reader) -> None:
    """Give the images that have no box so far those that they have in a second format."""
    wanted = {sample.image for sample in dataset.samples if not len(sample.boxes)}
    wanted |= {image for image, cause in tree.left_out.items() if cause != UNLISTED}
    used = set()
    if (wanted or tree.unread) and (second := _read_on_trial(tree, reader, wanted)):
        boxed = [sample for sample in second.samples if len(sample.boxes)]
        # A dataset that was converted may hold a copy of each image for each format.
        labelled = [sample for sample in dataset.samples if len(sample.boxes)]
        known = set(digests_of(labelled)) if any(each.image in tree.left_out for each in boxed) else ()
        new = [each for each in boxed if not (each.image in tree.left_out and each.digest in known)]
        if new:  # The images that it marks as empty are background, and come too.
            empty = (each for each in second.samples if each.label_file and not len(each.boxes))
            new += [each for each in empty if each.image in wanted and each.image in tree.left_out]
            _add(tree, dataset, second, new)
        used = {sample.label_file for sample in new}
    for path in reader.files:
        if path not in used:
            tree.findings.warn("Labels in a second format, not read", path)


def check_background(tree: Tree, dataset: Dataset) -> None:
    """Refuse an image with no box if some file seems to hold boxes for it that nothing could read."""
    used = {sample.label_file for sample in dataset.samples}
    used |= {Path(each.path) for each in tree.findings.problems if isinstance(each, FileError)}
    others = Namesakes(path for path in tree.ending(".json", ".txt", ".xml", ".csv") if path not in used)
    images = tree.stems
    for image in (sample.image for sample in dataset.samples if not len(sample.boxes)):
        for other in others.near(image.stem, image.parent) + others.near(image.name, image.parent):
            nearest = max(nearness(other, each) for each in [image, *images.near(image.stem, other.parent)])
            if nearness(other, image) >= nearest and _holds_boxes(other):
                problem = (
                    f"these labels are in another format or folder than the rest, so {image} would have none."
                )
                tree.findings.problems.append(FileError(other, f"{problem} Save them all alike."))
    if background := _by_last_word(sample.image for sample in dataset.samples if not sample.label_file):
        tables = [path for path in tree.ending(*_TABLES) if path not in used]
        _check_unknown_tables(tree, [path for path in tables if path.stem not in images], background)


def check_unread_photos(tree: Tree) -> None:
    """Refuse a photo in a format such as HEIC if a file of its name holds boxes."""
    for path in tree.ending(*_TABLES) if tree.unread else ():
        if (photo := tree.unread_called(path.name)) and _holds_boxes(path):
            tree.bad_images.append(unread_image(photo))


def check_orphans(tree: Tree, dataset: Dataset) -> None:
    """Refuse labels that came apart from their images and match none, if some image is left with no labels.

    The image may well be theirs, under a name that was changed in a way that is not known.
    """
    unlabelled = [sample.image for sample in dataset.samples if not sample.label_file]
    orphans = [path for path in tree.orphans if not tree.unread_called(path.name)]
    if not (tree.lenders and orphans and unlabelled):
        return
    problem = f"no image has this file's name, while images such as {unlabelled[0]} have no labels."
    fix = "Give it its image's name, or add its image."
    tree.bad_images += [FileError(path, f"{problem} {fix}") for path in orphans]
    tree.left_out |= dict.fromkeys(unlabelled, NOT_LISTED)
    dataset.samples = [sample for sample in dataset.samples if sample.label_file]


def _check_unknown_tables(tree: Tree, paths: list[Path], background: dict[str, Path]) -> None:
    """Refuse a file in no known format that has boxes and names a background image, unless it has scores."""
    known = cache(lambda: {*coco_files(tree), *voc_files(tree)})
    for path in paths:
        text = _text(path)
        image = _first_named(text, background) if _A_BOX.search(text) and not _A_SCORE.search(text) else None
        if image and not format_of(path) and path not in known():
            problem = f"this is in no format that is read, but seems to hold boxes for {image}."
            fix = "Save them like the other labels, or move the file out of the dataset."
            tree.findings.problems.append(FileError(path, f"{problem} {fix}"))


def _read_on_trial(tree: Tree, reader: Reader, wanted: set[Path]) -> Dataset | None:
    """Read the labels of the wanted images. A fault matters only in a file that may hold some of those."""
    own, images, names = Namesakes(wanted), tree.stems, _by_last_word(wanted)

    def matters(path: Path) -> bool:
        if path.stem in images:
            return path.stem in own and _holds_boxes(path)
        return bool(_first_named(_text(path), names))

    trial = tree.on_trial(wanted)
    try:
        second = reader.read(trial)
    except FileError:
        if any(map(matters, reader.files)):
            raise
        return None
    problems = [each for each in trial.findings.problems if isinstance(each, FileError)]
    at_fault = {path for path in {each.path for each in problems} if matters(Path(path))}
    tree.findings.problems += [each for each in problems if each.path in at_fault]
    unusable = {*tree.left_out, *tree.unread}
    tree.bad_images += [each for each in trial.bad_images if each.path in unusable]
    ours = {str(path) for each in second.samples if len(each.boxes) for path in (each.image, each.label_file)}
    for kind, places in trial.findings.warnings.items():
        for place in places:
            if re.sub(r"(:\d+|, [a-z]+ [^/\\]*| is \d+x.*)$", "", place) in ours:
                tree.findings.warn(kind, place)
    return second


def _add(tree: Tree, dataset: Dataset, second: Dataset, new: list[Sample]) -> None:
    if dataset.classes.named != second.classes.named:
        problem = (
            "these labels are in another format than the rest, and only one of the two names its classes."
        )
        fix = "Name the ids of the text labels in a classes.txt beside them, class 0 first."
        raise FileError(new[0].label_file or tree.root, f"{problem} {fix}")
    used = sorted({int(class_id) for sample in new for class_id in sample.boxes[:, 0]})
    names = [second.classes.names[each] for each in used] if second.classes.named else second.classes.names
    dataset.classes.names += ClassList(names).missing_from(dataset.classes)
    ids = second.classes.ids_in(dataset.classes)
    samples = {sample.image: sample for sample in dataset.samples}
    splits: dict[Path, set[str]] = {}  # Those that all the images of a folder are in.
    for sample in dataset.samples:
        splits[sample.image.parent] = splits.get(sample.image.parent, sample.splits) & sample.splits
    for sample in (each.renumbered(ids) for each in new):
        if sample.image in samples:
            sample.splits = samples[sample.image].splits
        else:
            sample.splits = set(splits.get(sample.image.parent, sample.splits))
            del tree.left_out[sample.image]
        samples[sample.image] = sample
    dataset.samples = sorted(samples.values(), key=lambda sample: sample.image.parts)
    dataset.notes.append(f"{len(new)} of the images have their labels as {second.kind}.")
    if not any(sample.splits for sample in dataset.samples):
        _split_by_file(tree, dataset.samples)


def _split_by_file(tree: Tree, samples: list[Sample]) -> None:
    """Put the samples in the splits that their label files are called after, as train.csv and val.json."""
    stems = {each: each.label_file.stem for each in samples if each.label_file}
    names = {sample: (stem,) for sample, stem in stems.items() if stem not in tree.stems}
    for sample, splits in zip(names, splits_by_path(list(names.values())), strict=True):
        sample.splits = splits


def _holds_boxes(path: Path) -> bool:
    return bool(_A_BOX.search(_text(path)))


def _text(path: Path) -> str:
    with suppress(FileError):
        return read_text(path, LARGEST_JSON_FILE)
    return ""


def _by_last_word(images: Iterable[Path]) -> dict[str, Path]:
    """Index images by the end of their names, which can be found in a text of any format."""
    return {_WORD.findall(folded(image.name))[-1]: image for image in images}


def _first_named(text: str, images: dict[str, Path]) -> Path | None:
    return next(filter(None, (images.get(word[0]) for word in _WORD.finditer(folded(text)))), None)
