"""Reads a .data file's names and lists, line by line, as training and scoring take them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.images import check_image
from darknet_py.dataset.readers.class_lists import check_against
from darknet_py.dataset.readers.layout import NO_LABEL_FILE, read_text_labels
from darknet_py.dataset.samples import CHECKING, Sample, on_threads
from darknet_py.errors import FileError, raise_all
from darknet_py.formats.data import DataFile
from darknet_py.formats.labels import label_paths, read_labels
from darknet_py.formats.limits import LARGEST_LIST_FILE, MOST_CHANNELS
from darknet_py.formats.lists import WITHOUT_PREFIX, Found, ImageList, Locator, existing_file, typed_path
from darknet_py.formats.names import read_names
from darknet_py.formats.text import Line, read_lines
from darknet_py.system.progress import tracked

_Checked = tuple[Found, tuple[int, int]] | FileError


def read_data_file(
    data: DataFile,
    splits: Sequence[str],
    findings: Findings,
    model: ClassList | None = None,
    skip_bad: bool | None = None,
    list_file: Path | None = None,
) -> Dataset:
    """Read these lists, or ``list_file`` as the valid list. Problems are left in ``findings``.

    ``model`` has a model's classes, with the model's file. They are matched to the .data file's by name. If
    no name is shared, as in a translation, or with ``as_darknet``, the ids are taken to be the same.
    """
    by_name = False
    if model and model.named and data.has("names") and not data.as_darknet:
        by_name = bool(model.ids_in(read_names(data.path_of("names"))))
    classes = data_classes(data, findings, None if by_name else model)
    dataset = Dataset(data.path, "Darknet's text labels", classes)
    for split in ["valid"] if list_file else splits:
        with findings.gathering():
            dataset.samples += read_split(data, split, classes, findings, skip_bad, list_file)
    if model and not (data.has("names") or data.as_darknet):
        return replace(dataset, classes=model)
    return dataset.for_model(model) if model and by_name and not findings.problems else dataset


def data_classes(data: DataFile, findings: Findings, model: ClassList | None = None) -> ClassList:
    """Read the classes, whose count must be the model's. The list is empty if nothing tells the count."""
    count = len(model or ())
    with findings.gathering():
        count = count or data.integer("classes", 0)
        if count > MOST_CHANNELS:
            count = 0
            raise data.error("classes", f"is past the limit of {MOST_CHANNELS:,}.")
        if data.has("names"):
            path = data.path_of("names")
            names = read_class_names(data, count, model.files[0]) if model else read_names(path, count)
            if count not in (0, len(names)):
                counts = f"disagrees with the {len(names)} names in {path}."
                raise data.error("classes", f"{counts} Make them the same.")
            return ClassList(names, [path, data.path])
        if model and data.integer("classes", count) != count:
            counts = f"disagrees with classes={count} in {model.files[0]}."
            raise data.error("classes", f"{counts} Make them the same.")
    return ClassList.numbered(count)


def read_class_names(data: DataFile, classes: int, cfg_path: Path) -> list[str]:
    """Return the names, once their count agrees with the cfg's ``classes`` and the .data file's."""
    names_path = data.path_of("names")
    names = read_names(names_path, classes)
    declared = data.integer("classes", classes)
    if not len(names) == declared == classes:
        counts = [f"{names_path} has {len(names)} names", f"{cfg_path} has classes={classes}"]
        if data.has("classes"):
            counts.append(f"{data.path} has classes = {declared}")
        raise FileError(names_path, f"the class counts disagree: {', '.join(counts)}. Make them the same.")
    return names


