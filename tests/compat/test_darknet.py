import gc

import numpy as np
import pytest

import darknet_py.darknet
from darknet_py import DarknetError, darknet
from tests.inference import toy

RED, BLUE = (8, 24, 16, 16), (56, 40, 16, 16)  # The squares of scene a, by their centres.


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return toy.write_project(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def network(project):
    network, names, colours = darknet.load_network(
        *(str(project / f"toy.{kind}") for kind in ("cfg", "data", "weights"))
    )
    assert names == list(colours) == toy.NAMES
    return network


def image_of(pixels):
    image = darknet.make_image(pixels.shape[1], pixels.shape[0], 3)
    darknet.copy_image_from_bytes(image, pixels.tobytes())
    return image


def places(detections):
    return sorted((name, tuple(map(round, box))) for name, _, box in detections)


def test_it_is_a_module_under_both_names(network):
    assert darknet is darknet_py.darknet
    assert (darknet.lib.network_width(network), darknet.network_height(network)) == (64, 64)


def test_detect_image_gives_centres_and_percentages_as_strings(network, capsys):
    image = image_of(toy.picture(toy.SCENES["a"], cell=32))
    found = darknet.detect_image(network, toy.NAMES, image)
    darknet.free_image(image)
    assert found == [("blue", "87.87", (112, 80, 32, 32)), ("red", "99.91", (16, 48, 32, 32))]
    assert darknet.bbox2points(found[0][2]) == (96, 64, 128, 96)

    darknet.print_detections(found[:1], coordinates=True)
    line = "blue: 87.87%    (left_x: 112   top_y:  80   width:   32   height:  32)"
    assert capsys.readouterr().out == f"\nObjects:\n{line}\n"
    canvas = np.zeros((128, 128, 3), np.uint8)
    assert darknet.draw_boxes(found, canvas, {"blue": (1, 2, 3), "red": (4, 5, 6)}) is canvas
    assert canvas[80, 96].tolist() == [1, 2, 3]


def test_the_low_level_calls_give_the_same_boxes(network, project):
    image = darknet.load_image(bytes(project / "images" / "a.png"), 0, 0)
    output = darknet.predict_image(network, image)
    assert output[4 * 16 + 1 * 4 + 0] == pytest.approx(1)  # The objectness of row 1, column 0.
    count = darknet.pointer(darknet.c_int(0))
    detections = darknet.get_network_boxes(network, image.w, image.h, 0.5, 0.5, None, 0, count, 0)
    darknet.do_nms_sort(detections, count[0], 3, 0.45)
    gc.collect()
    assert [each.bbox.x for each in detections] == [56, 8]  # Sorted last by the last class.
    for convert in darknet.remove_negatives, darknet.remove_negatives_faster:
        assert places(convert(detections, toy.NAMES, count[0])) == [("blue", BLUE), ("red", RED)]

    darknet.rgbgr_image(image)
    assert places(darknet.detect_image(network, toy.NAMES, image)) == [("blue", RED), ("red", BLUE)]


def test_letterboxed_boxes_map_back_to_the_image(network):
    darknet.predict_image_letterbox(network, image_of(toy.picture([(1, 2, 1)], cell=32, rows=2)))
    detections = darknet.get_network_boxes(network, 128, 64, 0.5, 0.5, None, 0, None, 1)
    assert places(darknet.remove_negatives(detections, toy.NAMES, len(detections))) == [
        ("green", (80, 48, 32, 32))
    ]


def test_a_batch_comes_from_a_pointer_to_planar_floats(network):
    planes = np.stack([toy.picture(squares).transpose(2, 0, 1) for squares in toy.SCENES.values()])
    data = (planes.ravel() / np.float32(255)).ctypes.data_as(darknet.POINTER(darknet.c_float))
    image = darknet.IMAGE(64, 64, 3, data)
    pairs = darknet.network_predict_batch(network, image, 3, 64, 64, 0.25, 0.5, None, 0, 0)
    for pair in pairs:
        darknet.do_nms_obj(pair.dets, pair.num, 3, 0.45)
    found = [places(darknet.remove_negatives(pair.dets, toy.NAMES, pair.num)) for pair in pairs]
    assert found == [[("blue", BLUE), ("red", RED)], [("green", (24, 24, 16, 16))], []]
    with pytest.raises(DarknetError, match="float32 numbers"):
        darknet.network_predict_batch(network, image, 4, 64, 64, 0.25, 0.5, None, 0, 0)


@pytest.mark.parametrize(("nms", "left"), [(darknet.do_nms_sort, 2), (darknet.do_nms_obj, 1)])
def test_suppression_is_by_class_or_by_objectness(project, tmp_path, nms, left):
    (tmp_path / "wide.cfg").write_text(toy.CFG.replace("16,16", "256,16"))
    network = darknet.load_net_custom(bytes(tmp_path / "wide.cfg"), bytes(project / "toy.weights"), 0, 1)
    darknet.predict_image(network, image_of(toy.picture([(0, 0, 1), (0, 1, 1), (1, 2, 1)])))
    detections = darknet.get_network_boxes(network, 64, 64, 0.5, 0.5, None, 0, None, 0)
    nms(detections, 3, 3, 0.45)
    assert len(darknet.remove_negatives(detections, toy.NAMES, 3)) == left


def test_the_numpy_suppression_keeps_the_lowest_of_overlapping_boxes():
    boxes = [("a", 0, 0.9, (20, 20, 10, 10)), ("b", 0, 0.5, (20, 22, 10, 10)), ("c", 0, 0.5, (90, 9, 5, 5))]
    assert darknet.non_max_suppression_fast(boxes, 0.5) == boxes[1:]


def test_metadata_holds_the_names_as_bytes(project):
    meta = darknet.load_meta(bytes(project / "toy.data"))
    assert meta.names[: meta.classes] == [b"red", b"green", b"blue"]


def test_mistakes_that_would_crash_darknet_are_errors(network):
    with pytest.raises(DarknetError, match="takes 48 bytes, not 12"):
        darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), bytes(12))
    with pytest.raises(DarknetError, match="must be an IMAGE"):
        darknet.detect_image(network, toy.NAMES, toy.picture([]))
    with pytest.raises(DarknetError, match="1 channels"):
        darknet.detect_image(network, toy.NAMES, darknet.make_image(4, 4, 1))
    with pytest.raises(DarknetError, match="no image data"):
        darknet.detect_image(network, toy.NAMES, darknet.IMAGE(4, 4, 3))
    with pytest.raises(DarknetError, match="load_network"):
        darknet.network_width(None)
