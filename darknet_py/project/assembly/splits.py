"""Decides which images train, which validate and which are kept for a last test."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.naming import first_split
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.formats.provenance import Provenance
from darknet_py.project.assembly.scenes import Group, same_photos, same_scenes

Sides = dict[str, set[str]]  # The splits of each image, by its digest. One that is not used has none.

_VALID_SHARE = 0.2
_ALWAYS_TRAINED, _ONE_SCENE = 0.34, 0.9  # A scene's share of all images.


def choose_splits(
    datasets: Sequence[Dataset],
    earlier: Sequence[Sample],
    trained_on: Provenance,
    seed: int,
    findings: Findings,
) -> tuple[Sides, str]:
    """Each image's splits, and a sentence on how they came about.

    ``earlier`` are the images of the project that this one goes on from, which keep their sides.
    ``trained_on`` are those that the starting weights have seen, which can never validate.
    """
    samples = [sample for dataset in datasets for sample in dataset.samples]
    sides = _own_sides(datasets, findings)
    _keep_earlier_sides(sides, samples, earlier, trained_on, findings)
    if free := {sample.digest for sample in samples} - sides.keys():
        _hold_out(_scenes(datasets, earlier, findings), samples, sides, seed)
    for group in same_photos(datasets):
        if any(sides[sample.digest] - {"train"} for sample in group):
            for sample in (each for each in group if "train" in sides[each.digest]):
                findings.warn(
                    "Training images that are copies of one in another split, left out", sample.image
                )
                sides[sample.digest] = set()
    if not any("train" in sides[sample.digest] and len(sample.boxes) for sample in samples):
        problem = (
            "this, like every image with a box, is kept for validation or a test. Add images to train on."
        )
        raise FileError(next(sample.image for sample in samples if len(sample.boxes)), problem)
    return sides, _explanation(sides, free, bool(earlier), seed)


def _explanation(sides: Sides, free: set[str], continued: bool, seed: int) -> str:
    kept = "Earlier images keep their sides. " * continued
    tested = " The test split is never trained on." * any("test" in each for each in sides.values())
    if not free:
        return f"{kept or 'The split that the dataset came with is kept.'}".strip() + tested
    if not any("valid" in each for each in sides.values()):
        return f"{kept}Too few images have boxes to hold any out, so there is no mAP to follow.{tested}"
    held, used = (
        sum(bool(sides[each] & wanted) for each in free) for wanted in ({"valid"}, {"train", "valid"})
    )
    share = f"{held} ({held / max(used, 1):.0%}) are held out, by their contents and with seed {seed}"
    return f"{kept}{len(free)} images came with no validation split, so {share}.{tested}"


def _own_sides(datasets: Sequence[Dataset], findings: Findings) -> Sides:
    """The sides that the datasets give. The training images of one that has no validation split get none."""
    for dataset in datasets:
        if len(datasets) > 1 and not any(sample.splits for sample in dataset.samples):
            _mark_lone_test_folder(dataset)
        if any("train" in sample.splits for sample in dataset.samples):
            _free_training_images(dataset.samples, findings)
            for sample in (each for each in dataset.samples if not each.splits):
                findings.warn(
                    "Images in none of the dataset's splits, added to the training images", sample.image
                )
    _free_training_images([sample for dataset in datasets for sample in dataset.samples], findings)
    sides: Sides = {}
    for dataset in datasets:
        validates = any("valid" in sample.splits for sample in dataset.samples)
        for sample in dataset.samples:
            if validates or sample.splits - {"train"}:
                sides.setdefault(sample.digest, set()).update(sample.splits or {"train"})
    if len(datasets) > 1:
        sides |= {sample.digest: {"test"} for dataset in datasets for sample in dataset.unlabelled_tests}
    for sample in (sample for dataset in datasets for sample in dataset.samples):
        if sample.splits & {"train"} and sides.get(sample.digest, set()) - {"train"}:
            findings.warn("Images in the training split and in another, not trained on", sample.image)
    return {digest: splits - {"train"} or splits for digest, splits in sides.items()}


def _mark_lone_test_folder(dataset: Dataset) -> None:
    """A folder that holds all of a dataset's images is a split only beside other datasets."""
    root = next(iter(dataset.roots))
    for sample in dataset.samples:
        if first_split(sample.image.parent.parts[len(root.parts) - 1 :]) == "test":
            sample.splits = {"test"}


