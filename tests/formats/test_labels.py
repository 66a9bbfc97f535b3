from pathlib import Path

import numpy as np
import pytest

from darknet_py.formats.labels import Oddity, label_paths, read_labels

BOX = [1, 0.5, 0.25, 0.2, 0.1]


def read(tmp_path, text, classes=3):
    path = tmp_path / "a.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(path, classes)


@pytest.mark.parametrize(
    ("text", "oddities"),
    [
        ("1 0.5 0.25 0.2 0.1", []),
        ("\ufeff1 0.5 0.25 0.2 0.1\r\n\r\n", []),
        ("1 0.5 0.25 0.2 0.1\r\n".encode("utf-16"), []),
        ("  1\t0.5\t.25  2e-1 0.1  \n", []),
        ("1.0 0.5 0.25 0.2 0.1", []),
        ("1.000000000000000000e+00 5.0e-01 2.5e-01 2.0e-01 1.0e-01", []),
        ("# made by a script\n1 0.5 0.25 0.2 0.1 # a cat", []),
        ("1 0,5 0,25 0,2 0,1", [Oddity.DECIMAL_COMMAS]),
        ("1;0,5;0,25;0,2;0,1", [Oddity.DECIMAL_COMMAS]),
        ('1,"0,5","0,25","0,2","0,1"', [Oddity.DECIMAL_COMMAS]),
        ("1,0.5,0.25,0.2,0.1", [Oddity.SEPARATORS]),
        ("1, 0.5, 0.25, 0.2, 0.1,\n,,,,", [Oddity.SEPARATORS]),
        ("1 0.5,0.25,0.2,0.1", [Oddity.SEPARATORS]),
        ("1;0.5;0.25;0.2;0.1", [Oddity.SEPARATORS]),
        ("1 0.4 0.2 0.6 0.2 0.5 0.3", [Oddity.POLYGON]),
    ],
)
def test_spellings_of_one_box(tmp_path, text, oddities):
    labels = read(tmp_path, text)
    np.testing.assert_allclose(labels.boxes, [BOX], rtol=1e-6)
    assert labels.boxes.dtype == np.float32
    assert labels.oddities == [(oddity, 1) for oddity in oddities]
    assert labels.problems == []


@pytest.mark.parametrize("text", ["", "\r\n \n"])
def test_an_empty_file_is_a_background_image(tmp_path, text):
    labels = read(tmp_path, text)
    assert (labels.boxes.shape, labels.oddities, labels.problems) == ((0, 5), [], [])


@pytest.mark.parametrize("count", [2, 3])
def test_a_line_may_hold_several_boxes(tmp_path, count):
    labels = read(tmp_path, " ".join(f"{index} 0.5 0.5 0.2 0.2" for index in range(count)))
    assert labels.boxes[:, 0].tolist() == list(range(count))


def test_odd_boxes_are_reported(tmp_path):
    labels = read(tmp_path, "0 .3 .6 0 0\n0 .98 .5 .1 .1\n\n0 0.98 0.5 0.1 0.1\n2 1.1 .5 .1 .1")
    assert len(labels.boxes) == 2
    assert labels.oddities == [(Oddity.ZERO_SIZE, 1), (Oddity.DUPLICATE, 4), (Oddity.OFF_CENTRE, 5)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 320 240 80 60", "Divide by the image's width and height"),
        ("0 10 10 40 10 30 50", "looks like pixels"),
        ("0 .5 .5 1e999 .1", "looks like pixels"),
        ("3 .5 .5 .1 .1", "from 0 to 2: class ids start at 0"),
        ("-1 .5 .5 .1 .1", "from 0 to 2"),
        ("cat .5 .5 .1 .1", "'cat'"),
        ("0.5 .5 .1 .1 1", "'0.5'"),
        ("0 .5 .5 .1", "4 fields"),
        ("0 .5 .5 .1 .1 .93", "confidence"),
        ("0 .5 nan .1 .1", "'nan' is not a number"),
        ("0 .5 .5 -.1 .1", "negative"),
    ],
)
def test_bad_rows_are_all_listed_with_their_lines(tmp_path, row, cause):
    problems = read(tmp_path, f"{row}\n0 .5 .5 .1 .1\n{row}").problems
    assert [problem.line for problem in problems] == [1, 3]
    assert cause in problems[0].problem


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("obj/A.JPG", ["obj/A.txt"]),
        ("c_jpg.rf.9f.jpg", ["c_jpg.rf.9f.txt"]),
        ("images/val/a.webp", ["images/val/a.txt", "labels/val/a.txt"]),
        ("voc/JPEGImages/a.jpg", ["voc/labels/a.txt", "voc/JPEGImages/a.txt"]),
        ("coco/images/val2017/a.jpg", ["coco/labels/val2017/a.txt", "coco/images/val2017/a.txt"]),
    ],
)
def test_where_labels_are_sought(image, expected):
    assert label_paths(Path(image)) == list(map(Path, expected))
