import csv
import io
import json
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, evaluate
from darknet_py.dataset.samples import Sample
from darknet_py.evaluation import plots
from darknet_py.evaluation.matching import Matching
from darknet_py.evaluation.metrics import Tally
from darknet_py.evaluation.mistakes import BACKGROUND, Mistakes
from darknet_py.formats import outputs
from darknet_py.inference.results import Result
from tests.cli.running import run
from tests.inference import toy

FILES = "toy.cfg", "toy.data", "toy.weights"
NAMES = ["=1+1", '_$\\frac{$, "x"', "\u732b\u0915\u043e\u0442 " * 200 + "!"]
A, B, FAR = (0.2, 0.2, 0.2, 0.2), (0.22, 0.2, 0.2, 0.2), (0.8, 0.8, 0.2, 0.2)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """In a, the blue square is labelled green, and one label has no square. In b, the square has no label."""
    monkeypatch.chdir(toy.write_project(tmp_path))
    Path("images/a.txt").write_text(toy.labels([(0, 0, 1), (1, 3, 2), (2, 1, 3)]))
    Path("images/b.txt").write_text("")


@pytest.fixture
def no_plots(monkeypatch):
    """They take most of a report's time."""
    for name in "precision_recall", "f1", "confusion":
        monkeypatch.setattr(plots, name, lambda *_: b"a plot")


