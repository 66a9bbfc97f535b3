"""Pairs images with their text label files."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from darknet_py.dataset.readers.layout import two_images, two_label_files
from darknet_py.dataset.readers.namesakes import Namesakes, Renamed
from darknet_py.dataset.readers.naming import nearness
from darknet_py.dataset.readers.tree import Tree
from darknet_py.errors import DarknetError
from darknet_py.formats.labels import label_paths
from darknet_py.formats.lists import existing_file


def label_files(tree: Tree, images: Iterable[Path], problems: list[DarknetError]) -> dict[Path, Path]:
    """Return the label file of each image that has one. Pairs that are in doubt are added to ``problems``."""
    found, images, texts = {}, list(images), Namesakes(tree.ending(".txt"))
    for image in images:
        exists = tree.at if tree.sealed or tree.at(image) else existing_file
        places = [*label_paths(image), image.with_name(f"{image.name}.txt")]
        escaped = (
            each
            for place in places
            for each in texts.near(place.stem, place.parent)
            if each.parent == place.parent
        )
        if label := next(filter(None, chain(map(exists, places), escaped)), None):
            found[image] = label
    return _found_elsewhere(tree, images, found, problems) | found if len(found) < len(images) else found


def _found_elsewhere(
    tree: Tree, images: list[Path], found: dict[Path, Path], problems: list[DarknetError]
) -> dict[Path, Path]:
    """Pair the label files that lie in folders of other names, or whose own names an exporter changed."""
    served, taken = {path.parent for pair in found.items() for path in pair}, set(found.values())
    owners, renamed = Namesakes(images), Renamed(images)
    claims = defaultdict(list)
    for label in tree.ending(".txt"):
        if label in taken:
            continue
        namesakes = owners.near(label.stem, label.parent)
        ranks = {each: nearness(label, each) for each in namesakes or renamed.matching(label.stem)}
        best = max(ranks.values(), default=())
        nearest = [image for image, rank in ranks.items() if rank == best]
        # Only whole folders pair up by their files' own names, or a detector's output might be taken.
        if namesakes:
            nearest = [image for image in nearest if served.isdisjoint([image.parent, label.parent])]
        if not (nearest := [image for image in nearest if image not in found]):
            continue
        if len(nearest) > 1:
            problems.append(two_images(label, *nearest[:2]))
        claims[nearest[0]].append(((bool(namesakes), best), label))
    pairs = {}
    for image, claimants in claims.items():
        top = max(rank for rank, _ in claimants)
        pairs[image], *rivals = (label for rank, label in claimants if rank == top)
        for rival in rivals:
            if not filecmp.cmp(pairs[image], rival, shallow=False):
                problems.append(two_label_files(image, pairs[image], rival))
    return pairs
