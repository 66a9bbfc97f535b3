"""How a new project trains: the optimiser, the schedule and the loss. docs/training.md has the reasons."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.samples import Sample
from darknet_py.errors import OutOfMemory
from darknet_py.formats.limits import MOST_BOXES
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.convolutional import Convolutional
from darknet_py.layers.dropout import Dropout
from darknet_py.layers.region import Region
from darknet_py.layers.upsample import Upsample
from darknet_py.layers.yolo import GaussianYolo, Yolo
from darknet_py.ops.backend import Backend
from darknet_py.project.recipe.base import SCALE_OF_YOLOX, Base
from darknet_py.project.recipe.cfg_text import Keys
from darknet_py.training.memory import MemoryNeed

FEWEST_ITERATIONS, FEWEST_PASSES = 300, 8  # For a model that is worth having.
_MAX_DELTA = 5
_RARE = 3  # Times fewer boxes than the commonest class.
_IMAGES_MIXED = 2  # How many images' worth of boxes augmentation can bring into one.
_BATCH_ON_CPU, _BATCH_ON_GPU = 8, 16
_RATE, _AT_INPUTS = 0.004, 100  # Measured on a network whose filters have about this many inputs.
# Batch norm undoes what a step does to a layer's mean and spread. Without it, steps must be small.
_WITHOUT_NORM = 0.13
_WHEN_TRAINED = 0.5
# A YOLOX knows more than a small dataset can teach again, most of all in its backbone.
_FOR_YOLOX, _IN_BACKBONE = 0.3, 0.3
_FEW_BOXES, _MANY_PASSES, _MOST_BOOST = 1000, 20, 2
_EASE_IN = 100  # Iterations. A shorter run has no time to make up for what a high rate unlearns.
_ROLLING_SHARE = 0.05
_DECAY = 0.0005
_WARM_SHARE, _LONGEST_WARM_UP = 0.05, 1000
_PASSES, _FEWEST_PASSES = 60, 20
_FEWEST_IMAGES, _PLENTY_OF_IMAGES = 8_000, 640_000
_EARLY_PASSES, _EARLIEST, _LATEST_SHARE = 3, 50, 0.6
_FROZEN_STRIDE, _FROZEN_STRIDE_OF_YOLOX = 4, 8
_TIGHT_BOXES: Keys = {"iou_loss": "ciou", "iou_gradient": 2, "iou_objectness": 1, "objectness_smooth": None}
_MORE_CELLS: Keys = {"neighbors": 1, "iou_thresh": 0.213, "ignore_thresh": 0.7}
_SCALE_X_Y = 2  # Lets a neighbouring cell reach the centre.
_FROM_SCRATCH = 3  # Times as long.

# What a model's cfg may have that would act on the new schedule, or undo the timing.
_UNSET = ("steps", "scales", "sgdr_cycle", "sgdr_mult", "ema_alpha", "nesterov", "dynamic_minibatch")


def batch_size(on_gpu: bool) -> int:
    return _BATCH_ON_GPU if on_gpu else _BATCH_ON_CPU


def default_iterations(images: int, batch: int, pretrained: bool) -> int:
    """Return the length of a run that has no budget. A small dataset gets more passes than a large one."""
    seen = min(max(_PASSES * images, _FEWEST_IMAGES), max(_PLENTY_OF_IMAGES, _FEWEST_PASSES * images))
    return math.ceil(seen * (1 if pretrained else _FROM_SCRATCH) / batch / 100) * 100


def adam_rate(base: Architecture) -> float:
    """Return Adam's rate for the network. Filters with more inputs have smaller weights, and get less."""
    shapes = [each.shape for node in base.nodes for each in node.parameters if each.name == "weights"]
    inputs = math.exp(np.average([math.log(s.pixels) for s in shapes], weights=[s.size for s in shapes]))
    return _RATE * min(math.sqrt(_AT_INPUTS / inputs), 1)


def yolox_boost(boxes: int, passes: float) -> float:
    """Return how many times higher a YOLOX's rates are in a run that has much to learn and few passes.

    With few boxes a high rate unlearns more than it teaches, and over many passes it learns them by heart.
    """
    by_boxes, by_passes = math.sqrt(boxes / _FEW_BOXES), _MANY_PASSES / passes
    return max(min(by_boxes, by_passes, _MOST_BOOST), 1)


def choose_rate(base: Base, labelled: Sequence[str], boost: float) -> tuple[Keys, str]:
    """Return keys for [net], and a sentence that says why the rate is lower than usual, if it is."""
    rate, ease_in, why = adam_rate(base.architecture), None, ""
    if base.trains_as_yolox:
        rate *= _FOR_YOLOX * boost
    elif base.pretrained and not base.has_batch_norm:
        rate, why = rate * _WITHOUT_NORM, "The rate is low, since the model has no batch norm"
    if base.continued and base.donor:
        rate, why = rate * _WHEN_TRAINED, "The rate is low, since the model is trained already"
        if not ClassList(list(labelled)).missing_from(base.donor.names):
            ease_in = _EASE_IN
    rate = float(f"{rate:.1g}")
    return {"learning_rate": _plain(rate), "learning_rate_min": _plain(rate / 200), "ease_in": ease_in}, why


