"""Draws validation images from those that came with no split."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from darknet_py.dataset.findings import Findings
from darknet_py.dataset.samples import Sample
from darknet_py.project.assembly.clips import LEAST_GAP, stretches
from darknet_py.project.assembly.scenes import Group, Scenes

Sides = dict[str, set[str]]  # The splits of each image, by its digest. One that is not used has none.

_LEAST_SHARE, _VALID_SHARE, _MOST_SHARE = 0.15, 0.2, 0.3
_ALWAYS_TRAINED = 0.34  # A scene with a larger share of all images draws no lot.
_ONE_SCENE = 0.9  # A scene with this share is divided, or nothing would be left to validate on.
_SEVERAL = 3  # Scenes of so many images may overrule their lots, to keep the share in its range.
_IN_A_GAP = "Frames of a video that lie between its training and its validation frames, not used"


def hold_out(scenes: Scenes, samples: Sequence[Sample], sides: Sides, seed: int, findings: Findings) -> None:
    """Give a side to each sample that has none. Every class stays in training."""
    free = {sample.digest for sample in samples} - sides.keys()
    in_training = _classes(each for each in samples if "train" in sides.get(each.digest, {"train"}))
    for clip in scenes.clips(_MOST_SHARE * len(free)):
        _split_clip(clip, scenes.needs_gaps(clip), sides, in_training, seed, findings)
    if loose := free - sides.keys():
        sides |= {digest: {"train"} for digest in loose}
        groups = _scenes_to_draw(scenes, loose, len(samples), findings)
        _draw_lots(groups, loose, free, sides, in_training, seed)
    if not any("valid" in sides[sample.digest] and len(sample.boxes) for sample in samples):
        sides |= {digest: {"train"} for digest in free}
        findings.warnings.pop(_IN_A_GAP, None)


def _split_clip(
    clip: Group, gaps: bool, sides: Sides, in_training: Counter[int], seed: int, findings: Findings
) -> None:
    """Give a clip's frames their sides. Frames that have a side already keep it."""
    fixed = {index: sides[frame.digest] for index, frame in enumerate(clip) if frame.digest in sides}
    planned: list[set[str]] = [{"train"} for _ in clip]
    for valid, with_gaps in stretches(len(clip), _lot(clip[:1], seed)):
        withheld = with_gaps if gaps else valid
        if _take([clip[index] for index in withheld if index not in fixed], in_training):
            for index in withheld:
                planned[index] = {"valid"} if index in valid else set()
    if gaps:
        _keep_apart(planned, fixed)
    for frame, side in zip(clip, planned, strict=True):
        if not sides.setdefault(frame.digest, side):
            findings.warn(_IN_A_GAP, frame.image)


def _keep_apart(planned: list[set[str]], fixed: dict[int, set[str]]) -> None:
    """Change the plan so that no frame is next to one that is fixed on the other side."""
    for before, after in pairwise([-1, *fixed, len(planned)]):
        ends = [each for each in (before, after) if each in fixed]
        for index in range(before + 1, after):
            if len(ends) == 2:
                planned[index] = fixed[before] if fixed[before] == fixed[after] else set()
            elif ends and planned[index] != fixed[ends[0]] and abs(index - ends[0]) <= LEAST_GAP:
                planned[index] = set()


def _scenes_to_draw(scenes: Scenes, loose: set[str], images: int, findings: Findings) -> list[Group]:
    """Return the scenes that have loose images. One that is nearly all there is falls into its photos."""
    found = [scene for scene in scenes.scenes if any(sample.digest in loose for sample in scene)]
    largest = max(found, key=len)
    members = {sample.digest for sample in largest} & loose
    if sum(sample.digest in members for sample in largest) < _ONE_SCENE * images:
        return found
    photos = [group for group in scenes.photos() if group[0].digest in members]
    if len(photos) == 1:
        return found
    for sample in (sample for group in photos for sample in group):
        kind = "Images of one scene that is nearly all there is, split anyway; the mAP will flatter"
        findings.warn(kind, sample.image)
    return [*(scene for scene in found if scene is not largest), *photos]


def _draw_lots(
    scenes: list[Group], loose: set[str], free: set[str], sides: Sides, in_training: Counter[int], seed: int
) -> None:
    """Hold out scenes by lots that come from their own contents, so that other images have no say.

    A lot is overruled only if nothing would validate, or if scenes of several images leave the share far off.
    """

    def hold(scene: Group) -> bool:
        moved = [sample for sample in scene if sample.digest in loose]
        if taken := _take(moved, in_training):
            sides.update({sample.digest: {"valid"} for sample in moved})
        return taken

    drawn: list[Group] = []
    spare: list[Group] = []
    for scene in sorted(scenes, key=lambda scene: _lot(scene, seed)):
        fixed = {split for sample in scene if sample.digest not in loose for split in sides[sample.digest]}
        if fixed and "train" not in fixed:
            hold(scene)
        elif not fixed:
            small = len(scene) <= max(_ALWAYS_TRAINED * len(free), 1)
            (drawn if small and _lot(scene, seed) < _VALID_SHARE else spare).append(scene)
    least, most = _LEAST_SHARE * len(free), _MOST_SHARE * sum(bool(sides[digest]) for digest in free)
    held = sum("valid" in sides[digest] for digest in free)
    for scene in (each for each in drawn if len(each) < _SEVERAL):
        held += len(scene) if hold(scene) else 0
    for scene in (each for each in drawn if len(each) >= _SEVERAL):
        if held + len(scene) <= most and hold(scene):
            held += len(scene)
        else:
            spare.append(scene)
    for scene in (each for each in spare if len(each) >= _SEVERAL):
        if held < least and held + len(scene) <= most and hold(scene):
            held += len(scene)
    boxed = {sample.digest for scene in scenes for sample in scene if len(sample.boxes)}
    if not any("valid" in side for digest, side in sides.items() if digest in boxed or digest not in loose):
        for scene in sorted(spare, key=len):
            if _classes(scene) and hold(scene):
                break


def _take(samples: Sequence[Sample], in_training: Counter[int]) -> bool:
    """Count these samples out of training, unless that would leave a class without any."""
    classes = _classes(samples)
    if possible := all(in_training[class_id] > count for class_id, count in classes.items()):
        in_training.subtract(classes)
    return possible


def _classes(samples: Iterable[Sample]) -> Counter[int]:
    return Counter(int(class_id) for sample in samples for class_id in sample.boxes[:, 0])


def _lot(scene: Group, seed: int) -> float:
    """Return a number from 0 to 1 that depends only on the seed and on the scene's contents."""
    key = f"{seed} {min(sample.digest for sample in scene)}".encode()
    return int.from_bytes(hashlib.sha256(key).digest()[:8]) / 2**64