def _free_training_images(samples: Sequence[Sample], findings: Findings) -> None:
    """Stock files give the training list again as valid, and a lone val2017 is all there is to learn from."""
    for split in "valid", "test":
        if any(len(sample.boxes) and sample.splits <= {"train"} for sample in samples):
            return
        for sample in samples:
            if split in sample.splits:
                findings.warn("Splits that would leave nothing to train on, divided anew", split)
                sample.splits = sample.splits - {split} or {"train"}


def _keep_earlier_sides(
    sides: Sides,
    samples: Sequence[Sample],
    earlier: Sequence[Sample],
    trained_on: Provenance,
    findings: Findings,
) -> None:
    kept = {sample.digest: sample.splits for sample in earlier}
    kept |= {sample.digest: {"train"} for sample in samples if sample.digest in trained_on}
    for sample in samples:
        own, before = sides.get(sample.digest), kept.get(sample.digest)
        if own and before == {"train"} and "test" in own:
            findings.warn("Test images that trained the starting weights, left out", sample.image)
            kept[sample.digest] = set()
        elif own and before and own != before:
            findings.warn("Images that the earlier model had on the other side, kept there", sample.image)
    sides |= kept


def _scenes(datasets: Sequence[Dataset], earlier: Sequence[Sample], findings: Findings) -> list[Group]:
    scenes = same_scenes(datasets, earlier)
    largest = max(scenes, key=len)
    if len(largest) < _ONE_SCENE * sum(map(len, scenes)):
        return scenes
    members = {sample.digest for sample in largest}
    photos = [group for group in same_photos(datasets) if group[0].digest in members]
    if len(photos) == 1:
        return scenes
    for sample in (sample for group in photos for sample in group):
        kind = "Images of one scene that is nearly all there is, split anyway; the mAP will flatter"
        findings.warn(kind, sample.image)
    return [*(scene for scene in scenes if scene is not largest), *photos]


def _hold_out(scenes: list[Group], samples: Sequence[Sample], sides: Sides, seed: int) -> None:
    """Give a side to each image that has none.

    Each scene draws a lot from its own contents, so that other images have no say in its side. A lot is
    overruled only if the project would be left without validation, or a class without training.
    """

    def lot(scene: Group) -> float:
        key = f"{seed} {min(sample.digest for sample in scene)}".encode()
        return int.from_bytes(hashlib.sha256(key).digest()[:8]) / 2**64

    def classes(scene: Group) -> set[int]:
        return {int(class_id) for sample in scene for class_id in sample.boxes[:, 0]}

    def hold(scene: Group) -> bool:
        if any(in_training[class_id] < 2 for class_id in classes(scene)):
            return False
        in_training.subtract(classes(scene))
        sides.update({sample.digest: {"valid"} for sample in scene if sample.digest in free})
        return True

    def validates() -> bool:
        return any("valid" in sides[sample.digest] and len(sample.boxes) for sample in samples)

    free = {sample.digest for sample in samples} - sides.keys()
    sides |= {digest: {"train"} for digest in free}
    training = (scene for scene in scenes if any("train" in sides[sample.digest] for sample in scene))
    in_training, spare = Counter(class_id for scene in training for class_id in classes(scene)), []
    for scene in sorted((each for each in scenes if any(sample.digest in free for sample in each)), key=lot):
        fixed = {split for sample in scene if sample.digest not in free for split in sides[sample.digest]}
        small = len(scene) <= max(_ALWAYS_TRAINED * len(samples), 1)
        if "train" not in fixed and (fixed or (small and lot(scene) < _VALID_SHARE)):
            hold(scene)
        elif "train" not in fixed and classes(scene):
            spare.append(scene)
    if not validates():
        any(map(hold, sorted(spare, key=len)))
    if not validates():
        sides |= {digest: {"train"} for digest in free}
