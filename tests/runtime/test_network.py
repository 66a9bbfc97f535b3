import numpy as np
import pytest

from darknet_py import DarknetError, Network
from darknet_py.runtime.model import Model
from tests.networks import arrays, changes, random_model, worst_error, write_cfg

IMAGES = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)
BOX = [1, 0.5, 0.5, 0.3, 0.4]
TRUTH = [[BOX], [BOX]]


@pytest.fixture
def cfg(tmp_path):
    return write_cfg(tmp_path, "plain | maxpool stride=2 | head")


@pytest.fixture
def network(cfg):
    return Network(cfg, device="reference")


def test_forward_takes_any_batch_and_size_and_gives_the_layers_asked_for(network):
    assert [y.shape for y in network.forward(IMAGES)] == [(2, 7, 4, 4)]
    shapes = [y.shape for y in network.forward(np.ones((3, 3, 4, 12)), layers=(1, 0, -1))]
    assert shapes == [(3, 4, 2, 6), (3, 4, 4, 12), (3, 7, 2, 6)]


def test_results_are_not_overwritten_by_a_later_call(cfg, device):
    network = Network(cfg, device=device)
    (first,) = network.forward(IMAGES)
    kept = first.copy()
    network.forward(1 - IMAGES)
    np.testing.assert_array_equal(first, kept)


def test_forward_follows_training_and_the_saved_file_agrees(cfg, device, tmp_path):
    network = Network(cfg, device=device)
    (before,) = network.forward(IMAGES)
    network.train_step(IMAGES, TRUTH)
    network.save(tmp_path / "net.weights")
    (after,) = network.forward(IMAGES)
    (reloaded,) = Network(cfg, tmp_path / "net.weights", device).forward(IMAGES)
    np.testing.assert_allclose(after, reloaded, atol=1e-6)
    assert np.abs(after - before).max() > 1e-3


def test_the_seed_alone_decides_the_random_weights(cfg):
    first, again, other = (
        Network(cfg, device="reference", seed=seed).forward(IMAGES)[0] for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


def test_padding_may_lie_anywhere_in_the_truth(cfg):
    padded = [[[0] * 5, BOX], [BOX, [0] * 5]]
    assert len({Network(cfg, device="reference").train_step(IMAGES, truth) for truth in (TRUTH, padded)}) == 1


@pytest.mark.parametrize("channels", [1, 4])
def test_grey_and_four_channel_networks_train(channels, device, tmp_path):
    cfg = write_cfg(tmp_path, "bn | head", channels=channels)
    found, expected = (changes(random_model(cfg, name)) for name in (device, "reference"))
    assert found[0, "weights"].shape == (3, 3, channels, 4) and worst_error(found, expected) < 1e-3


@pytest.mark.parametrize("channels", [1, 4])
def test_bytes_and_planar_floats_are_the_same_image(channels, device, tmp_path):
    model = random_model(write_cfg(tmp_path, "conv filters=2 activation=linear", channels=channels), device)
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8, channels), dtype=np.uint8)
    expected = pixels / 255 @ arrays(model)[0, "weights"][0, 0] + arrays(model)[0, "bias"]
    for images, planar in (pixels, False), (pixels.transpose(0, 3, 1, 2) / 255, True):
        np.testing.assert_allclose(model.outputs(images, [0], planar)[0], expected, atol=1e-6)


def test_a_backbone_is_loaded_with_a_warning(cfg, tmp_path, caplog):
    Model(random_model(cfg).architecture, "reference").save(tmp_path / "net.conv.2", layers=2)
    Network(cfg, tmp_path / "net.conv.2", device="reference")
    assert "has the first 2 of 4 layers" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cfg": None}, "cfg must be a path"),
        ({"cfg": "nowhere.cfg"}, "no such file"),
        ({"weights": 3}, "weights must be a path"),
        ({"weights": "."}, "is a folder"),
        ({"device": "gpu"}, "Unknown device"),
        ({"seed": -1}, "seed must be"),
        ({"seed": 0.5}, "seed must be"),
    ],
)
def test_bad_arguments(arguments, message, cfg):
    with pytest.raises(DarknetError, match=message):
        Network(**{"cfg": cfg, "device": "reference", **arguments})


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("forward", [IMAGES[0]], r"shaped \(batch, 3, height, width\)"),
        ("forward", [IMAGES.transpose(0, 2, 3, 1)], r"not \(2, 8, 8, 3\)"),
        ("forward", [IMAGES[:0]], "must be shaped"),
        ("forward", [IMAGES.astype(np.uint8)], "Divide them by 255"),
        ("forward", ["dog.jpg"], "array of numbers"),
        ("forward", [[IMAGES[0], IMAGES[1, :, :4]]], "same shape for every image"),
        ("forward", [IMAGES, [4]], "from 0 to 3"),
        ("forward", [IMAGES, 1], "must be a list"),
        ("train_step", [IMAGES[:1], TRUTH[:1]], "batch of 2 images, but got 1"),
        ("train_step", [IMAGES, [BOX, BOX]], r"shaped \(2, boxes, 5\)"),
        ("train_step", [IMAGES, [[BOX], [[2, *BOX[1:]]]]], r"truth\[1, 0\] .* class from 0 to 1"),
        ("train_step", [IMAGES, [[BOX], [[0, 4, 4, 2, 2]]]], "fractions of the image"),
        ("train_step", [IMAGES, [[BOX], [[0, 0.5, 0.5, np.nan, 1]]]], "fractions of the image"),
        ("save", [None], "must be a path"),
        ("save", ["."], "folder|directory"),
    ],
)
def test_bad_calls(method, arguments, message, network):
    with pytest.raises(DarknetError, match=message):
        getattr(network, method)(*arguments)


def test_only_a_detector_trains_and_connected_fixes_the_size(tmp_path):
    network = Network(write_cfg(tmp_path, "connected"), device="reference")
    with pytest.raises(DarknetError, match=r"has no \[yolo\]"):
        network.train_step(IMAGES, TRUTH)
    with pytest.raises(DarknetError, match="input of 8x8 only"):
        network.forward(IMAGES[..., :4])
