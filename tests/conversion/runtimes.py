"""Runs ONNX files elsewhere, and works out what they should give."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

from darknet_py.conversion.build import to_onnx
from darknet_py.conversion.checking import our_outputs
from darknet_py.conversion.ncnn.translate import to_ncnn
from darknet_py.inference.exported.ncnn_model import NcnnNet
from tests.support import relative_error


def in_onnx_runtime(data, names):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, settings, providers=["CPUExecutionProvider"])
    return lambda images: session.run(names, {"images": images})


def in_opencv(data, names):
    net = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))

    def run(images):
        net.setInput(images)
        return net.forward(names)

    return run


def in_ncnn(model, images, raw=False):
    """The relative error of each output."""
    network = to_ncnn(to_onnx(model, ["class"] * model.architecture.head.classes, raw), model.architecture)
    expected = our_outputs(model, images, raw)
    found = NcnnNet(network.text, network.weights, Path("net.param")).run(images, list(expected))
    return {name: relative_error(found[name], values) for name, values in expected.items()}


def errors_elsewhere(model, images, raw=False):
    """The relative error of each output, in both runtimes, for one image and for all."""
    exported = to_onnx(model, ["class"] * model.architecture.head.classes, raw)
    onnx.checker.check_model(exported, full_check=True)
    data, expected, errors = exported.SerializeToString(), our_outputs(model, images, raw), {}
    for runtime in in_onnx_runtime, in_opencv:
        run = runtime(data, list(expected))
        for batch in 1, len(images):
            for (name, values), found in zip(expected.items(), run(images[:batch]), strict=True):
                errors[runtime.__name__, batch, name] = relative_error(found, values[:batch])
    return errors


def assert_same_elsewhere(model, images=None, raw=False):
    errors = errors_elsewhere(model, noise(model) if images is None else images, raw)
    assert all(error < 1e-4 for error in errors.values()), errors


def noise(model, batch=3):
    _, height, width, channels = model.architecture.input_shape
    return np.random.default_rng(0).random((batch, channels, height, width), np.float32)
