"""Reads a dataset that has labels in several formats, so that no labelled image becomes background."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.namesakes import Namesakes
from darknet_py.dataset.readers.naming import folded, nearness
from darknet_py.dataset.readers.tree import UNLISTED, Tree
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


class Reader(NamedTuple):
    """The label files of one format that a dataset has, and the way to read them."""

    files: Sequence[Path]
    read: Callable[[Tree], Dataset]


def fill_in(tree: Tree, dataset: Dataset, reader: Reader) -> None:
    """Give the images that have no box so far those that they have in a second format."""
    wanted = {sample.image for sample in dataset.samples if not len(sample.boxes)}
    wanted |= {image for image, cause in tree.left_out.items() if cause != UNLISTED}
    used = set()
    if wanted and (second := _read_on_trial(tree, reader, wanted)):
        boxed = [sample for sample in second.samples if len(sample.boxes)]
        # A dataset that was converted may hold a copy of each image for each format.
        labelled = [sample for sample in dataset.samples if len(sample.boxes)]
        known = set(digests_of(labelled)) if any(each.image in tree.left_out for each in boxed) else ()
        new = [each for each in boxed if not (each.image in tree.left_out and each.digest in known)]
        used = {sample.label_file for sample in new}
        if new:
            _add(tree, dataset, second, new)
    for path in reader.files:
        if path not in used:
            tree.findings.warn("Labels in a second format, not read", path)


def check_background(tree: Tree, dataset: Dataset) -> None:
    """Refuse an image with no box if a file of its name holds boxes that nothing could read."""
    used = {sample.label_file for sample in dataset.samples}
    used |= {Path(each.path) for each in tree.findings.problems if isinstance(each, FileError)}
    others = Namesakes(path for path in tree.ending(".json", ".txt", ".xml", ".csv") if path not in used)
    images = Namesakes(tree.images)
    for image in (sample.image for sample in dataset.samples if not len(sample.boxes)):
        for other in others.near(image.stem, image.parent) + others.near(image.name, image.parent):
            nearest = max(nearness(other, each) for each in [image, *images.near(image.stem, other.parent)])
            if nearness(other, image) >= nearest and _holds_boxes(other):
                problem = f"these labels are in another format than the rest, so {image} would have none."
                tree.findings.problems.append(FileError(other, f"{problem} Save them all in one format."))


def _read_on_trial(tree: Tree, reader: Reader, wanted: set[Path]) -> Dataset | None:
    """Read the labels of the wanted images. A fault matters only in a file that may hold some of those."""
    own, images = Namesakes(wanted), Namesakes(tree.images)

    def matters(path: Path) -> bool:
        if path.stem in images:
            return path.stem in own and _holds_boxes(path)
        return _names_any(path, wanted)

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
    tree.bad_images += [each for each in trial.bad_images if each.path in tree.left_out]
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
    names = (
        [second.classes.names[class_id] for class_id in used]
        if second.classes.named
        else second.classes.names
    )
    dataset.classes.names += ClassList(names).missing_from(dataset.classes)
    ids, samples = (
        second.classes.ids_in(dataset.classes),
        {sample.image: sample for sample in dataset.samples},
    )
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


def _holds_boxes(path: Path) -> bool:
    with suppress(FileError):
        return bool(_A_BOX.search(read_text(path)))
    return False


def _names_any(path: Path, images: set[Path]) -> bool:
    """Whether a file has the name of any of these images in it."""
    with suppress(FileError):
        words = set(re.findall(r"[\w.-]+", folded(read_text(path, LARGEST_JSON_FILE))))
        return any(re.split(r"[^\w.-]", folded(image.name))[-1] in words for image in images)
    return False
