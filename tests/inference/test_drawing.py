import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from darknet_py.inference import fonts
from darknet_py.inference.drawing import class_colour, draw_detections, draw_label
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


@pytest.fixture
def only_fonts(monkeypatch):
    """Leaves matplotlib's own font installed, and whichever are then added."""
    own = [each for each in font_manager.fontManager.ttflist if each.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    caches = fonts._file_with, draw_label
    for each in caches:
        each.cache_clear()
    yield font_manager.fontManager.addfont
    for each in caches:
        each.cache_clear()


def write_font_of_one_block(path, family, letter):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, 800), (1000, 800), (1000, 0):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap({ord(letter): "block"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)


def test_a_name_is_drawn_in_an_installed_font_that_has_its_script(tmp_path, only_fonts):
    write_font_of_one_block(tmp_path / "block.ttf", "Droid Sans Fallback", "猫")
    only_fonts(tmp_path / "block.ttf")
    assert (draw_label("猫", (255, 255, 255), 20) == 0).all(axis=2).sum() == 20 * 16


def test_a_name_that_no_font_shows_gets_its_class_id(only_fonts):
    def drawn(class_id, name):
        found = [Detection(class_id, name, 0.9, Box(50, 60, 100, 80))]
        return draw_detections(np.zeros((200, 200, 3), np.uint8), found, colours=[(255, 255, 255)])

    assert (drawn(1, "猫") != drawn(2, "猫")).any()
    assert (drawn(1, "кот") == drawn(2, "кот")).all()
