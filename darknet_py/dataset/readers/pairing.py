"""Makes a dataset of annotations: pairs them with images, numbers the classes and converts the boxes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.readers.annotations import Annotation
from darknet_py.dataset.readers.class_lists import class_lists
from darknet_py.dataset.readers.layout import (
    NOT_LISTED,
    READING,
    measured,
    split_by_folder,
    two_images,
    two_label_files,
    unread_image,
    with_background,
)
from darknet_py.dataset.readers.namesakes import Namesakes, Renamed
from darknet_py.dataset.readers.naming import (
    folded,
    holds_masks,
    nearness,
    shared_start,
    split_named,
    splits_by_path,
)
from darknet_py.dataset.readers.pixels import to_fractions
from darknet_py.dataset.readers.tree import Tree
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.lists import typed_path
from darknet_py.system.progress import tracked

_MASK_FOLDERS = {"segmentationclass", "segmentationobject"}
_NO_IMAGE = "with no image in a known format"


def read_annotations(
    tree: Tree, kind: str, annotations: Sequence[Annotation], per_image: bool, names: Iterable[str] = ()
) -> Dataset:
    """Make the dataset. ``names`` are the classes that the files declare, in their order.

    With ``per_image``, each file is for one image, and images beside those that have one are background.
    Otherwise each file lists many images, and those that none lists are left out.
    """
    if per_image:
        images = [image for image in tree.images if not _MASK_FOLDERS & set(map(folded, image.parts))]
        pairs = _pair_by_file(tree, annotations, images)
        samples = with_background(tree, list(pairs), images)
    else:
        pairs = _pair_by_name(tree, annotations)
        samples, listed = list(pairs), {sample.image for sample in pairs}
        for image in tree.images:
            if image not in listed:
                tree.left_out[image] = NOT_LISTED
    if not any(sample.splits for sample in samples):
        split_by_folder(samples)
    return with_boxes(tree, kind, samples, pairs, names)


def with_boxes(
    tree: Tree, kind: str, samples: list[Sample], pairs: Mapping[Sample, Annotation], names: Iterable[str]
) -> Dataset:
    """Make the dataset, of samples that have been paired with their annotations."""
    dataset = Dataset(tree.root, kind, ClassList(list(dict.fromkeys(names))), measured(tree, samples))
    _name_classes(tree, dataset, {shape.name for each in pairs.values() for shape in each.shapes})
    ids = {name: class_id for class_id, name in enumerate(dataset.classes)}
    drawn = {sample: pairs[sample] for sample in dataset.samples if sample in pairs and pairs[sample].shapes}
    for sample, each in drawn.items():
        sample.boxes = np.array([(ids[shape.name], *shape.corners) for shape in each.shapes], float)
        if each.relative:
            sample.boxes[:, 1:] *= np.tile(sample.size, 2)
        sample.places = [shape.place for shape in each.shapes]
    to_fractions(drawn, tree.findings)
    return dataset


def _name_classes(tree: Tree, dataset: Dataset, used: set[str]) -> None:
    """Where the files declare no classes, follow the order of a class list that has every name."""
    if not dataset.classes:
        with suppress(FileError):
            for listed in (each for group in class_lists(tree) for each in group):
                if used <= set(listed):
                    dataset.classes.names = [name for name in dict.fromkeys(listed) if name in used]
                    dataset.notes.append(f"The classes are in the order of {listed.files[0]}.")
                    return
    dataset.classes.names += sorted(used - set(dataset.classes), key=lambda name: (name.casefold(), name))


def _pair_by_file(
    tree: Tree, annotations: Sequence[Annotation], images: list[Path]
) -> dict[Sample, Annotation]:
    """Pair files with images. A file's own name counts for more than the one in it, which renaming leaves."""
    stems, claims, unpaired = Namesakes(images), defaultdict(list), []
    renamed = cache(lambda: Renamed(images))
    for each in annotations:
        own, written, near = folded(each.file.stem), folded(typed_path(each.image).name), each.file.parent
        in_full = [image for image in stems.near(Path(own).stem, near) if folded(image.name) == own]
        namesakes = stems.near(own, near) + in_full  # The second are for names such as a.jpg.xml.
        ranks = {
            image: (bool(namesakes), *nearness(each.file, image), folded(image.name) == written)
            for image in namesakes or stems.near(Path(written).stem, near) or renamed().matching(own)
        }
        if not ranks:
            unpaired.append((each, _NO_IMAGE))
            continue
        best = max(ranks.values())
        image, *rivals = (image for image, rank in ranks.items() if rank == best)
        if rivals:
            tree.findings.problems.append(two_images(each.file, image, rivals[0]))
        claims[image].append((best, each))
    pairs = {}
    for image, claimants in claims.items():
        best, owner = max(claimants, key=lambda claim: claim[0])
        for rival in (each for rank, each in claimants if rank == best and _boxes(each) != _boxes(owner)):
            tree.findings.problems.append(two_label_files(image, owner.file, rival.file))
        pairs[Sample(image, label_file=owner.file)] = owner
        unpaired += [
            (each, "for an image that has a nearer one") for _, each in claimants if each is not owner
        ]
    for each, cause in unpaired:
        if each.embedded:
            with tree.findings.gathering():
                pairs[Sample(tree.extracted(each.file, each.embedded()), label_file=each.file)] = each
        else:
            tree.findings.warn(f"{_kind(each)} files {cause}, left out", each.file)
            if cause == _NO_IMAGE and each.shapes:
                tree.orphans.append(each.file)
    return pairs


