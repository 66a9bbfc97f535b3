import numpy as np
import pytest

from darknet_py.inference.drawing import class_colour, draw_detections
from darknet_py.inference.results import Box, Detection


def covered(canvas, class_id):
    return int((canvas == class_colour(class_id)).all(axis=2).sum())


def test_a_box_is_outlined_on_a_copy():
    pixels = np.zeros((200, 200, 3), np.uint8)
    canvas = draw_detections(pixels, [Detection(4, "café кот", 0.9, Box(50, 60, 100, 80))])
    assert tuple(canvas[140, 100]) == tuple(canvas[100, 50]) == tuple(canvas[100, 150]) == class_colour(4)
    assert not canvas[70:130, 60:140].any()
    assert not pixels.any()


def test_labels_of_boxes_in_one_place_do_not_hide_each_other():
    pixels = np.zeros((300, 300, 3), np.uint8)
    detections = [Detection(class_id, "thing", 0.5, Box(100, 100, 60, 60)) for class_id in range(3)]
    canvas = draw_detections(pixels, detections)
    assert min(covered(canvas, class_id) for class_id in range(3)) > 200


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 400, 1), (400, 5, 4)])
@pytest.mark.parametrize("box", [Box(-50, -50, 1e40, 1e40), Box(900, 900, 5, 5), Box(0, 0, 0, 0)])
def test_any_box_fits_on_any_image(shape, box):
    canvas = draw_detections(np.zeros(shape, np.uint8), [Detection(0, "a long name " * 20, 1.0, box)])
    assert canvas.shape == (*shape[:2], 3)
    assert covered(canvas, 0)


def test_eighty_classes_have_eighty_colours():
    assert len({class_colour(class_id) for class_id in range(80)}) == 80
