"""Groups the images that show the same thing, and so must be on one side of a split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from darknet_py.dataset.likeness import are_alike, likely_pairs, read_thumbnail, thumbnail
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import FileError
from darknet_py.system.progress import tracked

Group = list[Sample]


class _DisjointSets:
    """Union-find over strings."""

    def __init__(self) -> None:
        self._above: dict[str, str] = {}

    def find(self, key: str) -> str:
        while (above := self._above.setdefault(key, key)) != key:
            self._above[key] = self._above[above]
            key = above
        return key

    def union(self, first: str, second: str) -> None:
        self._above[self.find(first)] = self.find(second)


def same_photos(entries: Sequence[Sample], digests: Mapping[Sample, str]) -> list[Group]:
    """Equal files, and Roboflow's augmented copies, which it calls NAME.rf.HASH."""
    return _groups(_known_copies(entries, digests), entries, digests)


def same_scenes(entries: Sequence[Sample], digests: Mapping[Sample, str]) -> list[Group]:
    """Those, and near-duplicates such as neighbouring frames."""
    sets, images = _known_copies(entries, digests), {digests[entry]: entry for entry in entries}
    keys = sorted(images)
    read = on_threads(_thumbnail, [images[key] for key in keys])
    thumbnails = np.array(list(tracked("Comparing images", read, len(keys))))
    for a, b in likely_pairs(thumbnails):
        if sets.find(keys[a]) != sets.find(keys[b]) and are_alike(thumbnails[a], thumbnails[b]):
            sets.union(keys[a], keys[b])
    return _groups(sets, entries, digests)


def _thumbnail(entry: Sample) -> np.ndarray:
    try:
        return read_thumbnail(entry.image)
    except FileError:  # Damage inside a JPEG shows only now. Training tells of it, and goes on.
        return thumbnail(np.zeros((1, 1, 1), np.uint8))


def _known_copies(entries: Sequence[Sample], digests: Mapping[Sample, str]) -> _DisjointSets:
    sets = _DisjointSets()
    for entry in entries:
        photo, mark, _ = entry.image.name.rpartition(".rf.")
        if mark:
            sets.union(digests[entry], photo + mark)
    return sets


def _groups(sets: _DisjointSets, entries: Sequence[Sample], digests: Mapping[Sample, str]) -> list[Group]:
    groups = defaultdict(list)
    for entry in entries:
        groups[sets.find(digests[entry])].append(entry)
    return list(groups.values())
