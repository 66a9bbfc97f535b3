"""Backward passes that no vector from Darknet can check, against finite differences.

A head's delta is not the gradient of any loss, so it is held fixed: the sum of delta times the head's
input is then a function whose gradient the backward pass must give.
"""

import numpy as np
import pytest

from tests.networks import (
    GOLDEN,
    arrays,
    assign,
    backward,
    changes,
    random_batch,
    random_model,
    worst_error,
    write_cfg,
)
from tests.runtime.test_golden import CORRECTED

SMALL_DELTAS = "logits | yolo delta_normalizer=0.1"  # [connected] clamps what is beyond 1.
NETWORKS = {
    "connected": f"plain | connected output=5 activation=leaky | connected output=6 | {SMALL_DELTAS}",
    "connected-with-batch-norm": f"plain | connected output=5 batch_normalize=1 | {SMALL_DELTAS}",
    "antialiased-convolution": "plain | bn stride=2 antialiasing=1 | bn stride=2 antialiasing=2 | head",
    "antialiased-pool": "plain | maxpool stride=2 antialiasing=1 | plain | route layers=1,2 | head",
    "shared-with-batch-norm": "plain | bn | bn share_index=1 | shortcut from=1 | head",
    "batchnorm-of-a-reread-layer": "plain | batchnorm | route layers=0,1 | head",
    "reorg-of-a-reread-layer": "plain | reorg stride=2 | upsample | route layers=0,2 | head",
    "reorg3d-of-a-reread-layer": "plain | reorg3d stride=2 | upsample | route layers=0,2 | head",
    "reverse-reorg": (
        "plain filters=8 | reorg stride=2 reverse=1 | maxpool stride=2 | route layers=0,2 | head"
    ),
    "reverse-reorg3d": (
        "plain filters=16 | reorg3d stride=2 reverse=1 | plain stride=2 | route layers=0,2 | head"
    ),
    "shortcut-from-a-larger-map": (
        "plain | plain filters=6 stride=2 | shortcut from=0 activation=leaky | head"
    ),
    "shortcut-from-a-smaller-map": "plain filters=6 | upsample | plain | shortcut from=0 | head",
    "shortcut-with-free-weights": "plain | plain filters=6 | shortcut from=0 weights_type=per_channel | head",
    "uneven-maxpool-depth": (
        "plain filters=7 | maxpool maxpool_depth=1 out_channels=3 | route layers=0,1 | head"
    ),
    "dropout-in-place": (
        "plain activation=logistic | dropout probability=0.4 | plain | route layers=0,2 | head"
    ),
    "dropblock": "plain | dropout dropblock=1 dropblock_size_abs=3 probability=0.9 | head",
    "two-heads": "plain | head | route layers=0 | plain stride=2 | head",
}


@pytest.fixture(params=[*sorted(CORRECTED), *NETWORKS])
def cfg(request, tmp_path):
    if request.param in CORRECTED:
        return GOLDEN / request.param / "net.cfg"
    return write_cfg(tmp_path, NETWORKS[request.param], batch=3, width=8, height=4)


def started(cfg, device):
    model = random_model(cfg, device)
    model.seen = model.architecture.net.batch  # DropBlock drops nothing in the first iteration.
    return model


def test_gradients_equal_finite_differences(cfg):
    model = started(cfg, "reference")
    (images, truth), heads, start = random_batch(model), model.architecture.heads, arrays(model)
    gradients, deltas = backward(model, images, truth)

    def objective(key, step):
        assign(model, {key: start[key] + step})
        inputs = model.outputs(images, [node.sources[0] for node in heads], training=True)
        assign(model, {key: start[key]})
        terms = zip(heads, deltas, inputs, strict=True)
        return sum(node.head.delta_scale * (delta * x).sum() for node, delta, x in terms)

    rng = np.random.default_rng(1)
    for key, gradient in gradients.items():
        step = 1e-7 * rng.standard_normal(gradient.shape)
        slope = (objective(key, step) - objective(key, -step)) / 2e-7
        assert (gradient * step).sum() / 1e-7 == pytest.approx(slope, rel=1e-5, abs=1e-6), key
    assert np.abs(gradients[0, "weights"]).max() > 1e-4


def test_every_back_end_trains_as_the_reference_does(cfg, device):
    assert worst_error(changes(started(cfg, device)), changes(started(cfg, "reference"))) < 1e-3


def test_shared_weights_are_updated_once():
    model = random_model(GOLDEN / "conv_share" / "net.cfg")
    net, start = model.architecture.net, arrays(model)
    gradients, _ = backward(random_model(GOLDEN / "conv_share" / "net.cfg"), *random_batch(model))
    moved = changes(model, steps=1)
    for key, gradient in gradients.items():
        decay = net.decay * start[key] if key[1] == "weights" else 0
        np.testing.assert_allclose(moved[key], net.learning_rate * (gradient / net.batch - decay), atol=1e-12)
