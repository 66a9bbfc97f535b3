"""The optimisers and the keys that freeze layers, against their formulas in plain NumPy."""

import re
from collections import defaultdict

import numpy as np
import pytest

from darknet_py import DarknetError
from darknet_py.errors import OutOfMemory
from darknet_py.layers.architecture import Architecture
from darknet_py.runtime.model import Model
from darknet_py.runtime.solver import Solver
from tests.networks import (
    NET,
    arrays,
    assign,
    backward,
    changes,
    random_batch,
    random_model,
    worst_error,
    write_cfg,
)
from tests.support import stored_arrays

RATE, DECAY, BATCH, MOMENTUM = NET["learning_rate"], NET["decay"], NET["batch"], 0.9
MIXED = "bn | batchnorm | plain learning_rate=3 | head"


def follow(cfg, rule, steps=3, device="reference"):
    """Trains, and does the same by ``rule(key, t, weights, gradient)``, which gives an array's step."""
    twin = random_model(cfg)
    start, batch = arrays(twin), random_batch(twin)
    for t in range(1, steps + 1):
        (gradients, _), now = backward(twin, *batch), arrays(twin)
        assign(twin, {key: now[key] + rule(key, t, now[key], g) for key, g in gradients.items()})
    expected = {key: array - start[key] for key, array in arrays(twin).items()}
    assert worst_error(changes(random_model(cfg, device), steps), expected) < (
        1e-9 if device == "reference" else 1e-3
    )


def sgd(nesterov=False, rates=(), waits=(), limit=np.inf):
    """As PyTorch writes it, on the mean gradient. ``waits`` has each layer's first update."""
    velocity, piled = defaultdict(float), defaultdict(float)

    def rule(key, t, weights, gradient):
        piled[key] += gradient
        if t < dict(waits).get(key[0], 0):
            return 0
        slope = -piled.pop(key) / BATCH + (DECAY * weights if key[1] == "weights" else 0)
        velocity[key] = MOMENTUM * velocity[key] + slope
        step = (
            -RATE
            * dict(rates).get(key[0], 1)
            * (slope + MOMENTUM * velocity[key] if nesterov else velocity[key])
        )
        return np.clip(weights + step, -limit, limit) - weights if key == (0, "weights") else step

    return rule


@pytest.mark.parametrize("nesterov", [0, 1])
def test_momentum(nesterov, device, tmp_path):
    follow(write_cfg(tmp_path, MIXED, nesterov=nesterov), sgd(nesterov, rates={2: 3}), device=device)


def test_adam_trains_convolutions_and_decays_all_their_arrays(tmp_path):
    first, second, others = defaultdict(float), defaultdict(float), sgd()

    def rule(key, t, weights, gradient):
        if key[0] == 1:
            return others(key, t, weights, gradient)
        downhill = gradient - DECAY * BATCH * weights
        first[key] += 0.2 * (downhill - first[key])
        second[key] += 0.05 * (downhill**2 - second[key])
        spread = np.sqrt(second[key] / (1 - 0.95**t)) + 0.001
        return RATE * (3 if key[0] == 2 else 1) * first[key] / (1 - 0.8**t) / spread

    follow(write_cfg(tmp_path, MIXED, adam=1, B1=0.8, B2=0.95, eps=0.001), rule)


@pytest.mark.parametrize(("max_batches", "rate"), [(1, 0.2), (200, 0.05), (10**4, 0.01)])
def test_rolling_share_sets_how_far_the_statistics_move(device, tmp_path, max_batches, rate):
    layers = "bn | bn stopbackward=1 | bn | head"
    usual = changes(random_model(write_cfg(tmp_path, layers, max_batches=max_batches)), steps=1)
    cfg = write_cfg(tmp_path, layers, max_batches=max_batches, rolling_share=0.1)
    found = changes(random_model(cfg, device), steps=1)
    gains = {key: rate / 0.01 if key[1] in ("mean", "variance") else 1 for key in usual}
    assert worst_error(found, {key: gains[key] * change for key, change in usual.items()}) < 1e-3
    assert not found[0, "variance"].any()


def test_loss_scale_changes_nothing(tmp_path):
    follow(write_cfg(tmp_path, MIXED, loss_scale=128), sgd(rates={2: 3}))


def test_dont_update_piles_up_gradients_until_its_iteration_is_past(tmp_path):
    follow(write_cfg(tmp_path, "bn dont_update=2 | head"), sgd(waits={0: 3}), steps=4)


def test_burnin_update_waits_for_a_multiple_of_burn_in(tmp_path):
    follow(write_cfg(tmp_path, "bn burnin_update=2 | head", burn_in=2, power=0), sgd(waits={0: 4}), steps=5)


def test_clip_holds_only_its_layers_weights(tmp_path):
    follow(write_cfg(tmp_path, "bn clip=0.1 | head"), sgd(limit=0.1))


def fates(tmp_path, layers, completed=0):
    """For each layer's weights, what one step does; and the layers whose rolling statistics move."""
    model = random_model(write_cfg(tmp_path, layers))
    model.seen, start = completed * BATCH, arrays(model)
    moved, found = changes(model, steps=1), []
    for key in (key for key in start if key[1] == "weights"):
        decays = np.allclose(moved[key], -RATE * DECAY * start[key], rtol=1e-9, atol=0)
        found.append("decays" if decays else "trains" if moved[key].any() else "stays")
    return " ".join(found), [
        index for (index, name), change in moved.items() if name == "mean" and change.any()
    ]


