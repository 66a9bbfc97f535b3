"""Finds the images that show the same thing, and so must be on one side of a split."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from darknet_py.dataset.dataset import Dataset
from darknet_py.dataset.likeness import are_alike, likely_pairs, read_thumbnail, thumbnail
from darknet_py.dataset.samples import Sample, on_threads
from darknet_py.errors import FileError
from darknet_py.project.assembly.clips import (
    SHORTEST_CLIP,
    SHORTEST_DIVISIBLE,
    SHORTEST_SHOT,
    needs_gaps,
    shots,
)
from darknet_py.system.progress import tracked

Group = list[Sample]

_MOST_NAMESAKES = 12  # Roboflow makes a few copies of a photo. More images share a name only by chance.


class Scenes:
    """The images of some datasets and of an earlier project, whose pixels are read only when needed."""

    def __init__(self, datasets: Sequence[Dataset], earlier: Sequence[Sample]) -> None:
        self._datasets, self._parts = datasets, [*(dataset.samples for dataset in datasets), earlier]
        self._samples = [sample for dataset in datasets for sample in dataset.samples]
        self._images = {sample.digest: sample for sample in (*earlier, *self._samples)}
        self._only_earlier = [sample for sample in earlier if self._images[sample.digest] is sample]

    def photos(self) -> list[Group]:
        """Group equal images, and those of one dataset that Roboflow's names suggest are copies."""
        return self._namesakes().groups(self._samples)

    @cached_property
    def scenes(self) -> list[Group]:
        """Group those photos with their near-duplicates, and the frames of each short shot."""
        sets, thumbnails = self._namesakes(), self._thumbnails
        for a, b in self._likely_pairs:
            if sets.find(a) != sets.find(b) and are_alike(thumbnails[a], thumbnails[b]):
                sets.union(a, b)
        for shot in self._shots:
            if SHORTEST_SHOT <= len(shot) < SHORTEST_CLIP:
                for frame in shot[1:]:
                    sets.union(frame.digest, shot[0].digest)
        return sets.groups([*self._samples, *self._only_earlier])

    def clips(self, most: float) -> list[Group]:
        """Return the shots to divide: the long ones, and those whose scene has more than ``most`` images."""
        divisible = [shot for shot in self._shots if len(shot) >= SHORTEST_DIVISIBLE]
        if all(len(shot) >= SHORTEST_CLIP for shot in divisible):
            return divisible
        crowded = {sample.digest for scene in self.scenes if len(scene) > most for sample in scene}
        return [shot for shot in divisible if len(shot) >= SHORTEST_CLIP or shot[0].digest in crowded]

    def needs_gaps(self, clip: Group) -> bool:
        return needs_gaps([self._thumbnails[frame.digest] for frame in clip])

    def possible_copies(self) -> Iterator[tuple[Sample, Sample, bool]]:
        """Give the pairs that are worth comparing, each with whether their names suggest a copy."""
        by_name = defaultdict(list)
        for sample in self._images.values():
            if photo := _roboflow_name(sample):
                by_name[photo].append(sample)
        for group in by_name.values():
            yield from ((a, b, True) for a, b in combinations(group[:_MOST_NAMESAKES], 2))
        if sum(map(bool, self._parts)) > 1:  # Within one dataset, its own split is trusted.
            homes = defaultdict(set)
            for home, part in enumerate(self._parts):
                for sample in part:
                    homes[sample.digest].add(home)
            pairs = ((a, b) for a, b in self._likely_pairs if homes[a].isdisjoint(homes[b]))
            yield from ((self._images[a], self._images[b], False) for a, b in pairs)

    @cached_property
    def _thumbnails(self) -> dict[str, np.ndarray]:
        digests = sorted(self._images)
        read = on_threads(_thumbnail, [self._images[digest] for digest in digests])
        return dict(zip(digests, tracked("Comparing images", read, len(digests)), strict=True))

    @cached_property
    def _likely_pairs(self) -> list[tuple[str, str]]:
        digests = list(self._thumbnails)
        return [(digests[a], digests[b]) for a, b in likely_pairs(np.array(list(self._thumbnails.values())))]

    @cached_property
    def _shots(self) -> list[Group]:
        unsplit = (dataset for dataset in self._datasets if not dataset.split("valid"))
        return [shot for dataset in unsplit for shot in shots(dataset.samples, self._thumbnails)]

    def _namesakes(self) -> "_DisjointSets":
        sets = _DisjointSets()
        for number, dataset in enumerate(self._datasets):
            for sample in filter(_roboflow_name, dataset.samples):
                sets.union(sample.digest, (number, _roboflow_name(sample)))
        return sets


class _DisjointSets:
    """Sets that are merged two at a time, by union-find."""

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


def _roboflow_name(sample: Sample) -> str:
    """Return the NAME of a file called NAME.rf.HASH, as Roboflow calls each augmented copy of a photo."""
    return sample.image.name.rpartition(".rf.")[0]


def _thumbnail(sample: Sample) -> np.ndarray:
    try:
        return read_thumbnail(sample.image)
    except FileError:  # Damage inside a JPEG shows only now. Training tells of it, and goes on.
        return thumbnail(np.zeros((1, 1, 1), np.uint8))
