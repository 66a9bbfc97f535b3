import numpy as np
import pytest

from darknet_py import DarknetError, Network
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.transfer import SourceWeights, write_start
from tests.networks import cfg_text, random_model
from tests.training.pets import seen

IMAGES = np.random.default_rng(0).random((1, 3, 8, 8), np.float32)


def head(classes, slots=2):
    anchors = ",".join(["3,4"] * slots)
    return f"logits filters={slots * (5 + classes)} | yolo classes={classes} num={slots} anchors={anchors}"


def two_heads(classes):
    return f"bn | bn | {head(classes)} | route layers=1 | bn | {head(classes)}"


@pytest.fixture
def start(tmp_path):
    def make(old, new, layers=None):
        """The donor's network, the started one, and what is said of it."""
        files = {name: tmp_path / name for name in ("old.cfg", "new.cfg", "old.weights", "new.weights")}
        files["old.cfg"].write_text(cfg_text(old))
        files["new.cfg"].write_text(cfg_text(new))
        model = random_model(files["old.cfg"])
        model.save(files["old.weights"], layers, seen=640)
        model.save(tmp_path / "whole.weights")
        donor = SourceWeights.read(model.architecture, files["old.weights"])
        said = write_start(files["new.weights"], Architecture.load(files["new.cfg"]), donor)
        assert seen(files["new.weights"]) == 0
        return (
            Network(files["old.cfg"], tmp_path / "whole.weights", device="reference"),
            Network(files["new.cfg"], files["new.weights"], device="reference"),
            said,
        )

    return make


def test_other_classes_keep_the_boxes_and_objectness_of_every_head(start):
    old, new, said = start(two_heads(6), two_heads(4))
    assert said == "every layer from old.weights"
    for before, after in zip(old.forward(IMAGES), new.forward(IMAGES), strict=True):
        before, after = before.reshape(2, 11, 8, 8), after.reshape(2, 9, 8, 8)
        np.testing.assert_allclose(after[:, :5], before[:, :5], rtol=1e-6)
        np.testing.assert_allclose(after[:, 5:], 1 / 4, rtol=1e-6)


def test_the_same_classes_keep_everything(start):
    old, new, _ = start(two_heads(3), two_heads(3))
    np.testing.assert_array_equal(old.forward(IMAGES), new.forward(IMAGES))


def test_a_layer_without_weights_does_not_upset_the_pairing(start):
    old, new, _ = start(f"bn | bn | {head(2)}", f"bn | dropout probability=0.1 | bn | {head(2)}")
    np.testing.assert_array_equal(old.forward(IMAGES), new.forward(IMAGES))


@pytest.mark.parametrize(
    ("layers", "target", "kept"),
    [
        (1, f"bn | bn | {head(2)}", "1 of the 3"),
        (None, f"bn | bn filters=6 | {head(2)}", "1 of the 3"),
        (None, f"bn | bn | {head(2, slots=3)}", "2 of the 3"),
    ],
)
def test_a_head_that_cannot_be_kept_starts_by_finding_little(start, layers, target, kept):
    old, new, said = start(f"bn | bn | {head(5)}", target, layers)
    assert said.startswith(kept)
    np.testing.assert_array_equal(old.forward(IMAGES, [0]), new.forward(IMAGES, [0]))
    (output,) = new.forward(IMAGES, training=True)
    assert output.reshape(-1, 7, 8, 8)[:, 4].max() < 0.05


def test_a_network_with_nothing_in_common_is_refused(start):
    with pytest.raises(DarknetError, match="first layer does not fit"):
        start(f"bn | {head(2)}", f"bn filters=8 | {head(2)}")


@pytest.mark.parametrize("anchors", ["5,2", "1,2,3,3,7,5"])
def test_an_anchor_free_head_gives_the_same_boxes_under_other_anchors(start, anchors):
    slots = len(sizes := np.array(anchors.split(","), float).reshape(-1, 2))
    old, new, said = start(f"bn | {head(5, slots=1)}", f"bn | {head(2, slots)} anchors={anchors}")
    assert said == "every layer from old.weights"
    before, after = old.forward(IMAGES)[0][0], new.forward(IMAGES)[0].reshape(slots, 7, 8, 8)
    for slot, size in zip(after, sizes, strict=True):
        np.testing.assert_allclose(slot[[0, 1, 4]], before[[0, 1, 4]], rtol=1e-6)
        np.testing.assert_allclose(np.exp(slot[2:4]).T * size, np.exp(before[2:4]).T * [3, 4], rtol=1e-5)


def test_batch_norm_that_is_put_back_changes_neither_detection_nor_the_first_step(tmp_path):
    old, new, weights, started = (tmp_path / name for name in ("a.cfg", "b.cfg", "a.weights", "b.weights"))
    old.write_text(cfg_text(f"plain | plain | plain | {head(2)}"))
    new.write_text(cfg_text(f"plain | bn | bn | {head(2)}"))
    random_model(old).save(weights)
    images = np.random.default_rng(0).random((3, 3, 8, 8), np.float32)
    donor = SourceWeights.read(Architecture.load(old), weights)
    said = write_start(started, Architecture.load(new), donor, images=images.transpose(0, 2, 3, 1).copy())
    assert said == "every layer from a.weights"
    expected = Network(old, weights, device="reference").forward(images)
    for training in False, True:
        found = Network(new, started, device="reference").forward(images, training=training)
        np.testing.assert_allclose(found, expected, atol=1e-4)
