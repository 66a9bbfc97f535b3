"""Turns the datasets that ``init`` is given into the one that its project holds."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from darknet_py.dataset.classes import ClassList, some_of
from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.migration import record_of
from darknet_py.dataset.opening import open_datasets
from darknet_py.dataset.samples import Sample, digests_of
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.project import Project
from darknet_py.formats.record import Record, Start
from darknet_py.project.assembly.choosing import ClassChoice
from darknet_py.project.assembly.copies import write_copies
from darknet_py.project.assembly.holding_out import Sides
from darknet_py.project.assembly.joining import add_classes, join
from darknet_py.project.assembly.mends import carry_mends
from darknet_py.project.assembly.splits import choose_splits

log = logging.getLogger(__name__)


def assemble(
    sources: Sequence[Path],
    project: Project,
    old: Record,
    stage: Project,
    start: Start,
    seed: int = 0,
    skip_bad: bool | None = None,
    choice: ClassChoice = ClassChoice(),  # noqa: B008
    earlier: Project | None = None,
    unlabelled: Sequence[str] = (),
) -> tuple[Dataset, Record]:
    """Write the dataset of ``project``, whose present record is ``old``, into ``stage``.

    ``earlier`` is the project that it goes on from, whose images keep their sides. ``unlabelled`` are
    classes that the model is to have, and that need no labels.
    """
    findings = Findings()
    related = {each.folder.resolve(): each for each in map(Project.owning, sources) if each}
    related |= {each.folder.resolve(): each for each in (earlier, project) if each}
    records = {each: old if each == project else record_of(each) for each in related.values()}
    with open_datasets(sources, findings, skip_bad, project.folder) as datasets:
        choice.check(datasets)
        for each in datasets:
            choice.apply(each)
            _refuse_own_copies(each, project, old)
            digests_of(each.samples)
        dataset = join(datasets, ClassList(list(choice.kept or ())), findings)
        mended = carry_mends(dataset, records, choice, findings)
        if findings.problems:
            findings.report()
        if not any(len(sample.boxes) for sample in dataset.samples):
            raise DarknetError(
                f"No image has a box of {some_of(dataset.classes)}. Give --classes others too."
            )
        before = _samples_of(earlier, records[related[earlier.folder.resolve()]]) if earlier else []
        sides, how = choose_splits(datasets, before, start.trained_on, seed, findings)
        dataset.samples = _on_their_sides(dataset.samples, sides)
        dataset.notes += [how, *_counts(dataset.samples)]
        _warn_of_classes(dataset, add_classes(dataset, ClassList(list(unlabelled))).tolist(), findings)
        record = write_copies(dataset, project, stage, start, mended, findings)
    for note in dataset.notes:
        log.info("%s", note)
    for line in findings.warning_lines():
        log.warning("%s", dataset.as_typed(line))
    return dataset, record


def _refuse_own_copies(dataset: Dataset, project: Project, old: Record) -> None:
    folders = {project.folder.resolve() / image.file.rpartition("/")[0] for image in old.images}
    if any(sample.image.parent in folders for sample in dataset.samples):
        fix = "Give the datasets that it was made from, or another folder with --out."
        raise FileError(project.folder, f"the dataset is this project's own copy. {fix}")


def _samples_of(project: Project, record: Record) -> list[Sample]:
    """The project's images with their sides, but without their boxes. The files need not be there."""
    return [
        Sample(project / image.file, splits=set(image.splits), known_digest=image.digest)
        for image in record.images
    ]


def _on_their_sides(samples: Sequence[Sample], sides: Sides) -> list[Sample]:
    """Put each sample in its splits. A training image's twin in another split is not moved there as well."""
    at_home = {sample.digest for sample in samples if sample.splits & sides[sample.digest]}
    return [
        replace(sample, splits=side)
        for sample in samples
        if (side := sides[sample.digest])
        and (sample.digest not in at_home or not sample.splits or sample.splits & side)
    ]


def _counts(samples: Sequence[Sample]) -> list[str]:
    counts = {
        "with no box, which serve as background": sum(not len(sample.boxes) for sample in samples),
        "with a model's boxes that nobody has checked": sum(not sample.checked for sample in samples),
    }
    return [f"Images {kind}: {count} of {len(samples)}." for kind, count in counts.items() if count]


def _warn_of_classes(dataset: Dataset, unlabelled: list[int], findings: Findings) -> None:
    trained, validated = (
        {int(class_id) for sample in dataset.split(split) for class_id in sample.boxes[:, 0]}
        for split in ("train", "valid")
    )
    spellings = Counter(name.casefold() for name in dataset.classes)
    for class_id, name in enumerate(dataset.classes):
        if class_id in unlabelled:
            continue
        if class_id not in trained:
            findings.warn("Classes with no box in the training images, which cannot be learnt", name)
        elif validated and class_id not in validated:
            findings.warn("Classes with no box in the validation images, left out of the mAP", name)
        if spellings[name.casefold()] > 1:
            findings.warn(
                "Class names that are the same but for their case, kept apart unless --rename merges them",
                name,
            )
