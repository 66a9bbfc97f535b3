"""Exported networks give our outputs in NCNN, or are refused by the name of a layer."""

import pytest

from darknet_py.conversion.activations import ACTIVATIONS
from darknet_py.conversion.build import to_onnx
from darknet_py.conversion.ncnn.translate import to_ncnn
from darknet_py.errors import FileError
from tests.conversion.runtimes import in_ncnn, noise
from tests.conversion.test_onnx import HEADED, OTHERS, loaded
from tests.networks import GOLDEN, random_model, write_cfg

REFUSED = dict.fromkeys(["maxpool", "uneven depth pool"], r"layer \d+, \[maxpool\], has no form in NCNN")


def assert_same_or_refused(name, model, raw=False):
    if name in REFUSED:
        with pytest.raises(FileError, match=REFUSED[name]):
            in_ncnn(model, noise(model), raw)
    else:
        errors = in_ncnn(model, noise(model), raw)
        assert max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("name", HEADED)
def test_golden_networks(name):
    assert_same_or_refused(name, loaded(GOLDEN / name / "net.cfg", GOLDEN / name / "init.weights"))


@pytest.mark.parametrize("raw", [False, True], ids=["decoded", "raw"])
@pytest.mark.parametrize("name", OTHERS)
def test_other_layers(name, raw, tmp_path):
    assert_same_or_refused(name, random_model(write_cfg(tmp_path, OTHERS[name], width=12)), raw)


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "normalize_channels_softmax_maxval"])
def test_activations_of_large_values(activation, tmp_path):
    model = random_model(write_cfg(tmp_path, f"logits activation={activation} | yolo"))
    assert max(in_ncnn(model, 1600 * (noise(model) - 0.5) ** 3, raw=True).values()) < 1e-4


def test_try_fix_nan_is_refused_by_name(tmp_path):
    model = random_model(write_cfg(tmp_path, "logits | head", try_fix_nan=1))
    with pytest.raises(FileError, match=r"layer 0, \[conv\w*\], has no form in NCNN, as try_fix_nan"):
        in_ncnn(model, noise(model))


def test_activations_are_merged_into_convolutions(tmp_path):
    model = random_model(write_cfg(tmp_path, "bn | bn activation=mish | bn activation=relu | head"))
    text = to_ncnn(to_onnx(model, ["a", "b"], raw=True), model.architecture).text
    assert [line.split()[0] for line in text.splitlines()[2:]] == ["Input", *["Convolution"] * 4, "Noop"]
