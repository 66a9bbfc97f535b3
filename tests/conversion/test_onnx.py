"""Exported networks give our outputs, in ONNX Runtime and in the installed OpenCV."""

import re

import cv2
import numpy as np
import pytest

from darknet_py import ops
from darknet_py.conversion.activations import ACTIVATIONS
from darknet_py.conversion.build import to_onnx
from darknet_py.conversion.forms import FORMS
from darknet_py.layers.architecture import Architecture
from darknet_py.layers.registry import LAYERS
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model
from tests.conversion.runtimes import assert_same_elsewhere, noise
from tests.networks import GOLDEN, cfg_text, random_model, write_cfg

HEADED = sorted(
    cfg.parent.name
    for cfg in GOLDEN.glob("*/net.cfg")
    if re.search(r"\[(yolo|region|Gaussian_yolo)\]", cfg.read_text())
)
REAL = ["yolo-fastest-1.1", "yolo-fastest-1.1-xl", "mobilenetv2-yolo-fastest-voc-v2", "yoloface-50k"]
# What the golden networks with a head leave out. Each is run on 12x8 pixels.
OTHERS = {
    "antialiasing": "bn stride=2 antialiasing=1 | maxpool size=2 stride=2 antialiasing=2 | head",
    "connected": "bn | connected output=4 batch_normalize=1 | dropout | scale_channels from=0 | head",
    "connected into the head": "plain stride=2 | connected output=7 activation=linear | yolo",
    "dilation beyond the padding": "plain dilation=2 pad=0 | plain size=2 dilation=3 pad=0 padding=3 | head",
    "maxpool padding": "plain | maxpool size=3 stride=2 padding=3 | maxpool size=4 stride=1 padding=6 | head",
    "uneven depth pool": "plain filters=7 activation=linear | maxpool maxpool_depth=1 out_channels=3 | head",
    "uneven average": "plain | local_avgpool size=2 stride=1 | local_avgpool size=5 stride=3 | head",
    "reverse reorg": "plain filters=64 | reorg3d stride=2 reverse=1 | reorg stride=2 reverse=1 | head",
    "reorg of the image": "reorg3d stride=2 | reorg stride=2 | head",
    "shortcut from larger": "plain filters=6 | plain stride=2 | shortcut from=0 | head",
    "shortcut from smaller": "plain | plain stride=2 filters=2 | route layers=0 | shortcut from=1 | head",
    "shortcuts with a remainder": "plain size=2 | maxpool size=2 stride=2 padding=0 | shortcut from=0"
    " | route layers=0 | shortcut from=2 | head",
    "groups of a join": "plain | plain filters=2 | route layers=0,1"
    " | route layers=-1,0 groups=2 group_id=1 | head",
    "upsample by one": "plain | upsample stride=1 scale=2 | head",
    "batch norm alone": "batchnorm | head",
    "flipped": "plain flipped=1 | head",
    "a head that is read": "plain | head | plain | head",
    "two heads on one layer": "head | route layers=0 | yolo anchors=5,2",
    "region with raw scores": "logits | region classes=2 num=1 anchors=1,2",
    "classfix": "logits filters=14 | region classes=2 num=2 anchors=1,2,3,1 softmax=1 classfix=-1",
    "gaussian corner": "logits filters=11 | Gaussian_yolo classes=2 yolo_point=left_top scale_x_y=1.2",
    "one class": "logits filters=6 | yolo classes=1",
}
ONLY_IN_TRAINING = {
    *(name for name in vars(ops) if "Grad" in name or "Loss" in name),
    *("BatchStats", "DrawBlocks", "DropBlock", "Dropout", "LoadImage", "SumProducts", "Update"),
}


def loaded(cfg, weights, device="reference"):
    model = Model(Architecture.load(cfg), device)
    model.load(weights)
    return model


def test_every_op_of_detection_has_a_form():
    ours = [kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, ops.Op)]
    kinds = set(ours) - {ops.Op}
    # Select applies a threshold, which an ONNX file leaves to its caller.
    assert {kind.__name__ for kind in kinds - set(FORMS)} == {*ONLY_IN_TRAINING, "Render", "Select"}
    assert set(ACTIVATIONS) == set(ops.normalization.ACTIVATIONS)


def test_every_section_is_exported_here():
    cfgs = [*((GOLDEN / name / "net.cfg").read_text() for name in HEADED), *map(cfg_text, OTHERS.values())]
    sections = set(re.findall(r"^\[(\w+)\]", "\n".join(cfgs).lower(), re.MULTILINE)) - {"net"}
    assert {LAYERS[name] for name in sections} == set(LAYERS.values())


@pytest.mark.parametrize("name", HEADED)
def test_golden_networks(name):
    model = loaded(GOLDEN / name / "net.cfg", GOLDEN / name / "init.weights")
    assert_same_elsewhere(model)


@pytest.mark.parametrize("raw", [False, True], ids=["decoded", "raw"])
@pytest.mark.parametrize("layers", OTHERS.values(), ids=OTHERS.keys())
def test_other_layers(layers, raw, tmp_path):
    assert_same_elsewhere(random_model(write_cfg(tmp_path, layers, width=12)), raw=raw)


@pytest.mark.parametrize("channels", [1, 4])
def test_other_input_channels(channels, tmp_path):
    assert_same_elsewhere(random_model(write_cfg(tmp_path, "bn | head", channels=channels)))


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "normalize_channels_softmax_maxval"])
def test_activations_of_large_values(activation, tmp_path):
    model = random_model(write_cfg(tmp_path, f"logits activation={activation} | yolo"))
    assert_same_elsewhere(model, 1600 * (noise(model) - 0.5) ** 3, raw=True)


def test_try_fix_nan_zeroes_what_is_not_finite(tmp_path):
    model = random_model(write_cfg(tmp_path, "logits | head", try_fix_nan=1))
    images = noise(model)
    images[:, 0, 0, :2] = np.nan, np.inf
    assert_same_elsewhere(model, images)


@pytest.mark.parametrize("name", REAL)
def test_published_models(name, real):
    model = loaded(real / "models" / name / f"{name}.cfg", real / "models" / name / f"{name}.weights", "cpu")
    net = model.architecture.net
    photos = [cv2.imread(str(path)) for path in sorted((real / "images").glob("*.jpg"))[:3]]
    assert_same_elsewhere(
        model, cv2.dnn.blobFromImages(photos, 1 / 255, (net.width, net.height), swapRB=True)
    )


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolov7-tiny"])
def test_shipped_cfgs(name):
    model = Model(Architecture.load(name, (96, 64)), "cpu")
    give_stand_in_weights(model)
    assert_same_elsewhere(model)
    assert_same_elsewhere(model, raw=True)  # These logits are small, so decoding could hide an error.


def test_batch_norm_is_folded_and_routes_copy_nothing(tmp_path):
    model = random_model(
        write_cfg(tmp_path, "bn | dropout | route layers=-1 | bn | route layers=-1,0 | head")
    )
    kinds = [node.op_type for node in to_onnx(model, ["a", "b"], raw=True).graph.node]
    assert kinds == ["Conv", "LeakyRelu", "Conv", "LeakyRelu", "Concat", "Conv", "Identity"]
