"""Whatever is done to a label, list, names, .data or image file gives a DarknetError or a valid result."""

import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from darknet_py.dataset.images import check_image, read_image
from darknet_py.dataset.opening import open_dataset
from darknet_py.errors import DarknetError
from darknet_py.formats.data import read_data
from darknet_py.formats.labels import read_labels
from darknet_py.formats.names import read_names
from darknet_py.formats.text import read_text
from darknet_py.inference.sources import find_images
from tests.dataset.listing import read_samples
from tests.inference import toy

seeded = settings(suppress_health_check=list(HealthCheck))  # Each example overwrites the same file.
WORDS = [
    *"\r\n\t ,;#=\"'\\/.~-+e\0\x1a\ufeff\xa0\u2028é猫²٣",
    *("nan", "inf", "1e999", "1e-999", "-0", "..", "data/", "images/", "C:\\", "~nobody/", "9" * 5000),
    *("backup = ", "classes = ", "difficult = ", "names = ", "train = ", "list.txt", "toy.weights", "images"),
]
PIECES = st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=4)
UNICODE = ["utf-8", "utf-8-sig", "utf-16"]
ENCODINGS = st.sampled_from([*UNICODE, "cp1252"])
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


def survives_mutation(path, original, read):
    """Return what ``read`` makes of the clean file. A damaged file may only be read validly, or refused."""

    @given(mutated(original))
    def attempt(data):
        path.write_bytes(data)
        with suppress(DarknetError):
            read()

    attempt()
    path.write_bytes(original)
    return read()


def test_labels(project):
    def read():
        labels = read_labels(project / "images/a.txt", 3)
        assert_valid(labels.boxes, 3)
        return labels.boxes[:, 0].tolist()

    rows = b"0 0.5 0.25 0.2 0.1\n2 .1 .1 .4 .1 .3 .5\n1 0,5 0,5 0,2 0,1\n1,0.6,0.5,0.2,0.1\n"
    assert survives_mutation(project / "images/a.txt", rows, read) == [0, 2, 1, 1]


@pytest.mark.parametrize("reader", ["training", "skipping", "detection"])
def test_lists(project, reader):
    def read():
        if reader == "detection":
            images = list(find_images([project / "list.txt"]))
        else:
            images = [sample.image for sample in read_samples("list.txt", 3, skip_bad=reader == "skipping")]
        assert all(image.is_file() for image in images)
        return [image.name for image in images]

    listed = b"images/a.png\nimages\\b.png\ndata/images/c.png\n"
    assert survives_mutation(project / "list.txt", listed, read) == ["a.png", "b.png", "c.png"]


def test_data_files(project):
    def read():
        data_file = read_data("toy.data")
        data_file.folder_of("backup", "backup")
        with open_dataset(project / "toy.data", splits=["train"]) as dataset:
            assert [len(sample.boxes) for sample in dataset.samples] == [2, 1, 0]
        return data_file.folder_of("backup", "backup").name

    keys = b"classes = 3\ntrain = list.txt\nvalid = list.txt\nnames = toy.names\nbackup = out\n"
    assert survives_mutation(project / "toy.data", keys, read) == "out"


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"])
def test_images(tmp_path, monkeypatch, kind):
    def read():
        check_image(tmp_path / "image")
        pixels = read_image(tmp_path / "image")
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
        assert pixels.size
        return pixels

    monkeypatch.setattr("darknet_py.dataset.images.MOST_PIXELS", 10**6)
    picture, file = toy.picture(toy.SCENES["a"], cell=4), io.BytesIO()
    Image.fromarray(picture).save(file, kind)
    assert survives_mutation(tmp_path / "image", file.getvalue(), read).shape == picture.shape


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
@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=6), LINE_ENDS, st.sampled_from(UNICODE))
def test_names_survive_every_way_of_saving_them(tmp_path, names, line_end, encoding):
    (tmp_path / "a.names").write_bytes(line_end.join(names).encode(encoding))
    assert read_names(tmp_path / "a.names") == names


TOO_SHORT = pytest.mark.xfail(reason="chardet cannot tell the code page from so few words")


@pytest.mark.parametrize("name", ["café", "Straße", "größe", pytest.param("piñata", marks=TOO_SHORT)])
def test_two_names_saved_as_ansi_on_western_windows(tmp_path, name):
    for other in NAMES:
        (tmp_path / "a.names").write_bytes(f"{name}\r\n{other}\r\n".encode("cp1252"))
        assert read_names(tmp_path / "a.names") == [name, other]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("cat N°1", "utf-8"),
        ("cat N°1", "utf-8-sig"),
        ("cat N°1", "utf-16"),
        ("café", "cp1252"),
        ("猫 狗", "gbk"),
        ("кошка собака", "cp1251"),
        ("żółw koń wąż", "cp1250"),
        ("kedi ışık", "cp1254"),  # noqa: RUF001
        ("ねこ いぬ", "cp932"),
        pytest.param("köpek kuş ağaç", "cp1254", marks=TOO_SHORT),
        pytest.param("Ä Ö Ü", "cp1252", marks=TOO_SHORT),
    ],
)
def test_short_files_in_other_scripts_and_code_pages(tmp_path, names, encoding):
    (tmp_path / "a.names").write_bytes(names.replace(" ", "\n").encode(encoding))
    assert read_names(tmp_path / "a.names") == names.split()


@pytest.mark.parametrize(
    ("name", "declared", "encoding"),
    [
        ("安全帽镕", "gb2312", "gbk"),
        ("安全帽", "big5", "big5"),
        ("猫", "Shift_JIS", "cp932"),
        ("wąż", "ISO-8859-2", "iso8859-2"),
        ("café", "utf-16", "utf-8"),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, name, declared, encoding):
    text = f'<?xml version="1.0" encoding="{declared}"?><name>{name}</name>'
    (tmp_path / "a.xml").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.xml") == text


def test_an_accent_at_the_end_of_a_long_list_is_read(tmp_path):
    text = "images/a.png\n" * 30_000 + "images/café.png\n"
    (tmp_path / "list.txt").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "list.txt") == text
