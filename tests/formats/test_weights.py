import struct

import numpy as np
import pytest

from darknet_py import DarknetError
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from tests.networks import arrays, write_cfg

NEW_HEADER = struct.pack("<3iQ", 0, 2, 5, 2**33 + 6)
# Layer 0 has 2 biases, scales, means and variances, and 6 weights. Layer 2 has 3 biases and 6 weights.
TWO = "conv filters=2 batch_normalize=1 {} | maxpool | conv filters=3 {}"
WHOLE = 14 + 9


def load(tmp_path, layers, count, header=NEW_HEADER, net=(), **how):
    """From a file that holds 1, 2, 3 and so on."""
    (tmp_path / "net.weights").write_bytes(header + np.arange(1, count + 1, dtype="<f4").tobytes())
    model = Model(Architecture.load(write_cfg(tmp_path, layers, **dict(net))), "reference")
    loaded = model.load(tmp_path / "net.weights", **how)
    return model, loaded, {key: array.ravel().tolist() for key, array in arrays(model).items()}


@pytest.mark.parametrize(
    ("header", "seen"),
    [
        (NEW_HEADER, 2**33 + 6),
        (struct.pack("<3iI", 0, 1, 0, 2**32 - 2), 2**32 - 2),
        (struct.pack("<3iQ", 1, 0, 0, 64), 64),
        (struct.pack("<3iQ", 0, 1001, 0, 64), 64),
        (struct.pack("<3iI", 0, 1001, 0, 64), 64),
    ],
)
def test_any_header_loads_and_is_saved_as_the_new_one(header, seen, tmp_path, caplog):
    model, loaded, values = load(tmp_path, TWO.format("", ""), WHOLE, header)
    assert (model.seen, loaded, caplog.messages) == (seen, 3, [])
    assert [values[0, name] for name in ("bias", "scale", "mean", "variance")] == [
        [1, 2],
        [3, 4],
        [5, 6],
        [7, 8],
    ]
    assert values[0, "weights"] == [9, 12, 10, 13, 11, 14]  # In memory the filters come last.
    model.save(tmp_path / "saved.weights")
    body = (tmp_path / "net.weights").read_bytes()[len(header) :]
    assert (tmp_path / "saved.weights").read_bytes() == struct.pack("<3iQ", 0, 2, 5, seen) + body


@pytest.mark.parametrize("inputs_first", [False, True])
def test_connected_has_its_weights_before_its_batch_norm(inputs_first, tmp_path):
    header, net = struct.pack("<3iQ", 0, 1001 if inputs_first else 2, 0, 0), {"width": 2, "height": 1}
    model, _, values = load(tmp_path, "connected output=2 batch_normalize=1", 20, header, net)
    stored = np.arange(3, 15).reshape(6, 2) if inputs_first else np.arange(3, 15).reshape(2, 6).T
    np.testing.assert_array_equal(arrays(model)[0, "weights"][0].transpose(1, 0, 2).reshape(6, 2), stored)
    assert values[0, "scale"] == [15, 16]


def test_flipped_weights_are_read_and_written_transposed(tmp_path):
    model, _, _ = load(tmp_path, "conv filters=2 size=2 flipped=1 activation=linear", 26)
    image = np.random.default_rng(0).random((1, 3, 2, 2))
    expected = image.ravel() @ np.arange(3, 27).reshape(12, 2) + [1, 2]
    np.testing.assert_allclose(model.outputs(image, [0], planar=True)[0].ravel(), expected)
    model.save(tmp_path / "saved.weights")
    assert (tmp_path / "saved.weights").read_bytes() == (tmp_path / "net.weights").read_bytes()


def test_a_backbone_leaves_the_rest_at_darknets_start(tmp_path):
    _, loaded, values = load(tmp_path, "conv filters=2 | maxpool | bn filters=200", 8, partial=True)
    assert loaded == 2 and values[0, "bias"] == [1, 2]
    assert [set(values[2, name]) for name in ("bias", "scale", "mean", "variance")] == [{0}, {1}, {0}, {0}]
    assert [min(values[2, "weights"]), max(values[2, "weights"])] == pytest.approx([-1 / 3, 1 / 3], abs=0.002)


def test_dontload_means_absent_from_the_file(tmp_path):
    _, _, values = load(tmp_path, TWO.format("dontload=1", ""), 9)
    assert (values[0, "bias"], values[2, "bias"]) == ([0, 0], [1, 2, 3])


def test_dontloadscales_means_absent_from_the_file(tmp_path):
    _, _, values = load(tmp_path, TWO.format("dontloadscales=1", ""), WHOLE - 6)
    assert (values[0, "bias"], values[0, "scale"], values[0, "weights"][0]) == ([1, 2], [1, 1], 3)
    assert values[2, "bias"] == [9, 10, 11]


@pytest.mark.parametrize("fresh", [False, True])
def test_a_whole_file_is_loaded_despite_dontload_unless_training_starts_afresh(fresh, tmp_path, caplog):
    _, _, values = load(tmp_path, TWO.format("dontload=1", ""), WHOLE, partial=True, fresh=fresh)
    assert (values[0, "bias"], values[2, "bias"]) == ([0, 0] if fresh else [1, 2], [15, 16, 17])
    assert ("dontload" in caplog.text) != fresh


def test_dontload_on_the_last_layer_skips_a_head_for_other_classes(tmp_path):
    _, _, values = load(tmp_path, TWO.format("", "dontload=1"), 500, partial=True)
    assert (values[0, "bias"], values[2, "bias"]) == ([1, 2], [0, 0, 0])


@pytest.mark.parametrize(
    ("header", "count", "partial", "message"),
    [
        (b"", 0, True, "has 0 bytes, but .*net.cfg needs 112. It is empty"),
        (b"<!DOCTYPE html><html>", 0, True, "is it a web page"),
        (NEW_HEADER, 0, True, "has 20 bytes.* cut short"),
        (NEW_HEADER, 16, False, "has 84 bytes, but .* needs 112. It is cut short"),
        (NEW_HEADER, 16, True, "cut short.* darknet-py partial"),
        (NEW_HEADER, 14, False, "backbone, with only the first 2 of 3 layers"),
        (NEW_HEADER, 50, False, "another cfg or number of classes"),
        (NEW_HEADER, 50, True, "another cfg or number of classes.* darknet-py partial"),
        (NEW_HEADER + struct.pack("<f", np.nan), WHOLE - 1, False, "bias of layer 0 hold NaN"),
    ],
)
def test_refusals(header, count, partial, message, tmp_path):
    with pytest.raises(DarknetError, match=message):
        load(tmp_path, TWO.format("", ""), count, header, partial=partial)


def test_a_refused_file_changes_nothing(tmp_path):
    model, _, _ = load(tmp_path, TWO.format("", ""), WHOLE)
    before = arrays(model), model.seen
    (tmp_path / "bad.weights").write_bytes(struct.pack("<3iQ23f", 0, 2, 5, 0, *[0] * 22, np.inf))
    with pytest.raises(DarknetError, match="weights of layer 2"):
        model.load(tmp_path / "bad.weights")
    np.testing.assert_equal((arrays(model), model.seen), before)


def test_a_negative_variance_is_warned_of(tmp_path, caplog):
    load(tmp_path, TWO.format("", ""), WHOLE - 7, NEW_HEADER + struct.pack("<7f", *[-1] * 7))
    assert "layer 0 has a negative variance" in caplog.text