def table(name):
    with Path("out", name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def found(*detections, classes=2):
    scores = np.zeros((len(detections), classes), np.float32)
    for row, (kind, score, _) in enumerate(detections):
        scores[row, kind] = score
    return Result(
        99, 99, np.float32([box for *_, box in detections]).reshape(-1, 4), scores.max(axis=1), scores
    )


def labelled(*labels, name="a"):
    return Sample(Path(name), (100, 100), np.float32([(kind, *box) for kind, box in labels]).reshape(-1, 5))


@pytest.mark.filterwarnings("error")
def test_a_report_of_known_mistakes_with_awkward_names(project):
    Path("toy.names").write_text("\n".join(NAMES), encoding="utf-8")
    with matplotlib.rc_context({"text.usetex": True}):
        shown = run("map", *FILES, "--coco", "--out", "out", "--json", "out/map.json").stdout
    result = json.loads(Path("out/map.json").read_text())
    assert result["best_f1"] == 0.5 and f"detect with: {result['best_thresh']}, for F1 0.500" in shown
    assert (
        result["coco"]["ap"] == pytest.approx(1 / 3) and "AP@[.5:.95]  0.3333  0.3333       -      -" in shown
    )

    red, green, blue = "'=1+1", *NAMES[1:]
    assert [row[:10] for row in table("classes.csv")] == [
        ["0", red, "1", "1", "0", "0", *["1.0"] * 4],
        ["1", green, "1", "0", "1", "1", *["0.0"] * 4],
        ["2", blue, "1", "0", "1", "1", *["0.0"] * 4],
    ]
    assert table("confusion.csv") == [
        ["0", red, "0", red, "1"],
        ["1", green, "2", blue, "1"],
        ["2", blue, "", "background", "1"],
        ["", "background", "1", green, "1"],
    ]
    assert [(row[0], Path(row[1]).name, *row[2:]) for row in table("worst.csv")] == [
        ("worst/01_a.jpg", "a.png", "1", "2", "1"),
        ("worst/02_b.jpg", "b.png", "0", "0", "1"),
    ]
    for name in "precision_recall", "f1", "confusion":
        with Image.open(f"out/{name}.png") as plot:
            assert 500 < min(plot.size) <= max(plot.size) < 1500
    with Image.open(
        "out/worst/01_a.jpg"
    ) as picture:  # On the right edge of the found box, and of a missed one.
        top = picture.height - 1024 - 8
        assert picture.getpixel((256, top + 384)) == pytest.approx((0, 160, 255), abs=40)
        assert picture.getpixel((512, top + 896)) == pytest.approx((255, 214, 0), abs=40)


def test_a_second_report_removes_its_stale_pictures_and_nothing_else(project, no_plots):
    evaluate(*FILES, out="out")
    first = contents()
    mine = {
        "out/notes.txt": b"mine",
        "out/worst/07_a.jpg": first["out/worst/01_a.jpg"],
        "out/worst/02_b.jpg": b"edited",
    }
    for name, data in mine.items():
        Path(name).write_bytes(data)
    for name, squares in toy.SCENES.items():
        Path(f"images/{name}.txt").write_text(toy.labels(squares))
    evaluate(*FILES, out="out")
    assert contents().keys() == {name for name in first if not name.endswith(".jpg")} | mine.keys()
    assert contents().items() >= mine.items() and table("worst.csv") == []


@pytest.mark.parametrize("name", ["classes.csv", "worst", "worst/01_a.jpg"])
def test_a_file_of_the_users_is_never_replaced(project, no_plots, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_bytes(b"mine")
    with pytest.raises(DarknetError, match=f"{Path(name).name}: the report would replace this"):
        evaluate(*FILES, out="out")
    assert contents() == {f"out/{name}": b"mine"}


def test_a_report_that_was_cut_short_can_be_written_again(tmp_path, monkeypatch):
    outputs.ReportFolder(tmp_path, "ab").replace({"a": b"1", "b": b"1"})
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        calls = iter([None])
        report = outputs.ReportFolder(tmp_path, "ab")
        patch.setattr(outputs, "make_folder", lambda _: next(calls))
        report.replace({"a": b"2", "b": b"2"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["2", "1"]
    outputs.ReportFolder(tmp_path, "ab").replace({"a": b"3", "b": b"3"})
    assert [(tmp_path / name).read_text() for name in "ab"] == ["3", "3"]


@pytest.mark.parametrize(
    ("detections", "expected"),
    [
        ([(0, 0.3, A), (0, 0.9, B)], {(0, 0): 1, (BACKGROUND, 0): 1}),
        ([(1, 0.9, A), (0, 0.3, B)], {(0, 0): 1, (BACKGROUND, 1): 1}),
        ([(1, 0.9, A), (1, 0.8, B), (0, 0.2, A)], {(0, 1): 1, (BACKGROUND, 1): 1}),
        ([(0, 0.9, FAR)], {(0, BACKGROUND): 1}),
    ],
    ids=["duplicate", "the-right-class-first", "one-confusion-for-a-label", "difficult"],
)
def test_each_label_and_each_detection_is_counted_once(detections, expected):
    mistakes = Mistakes(0.25)
    mistakes.add(Path(), Matching(found(*detections), labelled((0, A)).boxes, labelled((0, FAR)).boxes))
    assert mistakes.confusion == expected


def test_only_the_worst_images_are_kept():
    mistakes = Mistakes(0.25)
    for number in range(60):
        mistakes.add(Path(str(number)), Matching(found(), labelled(*[(0, A)] * (number % 4)).boxes))
    assert [int(each.image.name) for each in mistakes.worst()] == [*range(3, 60, 4), *range(2, 20, 4)]


def test_plots_keep_their_size_with_a_thousand_classes(monkeypatch):
    monkeypatch.setattr(plots, "_MOST_CLASSES", 12)
    tally = Tally([f"class {number}" for number in range(1000)], 0.5, 0, 0.25)
    tally.add(found(classes=1000), labelled(*((kind, A) for kind in range(1000))).boxes)
    result, pairs = tally.evaluation(), {(kind, BACKGROUND): 1 + kind for kind in range(1000)}
    kinds, counts = plots._confusion_matrix(pairs)
    assert kinds[:12] == list(range(988, 1000)) and counts[:, -1].sum() == sum(pairs.values())
    for plot in (
        plots.precision_recall(result, tally.curves()),
        plots.confusion(result, pairs),
        plots.f1(result, tally.overall()),
    ):
        assert max(Image.open(io.BytesIO(plot)).size) < 1200
