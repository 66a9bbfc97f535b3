from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from darknet_py.dataset.resize import letterbox_image, resize_image

f32 = np.float32


def plain_resize(pixels, width, height):
    """One column, then one row, at a time, with every step rounded to float32."""
    image = pixels.astype(f32) / f32(255)
    rows, columns, channels = image.shape
    wide = np.empty((rows, width, channels), f32)
    wide[:] = image[:, -1:]
    for x in range(width - 1 if columns > 1 else 0):
        at = f32(x) * (f32(columns - 1) / f32(width - 1))
        part = at - f32(int(at))
        wide[:, x] = (1 - part) * image[:, int(at)] + part * image[:, int(at) + 1]
    result = np.empty((height, width, channels), f32)
    for y in range(height):
        at = f32(y) * (f32(rows - 1) / f32(height - 1))
        part = at - f32(int(at))
        result[y] = (1 - part) * wide[int(at)]
        if y < height - 1 and rows > 1:
            result[y] += part * wide[int(at) + 1]
    return result


@pytest.mark.parametrize("seed", range(30))
def test_resize_is_exact_at_any_size(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 2, 7, 33, 64, 100, 257], 2)
    width, height = rng.integers(2, 90, 2).tolist()
    pixels = rng.integers(0, 256, (rows, columns, rng.choice([1, 3, 4])), np.uint8)
    expected = plain_resize(pixels, width, height)
    assert np.array_equal(resize_image(pixels, width, height), expected)
    assert np.array_equal(resize_image(pixels / f32(255), width, height), expected)
    with ThreadPoolExecutor(1) as reader:  # Which resizes by itself, without the pool.
        assert np.array_equal(reader.submit(resize_image, pixels, width, height).result(), expected)


def test_an_image_of_the_right_size_is_only_scaled():
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    assert np.array_equal(resize_image(pixels, 16, 16), (pixels / 255).astype(f32))


def test_sixty_heights_get_a_black_last_row_as_in_darknet():
    last = [resize_image(np.full((rows, 2, 1), 255, np.uint8), 2, 416)[-1, 0, 0] for rows in range(100, 1200)]
    assert sum(value < 0.01 for value in last) == 60


@pytest.mark.parametrize(
    ("shape", "rows", "columns"),
    [
        ((30, 64), slice(8, 23), slice(0, 32)),
        ((64, 30), slice(0, 32), slice(8, 23)),
        ((1, 500), slice(15, 16), slice(0, 32)),
    ],
)
def test_letterbox_centres_the_image_on_grey(shape, rows, columns):
    expected = np.full((32, 32, 3), 0.5, f32)
    expected[rows, columns] = 0
    assert np.array_equal(letterbox_image(np.zeros((*shape, 3), np.uint8), 32, 32), expected)
