"""Colour, blur and noise, against the OpenCV calls that Darknet makes."""

import cv2
import numpy as np
import pytest

from darknet_py.ops.render import UNIT_SCALE
from tests.dataset.rendering import augmenter, rendered, sample_of

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def in_place(tmp_path, pixels=PIXELS, boxes=(), batch=24, **options):
    """Images with no change of geometry, and the piece of each."""
    sample = sample_of(tmp_path / "a.png", pixels, boxes)
    maker = augmenter([sample], jitter=0, resize=1, flip=False, width=64, height=64, batch=batch, **options)
    return rendered(maker)[0], maker.draw(1).pieces[:, 0]


def test_with_no_key_the_image_is_untouched(tmp_path):
    assert (in_place(tmp_path)[0] == PIXELS).all()


def test_a_colour_shift_is_darknets_arithmetic_on_each_hsv_channel(tmp_path):
    for image, piece in zip(*in_place(tmp_path, hue=0.3, saturation=3, exposure=1.5), strict=True):
        scales = np.array([UNIT_SCALE, piece["saturation"], piece["exposure"]]) / UNIT_SCALE
        hsv = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2HSV) * scales + (piece["hue"], 0, 0)
        expected = cv2.cvtColor(hsv.round().clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)
        difference = cv2.absdiff(image, expected)
        # A hue that lies on a half may round either way, which moves a channel by a thirtieth of its range.
        assert difference.max() <= 10 and (difference > 1).mean() < 0.01


def test_the_range_of_the_colours(tmp_path):
    _, pieces = in_place(tmp_path, batch=2000, hue=0.1, saturation=2, exposure=1.5)
    assert (pieces["hue"].min(), pieces["hue"].max()) == (-18, 18)
    for name, most in ("saturation", 2), ("exposure", 1.5):
        quartiles = np.quantile(pieces[name] / UNIT_SCALE, [0, 0.25, 0.5, 0.75, 1])
        assert quartiles == pytest.approx([1 / most, 2 / (1 + most), 1, (1 + most) / 2, most], rel=0.03)


def test_grey_gets_only_exposure(tmp_path):
    grey = PIXELS[..., :1].repeat(3, 2)
    for image, piece in zip(
        *in_place(tmp_path, grey, channels=1, hue=0.3, saturation=2, exposure=2), strict=True
    ):
        expected = cv2.convertScaleAbs(grey[..., 0], alpha=piece["exposure"] / UNIT_SCALE)
        assert cv2.absdiff(image[..., 0], expected).max() <= 1


def test_a_blur_of_one_spares_the_boxes_in_two_images_of_three(tmp_path):
    images, pieces = in_place(tmp_path, boxes=[[0, 0.25, 0.5, 0.25, 0.25]], batch=300, blur=1)
    expected, blurred = cv2.GaussianBlur(PIXELS, (17, 17), 0), pieces["radius"] > 0
    expected[24:40, 8:24] = PIXELS[24:40, 8:24]
    assert np.abs(images[blurred].astype(int) - expected).max() <= 1 and (images[~blurred] == PIXELS).all()
    assert blurred.mean() == pytest.approx(2 / 3, abs=0.08)


@pytest.mark.parametrize(("strength", "box_side", "kernel"), [(4, 64, 5), (30, 48, 7), (30, 7, 1)])
def test_a_stronger_blur_is_limited_by_the_smallest_box(tmp_path, strength, box_side, kernel):
    images, pieces = in_place(tmp_path, boxes=[[0, 0.5, 0.5, 1, box_side / 64]], blur=strength)
    assert set(pieces["radius"]) == {0, 8, kernel // 2}
    expected = cv2.GaussianBlur(PIXELS, (kernel, kernel), 0)
    assert np.abs(images[pieces["radius"] == kernel // 2].astype(int) - expected).max() <= 1


def test_noise_brightens_every_channel_of_half_of_the_images(tmp_path):
    images, _ = in_place(tmp_path, np.full((64, 64, 3), 50, np.uint8), batch=200, gaussian_noise=20)
    noisy = images[images.max((1, 2, 3)) > 50]
    assert images.min() == 50 and len({image.tobytes() for image in noisy}) == pytest.approx(100, abs=20)
    np.testing.assert_allclose(noisy.mean(axis=(0, 1, 2)), 50 + 20 / np.sqrt(2 * np.pi), atol=0.2)
