"""Each backward op against central differences of its forward op."""

from typing import get_args

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.ops.normalization import ACTIVATIONS, ChannelRule
from darknet_py.selftest.convolution import GEOMETRIES
from darknet_py.selftest.pooling import POOLS
from tests.reference.running import blank, read, run, tensor

STEP = 1e-6
SHAPE = (2, 3, 4, 5)


@pytest.fixture
def normal():
    return np.random.default_rng(0).standard_normal


def assert_gradient(gradient, forward, point, dy):
    """Along random directions, which a wrong element of the gradient cannot hide from."""
    for direction in np.random.default_rng(1).standard_normal((2, *point.shape)):
        change = forward(point + STEP * direction) - forward(point - STEP * direction)
        expected = (dy * change).sum() / (2 * STEP)
        assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_convolution(name, normal):
    x_shape, weights_shape, y_shape, window, groups = GEOMETRIES[name]
    x, weights, dy = normal(x_shape), normal(weights_shape), normal(y_shape)

    def forward(x, weights):
        return run(ops.Conv(tensor(x), tensor(weights), blank(y_shape), window, groups))

    dx = run(ops.ConvGradInput(tensor(dy), tensor(weights), blank(x_shape), window, groups))
    dweights = run(ops.ConvGradWeights(tensor(x), tensor(dy), tensor(np.ones(weights_shape)), window, groups))
    assert_gradient(dx, lambda x: forward(x, weights), x, dy)
    assert_gradient(dweights - 1, lambda weights: forward(x, weights), weights, dy)


@pytest.mark.parametrize("batch_norm", [False, True], ids=["bias", "batch norm"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_norm_and_activation(activation, batch_norm, normal):
    z, bias, scale, dy = 4 * normal(SHAPE), normal(5), 3 + normal(5), normal(SHAPE)

    def norm_of(z, scale):
        norm = ops.Norm(tensor(scale), blank(5), blank(5))
        run(ops.BatchStats(tensor(z), norm.mean, norm.variance))
        return norm if batch_norm else None

    def forward(z, bias, scale):
        return run(ops.NormAct(tensor(z), blank(SHAPE), activation, tensor(bias), norm_of(z, scale)))

    dbias, dscale = tensor(np.ones(5)), tensor(np.ones(5)) if batch_norm else None
    operands = tensor(bias), norm_of(z, scale), dbias, dscale
    dz = run(ops.NormActGrad(tensor(dy), tensor(z), blank(SHAPE), activation, *operands))
    assert_gradient(dz, lambda z: forward(z, bias, scale), z, dy)
    assert_gradient(read(dbias) - 1, lambda bias: forward(z, bias, scale), bias, dy)
    if batch_norm:
        assert_gradient(read(dscale) - 1, lambda scale: forward(z, bias, scale), scale, dy)


@pytest.mark.parametrize(
    ("activation", "slopes"),
    [
        ("leaky", {0: 0.1}),
        ("relu", {0: 0}),
        ("relu6", {0: 0, 6: 0}),
        ("relie", {0: 0.01}),
        ("ramp", {0: 0.1}),
        ("hardtan", {-1: 0, 1: 0}),
        ("lhtan", {0: 0.001, 1: 0.001}),
        ("plse", {-4: 0.125, 4: 0.125}),
        ("stair", {-1: 0, -0.5: 1, 0: 0, 0.5: 0, 1: 0, 1.5: 1, 2: 0}),
        ("hard_mish", {-2: 0, 0: 1}),
        ("selu", {0: 1.0507}),
    ],
)
def test_the_slope_at_a_kink_is_darknets(activation, slopes):
    dy, z = tensor(np.ones(len(slopes))), tensor(list(slopes))
    assert run(ops.NormActGrad(dy, z, z, activation)).ravel() == pytest.approx(list(slopes.values()))


@pytest.mark.parametrize("rule", get_args(ChannelRule))
def test_normalize_channels(rule, normal):
    x, dy = normal(SHAPE), normal(SHAPE)
    dx = run(ops.NormalizeChannelsGrad(tensor(dy), tensor(x), blank(SHAPE), rule))
    assert_gradient(dx, lambda x: run(ops.NormalizeChannels(tensor(x), blank(SHAPE), rule)), x, dy)


@pytest.mark.parametrize("name", POOLS)
def test_pools(name, normal):
    x_shape, y_shape, window = POOLS[name]
    x, dy, winners = normal(x_shape), normal(y_shape), blank(y_shape)
    run(ops.MaxPool(tensor(x), blank(y_shape), window, winners))
    dx = run(ops.MaxPoolGrad(tensor(dy), winners, blank(x_shape), window))
    assert_gradient(dx, lambda x: run(ops.MaxPool(tensor(x), blank(y_shape), window)), x, dy)
    dx = run(ops.AvgPoolGrad(tensor(dy), blank(x_shape), window))
    assert_gradient(dx, lambda x: run(ops.AvgPool(tensor(x), blank(y_shape), window)), x, dy)


def test_upsample_and_downsample(normal):
    x, dy = normal(SHAPE), normal((2, 9, 12, 5))
    dx = run(ops.Downsample(tensor(dy), blank(SHAPE), 3, 0.7))
    assert_gradient(dx, lambda x: run(ops.Upsample(tensor(x), blank(dy.shape), 3, 0.7)), x, dy)


@pytest.mark.parametrize("gate_shape", [(2, 1, 1, 5), (1, 1, 1, 5), (2, 3, 4, 1)])
def test_multiply_and_sum_products(gate_shape, normal):
    x, gate, dy = normal(SHAPE), normal(gate_shape), normal(SHAPE)
    dgate = run(ops.SumProducts(tensor(dy), tensor(x), blank(gate_shape)))
    assert_gradient(dgate, lambda gate: run(ops.Multiply(tensor(x), tensor(gate), blank(SHAPE))), gate, dy)
