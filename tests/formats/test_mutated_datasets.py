"""Whatever is done to a label, list, names, .data or image file gives a DarknetError or a valid result."""

import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from darknet_py.dataset.images import check_image, read_image
from darknet_py.dataset.inspection import Inspection
from darknet_py.dataset.samples import read_samples
from darknet_py.errors import DarknetError
from darknet_py.formats.data import read_data
from darknet_py.formats.labels import read_labels
from darknet_py.formats.names import read_names
from darknet_py.inference.sources import find_images
from tests.inference import toy

seeded = settings(suppress_health_check=list(HealthCheck))  # Each example overwrites the same file.
WORDS = [
    *"\r\n\t ,;#=\"'\\/.~-+e\0\x1a\ufeff\xa0\u2028é猫²٣",
    *("nan", "inf", "1e999", "1e-999", "-0", "..", "data/", "images/", "C:\\", "~nobody/", "9" * 5000),
    *("backup = ", "classes = ", "difficult = ", "names = ", "train = ", "list.txt", "toy.weights", "images"),
]
PIECES = st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=4)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", " \t\n\n"])


@st.composite
def mutated(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.sampled_from([0, 0, 1, 1, 2, 8, len(data)]))] = draw(PIECES)
    return bytes(data)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_project(tmp_path))
    return tmp_path


def assert_valid(boxes, classes):
    assert boxes.shape == (len(boxes), 5)
    assert set(boxes[:, 0]) <= set(range(classes))
    assert (np.abs(boxes[:, 1:]) <= 4).all()
    assert (boxes[:, 3:] >= 0).all()


@seeded
@given(mutated(b"0 0.5 0.25 0.2 0.1\n2 .1 .1 .4 .1 .3 .5\n1 0,5 0,5 0,2 0,1\n1,0.5,0.5,0.2,0.1\n"))
def test_labels(project, data):
    (project / "images/a.txt").write_bytes(data)
    with suppress(DarknetError):
        assert_valid(read_labels(project / "images/a.txt", 3).boxes, 3)


@seeded
@given(mutated(b"images/a.png\nimages\\b.png\ndata/images/c.png\n"), st.booleans())
def test_lists(project, data, skip_bad):
    (project / "list.txt").write_bytes(data)
    with suppress(DarknetError):
        assert all(sample.image.is_file() for sample in read_samples("list.txt", 3, skip_bad=skip_bad))
    with suppress(DarknetError):
        assert all(image.is_file() for image in find_images([project / "list.txt"]))


@seeded
@given(mutated(b"classes = 3\ntrain = list.txt\nvalid = list.txt\nnames = toy.names\nbackup = out\n"))
def test_data_files(project, data):
    (project / "toy.data").write_bytes(data)
    inspection = Inspection()
    with suppress(DarknetError):
        data_file = read_data("toy.data")
        inspection.read_dataset(data_file, True, False)
        data_file.folder_of("backup", "backup")
        inspection.findings.report()
        assert [len(sample.boxes) for sample in inspection.train] == [2, 1, 0]


def encoded(kind, **options):
    file = io.BytesIO()
    Image.fromarray(toy.picture(toy.SCENES["a"], cell=4)).save(file, kind, **options)
    return file.getvalue()


@seeded
@pytest.mark.filterwarnings("ignore:::PIL")
@given(st.one_of(mutated(encoded(kind)) for kind in ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"]))
def test_images(project, monkeypatch, data):
    monkeypatch.setattr("darknet_py.dataset.images.MOST_PIXELS", 10**6)
    (project / "image").write_bytes(data)
    with suppress(DarknetError):
        check_image(project / "image")
        pixels = read_image(project / "image")
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
        assert pixels.size


FRACTIONS = st.integers(1, 999).map(lambda thousandths: thousandths / 1000)
BOXES = st.lists(st.tuples(st.integers(0, 79), FRACTIONS, FRACTIONS, FRACTIONS, FRACTIONS), max_size=6)
SPELLINGS = st.sampled_from([(" ", "."), ("\t", "."), (",", "."), (", ", "."), (" ", ","), (";", ",")])


@seeded
@given(BOXES, st.sampled_from(["g", ".3f", ".6f", ".18e", ".2E"]), SPELLINGS, LINE_ENDS, ENCODINGS)
def test_boxes_survive_every_way_of_saving_them(tmp_path, boxes, style, spelling, line_end, encoding):
    separator, point = spelling
    rows = [[str(kind), *(f"{value:{style}}".replace(".", point) for value in box)] for kind, *box in boxes]
    (tmp_path / "a.txt").write_bytes(line_end.join(map(separator.join, rows)).encode(encoding))
    labels = read_labels(tmp_path / "a.txt", 80, as_darknet=True)
    assert not labels.problems
    assert labels.boxes.tolist() == np.float32(boxes).tolist()


NAMES = ["cat", "traffic light", "café", "Straße", "piñata", "0", "T-shirt (red)", "a_b/c", "größe"]


@seeded
@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=6), LINE_ENDS, ENCODINGS)
def test_names_survive_every_way_of_saving_them(tmp_path, names, line_end, encoding):
    (tmp_path / "a.names").write_bytes(line_end.join(names).encode(encoding))
    try:
        assert read_names(tmp_path / "a.names") == names
    except DarknetError as error:  # A few letters in a legacy encoding may not be told from noise.
        assert encoding == "cp1252"
        assert "save it as UTF-8" in str(error)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("cat N°1", "utf-8"),
        ("cat N°1", "utf-8-sig"),
        ("猫 狗", "gbk"),
        ("кошка собака", "cp1251"),
        ("żółw koń wąż", "cp1250"),
        ("kedi ışık", "cp1254"),  # noqa: RUF001
        ("ねこ いぬ", "cp932"),
    ],
)
def test_short_files_in_other_scripts_and_code_pages(tmp_path, names, encoding):
    (tmp_path / "a.names").write_bytes(names.replace(" ", "\n").encode(encoding))
    assert read_names(tmp_path / "a.names") == names.split()


@pytest.mark.parametrize(("names", "encoding"), [("köpek\nkuş\nağaç", "cp1254"), ("Ä\nÖ\nÜ", "cp1252")])
def test_a_code_page_that_is_in_doubt_is_refused(tmp_path, names, encoding):
    (tmp_path / "a.names").write_bytes(names.encode(encoding))
    with pytest.raises(DarknetError, match="save it as UTF-8"):
        read_names(tmp_path / "a.names")
