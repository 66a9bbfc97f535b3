"""The stand-in for cv2.dnn, against OpenCV 4: its recorded answers, and itself where it is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError, dnn
from darknet_py.compat import opencv_net
from darknet_py.conversion.build import to_onnx
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model
from tests.compat.opencv4.case import CFG, RECORDED, WEIGHTS, frames, observe
from tests.networks import random_model, tensors, write_cfg
from tests.support import relative_error

OPENCV = cv2.dnn
FRAME = frames(32, 32)[0]
BLOB = OPENCV.blobFromImage(FRAME, 1 / 255, (32, 32), swapRB=True)
CFG_BYTES, WEIGHTS_BYTES = Path(CFG).read_bytes(), Path(WEIGHTS).read_bytes()


def assert_alike(found, expected, what=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), what
    if expected.dtype.kind == "f":
        assert np.array_equal(found == 0, expected == 0), what
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=what)
    else:
        assert np.array_equal(found, expected), what


def assert_is_the_case(net):
    net.setInput(BLOB)
    assert_alike(net.forward("yolo_14"), np.load(RECORDED)["yolo_14 (32, 32) 1"])


@pytest.fixture
def net():
    return dnn.readNetFromDarknet(CFG, WEIGHTS)


def test_it_gives_what_opencv_4_gave(caplog):
    seen, recorded = observe(dnn), np.load(RECORDED)
    assert list(seen) == list(recorded)
    for key, expected in recorded.items():
        assert_alike(seen[key], expected, key)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.skipif(not hasattr(OPENCV, "readNetFromDarknet"), reason="needs OpenCV 4")
@pytest.mark.parametrize("name", ["yolo-fastest-1.1", "yolov4-tiny"])
def test_it_equals_opencv_4_on_whole_models(name, real, tmp_path):
    cfg, weights = Architecture.load(name).path, real / "models" / name / f"{name}.weights"
    if not weights.is_file():
        model, weights = Model(Architecture.load(name), "reference"), tmp_path / "generated.weights"
        give_stand_in_weights(model)
        for head in model.architecture.heads:  # So that the scores lie on both sides of the threshold.
            bias = tensors(model)[head.index - 1, "bias"]
            model.backend.write(bias, np.random.default_rng(0).normal(size=bias.shape))
        model.save(weights)
    theirs, ours = (each.readNetFromDarknet(str(cfg), str(weights)) for each in (OPENCV, dnn))
    assert ours.getLayerNames() == theirs.getLayerNames()
    names = theirs.getUnconnectedOutLayersNames()
    assert ours.getUnconnectedOutLayersNames() == names
    for size in (416, 416), (320, 192):
        for each in theirs, ours:
            each.setInput(
                dnn.blobFromImage(cv2.imread(str(real / "images/dog.jpg")), 1 / 255, size, swapRB=True)
            )
        for found, expected in zip(ours.forward(names), theirs.forward(names), strict=True):
            assert 0 < np.count_nonzero(expected[:, 5:]) < expected[:, 5:].size
            assert_alike(found, expected)


READERS = {
    "weights first": lambda: dnn.readNet(WEIGHTS, CFG),
    "cfg first": lambda: dnn.readNet(Path(CFG), Path(WEIGHTS)),
    "keywords": lambda: dnn.readNet(config=CFG, model=WEIGHTS, framework="Darknet"),
    "its own keywords": lambda: dnn.readNetFromDarknet(darknetModel=WEIGHTS, cfgFile=CFG),
    "bytes": lambda: dnn.readNetFromDarknet(CFG_BYTES, bytearray(WEIGHTS_BYTES)),
    "an array and a path": lambda: dnn.readNetFromDarknet(
        bufferCfg=np.fromfile(CFG, np.uint8), darknetModel=WEIGHTS
    ),
    "framework and buffers": lambda: dnn.readNet("darknet", np.fromfile(WEIGHTS, np.uint8), CFG_BYTES),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS.keys())
def test_every_way_to_read_a_network(read):
    assert_is_the_case(read())


def test_files_with_other_endings(tmp_path):
    cfg, weights = shutil.copy(CFG, tmp_path / "NET.CFG"), shutil.copy(WEIGHTS, tmp_path / "net.backup")
    assert_is_the_case(dnn.readNet(cfg, weights))
    assert_is_the_case(dnn.readNet(weights, cfg))
    assert_is_the_case(dnn.readNet(weights, shutil.copy(CFG, tmp_path / "net.txt"), "darknet"))


@pytest.fixture
def cv2_put_back(monkeypatch):
    for name in "dnn", "dnn_DetectionModel":
        monkeypatch.setattr(cv2, name, getattr(cv2, name))


def test_importing_and_reading_leave_cv2_as_it_is():
    script = "import cv2; before = vars(cv2).copy(), vars(cv2.dnn).copy(); from darknet_py import dnn\n"
    script += f"dnn.readNet({str(WEIGHTS)!r}, {str(CFG)!r}); assert before == (vars(cv2), vars(cv2.dnn))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_what_opencvs_detection_sample_asks_for(net):
    assert (dnn.DNN_BACKEND_HALIDE, dnn.DNN_LAYOUT_NHWC) == (1, 4)
    assert [net.getLayer(0).outputNameToIndex(name) for name in ("im_info", "data")] == [-1, 0]
    assert "Region" in net.getLayerTypes() and net.getLayersCount("Region") == len(
        net.getUnconnectedOutLayers()
    )
    assert net.getFLOPS((2, 3, 64, 64)) == 2 * net.getFLOPS((1, 3, 64, 64)) > 0
    with pytest.raises(DarknetError, match=r"Net\.setParam is not supported"):
        net.setParam(1, 0, BLOB)


@pytest.mark.usefixtures("cv2_put_back")
@pytest.mark.parametrize("by_hand", [False, True], ids=["install", "cv2.dnn = dnn"])
def test_opencvs_own_class_takes_our_network(net, by_hand):
    vars(cv2).update(dnn=dnn) if by_hand else dnn.install()
    read = cv2.dnn.readNet(WEIGHTS, CFG)
    models = [
        cv2.dnn_DetectionModel(read),
        cv2.dnn.DetectionModel(network=net),
        cv2.dnn_DetectionModel(CFG, WEIGHTS),
    ]
    for model in models:
        assert isinstance(model, cv2.dnn_DetectionModel) and isinstance(model, dnn.DetectionModel)
        model.setInputParams(1 / 255, swapRB=True)  # The size is the cfg's.
        assert_alike(model.detect(FRAME, 0.3, 0.4)[2], np.load(RECORDED)["boxes by class"])
    assert model.detect(cv2.UMat(FRAME), 1) == ((), (), ())


@pytest.mark.usefixtures("cv2_put_back")
def test_all_else_is_left_to_opencv(tmp_path):
    dnn.install()
    path = str(tmp_path / "net.onnx")
    Path(path).write_bytes(to_onnx(random_model(write_cfg(tmp_path, "head")), "ab").SerializeToString())
    assert (dnn.NMSBoxes, dnn.DNN_TARGET_CUDA) == (OPENCV.NMSBoxes, OPENCV.DNN_TARGET_CUDA)
    other = dnn.readNet(path)
    assert type(other) is OPENCV.Net
    for model in dnn.DetectionModel(other), cv2.dnn_DetectionModel(path):
        assert isinstance(model, OPENCV.Model) and isinstance(model, cv2.dnn_DetectionModel)


def test_layers_that_opencv_could_not_read(tmp_path):
    layers = (
        "plain activation=gelu | reorg3d stride=2 | logits filters=11 | Gaussian_yolo classes=2 anchors=3,4"
    )
    model = random_model(write_cfg(tmp_path, f"{layers} | route layers=0 | connected output=5"))
    model.save(tmp_path / "net.weights")
    net = dnn.readNet(tmp_path / "net.cfg", tmp_path / "net.weights")
    net.setInput(BLOB[..., :8, :8])
    rows, outputs = net.forward(net.getUnconnectedOutLayersNames())
    (expected,) = model.candidates(BLOB[..., :8, :8].transpose(0, 2, 3, 1), 0)
    scores = expected.scores * (expected.scores > 0.2)
    assert relative_error(rows, np.hstack([expected.boxes, expected.objectness[:, None], scores])) < 1e-5
    assert outputs.shape == (1, 5)


def test_outputs_and_inputs_are_the_scripts_own(net):
    net.setInput(blob := BLOB.copy())
    blob[:] = np.nan
    kept = net.forward("yolo_14")
    net.setInput(blob)
    assert net.forward("yolo_14").shape == kept.shape
    assert_alike(kept, np.load(RECORDED)["yolo_14 (32, 32) 1"])


@pytest.mark.parametrize(
    ("backend", "target", "warning"),
    [
        (dnn.DNN_BACKEND_OPENCV, dnn.DNN_TARGET_CPU, None),
        (dnn.DNN_BACKEND_CUDA, dnn.DNN_TARGET_CUDA_FP16, "no GPU can be used"),
        (dnn.DNN_BACKEND_CUDA, None, "no GPU can be used"),
        (dnn.DNN_BACKEND_OPENCV, dnn.DNN_TARGET_OPENCL, "not on OpenCV's target 1"),
        (dnn.DNN_BACKEND_INFERENCE_ENGINE, dnn.DNN_TARGET_CPU, "not on OpenCV's back end 2"),
    ],
)
def test_a_device_that_is_missing_warns_once(backend, target, warning, net, monkeypatch, caplog):
    monkeypatch.setattr(opencv_net, "usable_gpus", list)
    for _ in range(2):
        net.setPreferableBackend(backend)
        if target is not None:
            net.setPreferableTarget(target)
        assert_is_the_case(net)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_the_weights_follow_the_target(net, monkeypatch):
    opened = []
    monkeypatch.setattr(opencv_net, "usable_gpus", lambda: [1])
    monkeypatch.setattr(
        opencv_net, "Model", lambda cfg, device: opened.append(device) or Model(cfg, "reference")
    )
    for target in dnn.DNN_TARGET_CUDA, dnn.DNN_TARGET_CUDA_FP16, dnn.DNN_TARGET_CPU:
        net.setPreferableTarget(target)
        assert_is_the_case(net)
    assert opened == ["cuda:1", "cpu"]


MISTAKES = {
    "Call setInput before": lambda net: net.forward(),
    r"shaped \(batch, 3, height, width\).* not uint8 shaped \(64, 64, 3\)": lambda net: net.setInput(FRAME),
    "only input is 'data'": lambda net: net.setInput(BLOB, "images"),
    "no layer 'yolo_82'. Its outputs are yolo_14, yolo_18, detection_out": lambda net: net.forward(
        ["yolo_82"]
    ),
    "no layer -1": lambda net: net.getLayer(net.getLayerId("yolo_82")),
    "conv_0 runs as one step with leaky_1": lambda net: (net.setInput(BLOB), net.forward("conv_0")),
    "a width of 30 does not fit": lambda net: (net.setInput(BLOB[..., :26, :30]), net.forward()),
    "The frame is None": lambda net: dnn.DetectionModel(net).detect(None),
    "whole numbers above 0": lambda net: dnn.DetectionModel(net).setInputSize(416),
    "needs two files": lambda net: dnn.readNet(WEIGHTS),
    "gone.weights: no such file": lambda net: dnn.readNet("gone.weights", CFG),
    "bufferModel: .* cut short": lambda net: dnn.readNetFromDarknet(CFG_BYTES, WEIGHTS_BYTES[:-4]),
    "thresh=high must be a number": lambda net: dnn.readNetFromDarknet(
        CFG_BYTES.replace(b"\nthresh=0.1", b"\nthresh=high", 1), WEIGHTS
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message, net):
    with pytest.raises(DarknetError, match=message):
        MISTAKES[message](net)
