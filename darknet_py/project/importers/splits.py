"""Which images train, which validate and which are kept for a last test."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from darknet_py.dataset.findings import Findings
from darknet_py.errors import FileError
from darknet_py.project.importers.entries import Entry

_VALID_SHARE = 0.2


def without_unlabelled_splits(entries: list[Entry], findings: Findings) -> list[Entry]:
    """A competition's test images come with no labels, which does not make them background."""
    boxed = {split for entry in entries if len(entry.boxes) for split in entry.splits or {"train"}}
    kept = []
    for entry in entries:
        if "train" in entry.splits and "train" not in boxed:
            problem = "neither this nor any other training image has a box. Are their labels missing?"
            raise FileError(entry.image, problem)
        if entry.splits and not entry.splits & boxed:
            findings.warn("Images of a split that has no box at all, left out", entry.image)
        else:
            entry.splits &= boxed
            kept.append(entry)
    return kept


def settle_splits(entries: Sequence[Entry], digests: dict[Entry, str], seed: int, findings: Findings) -> str:
    """Leave each entry in its splits, and say how they came about.

    One that is not to be used is in none. ``digests`` are of the image files.
    """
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
    groups = _same_photos(entries, digests)
    own = any("valid" in entry.splits for entry in entries)
    if not own:
        free = [group for group in groups if all(entry.splits == {"train"} for entry in group)]
        for entry in _held_out(free, random.Random(seed)):
            entry.splits = {"valid"}
    for group in groups:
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
    if own:
        return f"The dataset's own split is kept.{tested}"
    if any("valid" in entry.splits for entry in entries):
        held = f"a fifth of its training images are held out, with seed {seed}"
        return f"The dataset has no validation split, so {held}.{tested}"
    return f"Too few images have boxes to hold any out, so there is no mAP to follow.{tested}"


def _free_training_images(entries: Sequence[Entry], findings: Findings) -> None:
    """Stock files give the training list again as valid, and a lone val2017 is all there is to learn from."""
    for split in "valid", "test":
        if any(len(entry.boxes) and entry.splits <= {"train"} for entry in entries):
            return
        for entry in entries:
            if split in entry.splits:
                findings.warn("Splits that would leave nothing to train on, divided anew", split)
                entry.splits = entry.splits - {split} or {"train"}


def _same_photos(entries: Sequence[Entry], digests: dict[Entry, str]) -> list[list[Entry]]:
    """Groups of equal files, and of Roboflow's augmented copies, which it calls NAME.rf.HASH."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = leaders[above]
            key = above
        return key

    for entry in entries:
        photo, mark, _ = entry.image.name.rpartition(".rf.")
        if mark:
            leaders[leader(digests[entry])] = leader(photo + mark)
    groups = defaultdict(list)
    for entry in entries:
        groups[leader(digests[entry])].append(entry)
    return list(groups.values())


def _held_out(groups: list[list[Entry]], rng: random.Random) -> list[Entry]:
    """Every class stays in training, and each that two photos show is held out too where that can be."""
    # Of all that this generator does, only random() is promised to stay the same between Pythons.
    groups = sorted(groups, key=lambda _: rng.random())
    classes = [{int(class_id) for entry in group for class_id in entry.boxes[:, 0]} for group in groups]
    in_training = Counter(class_id for each in classes for class_id in each)
    total = in_training.copy()
    wanted = max(round(_VALID_SHARE * sum(map(len, groups))), 1)
    held: dict[int, list[Entry]] = {}

    def hold(index: int) -> bool:
        if index in held or any(in_training[class_id] < 2 for class_id in classes[index]):
            return False
        held[index] = groups[index]
        in_training.subtract(classes[index])
        return True

    showing = defaultdict(list)
    for index, each in enumerate(classes):
        for class_id in each:
            showing[class_id].append(index)
    count = 0
    for class_id in sorted(total, key=lambda each: (total[each], each)):
        if in_training[class_id] == total[class_id] and count < wanted:
            count += next((len(groups[index]) for index in showing[class_id] if hold(index)), 0)
    if not held:
        return []
    for index, group in enumerate(groups):
        if count < wanted and hold(index):
            count += len(group)
    return [entry for group in held.values() for entry in group]
