"""The optimiser against steps worked out by hand, or in the textbook's form."""

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.ops import Segment
from tests.reference.running import clock, read, run, tensor

RATE, BATCH = 0.1, 2


def descend(start, gradients, segments, momentum=0.5, **options):
    """The weights after each step, and what is left of the gradient. Each step's gradient is added to it."""
    weights, pending, velocity, squares = tensor(start), *(tensor(np.zeros(len(start))) for _ in range(3))
    history = []
    for done, gradient in enumerate(gradients):
        corrections = {
            "adam_first": 1 / (1 - 0.9 ** (done + 1)),
            "adam_second": 1 / (1 - 0.999 ** (done + 1)),
        }
        now = clock(iteration=done, rate=RATE, **corrections)
        step = ops.Update(
            weights, pending, velocity, segments, now, BATCH, momentum, squares=squares, **options
        )
        history.append(run(ops.Copy(tensor(gradient), pending, accumulate=True), step).ravel())
    return np.array(history), read(pending).ravel()


@pytest.mark.parametrize(
    ("segment", "nesterov", "expected"),
    [
        pytest.param(Segment(0, 1), False, [1.2, 1.2, 1.5], id="sgd"),  # Steps of 4, 0 and 6, times 0.05.
        pytest.param(Segment(0, 1), True, [1.3, 1.2, 1.65], id="nesterov"),  # 6, -2, 9
        pytest.param(Segment(0, 1, rate=2), False, [1.4, 1.4, 2.0], id="rate"),
        pytest.param(
            Segment(0, 1, decay=0.5), False, [1.15, 1.0675, 1.272875], id="decay"
        ),  # 3, -1.65, 4.1075
        pytest.param(Segment(0, 1, wait=2), False, [1, 1, 1.4], id="wait"),  # The three gradients at once.
        pytest.param(Segment(0, 1, step_limit=1), False, [1.05, 1, 1.05], id="step limit"),
        pytest.param(Segment(0, 1, weight_limit=1.25), False, [1.2, 1.2, 1.25], id="weight limit"),
    ],
)
def test_three_steps(segment, nesterov, expected):
    history, pending = descend([1], [[4], [-2], [6]], (segment,), nesterov=nesterov)
    assert history.ravel() == pytest.approx(expected)
    assert pending == 0


def test_nesterov_is_a_step_from_the_gradient_at_the_look_ahead_point():
    position, motion, look_aheads = 3.0, 0.0, [3.0]
    for _ in range(8):  # Down the bowl x**2 / 2, whose slope is x.
        motion = 0.9 * motion - RATE * look_aheads[-1]
        position += motion
        look_aheads.append(position + 0.9 * motion)
    gradients = [[-BATCH * x] for x in look_aheads[:-1]]
    history, _ = descend([3], gradients, (Segment(0, 1),), momentum=0.9, nesterov=True)
    assert history.ravel() == pytest.approx(look_aheads[1:])


def test_adam_steps_by_the_weighted_mean_over_the_weighted_root_mean_square():
    gradients = np.random.default_rng(0).standard_normal((6, 4))
    history, _ = descend(np.ones(4), gradients, (Segment(0, 4, rate=0.5, decay=0.1, adam=1),), epsilon=0.01)
    weights, seen = np.ones(4), []
    for gradient, actual in zip(gradients, history, strict=True):
        seen.insert(0, gradient - 0.1 * BATCH * weights)
        ages = np.arange(len(seen))
        mean, square = np.average(seen, 0, 0.9**ages), np.average(np.square(seen), 0, 0.999**ages)
        weights = weights + 0.5 * RATE * mean / (np.sqrt(square) + 0.01)
        assert actual == pytest.approx(weights)


def test_what_no_segment_covers_is_frozen():
    history, pending = descend([1, 1, 1], [[4, 4, 4]], (Segment(1, 1),))
    assert history[0] == pytest.approx([1, 1.2, 1])
    assert pending.tolist() == [4, 0, 4]


@pytest.mark.parametrize("adam", [0, 1])
def test_the_limits_do_not_hide_a_nan(adam):
    history, _ = descend([1], [[np.nan]], (Segment(0, 1, adam=adam, step_limit=1, weight_limit=1),))
    assert np.isnan(history).all()