def read_split(
    data: DataFile,
    split: str,
    classes: ClassList,
    findings: Findings,
    skip_bad: bool | None = None,
    list_file: Path | None = None,
) -> list[Sample]:
    """Read the list that the .data file has under the key ``split``, or ``list_file`` in its place."""
    listed = ImageList(list_file or data.path_of(split), [data.path.parent], data.as_darknet)
    samples, locator = [], Locator()
    for line, image in tracked(CHECKING, _checked(listed), len(listed.lines)):
        if isinstance(image, FileError):
            findings.bad_image(image, skip_bad)
            continue
        file, size = image
        samples.append(Sample(file.path, size, splits={split}, label_file=label_file_of(file.path, locator)))
        if file.without_prefix:
            findings.warn(WITHOUT_PREFIX, f"{listed.path}:{line.number}")
    earlier = len(findings.problems)
    read_text_labels(samples, len(classes), findings, as_darknet=data.as_darknet)
    for sample in samples:
        if not sample.label_file:
            findings.warn(NO_LABEL_FILE, sample.image)
    if not samples and skip_bad:
        findings.problems.append(FileError(listed.path, "none of the images in this list can be read."))
    elif samples and len(findings.problems) == earlier and not any(len(each.boxes) for each in samples):
        findings.problems.append(_no_boxes(listed.path, samples[0].image))
    if classes.files:
        _check_lists_among_labels(samples, classes, findings, data.as_darknet)
    if split == "valid" and data.has("difficult") and not (list_file or findings.problems):
        _add_difficult(samples, data, len(classes) or MOST_CHANNELS, findings)
    return samples


def _checked(listed: ImageList) -> Iterator[tuple[Line, _Checked]]:
    """Give each line with its image and its size, or with the reason that it cannot be used."""

    def check(line: Line) -> tuple[Line, _Checked]:
        try:
            found = listed.find(line)
        except FileError as error:
            return line, error.with_traceback(None)
        try:
            return line, (found, check_image(found.path))
        except FileError as error:
            return line, FileError(listed.path, str(error), line.number)

    return on_threads(check, listed.lines)


def label_file_of(image: Path, locator: Locator) -> Path | None:
    # The parallel folder may be above the current one, where only the absolute path shows it.
    places = label_paths(image) + label_paths(image.absolute())
    found = (exists(place) for exists in (existing_file, locator.ignoring_case) for place in places)
    return next(filter(None, found), None)


def _no_boxes(list_file: Path, image: Path) -> FileError:
    places = label_paths(image)
    problem = f"no image in this list has a box. The labels of {image} were sought in "
    problem += f"{' or '.join(map(str, places))}."
    others = (existing_file(place.with_suffix(suffix)) for place in places for suffix in (".xml", ".json"))
    if other := next(filter(None, others), None):
        problem += f" {other} is in another format: export the labels as YOLO text files."
    return FileError(list_file, problem)


def _check_lists_among_labels(
    samples: list[Sample], classes: ClassList, findings: Findings, as_darknet: bool
) -> None:
    for folder in dict.fromkeys(sample.label_file.parent for sample in samples if sample.label_file):
        with suppress(FileError):
            path = folder / "classes.txt"
            check_against(
                classes, ClassList(read_names(path, len(classes)), [path]), findings, strictly=not as_darknet
            )


def _add_difficult(samples: list[Sample], data: DataFile, classes: int, findings: Findings) -> None:
    """Give the valid list's samples the boxes of the ``difficult`` list. Only its label files need exist."""
    path = data.path_of("difficult")
    lines = read_lines(path, LARGEST_LIST_FILE)
    if len(lines) != len(samples):
        counts = f"has {len(lines)} lines, but the valid list has {len(samples)}."
        raise data.error("difficult", f"{counts} They must match line for line.")
    locator, problems = Locator([path.parent, data.path.parent], data.as_darknet), []
    for sample, (number, text) in zip(samples, lines, strict=True):
        places = label_paths(image) if (image := typed_path(text)).name else []
        if found := next(filter(None, (locator.find(str(place)) for place in places)), None):
            labels = read_labels(found.path, classes)
            sample.difficult = labels.boxes
            problems += labels.problems
        else:
            findings.warn("Lines with no label file, taken to have no difficult box", f"{path}:{number}")
    raise_all(problems)