@pytest.mark.parametrize(
    ("layers", "completed", "expected", "rolling"),
    [
        ("bn | bn stopbackward=1 | bn | head", 9, "stays decays trains trains", [1, 2]),
        ("bn stopbackward=1 | bn | bn stopbackward=1 | head", 0, "stays stays decays trains", [2]),
        ("bn | bn stopbackward=3 | bn | head", 2, "decays decays trains trains", [0, 1, 2]),
        ("bn | bn stopbackward=3 | bn | head", 3, "trains trains trains trains", [0, 1, 2]),
        ("bn | bn | bn onlyforward=1 | route layers=0,2 | head", 0, "trains decays decays trains", [0, 1, 2]),
        ("bn | bn | route layers=0,1 onlyforward=1 | head", 0, "decays decays trains", [0, 1]),
        ("bn | bn train_only_bn=1 | bn | head", 0, "stays stays trains trains", [0, 1, 2]),
    ],
)
def test_keys_that_stop_training(layers, completed, expected, rolling, tmp_path):
    assert fates(tmp_path, layers, completed) == (expected, rolling)


def test_frozen_layers_use_their_rolling_statistics(tmp_path):
    model = random_model(write_cfg(tmp_path, "bn | bn stopbackward=1 | head"))
    images, _ = random_batch(model)
    resting, training = (model.outputs(images, [0, 1], training=mode) for mode in (False, True))
    np.testing.assert_allclose(training[0], resting[0])
    assert not np.allclose(training[1], resting[1])


def test_frozen_layers_with_no_weights_to_load_do_not_overflow(tmp_path):
    model = Model(
        Architecture.load(write_cfg(tmp_path, "bn | " * 20 + "bn stopbackward=1 | head")), "reference"
    )
    assert np.abs(model.outputs(random_batch(model)[0], [19], training=True)[0]).max() < 1


def test_the_average_starts_half_way_and_replaces_the_convolutions_1000_before_the_end(tmp_path):
    cfg = write_cfg(tmp_path, MIXED, ema_alpha=0.75, max_batches=2006)
    model, plain = random_model(cfg), random_model(write_cfg(tmp_path, MIXED))
    solver, plain_learner, batch, history = Solver(model), Solver(plain), random_batch(model), {}
    model.seen = 1001 * BATCH
    for iteration in range(1002, 1007):
        assert worst_error(arrays(model), arrays(plain)) == 0
        solver.step(*batch)
        plain_learner.step(*batch)
        history[iteration] = arrays(plain)
        assert solver.averaging == (iteration >= 1003)

    expected = history[1006]
    for key in expected:
        if key[0] != 1 and key[1] not in ("mean", "variance"):
            expected[key] = (
                0.5625 * history[1003][key] + 0.1875 * history[1004][key] + 0.25 * history[1005][key]
            )
    assert worst_error(arrays(model), expected) < 1e-12

    solver.step(*batch)
    with (tmp_path / "ema.weights").open("wb") as file:
        solver.model.write(file, replaced=dict(solver.averages()))
    saved, live = stored_arrays(model.architecture, tmp_path / "ema.weights"), arrays(model)
    for key, source in ((0, "bias"), expected), ((0, "mean"), live), ((1, "scale"), live):
        np.testing.assert_allclose(saved[key], source[key].ravel(), rtol=1e-6)


def test_try_fix_nan_holds_a_convolutions_delta_within_one(tmp_path):
    model = random_model(write_cfg(tmp_path, "logits | yolo delta_normalizer=3", try_fix_nan=1))
    gradients, (delta,) = backward(model, *random_batch(model))
    assert np.abs(3 * delta).max() > 1
    np.testing.assert_allclose(gradients[0, "bias"].ravel(), np.clip(3 * delta, -1, 1).sum((0, 1, 2)))


@pytest.mark.parametrize("fix", [0, 1])
def test_try_fix_nan_survives_a_nan(fix, device, tmp_path):
    model = random_model(write_cfg(tmp_path, "bn | bn | head", try_fix_nan=fix), device)
    images, truth = random_batch(model)
    images[0, 3, 3] = np.nan
    assert np.isfinite(Solver(model).step(images, truth).loss) == fix
    assert all(np.isfinite(array).all() for array in arrays(model).values())
    assert model.iteration == fix


def solver_with(free_bytes, cfg):
    model = Model(Architecture.load(cfg), "reference")
    model.backend.free_bytes = lambda: free_bytes
    return Solver(model)


@pytest.mark.parametrize(
    ("free", "cause"), [(2**32, r"needs \d+\.\d\d GiB"), (None, "limit of 2,147,483,647")]
)
def test_a_batch_too_large_is_told_a_subdivisions_that_fits(free, cause, tmp_path):
    layers, size = "bn filters=32 | maxpool stride=2 | head", {"width": 1024, "height": 1024, "batch": 512}
    with pytest.raises(DarknetError, match=cause) as refusal:
        solver_with(free, write_cfg(tmp_path, layers, **size)).reserve(1024, 1024, 512)
    advice = int(re.search(r"Set subdivisions=(\d+)", str(refusal.value))[1])
    solver_with(free, write_cfg(tmp_path, layers, **size, subdivisions=advice)).reserve(1024, 1024, 512)
    with pytest.raises(DarknetError):
        solver_with(free, write_cfg(tmp_path, layers, **size, subdivisions=advice // 4)).reserve(
            1024, 1024, 512
        )


def test_a_step_that_can_never_fit_says_so(tmp_path):
    solver = solver_with(100, write_cfg(tmp_path, MIXED))
    with pytest.raises(OutOfMemory, match="Even one image at a time does not fit"):
        solver.step(*random_batch(solver.model))


def test_weights_larger_than_memory_are_refused_before_they_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("darknet_py.reference.backend.ReferenceBackend.free_bytes", lambda _: 2**30)
    with pytest.raises(OutOfMemory, match="weights alone"):
        Model(Architecture.load(write_cfg(tmp_path, "conv filters=30000 | conv filters=30000")), "reference")
