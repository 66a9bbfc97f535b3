"""Groups the images that show the same thing, and so must be on one side of a split."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.likeness import are_alike, likely_pairs, read_thumbnail, thumbnail
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import FileError
from darknet_py.system.progress import tracked

Group = list[Sample]


class _DisjointSets:
    """Union-find."""

    def __init__(self) -> None:
        self._above: dict[Hashable, Hashable] = {}

    def find(self, key: Hashable) -> Hashable:
        while (above := self._above.setdefault(key, key)) != key:
            self._above[key] = self._above[above]
            key = above
        return key

    def union(self, first: Hashable, second: Hashable) -> None:
        self._above[self.find(first)] = self.find(second)

    def groups(self, samples: Iterable[Sample]) -> list[Group]:
        groups = defaultdict(list)
        for sample in samples:
            groups[self.find(sample.digest)].append(sample)
        return list(groups.values())


def same_photos(datasets: Sequence[Dataset]) -> list[Group]:
    """Group equal images, and the augmented copies in a Roboflow export, which it calls NAME.rf.HASH."""
    return _known_copies(datasets).groups(sample for dataset in datasets for sample in dataset.samples)


def same_scenes(datasets: Sequence[Dataset], earlier: Sequence[Sample]) -> list[Group]:
    """Group copies and near-duplicates, such as neighbouring frames, with those of an earlier project."""
    samples = [sample for dataset in datasets for sample in dataset.samples]
    sets, images = _known_copies(datasets), {sample.digest: sample for sample in (*earlier, *samples)}
    keys = sorted(images)
    read = on_threads(_thumbnail, [images[key] for key in keys])
    thumbnails = np.array(list(tracked("Comparing images", read, len(keys))))
    for a, b in likely_pairs(thumbnails):
        if sets.find(keys[a]) != sets.find(keys[b]) and are_alike(thumbnails[a], thumbnails[b]):
            sets.union(keys[a], keys[b])
    return sets.groups([*samples, *(each for each in earlier if images[each.digest] is each)])


def _thumbnail(sample: Sample) -> np.ndarray:
    try:
        return read_thumbnail(sample.image)
    except FileError:  # Damage inside a JPEG shows only now. Training tells of it, and goes on.
        return thumbnail(np.zeros((1, 1, 1), np.uint8))


def _known_copies(datasets: Sequence[Dataset]) -> _DisjointSets:
    sets = _DisjointSets()
    for number, dataset in enumerate(datasets):
        for sample in dataset.samples:
            photo, mark, _ = sample.image.name.rpartition(".rf.")
            if mark:
                sets.union(sample.digest, (number, photo))
    return sets
