import cv2
import numpy as np
import pytest

from darknet_py.dataset.photometric import add_noise, blur, shift_colour

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def shifted(rgb, hue=0, saturation=1, exposure=1):
    return shift_colour(np.array([[rgb]], np.uint8), hue, saturation, exposure)[0, 0].tolist()


def test_colour_shifts():
    assert shifted([200, 0, 0], exposure=0.5) == [100, 0, 0]
    assert shifted([200, 0, 0], exposure=2) == [255, 0, 0]
    assert shifted([255, 0, 0], saturation=0.2) == pytest.approx([255, 204, 204], abs=1)
    assert shifted([255, 0, 0, 77], hue=60 / 179) == [0, 255, 0, 77]
    assert shift_colour(np.array([[100, 200]], np.uint8), 0.1, 2, 1.5).tolist() == [[150, 255]]


@pytest.mark.parametrize(
    ("hue", "saturation", "exposure"), [(0.07, 1.37, 0.71), (-0.09, 0.67, 1.49), (0, 40, 1)]
)
def test_a_colour_shift_is_darknets_arithmetic_on_each_hsv_channel(hue, saturation, exposure):
    hsv = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2HSV) * (1, saturation, exposure) + (179 * hue, 0, 0)
    expected = cv2.cvtColor(hsv.round().clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)
    difference = cv2.absdiff(shift_colour(PIXELS, hue, saturation, exposure), expected)
    assert difference.max() <= 2 and difference.mean() < 0.05  # Near a half, S and V may round either way.


def test_hue_sticks_going_down_and_wraps_going_up():
    assert shifted([255, 0, 0], hue=-0.2) == [255, 0, 0]
    assert shifted([0, 0, 255], hue=120 / 179) == pytest.approx([0, 255, 0], abs=1)


def test_a_blur_of_one_spares_the_boxes():
    expected = cv2.GaussianBlur(PIXELS, (17, 17), 0)
    expected[24:40, 8:24] = PIXELS[24:40, 8:24]
    np.testing.assert_array_equal(blur(PIXELS, 1, np.array([[0, 0.25, 0.5, 0.25, 0.25]])), expected)


@pytest.mark.parametrize(("strength", "box_side", "kernel"), [(4, 64, 5), (30, 48, 7), (30, 7, 1)])
def test_a_stronger_blur_is_limited_by_the_smallest_box(strength, box_side, kernel):
    boxes = np.array([[0, 0.5, 0.5, 1, box_side / 64]])
    np.testing.assert_array_equal(
        blur(PIXELS, strength, boxes), cv2.GaussianBlur(PIXELS, (kernel, kernel), 0)
    )


def test_noise_only_brightens_and_reaches_every_channel():
    noisy = add_noise(np.full((100, 100, 3), 50, np.uint8), 20, np.random.default_rng(0))
    assert noisy.min() == 50
    np.testing.assert_allclose(noisy.mean(axis=(0, 1)), 50 + 20 / np.sqrt(2 * np.pi), atol=0.5)
