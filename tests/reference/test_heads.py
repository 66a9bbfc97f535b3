"""The reference losses against Darknet's own deltas, on the golden networks."""

from pathlib import Path

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.formats.cfg import read_cfg
from darknet_py.ops import Total
from tests.reference.running import blank, clock, read, run, tensor

GOLDEN = Path(__file__).parents[1] / "golden"
KINDS = ["mse", "iou", "giou", "diou", "ciou"]
HEADS = [
    *("yolo_mse", "yolo_iou", "yolo_giou", "yolo_diou", "yolo_ciou", "yolo_new_coords", "yolo_class_options"),
    *("gaussian_yolo", "region", "region_rescore"),
]


def numbers(text):
    return np.array(text.split(","), float)


def rules_from(options, rules_type, **fixed):
    given = {key: options[key] for key in rules_type._fields if key in options}
    words = {key: KINDS.index(given.pop(key)) for key in ("iou_loss", "iou_thresh_kind") if key in given}
    values = {key: rules_type.__annotations__[key](text) for key, text in given.items()}
    return rules_type(**words, **values, **fixed)


def training_convolution(x, options, stored):
    """Takes its parameters from the iterator ``stored``, and uses the batch's own statistics."""
    filters, size, stride = (int(options[key]) for key in ("filters", "size", "stride"))
    batch, height, width, channels = x.shape
    bias, norm, statistics = tensor(np.fromiter(stored, float, filters)), None, []
    z = blank((batch, (height - 1) // stride + 1, (width - 1) // stride + 1, filters))
    if "batch_normalize" in options:
        norm = ops.Norm(*(tensor(np.fromiter(stored, float, filters)) for _ in range(3)))
        statistics = [ops.BatchStats(z, norm.mean, norm.variance)]
    weights = np.fromiter(stored, float, filters * channels * size**2).reshape(filters, channels, size, size)
    window = ops.Window(size, size, stride, stride, size // 2, size // 2)
    convolution = ops.Conv(tensor(x), tensor(weights.transpose(2, 3, 1, 0)), z, window)
    return run(convolution, *statistics, ops.NormAct(z, blank(z.shape), options["activation"], bias, norm))


def yolo_loss(x, options, gaussian, truth, input_size):
    rules = rules_from(options, ops.YoloRules, gaussian=int(gaussian))
    mask = numbers(options["mask"]) if "mask" in options else np.arange(int(options["num"]))
    step, stretch = 1 + gaussian, float(options.get("scale_x_y", 1))
    table = np.tile([[1.0 - rules.new_coords], [1], [0]], x.shape[-1] // len(mask))
    table[0, [2 * step, 3 * step]] = 0
    table[1:, [0, step]] = [[stretch], [(1 - stretch) / 2]]
    output = run(ops.Decode(tensor(x), tensor(np.tile(table, len(mask))), blank(x.shape)))
    classes = np.stack([np.arange(rules.classes), *np.ones((2, rules.classes))])
    if "counters_per_class" in options:
        counts = numbers(options["counters_per_class"])
        classes[1] = np.minimum(counts.max() / counts, rules.max_delta)
        classes[2] = classes[1] * float(options.get("cls_normalizer", 1))
    anchors = numbers(options["anchors"]).reshape(-1, 2) / input_size
    operands = map(tensor, (output, truth, anchors, mask, classes))
    return ops.YoloLoss(*operands, blank(x.shape), blank(len(Total)), rules)


def region_loss(x, options, truth, seen):
    rules = rules_from(options, ops.RegionRules)
    output = x.reshape(-1, 5 + rules.classes).copy()
    output[:, 4] = 1 / (1 + np.exp(-output[:, 4]))
    output[:, 5:] = run(ops.NormalizeChannels(tensor(output[:, 5:]), blank(output[:, 5:].shape), "softmax"))
    anchors = numbers(options["anchors"]).reshape(-1, 2) / (x.shape[2], x.shape[1])
    operands = map(tensor, (output.reshape(x.shape), truth, anchors, np.arange(rules.classes)))
    return ops.RegionLoss(*operands, blank(x.shape), blank(len(Total)), rules, clock(seen=seen))


def head_losses(folder, case):
    """Each head's index and loss op, in the first training step."""
    x, truth = case["input"].transpose(0, 2, 3, 1), case["truth"][:, None]
    input_size = x.shape[2], x.shape[1]
    seen = np.fromfile(folder / "init.weights", np.uint64, 1, offset=12)[0] + len(x)
    stored, outputs = iter(np.fromfile(folder / "init.weights", np.float32, offset=20)), []
    for index, section in enumerate(read_cfg(folder / "net.cfg")[1:]):
        options = {key: entry.value for key, entry in section.entries.items()}
        if section.name == "convolutional":
            x = training_convolution(x, options, stored)
        elif section.name == "route":
            x = outputs[int(options["layers"])]
        elif section.name == "region":
            yield index, region_loss(x, options, truth, seen)
        else:
            yield index, yolo_loss(x, options, section.name == "gaussian_yolo", truth, input_size)
        outputs.append(x)


def cost(op):
    totals, rules = read(op.totals).ravel(), op.rules
    if isinstance(op, ops.RegionLoss) or rules.gaussian or KINDS[rules.iou_loss] == "mse":
        return totals[Total.BOX_SQUARES] + totals[Total.CLASS_SQUARES]
    overlaps = totals[Total.GIOU if KINDS[rules.iou_loss] == "giou" else Total.IOU]
    shortfall = (totals[Total.COUNT] - overlaps) / max(totals[Total.COUNT], 1)
    return rules.iou_normalizer * shortfall + rules.obj_normalizer * totals[Total.CLASS_SQUARES]


@pytest.mark.parametrize("name", HEADS)
def test_deltas_and_loss_are_darknets(name):
    case, costs = dict(np.load(GOLDEN / name / "case.npz")), []
    for index, op in head_losses(GOLDEN / name, case):
        expected = case[f"head_delta_{index}"].transpose(0, 2, 3, 1)
        assert np.linalg.norm(run(op) - expected) < 1e-5 * np.linalg.norm(expected)
        costs.append(cost(op))
    assert np.mean(costs) / len(case["input"]) == pytest.approx(case["loss"][0], rel=1e-5)
