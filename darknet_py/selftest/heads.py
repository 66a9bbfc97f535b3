"""Cases for the detection losses, and for thresholding a head's output."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from darknet_py import ops
from darknet_py.ops import RegionRules, Total, YoloRules
from darknet_py.ops.heads import CIOU, DIOU, GIOU, IOU, LEFT_TOP, MSE, PLACE, PRIOR_IMAGES, RIGHT_BOTTOM
from darknet_py.ops.tensor import Tensor
from darknet_py.selftest.rig import LAYOUTS, Case, Rig

ANCHORS = np.array([[0.07, 0.09], [0.21, 0.27], [0.36, 0.24], [0.3, 0.47], [0.7, 0.6]])
KINDS = {"mse": MSE, "iou": IOU, "giou": GIOU, "diou": DIOU, "ciou": CIOU}


class Scene(NamedTuple):
    """The grid and the boxes of a head's case."""

    height: int = 5
    width: int = 6
    boxes: int = 12
    mask: tuple[int, ...] = (3, 0, 1)
    weighted: bool = False  # The classes have multipliers.
    renumbered: bool = False


def _truth(scene: Scene, classes: int, rig: Rig) -> Tensor:
    """Three images: a full list of boxes, none, and a list of awkward ones that ends early."""
    truth = np.empty((3, 1, scene.boxes, 5))
    truth[..., 0] = rig.rng.integers(classes, size=truth.shape[:3])
    truth[..., 1:3] = rig.rng.uniform(0.05, 0.95, (*truth.shape[:3], 2))
    truth[..., 3:] = np.resize(ANCHORS, (scene.boxes, 2)) * np.exp(rig.normal((*truth.shape[:3], 2), 0.15))
    truth[1, 0, 0, 1] = 0
    truth[2, 0, :10] = [
        [classes, 0.3, 0.3, 0.22, 0.26],  # Classes out of range.
        [-1, 0.7, 0.5, 0.22, 0.26],
        [0, 0.42, 0.51, 0.2, 0.28],  # Three in one cell, two of them of one class.
        [classes - 1, 0.43, 0.49, 0.23, 0.26],
        [0, 0.41, 0.53, 0.22, 0.3],
        [1 % classes, 1.0, 1.0, 0.31, 0.44],  # Its cell would be outside the grid.
        [0, 5 / 6, 0.13, 0.19, 0.25],  # In float32, 6 times its x rounds up to 5.
        [classes - 1, 0.012, 0.79, 0.02, 0.03],  # Too small and far out for its cell's boxes to touch.
        [0, 0.06, 0.08, 0.27, 0.45],  # Its top left corner is outside the image.
        [0, 0, 0.5, 0.2, 0.3],
    ]
    return rig.table(truth)


def _output(scene: Scene, coordinates: np.ndarray, classes: int, rig: Rig) -> Tensor:
    slots = coordinates.shape[:-1]
    objectness = rig.rng.uniform(0.02, 0.98, (*slots, 1))
    # A third of the boxes have no class that is sure enough to let them be ignored.
    scores = rig.rng.uniform(0.02, 0.98, (*slots, classes)) * rig.rng.choice([0.2, 1, 1], (*slots, 1))
    entries = np.concatenate([coordinates, objectness, scores], axis=-1)
    return rig.input(entries.reshape(3, scene.height, scene.width, -1))


def _numbers(scene: Scene, classes: int) -> np.ndarray:
    return np.roll(np.arange(classes), int(scene.renumbered))


def yolo_loss(rules: YoloRules, scene: Scene, rig: Rig) -> ops.Op:
    shape = (3, scene.height, scene.width, len(scene.mask), 4)
    coordinates = rig.rng.uniform(0.1, 0.9, shape)
    coordinates[..., 2:] = 0.5 + rig.normal((*shape[:-1], 2), 0.06)
    if rules.new_coords:
        coordinates[2, -1, -1, :, 2] = 0  # A box with no width, in the cell of a truth.
    else:
        coordinates[..., 2:] = 4 * (coordinates[..., 2:] - 0.5)
    if rules.gaussian:
        coordinates = np.stack([coordinates, rig.rng.uniform(0.15, 0.9, shape)], -1).reshape(*shape[:-1], 8)
    weights = rig.rng.uniform(1, 3, (2, rules.classes)) if scene.weighted else np.ones((2, rules.classes))
    output = _output(scene, coordinates, rules.classes, rig)
    return ops.YoloLoss(
        output,
        _truth(scene, rules.classes, rig),
        rig.table(ANCHORS),
        rig.table(np.array(scene.mask)),
        rig.table(np.stack([_numbers(scene, rules.classes), *weights])),
        rig.output(output.shape),
        rig.output([len(Total)]),
        rules,
    )


