"""Darknet's draws cannot be matched, so Dropout and DropBlock are held to its rules."""

import numpy as np
import pytest

from darknet_py import ops
from darknet_py.ops.dropout import BLOCK_LEFT, BLOCK_SIDE, BLOCK_TOP
from tests.reference.running import blank, clock, read, run, tensor

SHAPE = (4, 10, 12, 100)


def assert_rate(events, rate):
    """Within four standard deviations."""
    assert np.mean(events) == pytest.approx(rate, abs=4 * np.sqrt(rate * (1 - rate) / np.size(events)))


def dropped(probability=0.5, shape=SHAPE, stream=0, mask_stride=(1, 1, 1), **counters):
    x = tensor(np.ones(shape))
    return run(ops.Dropout(x, blank(shape), probability, clock(**counters), stream, mask_stride)) == 0


def draw_blocks(shape=SHAPE, probability=0.1, size=3, ramp=1.0, channel_stride=1, **counters):
    blocks = blank((shape[0], 1, 4, shape[3]))
    run(
        ops.DrawBlocks(
            blocks, *shape[1:3], probability, size, clock(ramp=ramp, **counters), 3, channel_stride
        )
    )
    return blocks


def block_factors(shape=SHAPE, **options):
    return run(ops.DropBlock(tensor(np.ones(shape)), draw_blocks(shape, **options), blank(shape)))


def draw(seed, iteration, image, stream, index):
    def mix(x):
        x %= 2**32
        x = (x ^ x >> 16) * 0x7FEB352D % 2**32
        x = (x ^ x >> 15) * 0x846CA68B % 2**32
        return x ^ x >> 16

    key = mix(mix(mix(mix(seed + 0x9E3779B9) + iteration) + image) + stream)
    return mix(mix(index + 0x9E3779B9) ^ key)


def test_the_mask_follows_the_documented_counter():
    mask = dropped(0.4, (2, 3, 4, 5), stream=7, seed=2**32 - 1, iteration=2**31, first_image=6)
    expected = [draw(2**32 - 1, 2**31, image, 7, i) < 0.4 * 2**32 for image in (6, 7) for i in range(60)]
    assert mask.ravel().tolist() == expected


@pytest.mark.parametrize("probability", [0, 0.05, 0.2, 0.5, 0.9])
def test_dropout_zeroes_at_its_rate_and_scales_the_rest(probability):
    x = np.random.default_rng(0).uniform(1, 2, SHAPE)
    y = run(ops.Dropout(tensor(x), blank(SHAPE), probability, clock(), 0))
    assert_rate(y == 0, probability)
    np.testing.assert_allclose(y[y != 0], x[y != 0] / (1 - probability))


@pytest.mark.parametrize("counter", ["seed", "iteration", "first_image", "stream"])
def test_each_counter_gives_an_independent_mask(counter):
    assert_rate(dropped() == dropped(**{counter: 1}), 0.5)


@pytest.mark.parametrize("axis", range(4))
def test_neighbours_are_dropped_independently(axis):
    assert_rate(np.diff(dropped(), axis=axis), 0.5)


def test_masks_do_not_depend_on_how_the_batch_is_divided():
    half = (2, *SHAPE[1:])
    assert (dropped()[2:] == dropped(shape=half, first_image=2)).all()
    assert (block_factors()[2:] == block_factors(half, first_image=2)).all()


@pytest.mark.parametrize(
    ("mask_stride", "first"),
    [((0, 1, 1), np.s_[:, :, :1]), ((1, 0, 1), np.s_[:, :1]), ((1, 1, 0), np.s_[..., :1])],
    ids=["columns", "rows", "channels"],
)
def test_a_mask_stride_of_zero_repeats_the_first_draws(mask_stride, first):
    assert (dropped(mask_stride=mask_stride) == dropped()[first]).all()


