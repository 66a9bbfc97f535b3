import cv2
import numpy as np
import pytest

from darknet_py.dataset.mosaic import Tile, draw_tiles
from darknet_py.dataset.window import Rect, Window, draw_window

SOURCE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
FILL = (10, 120, 250)


def crop_resize_flip(window, size):
    """The steps one at a time, as Darknet takes them."""
    padded = cv2.copyMakeBorder(SOURCE, 200, 200, 200, 200, cv2.BORDER_CONSTANT, value=FILL)
    cropped = padded[Rect(200 + window.left, 200 + window.top, window.width, window.height).slices]
    return cv2.resize(cropped, size)[:, :: -1 if window.flip else 1]


@pytest.mark.parametrize("seed", range(12))
def test_any_part_is_that_of_the_cropped_resized_and_flipped_image(seed):
    window = draw_window(np.random.default_rng(seed), (120, 90), 0.2, 1.3, flip=True)
    size = 40, 32
    for part in Rect(0, 0, *size), Rect(7, 11, 20, 13):
        difference = cv2.absdiff(
            window.render(SOURCE, FILL, size, part), crop_resize_flip(window, size)[part.slices]
        )
        # OpenCV 4 places a sample to within 1/64 of a pixel, along each axis.
        assert difference.max() <= 2 * 255 / 64 + 1


def test_an_enlarged_image_gets_no_border():
    plain = np.full((6, 8, 3), 200, np.uint8)
    assert (Window((8, 6)).render(plain, FILL, (32, 32), Rect(0, 0, 32, 32)) == 200).all()


@pytest.mark.parametrize(
    ("jitter", "resize", "across", "down"),
    [(0.2, 1, (-19, 19), (-9, 9)), (0, 2, (-49, 24), (-24, 11)), (0, 0.5, (-49, 0), (-24, 0))],
)
def test_the_range_of_the_margins(jitter, resize, across, down):
    rng = np.random.default_rng(0)
    windows = [draw_window(rng, (100, 50), jitter, resize, flip=True) for _ in range(1500)]
    for edge, expected in ("left", across), ("right", across), ("top", down), ("bottom", down):
        margins = [getattr(window, edge) for window in windows]
        assert (min(margins), max(margins)) == expected
    assert np.mean([window.flip for window in windows]) == pytest.approx(0.5, abs=0.05)


def test_letterbox_pads_the_short_side():
    assert Window((200, 100), top=5).letterboxed((64, 64)) == Window((200, 100), top=-45, bottom=-50)
    assert Window((100, 100)).letterboxed((64, 32)) == Window((100, 100), left=-50, right=-50)


def test_a_window_slides_to_a_corner_or_gives_way_to_the_whole_image():
    assert Window((99, 99), 1, 2, 3, 4).in_corner(right=True, bottom=False) == Window((99, 99), 3, 0, 0, 7)
    assert Window((99, 99), 1, 2, 3, 4, True).in_corner(True, True) == Window((99, 99), 0, 3, 7, 0, True)
    assert Window((99, 99), left=60, right=60).usable() == Window((99, 99))


def test_boxes_follow_the_window_and_useless_ones_go():
    labels = [
        [0, 0.5, 0.5, 0.2, 0.2],
        [1, 0.2, 0.5, 0.2, 0.2],  # Half is cropped away.
        [2, 0.05, 0.5, 0.1, 0.2],  # All of it is.
        [3, 0.5, 0.5, 0.005, 0.2],  # Under a pixel wide.
        [4, 1.1, 0.5, 0.1, 0.2],  # In the padding, outside the source.
        [5, 0, 0, 0.9, 0.9],
    ]
    boxes = Window((100, 100), left=20, right=-20, flip=True).boxes(np.array(labels), (64, 64))
    np.testing.assert_allclose(boxes, [[0, 0.7, 0.5, 0.2, 0.2], [1, 0.95, 0.5, 0.1, 0.2]])


@pytest.mark.parametrize(("flip", "left_skipped", "right_skipped"), [(False, 10, 5), (True, 5, 10)])
def test_tiles_show_the_corner_at_the_cut_less_its_padding(flip, left_skipped, right_skipped):
    window = Window((200, 100), left=-20, right=-10, top=-80, bottom=7, flip=flip)
    top_left, bottom_right = Tile(Rect(0, 0, 30, 40), False, False), Tile(Rect(30, 40, 70, 60), True, True)
    assert top_left.part(window, (100, 100)) == Rect(70 - right_skipped, 60, 30, 40)
    assert bottom_right.part(window, (100, 100)) == Rect(left_skipped, 40, 70, 60)


@pytest.mark.parametrize(("bound", "expected"), [(False, [16, 32, 40, 40]), (True, [16, 32, 32, 40])])
def test_boxes_spill_over_a_tile_unless_bound(bound, expected):
    tile, part = Tile(Rect(0, 0, 32, 64), False, False), Rect(64, 64, 32, 64)
    boxes = np.array([[1, 92, 100, 24, 8], [2, 20, 20, 8, 8]]) / [1, 128, 128, 128, 128]
    ((class_id, x, y, w, h),) = tile.boxes(boxes, part, (128, 128), bound) * [1, 128, 128, 128, 128]
    assert [class_id, x - w / 2, y - h / 2, x + w / 2, y + h / 2] == [1, *expected]


def test_tiles_cover_the_canvas_once():
    rng = np.random.default_rng(0)
    for _ in range(50):
        tiles, covered = draw_tiles(rng, (50, 30)), np.zeros((30, 50))
        for tile in tiles:
            covered[tile.place.slices] += 1
        assert (covered == 1).all()
        assert 10 <= tiles[0].place.width <= 40 and 6 <= tiles[0].place.height <= 24