def region_loss(rules: RegionRules, scene: Scene, seen: int, rig: Rig) -> ops.Op:
    coordinates = rig.normal((3, scene.height, scene.width, len(ANCHORS), 4)) * [1, 1, 0.3, 0.3]
    output = _output(scene, coordinates, rules.classes, rig)
    return ops.RegionLoss(
        output,
        _truth(scene, rules.classes, rig),
        rig.table(ANCHORS),
        rig.table(_numbers(scene, rules.classes)),
        rig.output(output.shape),
        rig.output([len(Total)]),
        rules,
        rig.clock(seen=seen),
    )


PLAIN, RELABELLED, CROWDED = Scene(), Scene(weighted=True, renumbered=True), Scene(2, 3, boxes=70)
YOLO = YoloRules(classes=3, iou_normalizer=0.6, obj_normalizer=0.8)
GAUSSIAN = YOLO._replace(gaussian=1, uc_normalizer=0.6)
REGION = RegionRules(3, coord_scale=1.5, object_scale=4, noobject_scale=0.5, class_scale=2)


def _variants(head: YoloRules) -> Iterator[tuple[str, YoloRules, Scene]]:
    """The options that both kinds of head have."""
    for name, kind in KINDS.items():
        rules = head._replace(iou_loss=kind)
        yield name, rules, PLAIN
        yield f"{name}-max-delta", rules._replace(max_delta=0.7, iou_thresh=0.3), RELABELLED
        if kind != MSE:
            yield f"anchors-by-{name}", head._replace(iou_thresh=0.45, iou_thresh_kind=kind), PLAIN
    promoting = head._replace(iou_loss=CIOU, ignore_thresh=0.4, truth_thresh=0.55)
    smooth = promoting._replace(objectness_smooth=1)
    yield "truth-thresh", promoting, RELABELLED
    yield "truth-thresh-below-ignore", promoting._replace(ignore_thresh=0.7, truth_thresh=0.4), PLAIN
    yield "smooth", smooth._replace(truth_thresh=1), RELABELLED
    yield "smooth-truth-thresh", smooth._replace(iou_thresh=0.3), RELABELLED
    yield "label-smoothing", head._replace(label_smooth_eps=0.2, iou_thresh=0.3), RELABELLED
    yield "no-objectness", smooth._replace(obj_normalizer=0, iou_thresh=0.3), PLAIN
    yield "one-class", promoting._replace(classes=1), PLAIN
    yield "80-classes", head._replace(classes=80, iou_thresh=0.3), Scene(2, 3, renumbered=True)
    yield "one-cell-and-anchor", head, Scene(1, 1, mask=(1,))
    yield "crowded", promoting._replace(iou_thresh=0.213), CROWDED
    yield "many-cells", head._replace(classes=2, iou_loss=GIOU), Scene(13, 11)


def _yolo_variants() -> Iterator[tuple[str, YoloRules, Scene]]:
    yield from _variants(YOLO)
    for name, kind in KINDS.items():
        yield f"new-coords-{name}", YOLO._replace(new_coords=1, iou_loss=kind, iou_thresh=0.2), PLAIN
    ours = YOLO._replace(iou_loss=CIOU, iou_thresh=0.25, neighbors=1, iou_objectness=1, iou_gradient=1)
    yield "neighbors", ours, RELABELLED
    yield "neighbors-crowded", ours._replace(truth_thresh=0.55), CROWDED
    yield "neighbors-one-cell", ours, Scene(1, 1, mask=(1,))
    yield "iou-gradient-new-coords", ours._replace(new_coords=1, neighbors=0), PLAIN
    yield "focal", YOLO._replace(focal_loss=1), PLAIN
    yield "focal-relabelled", YOLO._replace(focal_loss=1, label_smooth_eps=0.1, truth_thresh=0.55), RELABELLED


