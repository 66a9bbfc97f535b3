"""What the names of files and folders say."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

SPLITS = "train", "valid", "test"
_SPLIT_WORDS = {"train": "train", "training": "train", "trainval": "train", "test": "test", "testing": "test"}
_SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation", "validate", "eval", "minival"), "valid")
_PLAIN_WORDS = {"obj", "data", "set", "image", "images", "img", "imgs", "instances", "annotations", "coco"}
_PLAIN_WORDS |= {"list", "files", "filenames", "ids", "split", "paths"}


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def holds_masks(folder: str) -> bool:
    """Whether a folder's name suggests masks or previews. It only settles ties: photos may show masks."""
    return bool(
        re.search(
            "mask|segment|visuali[sz]|preview|overlay|thumb|annotated|(^|_)(vis|viz)($|_)",
            folder,
            re.IGNORECASE,
        )
    )


def nearness(label: Path, image: Path) -> tuple[bool, int, int, bool]:
    """Rank an image as the owner of a label file, among images of one name. The likeliest is greatest."""
    ours, theirs = ([folded(part) for part in path.parent.parts] for path in (label, image))
    start = shared_start(ours, theirs)
    return ours == theirs, start, len(set(ours) & set(theirs)), not any(map(holds_masks, theirs[start:]))


def split_named(name: str, strictly: bool = False) -> str | None:
    """Return the split that a name stands for. Unless ``strictly``, the name may have other words."""
    words = {re.sub("(?<=.)(list|set|files)$", "", word) for word in re.findall("[a-z]+", name.lower())}
    words -= _PLAIN_WORDS
    splits = {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 and (len(words) == 1 or not strictly) else None


def first_split(parts: Sequence[str], strictly: bool = True) -> str | None:
    return next(filter(None, (split_named(part, strictly) for part in parts)), None)


def splits_by_path(paths: Sequence[tuple[str, ...]]) -> list[set[str]]:
    """Return the split that each path's names put it in. What they all start with says nothing."""
    start = shared_start(min(paths, default=()), max(paths, default=()))
    strict = {parts: first_split(parts[start:]) for parts in set(paths)}
    loose = {parts: split or first_split(parts[start:], strictly=False) for parts, split in strict.items()}
    # pets_test is a split if there is a pets_train, but test_tubes alone is none.
    chosen = loose if "train" in loose.values() else strict
    return [{split} if (split := chosen[parts]) else set() for parts in paths]
