"""Imported networks against ONNX Runtime, and the files that are refused."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from darknet_py import DarknetError, import_model
from darknet_py.conversion.importing import converted, onnx_file, stem
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from tests.conversion.importing.graphs import DEVIATION, MEAN, Graph, in_pixels

EXPORTS = {
    "as-released": {},
    "one-class": {"classes": 1, "size": (32, 64)},
    "constant-and-shape-nodes": {"simplified": False, "opset": 17},
    "any-batch": {"simplified": False, "batch": "N", "opset": 13},
    "batch-of-3": {"batch": 3, "ending": "decoded"},
    "decoded": {"ending": "decoded", "simplified": False, "opset": 19},
    "unfolded": {"unfolded": True, "opset": 12},
    "relu": {"activation": "relu", "opset": 10},
    "leaky": {"activation": "lrelu", "unfolded": True, "opset": 15},
    "legacy": {"pixels": "imagenet"},
    "focus-by-reshape": {"focus": "reshape", "opset": 9},
    "focus-by-space-to-depth": {"focus": "depth"},
    "a-map-of-logits-for-each-level": {"ending": "maps", "sigmoids": False},
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def ours(result, image, device="reference"):
    model = Model(Architecture.load(result.cfg), device)
    model.load(result.weights)
    (found,) = model.candidates(image[None], -np.inf)
    return found.boxes * ([result.width, result.height] * 2), found.scores


def assert_same_predictions(graph, path, result):
    image = np.random.default_rng(1).random((*graph.size[::-1], 3), np.float32)
    (boxes, scores), (their_boxes, their_scores) = ours(result, image), graph.predictions(path, image)
    assert np.ptp(their_scores) > 0.05
    np.testing.assert_allclose(boxes, their_boxes, rtol=1e-4, atol=0.01)
    np.testing.assert_allclose(scores, their_scores, atol=1e-4)


@pytest.mark.parametrize("options", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_onnx_runtimes_predictions(options, caplog):
    graph = Graph(**options)
    result = import_model(graph.save("m.onnx"), "m.cfg")
    assert ((result.width, result.height), result.pixels) == (graph.size, graph.pixels)
    assert_same_predictions(graph, "m.onnx", result)
    Architecture.load(result.cfg).check_trainable()
    assert not caplog.records


def test_the_pixels_can_be_given():
    graph = Graph(pixels="rgb")
    assert_same_predictions(graph, "m.onnx", import_model(graph.save("m.onnx"), "m.cfg", pixels="rgb"))
    with pytest.raises(DarknetError, match="one of bgr, rgb, imagenet"):
        import_model("m.onnx", "m.cfg", pixels="yuv")


def test_every_spelling_of_a_network_gives_the_same_files():
    first = converted.convert(Graph().save(Path("a.onnx")))
    other = Graph(simplified=False, opset=17, ending="decoded", focus="reshape", batch="N")
    second = converted.convert(other.save(Path("b.onnx")))
    assert (first.cfg, first.weights) == (second.cfg, second.weights)


def test_a_half_precision_file_is_converted_in_float32():
    graph = Graph()
    model = graph.model()
    halves = {}
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            halves[tensor.name] = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halves[tensor.name].astype(np.float32), tensor.name))
    onnx.save(model, "rounded.onnx")
    for tensor in model.graph.initializer:
        if tensor.name in halves:
            tensor.CopyFrom(numpy_helper.from_array(halves[tensor.name], tensor.name))
    for node in model.graph.node:
        node.input[:] = ["half" if name == "images" else name for name in node.input]
    model.graph.node.insert(0, helper.make_node("Cast", ["images"], ["half"], to=TensorProto.FLOAT16))
    onnx.save(model, "m.onnx")
    assert_same_predictions(graph, "rounded.onnx", import_model("m.onnx", "m.cfg"))


@pytest.mark.parametrize("name", ["yolox_nano", "yolox_nano_legacy"])
def test_the_real_files_give_onnx_runtimes_boxes(name, real):
    path = real / "models" / "yolox-nano" / f"{name}.onnx"
    result = import_model(path, "nano.cfg")
    bgr = cv2.resize(cv2.imread(str(real / "images" / "dog.jpg")), (416, 416)).astype(np.float32)
    image = bgr[..., ::-1] / 255
    pixels = (image - MEAN) / DEVIATION if "legacy" in name else bgr
    ((rows,),) = onnxruntime.InferenceSession(path).run(None, {"images": pixels.transpose(2, 0, 1)[None]})
    grid = np.array([(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)])
    boxes, scores = ours(result, image, "cpu")
    assert abs(boxes - in_pixels(rows, grid)).max() < 0.5
    assert abs(scores - rows[:, 4:5] * rows[:, 5:]).max() < 0.005
    assert {"dog", "bicycle"} <= {result.classes[index] for index in np.flatnonzero(scores.max(0) > 0.5)}


def first(model, kind):
    return next(node for node in model.graph.node if node.op_type == kind)


def changed(kind, op_type=None, **attributes):
    def change(model):
        node = first(model, kind)
        kept = [each for each in node.attribute if each.name not in attributes]
        del node.attribute[:]
        node.attribute.extend([*kept, *(helper.make_attribute(*pair) for pair in attributes.items())])
        node.op_type = op_type or kind
        return node.name

    return change


def appended(kind, *inputs, **attributes):
    def change(model):
        output = model.graph.output[0]
        model.graph.node.append(helper.make_node(kind, [output.name, *inputs], ["end"], **attributes))
        output.name = "end"
        return "end"

    return change


def with_bomb(model):
    model.graph.initializer.append(numpy_helper.from_array(np.array([2**20, 2**20]), "sides"))
    model.graph.node.insert(0, helper.make_node("ConstantOfShape", ["sides"], ["bomb"]))
    return "bomb"


def with_mirror(model):
    focus = first(model, "Concat")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(24)[::-1], "backwards"))
    mirror = helper.make_node("Gather", [focus.output[0], "backwards"], ["mirrored"], axis=3)
    model.graph.node.insert(list(model.graph.node).index(focus) + 1, mirror)
    first(model, "Conv").input[0] = "mirrored"
    return first(model, "Conv").name


MISFITS = {
    "unknown-activation": (changed("Sigmoid", "HardSwish"), "not one that YOLOX applies"),
    "average-pool": (changed("MaxPool", "AveragePool"), "not one that YOLOX applies"),
    "bilinear": (changed("Resize", mode="linear"), "does not simply repeat"),
    "shifted-nearest": (changed("Resize", nearest_mode="ceil"), "does not simply repeat"),
    "dilated": (changed("Conv", dilations=[2, 2]), "is dilated"),
    "uneven-padding": (changed("Conv", pads=[0, 0, 1, 1]), "not the same in every direction"),
    "product-of-maps": (changed("Add", "Mul"), "multiplies two maps"),
    "mirrored-image": (with_mirror, "other than that of YOLOX's Focus"),
    "softmax-at-the-end": (appended("Softmax"), "not part of YOLOX's decoding"),
    "other-decoding": (appended("Exp"), "does not give YOLOX's rows"),
    "another-domain": (appended("Identity", domain="example"), "not one of YOLOX's"),
    "huge-constant": (with_bomb, "past the limit"),
    "missing-input": (appended("Add", "nothing"), "is damaged: nothing before it gives 'nothing'"),
    "number-for-a-list": (changed("MaxPool", kernel_shape=5), "is damaged"),
}


@pytest.mark.parametrize(("change", "cause"), MISFITS.values(), ids=MISFITS)
def test_the_first_operation_that_does_not_fit_is_named(change, cause, tmp_path):
    name = change(model := Graph().model())
    onnx.save(model, "m.onnx")
    with pytest.raises(DarknetError, match=rf"m\.onnx: operation \d+ of \d+, \w+ '{name}', .*{cause}"):
        import_model("m.onnx", "m.cfg")
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["m.onnx"]


def test_a_wrong_conversion_is_not_written(monkeypatch, tmp_path):
    monkeypatch.setattr(stem, "for_darknet", lambda first, *_: replace(first, weights=255 * first.weights))
    with pytest.raises(DarknetError, match="boxes differ from the file's"):
        import_model(Graph().save("m.onnx"), "m.cfg")
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["m.onnx"]


def test_weights_that_are_not_finite_are_refused():
    model = Graph().model()
    tensor = next(each for each in model.graph.initializer if len(each.dims) == 4)
    tensor.CopyFrom(numpy_helper.from_array(np.nan * numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, "m.onnx")
    with pytest.raises(DarknetError, match="NaN or infinite"):
        import_model("m.onnx", "m.cfg")


def test_a_damaged_file_is_converted_or_gets_a_message(tmp_path):
    whole, path = Graph(size=(16, 16)).model().SerializeToString(), tmp_path / "m.onnx"
    for data in b"", b"<html>Log in</html>", whole[: len(whole) // 2], whole[:-3]:
        path.write_bytes(data)
        with pytest.raises(DarknetError, match="not an ONNX model, or it is cut short"):
            converted.convert(path)
    rng, refused = np.random.default_rng(0), 0
    for place in [*rng.integers(0, 4500, 40), *rng.integers(-120, 0, 10)]:  # In the nodes, and in the input.
        data = bytearray(whole)
        data[place] ^= 1 << rng.integers(8)
        path.write_bytes(data)
        try:
            converted.convert(path)
        except DarknetError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("LARGEST_ONNX_FILE", "GiB for a model"),
        ("MOST_ONNX_NODES", "operations"),
        ("MOST_ONNX_VALUES", "input"),
    ],
)
def test_a_file_past_a_limit_is_refused(limit, cause, monkeypatch):
    monkeypatch.setattr(onnx_file, limit, 10)
    with pytest.raises(DarknetError, match=cause):
        import_model(Graph().save("m.onnx"), "m.cfg")


@pytest.mark.parametrize("simplified", [True, False], ids=["initializers", "constant-nodes"])
def test_external_weights_are_read_only_from_the_files_folder(simplified, tmp_path, monkeypatch):
    graph, inside = Graph(simplified=simplified), tmp_path / "work" / "m.data"
    model = graph.model()
    onnx.save(model, "whole.onnx")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", convert_attribute=True)
    monkeypatch.chdir(tmp_path)
    assert_same_predictions(graph, "work/whole.onnx", import_model("work/m.onnx", "m.cfg"))

    outside = shutil.move(inside, tmp_path / "m.data")
    with pytest.raises(DarknetError, match=r"'m\.data', which is missing"):
        import_model("work/m.onnx", "m.cfg")
    inside.write_bytes(outside.read_bytes()[:100])
    with pytest.raises(DarknetError, match="cut short"):
        import_model("work/m.onnx", "m.cfg")
    for location in "../m.data", str(outside):
        for tensor in onnx_file._tensors(model.graph):
            for entry in tensor.external_data:
                entry.value = location if entry.key == "location" else entry.value
        (tmp_path / "work" / "m.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(DarknetError, match="outside its folder"):
            import_model("work/m.onnx", "m.cfg")
