import pytest

from darknet_py.layers.architecture import Architecture
from darknet_py.layers.net_options import NetOptions
from darknet_py.layers.schedule import Schedule, learning_rate
from tests.networks import write_cfg

# With learning_rate=0.5 and max_batches=100: the keys, and the rate at some iterations.
POLICIES = {
    "constant": ({}, {1: 0.5, 500: 0.5}),
    "burn-in": ({"burn_in": 10}, {1: 0.00005, 5: 0.03125, 10: 0.5}),
    "burn-in-comes-first": ({"burn_in": 8, "power": 1, "policy": "exp", "gamma": 0.5}, {2: 0.125, 8: 2**-9}),
    "steps": ({"policy": "steps", "steps": "-1,10,20", "scales": "2,.1,.5"}, {9: 1, 10: 0.1, 20: 0.05}),
    "steps-out-of-order": ({"policy": "steps", "steps": "20,10", "scales": ".1,.5"}, {15: 0.5, 20: 0.025}),
    "step": ({"policy": "step", "step": 10, "scale": 0.2}, {9: 0.5, 10: 0.1, 29: 0.02}),
    "exp": ({"policy": "exp", "gamma": 0.9}, {1: 0.45, 3: 0.3645}),
    "poly": ({"policy": "poly", "power": 2}, {10: 0.405, 50: 0.125, 100: 0, 150: 0}),
    "sigmoid": ({"policy": "sigmoid", "gamma": 1, "step": 20}, {20: 0.25, 21: 0.13447071, 5000: 0}),
    "sgdr": (
        {"policy": "sgdr", "sgdr_cycle": 10, "learning_rate_min": 0.1},
        {5: 0.3, 10: 0.1, 15: 0.44142136, 20: 0.3, 30: 0.1, 50: 0.3},
    ),
    "sgdr-even": (
        {"policy": "sgdr", "sgdr_cycle": 6, "sgdr_mult": 1, "learning_rate_min": 0},
        {6: 0, 8: 0.375, 6 * 10**12 + 3: 0.25},
    ),
    "sgdr-whole-run": ({"policy": "sgdr"}, {50: 0.250005, 100: 0.00001}),
}


@pytest.mark.parametrize(("keys", "rates"), POLICIES.values(), ids=POLICIES)
def test_policy(keys, rates, tmp_path):
    net = Architecture.load(write_cfg(tmp_path, "head", learning_rate=0.5, max_batches=100, **keys)).net
    assert {iteration: learning_rate(net, iteration) for iteration in rates} == pytest.approx(rates)


@pytest.mark.parametrize("end", [None, 10])
def test_ease_in_counts_the_runs_own_iterations(end):
    net = NetOptions(width=32, height=32, channels=3, learning_rate=0.1, max_batches=1000, ease_in=20)
    rates = [Schedule(end=end).rate(net, iteration) for iteration in (1, 10, 20, 30)]
    assert rates == pytest.approx([0.005, 0.05, 0.1, 0.1])
