"""Decides which images train, which validate and which are kept for a last test."""

from collections.abc import Sequence

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.naming import first_split
from darknet_py.dataset.same_photo import are_copies
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.provenance import Provenance
from darknet_py.project.assembly.holding_out import Sides, hold_out
from darknet_py.project.assembly.scenes import Scenes


def choose_splits(
    datasets: Sequence[Dataset],
    earlier: Sequence[Sample],
    trained_on: Provenance,
    seed: int,
    findings: Findings,
) -> tuple[Sides, str]:
    """Return each image's splits, and a sentence on how they came about.

    ``earlier`` are the images of the project that this one goes on from, which keep their sides.
    ``trained_on`` are those that the starting weights have seen, which can never validate.
    """
    samples = [sample for dataset in datasets for sample in dataset.samples]
    sides, scenes = _own_sides(datasets, findings), Scenes(datasets, earlier)
    kept = _earlier_sides(scenes, samples, earlier, trained_on)
    _keep_sides(sides, kept, samples, findings)
    if free := {sample.digest for sample in samples} - sides.keys():
        hold_out(scenes, samples, sides, seed, findings)
    _leave_out_copies(scenes, sides, set(kept), findings)
    if not any("train" in sides[sample.digest] and len(sample.boxes) for sample in samples):
        problem = (
            "this, like every image with a box, is kept for validation or a test. Add images to train on."
        )
        raise FileError(next(sample.image for sample in samples if len(sample.boxes)), problem)
    return sides, _explanation(sides, free, bool(earlier), seed)


def _explanation(sides: Sides, free: set[str], continued: bool, seed: int) -> str:
    sentences = ["Earlier images keep their sides."] if continued else []
    if free and not any("valid" in each for each in sides.values()):
        sentences.append("Too few images have boxes to hold any out, so there is no mAP to follow.")
    elif free:
        held = sum("valid" in sides[digest] for digest in free)
        used = sum(bool(sides[digest] & {"train", "valid"}) for digest in free)
        share = f"{held} ({held / max(used, 1):.0%}) are held out, by their contents and with seed {seed}"
        sentences.append(f"{len(free)} images came with no validation split, so {share}.")
    elif not continued:
        sentences.append("The split that the dataset came with is kept.")
    if any("test" in each for each in sides.values()):
        sentences.append("The test split is never trained on.")
    return " ".join(sentences)


def _own_sides(datasets: Sequence[Dataset], findings: Findings) -> Sides:
    """Return the sides that the datasets give. Training images get none where nothing validates them."""
    paired = _split_by_source(datasets) if len(datasets) > 1 else []
    for dataset in datasets:
        if any("train" in sample.splits for sample in dataset.samples):
            _free_training_images(dataset.samples, findings)
            for sample in (each for each in dataset.samples if not each.splits):
                findings.warn(
                    "Images in none of the dataset's splits, added to the training images", sample.image
                )
    _free_training_images([sample for dataset in datasets for sample in dataset.samples], findings)
    sides: Sides = {}
    for dataset in datasets:
        validates = dataset in paired or bool(dataset.split("valid"))
        for sample in dataset.samples:
            if validates or sample.splits - {"train"}:
                sides.setdefault(sample.digest, set()).update(sample.splits or {"train"})
    if len(datasets) > 1:
        sides |= {sample.digest: {"test"} for dataset in datasets for sample in dataset.unlabelled_tests}
    for sample in (sample for dataset in datasets for sample in dataset.samples):
        if sample.splits & {"train"} and sides.get(sample.digest, set()) - {"train"}:
            findings.warn("Images in the training split and in another, not trained on", sample.image)
    return {digest: splits - {"train"} or splits for digest, splits in sides.items()}


def _split_by_source(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Take a source that is called after a split for that split, and return those that train and validate.

    One called val counts only beside one called train, since COCO's val2017 is often given to learn from.
    """
    unsplit = [dataset for dataset in datasets if not any(sample.splits for sample in dataset.samples)]
    called = {dataset: _split_called(dataset) for dataset in unsplit}
    counted = {"train", "valid", "test"} if {"train", "valid"} <= set(called.values()) else {"test"}
    for dataset, split in called.items():
        if split and split in counted:
            for sample in dataset.samples:
                sample.splits = {split}
    return [dataset for dataset, split in called.items() if split in counted - {"test"}]


def _split_called(dataset: Dataset) -> str | None:
    """Return the split that a source is called after, or the folder that holds all of its images."""
    root, folder = next(iter(dataset.roots)), dataset.samples[0].image.parent
    inside = folder.parts[len(root.parts) - 1 :] if folder.is_relative_to(root) else ()
    return first_split([dataset.source.stem, *inside])


def _free_training_images(samples: Sequence[Sample], findings: Findings) -> None:
    """Undo a split that leaves nothing to train on, as when a .data file gives one list for both."""
    for split in "valid", "test":
        if any(len(sample.boxes) and sample.splits <= {"train"} for sample in samples):
            return
        for sample in samples:
            if split in sample.splits:
                findings.warn("Splits that would leave nothing to train on, divided anew", split)
                sample.splits = sample.splits - {split} or {"train"}


def _earlier_sides(
    scenes: Scenes, samples: Sequence[Sample], earlier: Sequence[Sample], trained_on: Provenance
) -> Sides:
    """Return the sides that images, or their recompressed copies, had for the starting weights."""
    known = {sample.digest: sample.splits for sample in earlier}
    known |= {sample.digest: {"train"} for sample in samples if sample.digest in trained_on}
    copies: Sides = {}
    for first, second, named in scenes.possible_copies() if earlier else ():
        for new, old in (first, second), (second, first):
            unknown = new.digest not in known and copies.get(new.digest) != {"train"}
            if unknown and old.digest in known and are_copies(new.image, old.image, named):
                copies[new.digest] = known[old.digest]
    return known | copies


def _keep_sides(sides: Sides, kept: Sides, samples: Sequence[Sample], findings: Findings) -> None:
    for sample in samples:
        own, before = sides.get(sample.digest), kept.get(sample.digest)
        if own and before == {"train"} and "test" in own:
            findings.warn("Test images that trained the starting weights, left out", sample.image)
            kept[sample.digest] = set()
        elif own and before and own != before:
            findings.warn("Images that the earlier model had on the other side, kept there", sample.image)
    sides |= kept


def _leave_out_copies(scenes: Scenes, sides: Sides, pinned: set[str], findings: Findings) -> None:
    """Keep the copies of held-out images from training. An earlier model's image yields only to a test."""
    for first, second, named in scenes.possible_copies():
        for trained, held in (first, second), (second, first):
            other = sides[held.digest] - {"train"}
            yields = "test" in other if trained.digest in pinned else bool(other)
            if "train" in sides[trained.digest] and yields and are_copies(trained.image, held.image, named):
                findings.warn(
                    "Training images that are copies of one in another split, left out", trained.image
                )
                sides[trained.digest] = set()
