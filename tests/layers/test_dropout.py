"""Dropout and DropBlock as a cfg sets them up. The ops' own rules are in tests/reference."""

import numpy as np
import pytest

from darknet_py import Network
from darknet_py.runtime.solver import Solver
from tests.networks import arrays, changes, random_batch, random_model, worst_error, write_cfg

KINDS = [
    "probability=0.3",
    "probability=0.5 mask_stride=0,0,1",
    "probability=0.9 dropblock=1 dropblock_size_abs=3",
]


def masks(tmp_path, options, completed=85, side=12, run_at=None, device="reference", seed=0):
    """What a lone layer makes of ones, after some of 100 iterations."""
    cfg = write_cfg(tmp_path, f"dropout {options}", width=side, height=side + 2, channels=40, max_batches=100)
    (tmp_path / "header.weights").write_bytes(np.array([0, 2, 5, 2 * completed, 0], "<i4").tobytes())
    network, side = Network(cfg, tmp_path / "header.weights", device=device, seed=seed), run_at or side
    return network.forward(np.ones((2, 40, side + 2, side)), training=True)[0]


@pytest.mark.parametrize(
    ("options", "side", "run_at", "completed", "expected"),
    [
        ("", 12, None, 85, 7),
        ("", 12, None, 99, 7),
        ("", 12, None, 43, 3),
        ("", 12, None, 10, 1),
        ("", 5, None, 85, 5),
        ("", 5, None, 43, 3),  # The default is not cut to the map before the ramp,
        ("dropblock_size_abs=7", 5, None, 43, 2),  # but a size that was given is,
        ("dropblock_size_abs=7", 5, 12, 85, 5),  # and at the cfg's size only.
        ("dropblock_size_abs=7", 12, 5, 43, 3),
        ("dropblock_size_abs=3.9", 12, None, 85, 3),
        ("dropblock_size_abs=3 dropblock_size_rel=0.5", 12, None, 85, 3),
        ("dropblock_size_abs=0.9 dropblock_size_rel=0.5", 12, None, 85, 6),
        ("dropblock_size_rel=0.5", 12, None, 43, 3),
        ("dropblock_size_rel=0.5", 12, 20, 85, 10),
    ],
)
def test_block_size(options, side, run_at, completed, expected, tmp_path):
    y = masks(tmp_path, f"dropblock=1 probability=0.9 {options}", completed, side, run_at)
    assert set((y == 0).sum((2, 3)).ravel()) - {0} == {expected**2}


def test_the_first_iteration_drops_no_block(tmp_path):
    assert (masks(tmp_path, "dropblock=1 probability=1", completed=0) == 1).all()


@pytest.mark.parametrize("options", KINDS)
def test_masks_depend_on_the_seed_and_the_iteration_but_not_the_device(options, device, tmp_path):
    expected = masks(tmp_path, options, side=4)
    found = masks(tmp_path, options, side=4, device=device)
    np.testing.assert_array_equal(found == 0, expected == 0)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    for other in masks(tmp_path, options, side=4, seed=1), masks(tmp_path, options, 86, side=4):
        assert ((other == 0) != (expected == 0)).any()


@pytest.mark.parametrize(("stride", "axis"), [("0,1,1", 3), ("1,0,1", 2), ("1,1,0", 1)])
def test_mask_stride_is_x_y_channel(stride, axis, tmp_path):
    y = masks(tmp_path, f"probability=0.5 mask_stride={stride}")
    assert [other for other in range(4) if not np.diff(y, axis=other).any()] == [axis]


@pytest.mark.parametrize("options", KINDS)
def test_subdivisions_do_not_change_the_masks(options, tmp_path):
    layers = f"plain | dropout {options} | head"
    whole, split = (
        changes(random_model(write_cfg(tmp_path, layers, batch=4, subdivisions=n))) for n in (1, 4)
    )
    assert worst_error(split, whole) < 1e-9


def test_looking_at_a_training_pass_changes_nothing_and_shows_the_next_step(tmp_path):
    model = random_model(write_cfg(tmp_path, "bn | dropout probability=0.5 | head"))
    (images, truth), before = random_batch(model), arrays(model)
    first, second = (model.outputs(images, [3], training=True)[0] for _ in range(2))
    np.testing.assert_equal((arrays(model), model.seen, second), (before, 0, first))
    # With no boxes, the only deltas are those of the objectness.
    assert Solver(model).step(images, 0 * truth).loss == pytest.approx((first[..., 4] ** 2).sum() / 2)


def test_a_route_to_the_layer_before_sees_the_dropped_values(tmp_path):
    network = Network(
        write_cfg(tmp_path, "plain | dropout | dropout | plain | route layers=0"), device="reference"
    )
    images = np.ones((1, 3, 8, 8))
    source, dropped, routed = network.forward(images, [0, 2, 4], training=True)
    assert source.all() and not dropped.all()
    np.testing.assert_array_equal(routed, dropped)
    np.testing.assert_array_equal(*network.forward(images, [0, 4]))
