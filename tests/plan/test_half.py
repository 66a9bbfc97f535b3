"""The merges of a GPU's plan in half precision. The reference runs them in float64, so they must be exact."""

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.ops import half
from darknet_py.ops.tensor import Shape, Tensor
from darknet_py.plan.build import Passes, Request
from darknet_py.plan.copies import without_copies
from darknet_py.plan.pyramid import with_chained_pools
from darknet_py.reference.backend import ReferenceBackend
from tests.networks import NO_PASSES, random_model, worst_error, write_cfg
from tests.plan.test_passes import NETWORKS, behaviour

_POINT = "conv filters=8 activation=swish batch_normalize=1"
_STEM, _DEPTH = f"{_POINT} size=6 stride=2 padding=2", f"{_POINT} size=3 pad=1 groups=8"
_BLOCK = f"{_POINT} | {_DEPTH} | {_POINT} | shortcut from=-4"
_PYRAMID = "maxpool size=3 | route layers=-2 | maxpool size=5 | route layers=-4 | maxpool size=9"
SMALL_YOLOX = (
    f"{_STEM} | {_POINT} | {_BLOCK} | {_BLOCK} | route layers=-1,0 | {_POINT} | {_PYRAMID}"
    f" | route layers=-6,-5,-3,-1 | {_POINT} | {_DEPTH} stride=2 | upsample | head"
)
MORE = {
    "small-yolox": SMALL_YOLOX,
    "bias-only": "plain | plain activation=linear | shortcut from=0 | plain activation=linear | head",
    "shortcut-of-a-layer-read-again": "bn | bn | shortcut from=0 | bn | route layers=1,3 | head",
    "shortcut-from-one-layer-twice": "bn | bn | shortcut from=0 | shortcut from=0 | shortcut from=1 | head",
    "shared-stem": f"{_STEM} filters=3 | upsample | {_STEM} filters=3 share_index=0 | head",
}


def planned_as_for_a_gpu(cfg, monkeypatch, **passes):
    """The reference cannot see one arena as two types, so this model has none."""
    with monkeypatch.context() as patch:
        patch.setattr(ReferenceBackend, "half", "bfloat16")
        model = random_model(cfg, passes=Passes(arena=False, **passes))
    monkeypatch.setattr("darknet_py.reference.half.rounded", lambda values, _: values)
    return model


@pytest.mark.parametrize("name", NETWORKS | MORE)
def test_no_merge_changes_a_result(name, tmp_path, monkeypatch):
    cfg = write_cfg(tmp_path, (NETWORKS | MORE)[name], width=8, height=12)
    expected = behaviour(random_model(cfg, passes=NO_PASSES))
    for passes in {}, {"prune": False, "overwrite": False}:
        found = behaviour(planned_as_for_a_gpu(cfg, monkeypatch, **passes))
        assert max(map(worst_error, found, expected)) < 1e-9, passes


@pytest.mark.parametrize(("width", "paired"), [(8, True), (9, False)])
def test_the_first_layer_takes_pairs_of_pixels_if_the_width_is_even(width, paired, tmp_path, monkeypatch):
    cfg = write_cfg(tmp_path, f"{_STEM} | head")
    model = planned_as_for_a_gpu(cfg, monkeypatch)
    images = np.random.default_rng(0).integers(0, 256, (2, 7, width, 3), np.uint8)
    first = next(
        op for op in model.plan(Request(Shape(*images.shape), "bytes", ((2, "y"),))).ops if op.layer == 0
    )
    assert (isinstance(first, half.Pad) and first.x.shape == (2, 7, 4, 6)) == paired
    found, expected = (each.outputs(images, [2])[0] for each in (model, random_model(cfg)))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def run(steps, start, results):
    backend = ReferenceBackend()
    for tensor, values in start.items():
        backend.write(tensor, values)
    backend.compile(steps).run()
    return [backend.read(tensor) for tensor in results]


def test_random_copies_give_the_same_results_without_those_that_are_dropped():
    rng, dropped = np.random.default_rng(0), 0
    for _ in range(500):
        wholes = [Tensor.new(name, Shape(1, 1, 2, 2), temporary=True) for name in "abc"]
        views = [wholes, [whole.channels(first, 1) for whole in wholes for first in (0, 1)]]
        steps = []
        for _ in range(6):
            alike = views[int(rng.random() < 0.7)]
            x, y = (alike[index] for index in rng.choice(len(alike), 2, replace=False))
            steps.append(ops.Copy(x, y, rng.choice([1, 1, 2]), rng.random() < 0.3))
        start, results = {x: rng.normal(size=x.shape) for x in wholes}, [steps[-1].y, steps[-2].y]
        fewer = without_copies(steps, results)
        np.testing.assert_equal(run(fewer, start, results), run(steps, start, results))
        dropped += len(steps) - len(fewer)
    assert dropped > 100


@pytest.mark.parametrize(("overwritten", "sizes"), [(None, [5, 5, 5]), (0, [5, 9, 5]), (1, [5, 9, 5])])
def test_a_pyramid_is_chained_unless_a_map_changes_in_between(overwritten, sizes):
    maps = [Tensor.new(name, Shape(2, 7, 16, 3), temporary=True) for name in "abcd"]
    steps = [
        ops.MaxPool(maps[0], maps[n], ops.Window(4 * n + 1, 4 * n + 1, top=2 * n, left=2 * n))
        for n in (1, 2, 3)
    ]
    if overwritten is not None:
        steps.insert(1, ops.Copy(maps[overwritten], maps[overwritten], -1.0))
    chained, start = with_chained_pools(steps), {maps[0]: np.random.default_rng(0).normal(size=maps[0].shape)}
    assert [op.window.width for op in chained if isinstance(op, ops.MaxPool)] == sizes
    np.testing.assert_equal(run(chained, start, maps), run(steps, start, maps))
