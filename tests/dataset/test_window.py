import cv2
import numpy as np
import pytest

from darknet_py.dataset.mosaic import Tiles
from darknet_py.dataset.window import Boxes, Windows
from tests.dataset.rendering import augmenter, rendered, sample_of


def window(source, near=(0, 0), far=(0, 0), flip=False):
    return Windows(*(np.array([each]) for each in (source, near, far, (flip, False))))


def margins(windows):
    return [windows.near[0].tolist(), windows.far[0].tolist()]


def labels(rows):
    return Boxes.of_labels(np.zeros(len(rows), int), np.array(rows))


@pytest.mark.parametrize("size", [(40, 32), (200, 170)], ids=["smaller", "larger"])
def test_a_piece_is_part_of_the_cropped_resized_and_flipped_image(tmp_path, monkeypatch, size):
    source = np.random.default_rng(0).integers(0, 256, (70, 100, 3), np.uint8)
    seen, positions = [], Windows.positions
    monkeypatch.setattr(Windows, "positions", lambda self, *rest: seen.append(self) or positions(self, *rest))
    options = {"width": size[0], "height": size[1], "batch": 16, "mosaic": True}
    maker = augmenter([sample_of(tmp_path / "a.png", source, [])], jitter=0.2, resize=1.3, **options)
    images, pieces, windows = rendered(maker)[0], maker.draw(1).pieces, seen[0]
    padded = cv2.copyMakeBorder(source, *[200] * 4, cv2.BORDER_CONSTANT, value=cv2.mean(source))
    for index, (image, slot) in enumerate(np.argwhere(pieces["count"].all(2))):
        (left, top), (width, height) = 200 + windows.near[index], windows.size[index]
        view = cv2.resize(padded[top : top + height, left : left + width], size)
        view, piece = view[:, :: -1 if windows.flip[index, 0] else 1], pieces[image, slot]
        (x, y), (column, row), (across, down) = piece["place"], piece["first"], piece["count"]
        ours, theirs = images[image, y:, x:][:down, :across], view[row:, column:][:down, :across]
        difference = cv2.absdiff(ours, theirs)
        assert difference.max() <= 4 and difference.mean() < 0.6  # Noise, placed to 1/256 of a pixel.


def test_an_enlarged_image_gets_no_border(tmp_path):
    pixels = np.zeros((6, 8, 3), np.uint8)
    pixels[1:-1, 1:-1] = 200
    images, _ = rendered(augmenter([sample_of(tmp_path / "a.png", pixels, [])], jitter=0, resize=1))
    assert not images[:, [0, -1]].any() and not images[:, :, [0, -1]].any()


@pytest.mark.parametrize(
    ("jitter", "resize", "least", "most"),
    [(0.2, 1, [-19, -9], [19, 9]), (0, 2, [-49, -24], [24, 11]), (0, 0.5, [-49, -24], [0, 0])],
)
def test_the_range_of_the_margins(jitter, resize, least, most):
    uniforms = np.random.default_rng(0).random((1500, 7))
    windows = Windows.drawn(uniforms, np.tile([100, 50], (1500, 1)), jitter, resize, flip=True)
    for edge in windows.near, windows.far:
        assert (edge.min(0).tolist(), edge.max(0).tolist()) == (least, most)
    assert windows.flip.mean(0) == pytest.approx([0.5, 0], abs=0.05)


def test_letterbox_pads_the_short_side():
    assert margins(window((200, 100), (0, 5)).letterboxed((64, 64))) == [[0, -45], [0, -50]]
    assert margins(window((100, 100)).letterboxed((64, 32))) == [[-50, 0], [-50, 0]]


def test_a_window_slides_to_a_corner_or_gives_way_to_the_whole_image():
    plain, flipped = (window((99, 99), (1, 3), (2, 4), flip) for flip in (False, True))
    assert margins(plain.in_corner(np.array([True]), np.array([[True, False]]))) == [[3, 0], [0, 7]]
    assert margins(flipped.in_corner(np.array([True]), np.array([[True, True]]))) == [[0, 7], [3, 0]]
    assert margins(plain.in_corner(np.array([False]), np.array([[True, True]]))) == margins(plain)
    assert margins(window((99, 99), (60, 1), (60, 1)).usable()) == [[0, 0], [0, 0]]


def test_boxes_follow_the_window_and_useless_ones_go():
    rows = [
        [0, 0.5, 0.5, 0.2, 0.2],
        [1, 0.2, 0.5, 0.2, 0.2],  # Half is cropped away.
        [2, 0.05, 0.5, 0.1, 0.2],  # All of it is.
        [3, 0.5, 0.5, 0.005, 0.2],  # Under a pixel wide.
        [4, 1.1, 0.5, 0.1, 0.2],  # In the padding, outside the source.
        [5, 0, 0, 0.9, 0.9],
    ]
    boxes = window((100, 100), (20, 0), (-20, 0), flip=True).moved(labels(rows), (64, 64))
    found = np.column_stack([boxes.kind, boxes.centre, boxes.size])
    np.testing.assert_allclose(found, [[0, 0.7, 0.5, 0.2, 0.2], [1, 0.95, 0.5, 0.1, 0.2]])


def tile(after_cut, place, count):
    return Tiles(*(np.array([each]) for each in (True, (after_cut, after_cut), place, count)))


@pytest.mark.parametrize(("flip", "left_skipped", "right_skipped"), [(False, 10, 5), (True, 5, 10)])
def test_tiles_show_the_corner_at_the_cut_less_its_padding(flip, left_skipped, right_skipped):
    padded = window((200, 100), (-20, -80), (-10, 7), flip)
    assert tile(False, (0, 0), (30, 40)).first(padded, (100, 100)).tolist() == [[70 - right_skipped, 60]]
    assert tile(True, (30, 40), (70, 60)).first(padded, (100, 100)).tolist() == [[left_skipped, 40]]


@pytest.mark.parametrize(("bound", "expected"), [(False, [16, 32, 40, 40]), (True, [16, 32, 32, 40])])
def test_boxes_spill_over_a_tile_unless_bound(bound, expected):
    boxes = labels(np.array([[1, 92, 100, 24, 8], [2, 20, 20, 8, 8]]) / [1, 128, 128, 128, 128])
    moved = tile(False, (0, 0), (32, 64)).moved(boxes, np.array([[64, 64]]), (128, 128), bound)
    assert [*moved.kind, *128 * moved.low[0], *128 * moved.high[0]] == [1, *expected]


def test_tiles_cover_the_canvas_once():
    uniforms = np.random.default_rng(0).random((300, 2)).repeat(4, 0)
    tiles = Tiles.drawn(uniforms, np.ones(1200, bool), np.arange(1200) % 4, (50, 30))
    covered = np.zeros((300, 30, 50))
    for index, ((x, y), (width, height)) in enumerate(zip(tiles.place, tiles.count, strict=True)):
        covered[index // 4, y : y + height, x : x + width] += 1
    assert (covered == 1).all()
    assert (tiles.count[::4].min(0).tolist(), tiles.count[::4].max(0).tolist()) == ([10, 6], [40, 24])