def _kind(annotation: Annotation) -> str:
    return annotation.file.suffix[1:].upper()


def _pair_by_name(tree: Tree, annotations: Sequence[Annotation]) -> dict[Sample, Annotation]:
    """Pair annotations with the images that they name, in the splits that their files' paths name."""
    files = list(dict.fromkeys(each.file for each in annotations))
    splits = dict(
        zip(files, splits_by_path([(*path.parent.parts, path.stem) for path in files]), strict=True)
    )
    samples: dict[Path, Sample] = {}
    pairs: dict[Sample, Annotation] = {}
    for each in tracked(READING, annotations):
        if not (image := _find(tree, each)):
            continue
        sample = samples.setdefault(image, Sample(image, label_file=each.file))
        sample.splits |= {each.split} if each.split else splits[each.file]
        if _boxes(first := pairs.setdefault(sample, each)) != _boxes(each):
            names = f", as {each.image} and {first.image}" * (each.image != first.image)
            problem = f"{image} has other boxes here than earlier in {first.file}{names}."
            fix = f"Remove one of the two, or give the one {_kind(each)} file that you mean."
            tree.findings.problems.append(FileError(each.file, f"{problem} {fix}"))
    return pairs


def _boxes(annotation: Annotation) -> list[tuple]:
    return sorted((shape.name, *shape.corners) for shape in annotation.shapes)


def _find(tree: Tree, annotation: Annotation) -> Path | None:
    """Find the image among the dataset's own files, wherever its name may point."""
    file, name = annotation.file, annotation.image
    subset = file.stem.removeprefix("instances_")
    words = {folded(part) for part in (*file.parent.parts, subset)}
    split = split_named(subset) or split_named(file.parent.name)

    def rank(image: Path) -> tuple[bool, int, int, bool]:
        parts = tree.inside(image)[:-1]
        fits = sum(folded(part) in words or bool(split and split_named(part) == split) for part in parts)
        beside = image.parent == file.parent
        return beside, fits, shared_start(image.parts, file.parts), not any(map(holds_masks, parts))

    matches = sorted(tree.images_called(name, file.parent / subset), key=rank, reverse=True)
    if len(matches) == 1 or (matches and rank(matches[0]) > rank(matches[1])):
        return matches[0]
    if not matches and (photo := tree.unread_called(name)):
        tree.bad_images.append(unread_image(photo))
        return None
    cause = f"could be {matches[0]} or {matches[1]}" if matches else "is not a file inside the dataset"
    fix = "Rename or remove one of them." if matches else "Correct it, or give the folder of the images too."
    tree.bad_images.append(FileError(file, f"the image {name[:300]!r} {cause}. {fix}"))
    return None
