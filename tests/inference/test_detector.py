import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from darknet_py import DarknetError, Detector
from tests.inference import toy


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return toy.write_project(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def detector(project):
    return Detector(project / "toy.cfg", project / "toy.weights")


def bgr(squares, **options):
    return toy.picture(squares, **options)[..., ::-1]


def seen(detections):
    return [(each.name, *np.round(each.box, 2).tolist()) for each in detections]


def test_boxes_are_in_source_pixels_and_best_first(detector):
    found = detector.detect(bgr([(2, 3, 2), (0, 0, 1)], cell=40))
    assert seen(found) == [("red", 0, 40, 40, 40), ("blue", 120, 80, 40, 40)]
    assert [each.class_id for each in found] == [0, 2]
    assert found[1].confidence == pytest.approx(1 / (1 + np.exp(33 - 40 * 223 / 255)), abs=1e-4)
    assert seen(detector.detect(bgr([(2, 3, 2), (0, 0, 1)]), thresh=0.95)) == [("red", 0, 16, 16, 16)]


def test_paths_and_every_kind_of_array_agree(detector, project):
    image, path = bgr(toy.SCENES["a"]), project / "images" / "a.png"
    with_alpha = np.dstack([image, np.zeros((64, 64), np.uint8)])
    assert len(expected := detector.detect(path)) == 2
    assert detector.detect(str(path)) == detector.detect(image) == detector.detect(with_alpha) == expected
    grey = image[..., 2]
    assert len(expected := detector.detect(np.dstack([grey] * 3))) == 3
    assert detector.detect(grey) == detector.detect(grey[..., None]) == expected


def test_letterbox_and_size_replace_the_cfgs(project):
    files = project / "toy.cfg", project / "toy.weights"
    wide = bgr([(1, 2, 1)], cell=32, rows=2)
    assert seen(Detector(*files, letterbox=True).detect(wide)) == [("green", 64, 32, 32, 32)]
    assert seen(Detector(*files, size=(64, 32)).detect(wide)) == [("green", 64, 32, 32, 32)]


def test_nms_threshold_is_used(project, tmp_path):
    (tmp_path / "wide.cfg").write_text(toy.CFG.replace("16,16", "64,16"))  # Neighbours get an IoU of 0.6.
    detector, pair = Detector(tmp_path / "wide.cfg", project / "toy.weights"), bgr([(0, 1, 1), (0, 2, 1)])
    assert [len(detector.detect(pair, nms=nms)) for nms in (0.45, 0.7, 0)] == [1, 2, 2]
    assert detector.names == ["0", "1", "2"]


def test_hidden_classes_are_left_out(project):
    detector = Detector(project / "toy.cfg", project / "toy.weights", ["dont_show red", "green", "blue"])
    assert [each.name for each in detector.detect(bgr(toy.SCENES["a"]))] == ["blue"]


def test_detect_many_is_lazy_keeps_the_order_and_survives_a_reused_buffer(detector):
    def camera():
        frame = np.empty((64, 64, 3), np.uint8)
        for number in itertools.count():
            frame[:] = bgr([(0, number % 4, number // 4 % 4)])
            yield frame

    found = list(itertools.islice(detector.detect_many(camera()), 11))
    assert [seen(each) for each in found] == [[("red", n % 4 * 16, n // 4 * 16, 16, 16)] for n in range(11)]


@pytest.mark.parametrize("bad", ["nope.jpg", None])
def test_detect_many_gives_the_images_before_a_bad_one(detector, bad):
    found = detector.detect_many([*[bgr(toy.SCENES["b"])] * 5, bad, bgr([])])
    assert [len(next(found)) for _ in range(5)] == [1] * 5
    with pytest.raises(DarknetError, match=str(bad)):
        next(found)


def test_threads_may_share_a_detector(detector):
    images = [bgr([(n % 3, n % 4, n // 4 % 4)]) for n in range(48)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, images)) == [detector.detect(image) for image in images]


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (None, {}, "cv2.imread"),
        ([[1, 2]], {}, "not list"),
        (b"\xff\xd8\xff\xe0\0", {}, "not an image in a known format"),
        (np.zeros((8, 8, 3)), {}, "uint8"),
        (np.zeros((3, 8, 8), np.uint8), {}, "shape"),
        (np.zeros((0, 8, 3), np.uint8), {}, "shape"),
        (np.zeros((2, 8, 8, 3), np.uint8), {}, "shape"),
        (bgr([]), {"thresh": 25}, "thresh"),
        (bgr([]), {"thresh": "0.5"}, "thresh"),
        (bgr([]), {"nms": float("nan")}, "nms"),
    ],
)
def test_bad_arguments_to_detect(detector, image, options, cause):
    with pytest.raises(DarknetError, match=cause):
        detector.detect(image, **options)


@pytest.mark.parametrize("images", ["a.jpg", bgr([]), 3])
def test_detect_many_refuses_a_single_image(detector, images):
    with pytest.raises(DarknetError, match="use detect"):
        detector.detect_many(images)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["a", "b"]}, "2 names, but .* classes=3"),
        ({"names": [1, 2, 3]}, "list of strings"),
        ({"names": {"a": 0, "b": 1, "c": 2}}, "each id from 0"),
        ({"names": {"a", "b", "c"}}, "no order"),
        ({"size": 0}, "size"),
        ({"size": "64"}, "size"),
        ({"size": (64, 64, 3)}, "size"),
        ({"letterbox": "no"}, "letterbox"),
        ({"device": "tpu"}, "tpu"),
        ({"weights": 3}, "weights must be a path"),
        ({"weights": None}, "toy.cfg is a cfg, which needs its weights"),
    ],
)
def test_bad_arguments_to_the_constructor(project, options, cause):
    with pytest.raises(DarknetError, match=cause):
        Detector(**{"cfg": project / "toy.cfg", "weights": project / "toy.weights", **options})


@pytest.mark.parametrize("tile", [False, True])
def test_max_objects_keeps_the_best_that_are_shown(tmp_path, tile):
    files = toy.write_project(tmp_path) / "toy.cfg", tmp_path / "toy.weights"
    detector = Detector(*files, names=["dont_show", "green", "blue"])
    image = toy.picture([(row % 3, row % 4, row) for row in range(8 if tile else 4)], rows=8 if tile else 4)
    everything = detector.detect(image[..., ::-1], tile=tile)
    assert len(everything) > 1
    assert detector.detect(image[..., ::-1], tile=tile, max_objects=1) == everything[:1]
