"""The reference's forward ops against their definitions, written out one element at a time."""

import gc
import weakref
from itertools import product

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.ops.tensor import Tensor
from darknet_py.selftest.convolution import GEOMETRIES
from darknet_py.selftest.pooling import POOLS
from tests.reference.running import BACKEND, blank, read, run, tensor


def taps_inside(window, x, row, column):
    for u, v in product(range(window.height), range(window.width)):
        i = row * window.stride_y - window.top + u * window.dilation
        j = column * window.stride_x - window.left + v * window.dilation
        if 0 <= i < x.shape[1] and 0 <= j < x.shape[2]:
            yield u, v, x[:, i, j]


@pytest.mark.parametrize("name", GEOMETRIES)
def test_convolution(name):
    x_shape, weights_shape, y_shape, window, groups = GEOMETRIES[name]
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal(x_shape), rng.standard_normal(weights_shape)
    y = run(ops.Conv(tensor(x), tensor(weights), blank(y_shape), window, groups))
    for row, column, f in product({0, y_shape.height - 1}, range(y_shape.width), {0, y_shape.channels - 1}):
        group = f // (y_shape.channels // groups)
        taps = taps_inside(window, np.split(x, groups, axis=-1)[group], row, column)
        assert y[:, row, column, f] == pytest.approx(sum(pixel @ weights[u, v, :, f] for u, v, pixel in taps))


@pytest.mark.parametrize("name", POOLS)
def test_pools_ignore_the_outside_and_the_first_maximum_wins(name):
    x_shape, y_shape, window = POOLS[name]
    x, winners = np.random.default_rng(0).integers(-4, 0, x_shape), blank(y_shape)
    largest = run(ops.MaxPool(tensor(x), blank(y_shape), window, winners))
    mean = run(ops.AvgPool(tensor(x), blank(y_shape), window))
    for row, column in np.ndindex(y_shape[1:3]):
        u, v, pixels = map(np.array, zip(*taps_inside(window, x, row, column), strict=True))
        assert (largest[:, row, column] == pixels.max(0)).all()
        assert (read(winners)[:, row, column] == (u * window.width + v)[pixels.argmax(0)]).all()
        assert mean[:, row, column] == pytest.approx(pixels.mean(0))


def test_batch_norm_uses_the_biased_variance_and_rolls_the_unbiased():
    statistics = [blank(1), blank(1), tensor([10]), tensor([20])]
    run(ops.BatchStats(tensor([[1], [2], [6]]), *statistics))
    assert [read(t).item() for t in statistics] == pytest.approx([3, 14 / 3, 9.9 + 0.03, 19.8 + 0.07])


def test_memory_goes_with_its_buffer():
    constant = Tensor.constant("constant", np.arange(3))
    assert read(constant).ravel().tolist() == [0, 1, 2]
    buffer = weakref.ref(constant.buffer)
    program = BACKEND.compile([ops.Fill(constant)])
    del constant
    gc.collect()
    assert buffer() is not None
    del program
    gc.collect()
    assert buffer() is None