def _gaussian_variants() -> Iterator[tuple[str, YoloRules, Scene]]:
    yield from _variants(GAUSSIAN)
    for name, point in {"left-top": LEFT_TOP, "right-bottom": RIGHT_BOTTOM}.items():
        for kind in ("mse", "giou"):
            yield f"{name}-{kind}", GAUSSIAN._replace(yolo_point=point, iou_loss=KINDS[kind]), PLAIN


def _region_variants() -> Iterator[tuple[str, RegionRules, Scene]]:
    yield "plain", REGION, PLAIN
    yield "bias-match-rescore", REGION._replace(bias_match=1, rescore=1, thresh=0.6), PLAIN
    yield "focal-renumbered", REGION._replace(focal_loss=1), RELABELLED
    yield "classfix-minus-1", REGION._replace(classfix=-1), PLAIN
    yield "classfix-1", REGION._replace(classfix=1), PLAIN
    yield "classfix-2-focal", REGION._replace(classfix=2, focal_loss=1), PLAIN
    yield "one-class", REGION._replace(classes=1), Scene(1, 1)
    yield "crowded", REGION._replace(classes=20, rescore=1), CROWDED


def cases() -> Iterator[Case]:
    for name, rules, scene in _yolo_variants():
        quick = name == "ciou"
        yield Case(f"yolo-loss-{name}", partial(yolo_loss, rules, scene), quick=quick, rerun=quick)
    for name, rules, scene in _gaussian_variants():
        yield Case(f"yolo-loss-gaussian-{name}", partial(yolo_loss, rules, scene))
    for name, region, scene in _region_variants():
        quick = name == "plain"
        yield Case(
            f"region-loss-{name}", partial(region_loss, region, scene, PRIOR_IMAGES), quick=quick, rerun=quick
        )
    yield Case("region-loss-prior", partial(region_loss, REGION, PLAIN, PRIOR_IMAGES - 1))
    for layout in LAYOUTS[1:]:
        yield Case(f"yolo-loss-{layout}", partial(yolo_loss, YOLO, PLAIN), layout)
        yield Case(f"region-loss-{layout}", partial(region_loss, REGION, PLAIN, 2**32 - 1), layout)
    yield from _select_cases()


def select(
    slots: tuple[int, ...],
    thresh: float,
    rig: Rig,
    objectness: int = 4,
    by_class: bool = False,
    whole: bool = False,
) -> ops.Op:
    """Build a selection from (images, height, width, anchors, entries). ``whole`` numbers tie with thresh."""
    values = rig.normal(slots)
    if whole:
        values = rig.rng.choice([-2, 0, 1, 2, np.nan, np.inf], slots)
    x = rig.input(values.reshape(*slots[:3], -1))
    rows = rig.output([int(np.prod(slots[:4])), PLACE + slots[4]], packed=True)
    count = rig.input(np.array([12345]), "uint32")
    return ops.Select(x, rig.table(np.array([thresh])), rows, count, objectness, by_class)


def _select_cases() -> Iterator[Case]:
    yield Case("select", partial(select, (2, 5, 7, 3, 7), 0.8), quick=True, rerun=True)
    yield Case("select-many-blocks", partial(select, (3, 19, 13, 3, 85), 1.5), "contiguous")
    yield Case("select-gaussian", partial(select, (1, 3, 4, 2, 11), 0.25, objectness=8), "aligned")
    yield Case("select-by-class", partial(select, (2, 4, 3, 5, 9), 0.6, by_class=True), rerun=True)
    yield Case("select-all", partial(select, (2, 9, 11, 3, 6), -9))
    yield Case("select-none", partial(select, (2, 3, 3, 2, 6), 9))
    yield Case("select-one-slot", partial(select, (1, 1, 1, 1, 6), -9))
    yield Case("select-ties-nan", partial(select, (1, 6, 5, 2, 6), 1, whole=True))
    yield Case("select-by-class-ties-nan", partial(select, (1, 6, 5, 2, 7), 2, by_class=True, whole=True))
