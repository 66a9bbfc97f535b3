"""Which images train, which validate and which are kept for a last test."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.errors import FileError
from darknet_py.project.importers.scenes import Group, same_photos, same_scenes

_VALID_SHARE = 0.2
_ALWAYS_TRAINED, _ONE_SCENE = 0.34, 0.9  # A scene's share of all images.


def take_own_splits(entries: Sequence[Sample], findings: Findings) -> list[Sample]:
    """Put each entry of one dataset in a split. Returns those from which validation images must be drawn."""
    _free_training_images(entries, findings)
    if any("train" in entry.splits for entry in entries):
        for entry in entries:
            if not entry.splits:
                findings.warn(
                    "Images in none of the dataset's splits, added to the training images", entry.image
                )
    for entry in entries:
        if "train" in entry.splits and len(entry.splits) > 1:
            findings.warn("Images in the training split and in another, not trained on", entry.image)
            entry.splits.remove("train")
        entry.splits = entry.splits or {"train"}
    own = any("valid" in entry.splits for entry in entries)
    return [] if own else [entry for entry in entries if entry.splits == {"train"}]


def settle_splits(
    digests: Mapping[Sample, str],
    free: set[Sample],
    earlier: Mapping[str, str],
    seed: int,
    findings: Findings,
) -> str:
    """Leave each entry in its splits, and say how they came about. One that is not to be used is in none.

    ``digests`` are of the image files. ``earlier`` has the split that an earlier project gave to each digest.
    """
    entries = list(digests)
    if free:
        _hold_out(_scenes(digests, findings), free, digests, earlier, seed)
    for group in same_photos(entries, digests):
        if len({"train" in entry.splits for entry in group}) > 1:
            for entry in (entry for entry in group if "train" in entry.splits):
                findings.warn(
                    "Training images that are copies of one in another split, left out", entry.image
                )
                entry.splits = set()
    if not any("train" in entry.splits and len(entry.boxes) for entry in entries):
        problem = "this, like every training image with a box, is a copy of one in another split."
        raise FileError(next(entry.image for entry in entries if not entry.splits), f"{problem} Add others.")
    tested = " Its test split is never trained on." if any("test" in each.splits for each in entries) else ""
    if not free:
        return f"The dataset's own split is kept.{tested}"
    if any("valid" in entry.splits for entry in entries):
        held = f"about a fifth are held out, by their contents and with seed {seed}"
        return f"{len(free)} images came with no validation split, so {held}.{tested}"
    return f"Too few images have boxes to hold any out, so there is no mAP to follow.{tested}"


def _free_training_images(entries: Sequence[Sample], findings: Findings) -> None:
    """Stock files give the training list again as valid, and a lone val2017 is all there is to learn from."""
    for split in "valid", "test":
        if any(len(entry.boxes) and entry.splits <= {"train"} for entry in entries):
            return
        for entry in entries:
            if split in entry.splits:
                findings.warn("Splits that would leave nothing to train on, divided anew", split)
                entry.splits = entry.splits - {split} or {"train"}


def _scenes(digests: Mapping[Sample, str], findings: Findings) -> list[Group]:
    scenes = same_scenes(list(digests), digests)
    largest = max(scenes, key=len)
    photos = same_photos(largest, digests)
    if len(largest) < _ONE_SCENE * len(digests) or len(photos) == 1:
        return scenes
    for entry in largest:
        findings.warn(
            "Images of one scene that is nearly all there is, split anyway; the mAP will flatter", entry.image
        )
    return [*(scene for scene in scenes if scene is not largest), *photos]


def _hold_out(
    scenes: list[Group],
    free: set[Sample],
    digests: Mapping[Sample, str],
    earlier: Mapping[str, str],
    seed: int,
) -> None:
    """Each scene draws a lot from its own contents, so that other images have no say in its side.

    Only a dataset that would be left without validation, or a class without training, overrules a lot.
    """

    def lot(scene: Group) -> float:
        key = f"{seed} {min(digests[entry] for entry in scene)}".encode()
        return int.from_bytes(hashlib.sha256(key).digest()[:8]) / 2**64

    def classes(scene: Group) -> set[int]:
        return {int(class_id) for entry in scene for class_id in entry.boxes[:, 0]}

    def hold(scene: Group) -> bool:
        if any(in_training[class_id] < 2 for class_id in classes(scene)):
            return False
        in_training.subtract(classes(scene))
        for entry in free.intersection(scene):
            entry.splits = {"valid"}
        return True

    training = (scene for scene in scenes if any("train" in entry.splits for entry in scene))
    in_training = Counter(class_id for scene in training for class_id in classes(scene))
    spare = []
    for scene in sorted(filter(free.intersection, scenes), key=lot):
        sides = {earlier.get(digests[entry]) for entry in scene}
        sides.update(*(entry.splits for entry in scene if entry not in free))
        small = len(scene) <= max(_ALWAYS_TRAINED * len(digests), 1)
        if "train" not in sides and (sides - {None} or (small and lot(scene) < _VALID_SHARE)):
            hold(scene)
        elif "train" not in sides and classes(scene):
            spare.append(scene)
    if not any("valid" in entry.splits and len(entry.boxes) for entry in digests):
        any(map(hold, sorted(spare, key=len)))
    if not any("valid" in entry.splits and len(entry.boxes) for entry in digests):
        for entry in free:
            entry.splits = {"train"}