def with_batch_norm(model: Architecture, frozen: int) -> dict[int, Keys]:
    """Give batch norm to each convolution after layer ``frozen`` that has an activation."""
    layers = ((node.index, node.layer) for node in model.nodes[frozen + 1 :])
    return {
        index: {"batch_normalize": 1}
        for index, layer in layers
        if isinstance(layer, Convolutional) and layer.activation != "linear"
    }


def slower_backbone(model: Architecture, frozen: int, boost: float) -> dict[int, Keys]:
    """Lower the rate of the layers that follow layer ``frozen`` and come before the first upsampling."""
    backbone = takewhile(lambda node: not isinstance(node.layer, Upsample), model.nodes[frozen + 1 :])
    share = round(_IN_BACKBONE * boost, 1)
    return {node.index: {"learning_rate": share} for node in backbone if node.parameters}


def net_keys(base: Architecture, iterations: int) -> Keys:
    optimiser = {"adam": 1, "decay": _DECAY}
    schedule = {
        "max_batches": iterations,
        "burn_in": min(math.ceil(_WARM_SHARE * iterations), _LONGEST_WARM_UP),
        "power": 1,
        "policy": "sgdr",
    }
    ours = {"shuffle": 1, "tight_best": 1, "rolling_share": _ROLLING_SHARE}
    return dict.fromkeys(_UNSET) | optimiser | schedule | ours


def early_keys(iterations: int, passes: float) -> Keys:
    """Ask for checkpoints from before the model learns each label by heart, for ``review`` to use."""
    first = max(round(_EARLY_PASSES * iterations / passes), _EARLIEST)
    early = [each for each in (first, 2 * first, 4 * first) if each <= _LATEST_SHARE * iterations]
    return {"save_early": ",".join(map(str, early)) or None}


def class_counters(base: Architecture, samples: Sequence[Sample], classes: int) -> list[int] | None:
    """Return ``counters_per_class`` if some class is rare. Square roots keep the class weights moderate."""
    counts = np.bincount(
        np.concatenate([each.boxes[:, 0] for each in samples]).astype(int), minlength=classes
    )
    if isinstance(base.head, Region) or counts.max() < _RARE * counts[counts > 0].min():
        return None
    return [max(round(math.sqrt(count)), 1) for count in counts]


def loss_keys(
    base: Architecture, samples: Sequence[Sample], counters: list[int] | None, yolox: bool
) -> dict[int, Keys]:
    most_boxes = min(_IMAGES_MIXED * max(len(each.boxes) for each in samples), MOST_BOXES)
    keys: dict[int, Keys] = {}
    for node in base.heads:
        keys[node.index] = {"random": 0, "max": max(most_boxes, node.head.max)}
        if isinstance(node.layer, Yolo | GaussianYolo):
            # Without a limit, one wild box can end a run.
            keys[node.index]["max_delta"] = f"{min(node.layer.max_delta, _MAX_DELTA):g}"
            keys[node.index]["counters_per_class"] = counters and ",".join(map(str, counters))
            if not base.net.kept_classes:  # Another kind would change which of their boxes are left.
                keys[node.index]["nms_kind"] = None  # The plain kind, which every other runtime has.
        if isinstance(node.layer, Yolo) and node in base.trained_heads:
            keys[node.index] |= _TIGHT_BOXES | _MORE_CELLS
            keys[node.index]["scale_x_y"] = SCALE_OF_YOLOX if yolox else _SCALE_X_Y
    return keys


def without_dropout(base: Architecture) -> dict[int, Keys]:
    """Turn plain dropout off, since it gives batch norm other statistics in training than in detection."""
    plain = (node for node in base.nodes if isinstance(node.layer, Dropout) and not node.layer.dropblock)
    return {node.index: {"probability": 0} for node in plain}


def last_frozen(base: Architecture, yolox: bool) -> int | None:
    """Return the last of the early layers to freeze. They find edges in any image, and cost much of a step.

    It is a layer without weights, since the one that has ``stopbackward`` would still decay.
    """
    stride = _FROZEN_STRIDE_OF_YOLOX if yolox else _FROZEN_STRIDE
    first = takewhile(lambda node: base.net.width <= stride * node.shape.width, base.nodes)
    return max((node.index for node in first if not node.parameters), default=None)


def fitting_subdivisions(architecture: Architecture, backend: Backend) -> int:
    """Return the fewest subdivisions with which the batch fits in memory."""
    batch = architecture.net.batch
    for count in (each for each in range(1, batch + 1) if batch % each == 0):
        divided = replace(architecture, net=replace(architecture.net, subdivisions=count))
        try:
            MemoryNeed.of(divided, backend).check(backend, scoring=True)
        except OutOfMemory as error:
            refusal = error
        else:
            return count
    raise OutOfMemory(refusal.needed_bytes, refusal.free_bytes, "Use a smaller --size or --model.")


def _plain(number: float) -> str:
    return np.format_float_positional(number, precision=2, fractional=False)
