import threading

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py import Detector
from darknet_py.inference.boxes import pairwise_iou
from darknet_py.inference.joining import joined
from darknet_py.inference.predictor import Predictor
from darknet_py.inference.results import Result
from darknet_py.inference.tiles import tile_windows
from tests.inference import toy

NETWORK = 100, 100


def seen_in(window, objects, longest):
    """What a flawless detector finds: the part of each object that is in the tile, if not too small."""
    size = window[2:] - window[:2]
    inside = np.clip((objects.reshape(-1, 2, 2) - window[:2]) / size, 0, 1)
    boxes = np.hstack([inside.mean(axis=1), inside[:, 1] - inside[:, 0]]).astype(np.float32)
    boxes = boxes[(boxes[:, 2:].min(axis=1) > 0.05) & (size.max() <= longest)]
    return Result(*size, boxes, np.ones(len(boxes), np.float32), np.ones((len(boxes), 1), np.float32))


def found(objects, image, longest=np.inf):
    windows = tile_windows(image, NETWORK)
    result = joined(windows, [seen_in(each, np.array(objects), longest) for each in windows], 0.45)
    boxes = np.array([each.box for each in result.detections(["a"])])
    return sorted(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).round().tolist())


@given(st.integers(1, 900), st.integers(1, 900))
def test_tiles_cover_the_image_and_end_with_all_of_it(width, height):
    windows, covered = tile_windows((width, height), NETWORK), np.zeros((height, width), bool)
    for left, top, right, bottom in windows:
        if max(right - left, bottom - top) <= 110:
            covered[top:bottom, left:right] = True
    assert covered.all() and windows.min() == 0
    assert windows[-1].tolist() == [0, 0, width, height] == [0, 0, *windows[:, 2:].max(axis=0)]


@given(
    st.integers(0, 150), st.integers(0, 150), st.integers(12, 120), st.integers(12, 120), st.integers(0, 9)
)
def test_neighbours_anywhere_are_each_reported_once(left, top, width, height, gap):
    corners = [
        (left + column * (width + gap), top + row * (height + gap)) for column in (0, 1) for row in (0, 1)
    ]
    objects = [[x, y, x + width, y + height] for x, y in corners]
    assert np.array(found(objects, (430, 410))) == pytest.approx(np.array(objects), abs=6)


def test_an_object_that_no_tile_holds_is_joined_from_its_pieces():
    objects = [[30, 40, 290, 210], [300, 40, 380, 330]]
    assert found(objects, (400, 400), longest=100) == objects


def as_arrays(detections, left=0, top=0):
    """Classes, and boxes by their centres."""
    boxes = np.array([each.box for each in detections]).reshape(-1, 4)
    boxes[:, :2] += boxes[:, 2:] / 2 + (left, top)
    return np.array([each.class_id for each in detections]), boxes


def test_a_mosaic_of_real_images_gives_their_objects_once(real):
    detector = Detector(
        "yolo-fastest-1.1", real / "models/yolo-fastest-1.1/yolo-fastest-1.1.weights", device="cpu"
    )
    paths = sorted((real / "coco/images").glob("*.jpg"))[:16]
    cells = [cv2.resize(cv2.imread(str(path)), (320, 320), interpolation=cv2.INTER_AREA) for path in paths]
    alone = [as_arrays(each, n % 4 * 320, n // 4 * 320) for n, each in enumerate(detector.detect_many(cells))]
    classes, boxes = map(np.concatenate, zip(*alone, strict=True))
    mosaic = np.vstack([np.hstack(cells[row : row + 4]) for row in range(0, 16, 4)])

    def matches(tile):
        tiled_classes, tiled = as_arrays(detector.detect(mosaic, tile=tile))
        return ((pairwise_iou(boxes, tiled) > 0.5) & (classes[:, None] == tiled_classes)).sum(axis=1)

    counts = matches(tile=True)
    assert (counts > 0).mean() >= 0.8 > 0.3 > (matches(tile=False) > 0).mean()
    # Tiles begin and end at every 160 pixels.
    on_a_seam = ((boxes[:, :2] - boxes[:, 2:] / 2) // 160 != (boxes[:, :2] + boxes[:, 2:] / 2) // 160).any(
        axis=1
    )
    assert (counts[on_a_seam] == 1).sum() > 30
    assert counts.max() == 1


def test_the_tiles_of_all_images_share_their_threads_which_then_end(tmp_path, monkeypatch):
    toy.write_project(tmp_path)
    detector = Detector(tmp_path / "toy.cfg", tmp_path / "toy.weights", device="cpu")
    threads, prepare = set(), Predictor.prepare
    monkeypatch.setattr(
        Predictor, "prepare", lambda *a: threads.add(threading.current_thread()) or prepare(*a)
    )
    frames = [toy.picture(toy.SCENES["a"], cell=32)] * 12
    found = list(detector.detect_many(frames, tile=True))
    assert found[0] and found == [found[0]] * 12
    assert len(threads) <= 1 + 4  # For the whole images, and for a batch of tiles.
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


@given(st.integers(0, 380), st.integers(0, 360), st.integers(8, 30))
def test_objects_that_are_known_to_be_small_need_tiles_of_one_size(left, top, side):
    windows, objects = tile_windows((430, 410), NETWORK, 30), [[left, top, left + side, top + side]]
    assert (windows[:, 2:] - windows[:, :2] == NETWORK).all()
    (found,) = joined(
        windows, [seen_in(each, np.array(objects), np.inf) for each in windows], 0.45
    ).detections("a")
    assert found.box.xyxy == pytest.approx(objects[0], abs=1e-3)


def test_a_cfg_that_asks_for_tiles_is_followed(tmp_path):
    toy.write_project(tmp_path)
    (tmp_path / "toy.cfg").write_text(toy.CFG.replace("[net]", "[net]\ntile=1\nlargest_object=16"))
    detector = Detector(tmp_path / "toy.cfg", tmp_path / "toy.weights")
    image = np.zeros((256, 256, 3), np.uint8)
    image[4:12, 4:12] = 0, 0, 255
    assert [each.box for each in detector.detect(image)] == [(0, 0, 16, 16)]
    assert [each.box for each in detector.detect(image, tile=False)] == [(0, 0, 64, 64)]
