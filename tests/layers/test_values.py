"""Outputs that the golden cases do not have, against their definitions in NumPy."""

import numpy as np
import pytest

from darknet_py import Network
from tests.networks import backward, random_batch, random_model, write_cfg

X = np.random.default_rng(0).random((2, 8, 4, 6), np.float32)


def run(tmp_path, layers, device, x=X):
    cfg = write_cfg(tmp_path, layers, channels=x.shape[1], height=x.shape[2], width=x.shape[3])
    return Network(cfg, device=device).forward(x)[0]


def test_reverse_reorg_is_depth_to_space(tmp_path, device):
    expected = X.reshape(2, 2, 2, 2, 4, 6).transpose(0, 3, 4, 1, 5, 2).reshape(2, 2, 8, 12)
    np.testing.assert_array_equal(run(tmp_path, "reorg stride=2 reverse=1", device), expected)


def test_reverse_reorg3d_undoes_reorg(tmp_path, device):
    np.testing.assert_array_equal(run(tmp_path, "reorg stride=2 | reorg3d stride=2 reverse=1", device), X)


def test_maxpool_depth_with_channels_left_over(tmp_path, device):
    expected = np.stack([(X - 1)[:, first::3].max(1) for first in range(3)], 1)
    found = run(tmp_path, "maxpool maxpool_depth=1 out_channels=3", device, X - 1)
    np.testing.assert_array_equal(found, expected)


def test_a_shortcut_samples_a_larger_map(tmp_path, device):
    pooled = X.reshape(2, 8, 2, 2, 3, 2).max((3, 5))
    found = run(tmp_path, "maxpool | maxpool stride=2 | shortcut from=0", device)
    np.testing.assert_allclose(found, pooled + X[..., ::2, ::2], rtol=1e-6)


def test_a_shortcut_spreads_a_smaller_map(tmp_path, device):
    expected = X.repeat(2, 2).repeat(2, 3)
    expected[..., ::2, ::2] += X
    np.testing.assert_allclose(
        run(tmp_path, "maxpool | upsample | shortcut from=0", device), expected, rtol=1e-6
    )


@pytest.mark.parametrize("where", ["beside the cfg", "current folder"])
def test_map_renumbers_the_labels(where, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    (tmp_path / ("models" if where == "beside the cfg" else ".") / "swap.map").write_text("1\r\n0\r\n")
    plain = random_model(write_cfg(tmp_path, "head"))
    mapped = random_model(write_cfg(tmp_path / "models", "logits | yolo map=swap.map"))
    monkeypatch.chdir(tmp_path.parent)
    images, truth = random_batch(plain)
    swapped = np.concatenate([1 - truth[..., :1], truth[..., 1:]], 2)
    np.testing.assert_equal(backward(mapped, images, truth), backward(plain, images, swapped))


def test_a_smaller_max_in_an_earlier_head_hides_no_box(tmp_path):
    cfgs = (write_cfg(tmp_path, f"logits | yolo max={most} | route layers=0 | head") for most in (1, 200))
    np.testing.assert_equal(*(backward(model, *random_batch(model)) for model in map(random_model, cfgs)))