@pytest.mark.parametrize("blocks", [False, True], ids=["dropout", "dropblock"])
def test_backward_has_the_forward_mask_and_factor(blocks):
    def apply(values, target, accumulate):
        if blocks:
            return run(ops.DropBlock(tensor(values), draw_blocks(), target, accumulate))
        return run(ops.Dropout(tensor(values), target, 0.3, clock(iteration=4), 2, accumulate=accumulate))

    x, dy, earlier = np.random.default_rng(0).uniform(1, 2, (3, *SHAPE))
    factors = apply(x, blank(SHAPE), False) / x
    assert (factors == 0).any() and factors.max() > 1
    np.testing.assert_allclose(apply(dy, tensor(earlier), True), earlier + dy * factors)


def test_the_start_of_the_ramp_drops_nothing():
    assert (block_factors(probability=0.99, ramp=0) == 1).all()


@pytest.mark.parametrize(
    ("height", "width", "size", "ramp", "side"),
    [
        (5, 5, 7, 0.5, 3),
        (5, 5, 5, 0.5, 2),
        (5, 5, 7, 0.1, 1),
        (5, 8, 7, 1, 5),
        (8, 4, 7, 1, 4),
        (12, 12, 0.6 * 12, 0.9, 6),
        (12, 12, 10, 0.7, 7),  # The product is just under 7 until it is rounded to float32.
    ],
)
def test_a_channel_has_at_most_one_square_block_of_the_ramped_size(height, width, size, ramp, side):
    zeros = block_factors((2, height, width, 50), probability=0.5, size=size, ramp=ramp) == 0
    planes = [plane for image in zeros for plane in image.transpose(2, 0, 1) if plane.any()]
    assert planes
    for plane in planes:
        top, left = np.argwhere(plane)[0]
        assert plane.sum() == plane[top : top + side, left : left + side].sum() == side * side


@pytest.mark.parametrize(
    ("probability", "ramp", "side"), [(0.1, 1, 4), (0.05, 0.5, 2), (0.02, 0.2, 1), (0.5, 1, 4)]
)
def test_the_share_of_channels_with_a_block(probability, ramp, side):
    sides = read(draw_blocks((20, 6, 7, 400), probability, 4, ramp))[:, 0, BLOCK_SIDE]
    assert set(np.unique(sides)) == {0, side}
    assert_rate(sides > 0, 1 - (1 - ramp * probability / side**2) ** 42)


def test_a_uniform_corner_is_folded_back_into_the_map():
    blocks = read(draw_blocks((20, 5, 8, 400), probability=0.9, size=4))[:, 0]
    has_block = blocks[:, BLOCK_SIDE] > 0
    for entry, folded in ((BLOCK_TOP, [0, 1, 1, 1, 1]), (BLOCK_LEFT, [0, 1, 2, 3, 4, 1, 2, 3])):
        for place in range(len(folded)):
            assert_rate(blocks[:, entry][has_block] == place, folded.count(place) / len(folded))
        assert not blocks[:, entry][~has_block].any()


def test_the_block_is_at_the_smallest_draw_and_covers_what_the_table_says():
    shape, options = (1, 4, 5, 6), {"probability": 0.99, "size": 1, "seed": 11}
    factors = block_factors(shape, **options)[0].reshape(20, 6)
    blocks = read(draw_blocks(shape, **options))[0, 0]
    for channel in range(6):
        position = np.argmin([draw(11, 0, 0, 3, pixel * 6 + channel) for pixel in range(20)])
        assert np.flatnonzero(factors[:, channel] == 0).tolist() == [position]
        assert (blocks[BLOCK_TOP, channel], blocks[BLOCK_LEFT, channel]) == divmod(position, 5)


def test_each_image_is_rescaled_by_what_it_lost():
    factors = block_factors()
    for image in factors:
        np.testing.assert_allclose(image[image != 0], 1 / (image != 0).mean())
    assert len({image.max() for image in factors}) > 1


def test_an_image_that_loses_everything_is_zeros():
    factors = block_factors((50, 3, 3, 1), probability=0.9, size=3).reshape(50, 9)
    assert {tuple(image) for image in factors} == {(0,) * 9, (1,) * 9}


def test_channels_have_blocks_of_their_own_unless_their_stride_is_zero():
    own, shared = (block_factors(probability=0.5, channel_stride=stride) == 0 for stride in (1, 0))
    assert shared.any() and (shared == own[..., :1]).all()
    assert (own != own[..., :1]).any()
