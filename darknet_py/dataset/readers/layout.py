"""The steps from a dataset's files to its samples that all formats share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import UNREAD_FORMATS
from darknet_py.dataset.readers.naming import splits_by_path
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import FileError
from darknet_py.formats.labels import LabelReader
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.system.progress import tracked

READING = "Reading labels"
NO_LABEL_FILE = "Images with no label file, treated as background"
IN_UNLABELLED_FOLDER = "Images in folders where none has a label file, left out"
NOT_LISTED = "Images that the labels do not list, left out"
UNLISTED = "Images that are in none of the dataset's splits, left out"
_FILES_SHOWN = 3


def read_text_labels(
    samples: Sequence[Sample],
    classes: int,
    findings: Findings,
    as_darknet: bool = False,
    keypoints: bool = False,
) -> None:
    """Give each sample the boxes in its label file of Darknet's rows. ``classes`` is 0 if it is not known."""
    reader = LabelReader(classes or MOST_CHANNELS, as_darknet, keypoints)
    owners: dict[Path, str] = {}
    for sample in tracked(READING, samples):
        if not (path := sample.label_file):
            continue
        if owners.setdefault(path, sample.image.name) != sample.image.name:
            findings.warn("Label files that serve two images, as for a.jpg and a.png, used for both", path)
        with findings.gathering():
            labels = reader.read(path)
            sample.boxes, sample.places = labels.boxes, labels.lines
            findings.problems += labels.problems
            for oddity, line in labels.oddities:
                findings.warn(oddity.describe(as_darknet), f"{path}:{line}")
    findings.problems += reader.doubts()


def measured(tree: Tree, samples: Iterable[Sample]) -> list[Sample]:
    """Return the samples whose images can be used, with their sizes, in the order of their paths."""

    def measure(sample: Sample) -> FileError | None:
        try:
            sample.size = tree.size_of(sample.image)
        except FileError as error:
            return error.with_traceback(None)
        return None

    wanted = (sample for sample in samples if tree.wanted is None or sample.image in tree.wanted)
    ordered = sorted(wanted, key=lambda sample: sample.image.parts)
    errors = list(tracked("Checking images", on_threads(measure, ordered), len(ordered)))
    tree.bad_images += filter(None, errors)
    return [sample for sample, error in zip(ordered, errors, strict=True) if not error]


def unread_image(photo: Path) -> FileError:
    problem = f"this image has labels, but is {UNREAD_FORMATS[photo.suffix.lower()]}, which is not read."
    return FileError(photo, f"{problem} Save it as JPEG or PNG, under the same name.")


def some_files(paths: Sequence[Path]) -> str:
    """Name the first few files, for a message."""
    shown, more = ", ".join(map(str, paths[:_FILES_SHOWN])), len(paths) - _FILES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown


def two_images(label_file: Path, first: Path, second: Path) -> FileError:
    return FileError(
        label_file, f"this could belong to {first} or to {second}. Rename or remove one of them."
    )


def two_label_files(image: Path, first: Path, second: Path) -> FileError:
    return FileError(image, f"its labels could be {first} or {second}. Rename or remove one of them.")


def split_by_folder(samples: Sequence[Sample]) -> None:
    """Put the samples in the splits that their images' folders name, or else their labels' folders."""
    folders = {sample: sample.image.parent.parts for sample in samples}
    if not any(splits := splits_by_path(list(folders.values()))):
        folders = {sample: sample.label_file.parent.parts for sample in samples if sample.label_file}
        splits = splits_by_path(list(folders.values()))
    for sample, its_own in zip(folders, splits, strict=True):
        sample.splits = its_own


def with_background(tree: Tree, samples: list[Sample], images: Iterable[Path]) -> list[Sample]:
    """Add the images that have no label file, if they lie among some that have."""
    labelled = {sample.image for sample in samples}
    folders = {image.parent for image in labelled}
    for image in images:
        if image not in labelled and image.parent in folders:
            samples.append(Sample(image))
        elif image not in labelled:
            tree.left_out[image] = IN_UNLABELLED_FOLDER
    return samples


def without_unlabelled_splits(samples: list[Sample], findings: Findings) -> list[Sample]:
    """Leave out splits with no box. A competition's test images have no labels, but are not background."""
    boxed = {split for sample in samples if len(sample.boxes) for split in sample.splits or {"train"}}
    tested = [bool(sample.label_file) for sample in samples if "test" in sample.splits]
    mostly_unlabelled, kept = 2 * sum(tested) < len(tested), []
    for sample in samples:
        if "train" in sample.splits and "train" not in boxed:
            problem = "neither this nor any other training image has a box. Are their labels missing?"
            raise FileError(sample.image, problem)
        if sample.splits and not sample.splits & boxed:
            findings.warn("Images of a split that has no box at all, left out", sample.image)
        elif mostly_unlabelled and sample.splits == {"test"} and not sample.label_file:
            findings.warn("Images of a test split that is mostly unlabelled, left out", sample.image)
        else:
            sample.splits &= boxed
            kept.append(sample)
    return kept
