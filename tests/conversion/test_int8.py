"""An int8 file gives its answer in a default session, on any processor, and in OpenCV."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from darknet_py import Detector
from darknet_py.conversion import int8
from darknet_py.conversion.build import metadata_of, set_metadata, to_onnx
from darknet_py.conversion.variants import at_opset
from darknet_py.inference.exported.onnx_model import OnnxModel
from darknet_py.layers.architecture import Architecture
from darknet_py.profiling.stand_in import give_stand_in_weights
from darknet_py.runtime.model import Model
from tests.cli.running import run
from tests.conversion.runtimes import in_onnx_runtime, in_opencv, noise
from tests.support import relative_error

# The pools come after an 8-bit layer, and a route reads them, as in an SPP block.
CFG = """[net]
width=16
height=16
channels=3
[convolutional]
filters=16
size=3
pad=1
activation=leaky
[maxpool]
size=2
stride=2
[convolutional]
filters=32
size=3
pad=1
activation=leaky
[maxpool]
size=3
stride=1
[route]
layers=-1,-2
[convolutional]
filters=6
size=1
activation=linear
[yolo]
classes=1
num=1
anchors=4,4
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    model = Model(Architecture.load(tmp_path / "net.cfg"), "reference")
    give_stand_in_weights(model)
    return model


def quantised(model):
    graph = at_opset(to_onnx(model, ["thing"]), int8.OPSET)
    return int8.quantised(graph, model.architecture, list(noise(model)[:, None]))[0]


def exact_boxes(graph, images):
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    return session.run(["boxes"], {"images": images})[0]


def test_no_pair_of_products_can_overflow(model):
    graph, images = quantised(model), noise(model)
    weights = [numpy_helper.to_array(each) for each in graph.graph.initializer if len(each.dims) == 4]
    largest = [np.abs(each.astype(int)).max() for each in weights if each.dtype == np.int8]
    assert len(largest) == 2 and 2 * 255 * max(largest) < 2**15
    (boxes,) = in_onnx_runtime(graph.SerializeToString(), ["boxes"])(images)
    assert relative_error(boxes, exact_boxes(graph, images)) < 1e-6


def test_opencv_runs_it(model):
    data, images = quantised(model).SerializeToString(), noise(model, 1)
    (found,), (expected,) = (runtime(data, ["boxes"])(images) for runtime in (in_opencv, in_onnx_runtime))
    assert relative_error(found, expected) < 0.02


def test_a_file_of_an_earlier_release_is_run_without_overflow(model, monkeypatch):
    quantize = int8.quantization.quantize_static
    monkeypatch.setattr(
        int8.quantization,
        "quantize_static",
        lambda *files, **how: quantize(*files, **how | {"reduce_range": False}),
    )
    graph, images = quantised(model), noise(model)
    set_metadata(graph, {key: value for key, value in metadata_of(graph).items() if key != "int8"})
    boxes = OnnxModel(graph.SerializeToString(), Path("old.onnx")).run(images)["boxes"]
    assert relative_error(boxes, exact_boxes(graph, images)) < 1e-6


@pytest.mark.slow
def test_int8_is_small_and_keeps_the_map(real, tmp_path):
    cfg, weights = (real / f"models/yolo-fastest-1.1/yolo-fastest-1.1.{each}" for each in ("cfg", "weights"))
    out = tmp_path / "small.onnx"
    printed = run("export", cfg, weights, out, "--int8", real / "coco" / "coco.data").stdout
    before, after = map(float, re.findall(r"ms +(0\.\d+)", printed))
    assert "Calibrated on 50 images" in printed
    assert after > 0.93 * before > 0.2
    assert out.stat().st_size < weights.stat().st_size / 2
    assert metadata_of(onnx.load(out))["int8"] == {"weight_bits": 7}
    assert len(Detector(out).detect(real / "images" / "dog.jpg")) >= 2
    run("export", cfg, weights, out)  # It is known as ours.
