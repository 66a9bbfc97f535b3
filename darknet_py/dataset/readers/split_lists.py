"""Takes a dataset's splits from its lists of images, wherever they lie and whatever else their lines hold."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.images import SUFFIXES
from darknet_py.dataset.readers.layout import UNLISTED
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import folded, nearness, split_named
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import FileError
from darknet_py.formats.limits import LARGEST_LIST_FILE
from darknet_py.formats.lists import typed_path
from darknet_py.formats.text import Line, read_lines

_ENDINGS = "|".join(map(re.escape, sorted({*SUFFIXES, ".xml", ".json", ".txt"})))
_UP_TO_A_SUFFIX = re.compile(rf"(.*?({_ENDINGS}))([\s,;\"']|$)", re.IGNORECASE)
_LONGEST_LINE = 5000
_SAMPLED = 50


def follow_split_lists(tree: Tree, dataset: Dataset) -> None:
    """Put each image in the splits whose lists name it. A dataset's own validation split stays."""
    own = {split for sample in dataset.samples for split in sample.splits}
    listed: dict[Path, set[str]] = defaultdict(set)
    inside_labels = Namesakes(sample.image for sample in dataset.samples if not tree.at(sample.image))
    images_on = partial(_images, tree, inside_labels)
    for path, lines in sorted(
        _lists(tree, dataset, images_on).items(), key=lambda item: _is_trainval(item[0])
    ):
        split = split_named(path.stem) or "train"
        if "valid" in own and (split in own or split == "train"):
            continue
        started = False
        for number, text in lines:
            images = images_on(path, text)
            started = started or bool(images or _UP_TO_A_SUFFIX.match(text[:_LONGEST_LINE]))
            if started and not images:  # A title and a header may come first.
                problem = f"{text[:300]} is not an image of the dataset. Correct or remove the line."
                tree.bad_images.append(FileError(path, problem, number))
            for image in images:
                if not (_is_trainval(path) and "valid" in listed[image]):
                    listed[image].add(split)
    for sample in dataset.samples:
        if sample.image in listed and sample.splits <= {"train"}:
            sample.splits = listed[sample.image]
    if any("train" in splits for splits in listed.values()):
        unlisted = {each.image for each in dataset.samples if not (each.splits or each.label_file)}
        tree.left_out |= dict.fromkeys(sorted(unlisted), UNLISTED)
        dataset.samples = [sample for sample in dataset.samples if sample.image not in unlisted]


def _lists(
    tree: Tree, dataset: Dataset, images_on: Callable[[Path, str], list[Path]]
) -> dict[Path, list[Line]]:
    """Return the lists of images that are called after a split, with their lines."""
    taken = {sample.label_file for sample in dataset.samples} | tree.lists_read
    found = {}
    for path in tree.ending(".txt", ".list", ".lst", ".csv"):
        if split_named(path.stem) and path not in taken and path.stem not in tree.stems:
            with suppress(FileError):
                lines = [
                    line
                    for line in read_lines(path, LARGEST_LIST_FILE)
                    if line.text.strip(",;")[:1] not in "#"
                ]
                sampled = lines[:: len(lines) // _SAMPLED + 1]
                if 2 * sum(bool(images_on(path, text)) for _, text in sampled) >= max(len(sampled), 1):
                    found[path] = lines
    # VOC has lists for its other tasks too, and for each class, such as dog_train.txt.
    best: dict[Path, tuple[bool, bool]] = {}
    for path in found:
        best[_home(path)] = max(best.get(_home(path), (False, False)), _rank(path))
    return {path: lines for path, lines in found.items() if _rank(path) == best[_home(path)]}


def _rank(path: Path) -> tuple[bool, bool]:
    in_image_sets = "imagesets" in map(folded, path.parent.parts[-2:])
    for_detection = not in_image_sets or folded(path.parent.name) in ("main", "imagesets")
    return for_detection, bool(split_named(path.stem, strictly=True))


def _home(path: Path) -> Path:
    """Return the folder whose images a list is likeliest to mean."""
    above = (folder.parent for folder in path.parents[:2] if folded(folder.name) == "imagesets")
    return next(above, path.parent)


def _is_trainval(path: Path) -> bool:
    return "trainval" in folded(path.stem)


def _images(tree: Tree, inside_labels: Namesakes, path: Path, text: str) -> list[Path]:
    """Return the image that a line starts with, by its path, its label file's or its stem.

    ``inside_labels`` are the images that LabelMe's files held, which the tree does not have.
    """
    text = text[:_LONGEST_LINE].strip("\"',;")
    names = [text, re.sub(r"\s+(-1|0|1)$", "", text)]  # A class's list says whether each image has it.
    if found := _UP_TO_A_SUFFIX.match(text):
        names = [found[1], re.split(r"[,;\t]\"?", found[1])[-1]]
    elif split_named(path.stem, strictly=True):
        names += [re.split(r"[,;\t\"]", text)[0], re.sub(r"(?<=\S)\s[-\d\s.]*$", "", text)]
    images = next(filter(None, (tree.images_called(name, _home(path)) for name in names)), [])
    images = images or inside_labels.near(typed_path(names[0]).stem, _home(path))
    ranks = {image: nearness(_home(path) / path.name, image)[1:] for image in images}
    return [image for image in images if ranks[image] == max(ranks.values())]
